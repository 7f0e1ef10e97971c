"""Options that several commands share."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
from click import option

import archsift
from archsift.errors import InputError

PATH = click.Path(path_type=Path)
COUNT = click.IntRange(min=1)

space = partial(option, "--space", metavar="SPACE", help="nasbench101, nasbench201 or a TOML file.")
metric = partial(option, "--metric", metavar="NAME", help="The name of the score.")
seed = partial(option, "--seed", type=int, help="The same seed gives the same choices.")
budget = partial(option, "--budget", type=COUNT, help="The study's total of trainings.")
minimize = option("--minimize", is_flag=True, help="Lower scores are better.")
limits = option(
    "--limit", "limits", multiple=True, metavar="RULE", help='Such as "params<=5e6"; repeat it.'
)
objectives = option(
    "--objective",
    "objectives",
    multiple=True,
    metavar="min:NAME",
    help="A further objective: min:NAME or max:NAME.",
)
strategy = option(
    "--strategy", help="guided (default), published, evolution, genetic, annealing or random."
)
as_json = option("--json", "as_json", is_flag=True, help="Print JSON.")
run = click.argument("run", type=PATH)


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
