"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import archsift

_SPACE = Option("--space", metavar="SPACE", help="nasbench101, nasbench201 or a TOML file.")
_METRIC = Option("--metric", metavar="NAME", help="The name of the score.")
_SEED = Option("--seed", help="The same seed gives the same choices.")
_BUDGET = Option("--budget", min=1, help="The study's total of trainings.")

SpaceName = Annotated[str, _SPACE]
Metric = Annotated[str, _METRIC]
Seed = Annotated[int, _SEED]
Budget = Annotated[int, _BUDGET]
Minimize = Annotated[bool, Option("--minimize", help="Lower scores are better.")]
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


def open_study(run: Path, space: str | None, minimize: bool, **settings: Any) -> "archsift.Study":
    """The study in `run`. With a space, it is created if need be."""
    settings["direction"] = "minimize" if minimize else None
    if space is None:
        return archsift.Study.load(run, **settings)
    return archsift.Study(archsift.load_space(space), path=run, **settings)
