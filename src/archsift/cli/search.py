"""`archsift search`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import archsift
from archsift.cli.options import Json, Metric, Minimize, Seed, SpaceName
from archsift.cli.output import progress, show


def search(
    space: SpaceName,
    table: Annotated[Path, Option(help="Look scores up in this file.")],
    metric: Metric,
    budget: Annotated[int, Option(help="The study's total of trainings.")],
    out: Annotated[Path | None, Option(help="The study's folder.")] = None,
    strategy: Annotated[
        str, Option(help="guided, published, evolution, genetic, annealing or random.")
    ] = "guided",
    minimize: Minimize = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Search a space for its best architecture."""
    from archsift.runners.table import TableRunner
    from archsift.tables import read_results

    with progress("Searching") as advance:
        loaded = archsift.load_space(space)
        runner = TableRunner(read_results(table, loaded), metric)
        direction = "minimize" if minimize else "maximize"
        study = archsift.Study(loaded, direction, seed, out, strategy=strategy, metric=metric)
        study.optimize(runner, budget, callback=lambda trial: advance(trial.number + 1, budget))
    if (best := study.best) is None:
        raise archsift.ArchsiftError("No trial gave a result.")
    row = {"number": best.number, "arch": best.arch, **best.metrics, "trainings": len(study.trials)}
    show([row], as_json)
