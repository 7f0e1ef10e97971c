"""Options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import archsift
from archsift.errors import InputError

_SPACE = Option("--space", metavar="SPACE", help="nasbench101, nasbench201 or a TOML file.")
_METRIC = Option("--metric", metavar="NAME", help="The name of the score.")
_SEED = Option("--seed", help="The same seed gives the same choices.")
_BUDGET = Option("--budget", min=1, help="The study's total of trainings.")

SpaceName = Annotated[str, _SPACE]
Metric = Annotated[str, _METRIC]
Seed = Annotated[int, _SEED]
Budget = Annotated[int, _BUDGET]
Minimize = Annotated[bool, Option("--minimize", help="Lower scores are better.")]
Limits = Annotated[
    list[str], Option("--limit", metavar="RULE", help='Such as "params<=5e6"; repeat it for more.')
]
Objectives = Annotated[
    list[str],
    Option("--objective", metavar="min:NAME", help="A further objective: min:NAME or max:NAME."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Run = Annotated[Path, Argument(metavar="RUN", help="The study's folder.")]

# A stored study remembers these.
StoredSpace = Annotated[str | None, _SPACE]
StoredMetric = Annotated[str | None, _METRIC]
StoredSeed = Annotated[int | None, _SEED]
StoredBudget = Annotated[int | None, _BUDGET]
StoredStrategy = Annotated[
    str | None,
    Option(
        "--strategy", help="guided (default), published, evolution, genetic, annealing or random."
    ),
]


def goal_options(
    metric: str | None, minimize: bool, objectives: Sequence[str] = (), limits: Sequence[str] = ()
) -> dict[str, Any]:
    """A study's arguments. What is not given keeps its stored value; `--limit ""` lifts all."""
    options: dict[str, Any] = {"metric": metric, "direction": "minimize" if minimize else None}
    if objectives:
        if metric is None:
            raise InputError("--objective adds to the score. Name that too, with --metric.")
        options["objectives"] = {metric: options["direction"] or "maximize"}
    for objective in objectives:
        way, _, name = objective.partition(":")
        if way not in ("min", "max") or not name or name in options["objectives"]:
            raise InputError(
                f"Write each further objective once, as min:NAME or max:NAME, not {objective!r}."
            )
        options["objectives"][name] = f"{way}imize"
    return options | {"limits": list(filter(None, limits)) if limits else None}


def open_study(run: Path, space: str | None, **settings: Any) -> "archsift.Study":
    """The study in `run`. With a space, it is created if need be."""
    if space is None:
        return archsift.Study.load(run, **settings)
    return archsift.Study(archsift.load_space(space), path=run, **settings)
