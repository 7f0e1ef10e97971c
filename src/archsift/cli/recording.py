"""`archsift ask`, `tell` and `import`: trials that are trained elsewhere."""

import json
import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import archsift
from archsift.cli.options import (
    Json,
    Limits,
    Minimize,
    Objectives,
    Run,
    StoredBudget,
    StoredMetric,
    StoredSeed,
    StoredSpace,
    StoredStrategy,
    goal_options,
    open_study,
)
from archsift.cli.output import progress, show
from archsift.cli.rows import beside
from archsift.errors import BudgetSpent, InputError, SpaceExhausted

NOTHING_LEFT = 3
_log = logging.getLogger(__name__)


def ask(
    run: Run,
    space: StoredSpace = None,
    metric: StoredMetric = None,
    budget: StoredBudget = None,
    minimize: Minimize = False,
    limit: Limits = [],
    objective: Objectives = [],
    strategy: StoredStrategy = None,
    seed: StoredSeed = None,
    as_json: Json = False,
) -> None:
    """Start a trial that you will train yourself. Exits with 3 when nothing is left."""
    from archsift.spaces.flat import flatten

    study = open_study(
        run, space, strategy=strategy, seed=seed, **goal_options(metric, minimize, objective, limit)
    )
    try:
        trial = study.ask(budget or study.settings.budget)
    except (BudgetSpent, SpaceExhausted) as end:
        _log.info("%s", end)
        raise Exit(NOTHING_LEFT) from None
    row = {"number": trial.number, "arch": trial.arch, "seed": trial.seed, "dir": str(trial.dir)}
    if as_json:
        print(json.dumps(row | {"config": trial.config}))
    else:
        show([beside(row, flatten(study.space, study.space.parse([trial.arch]))[0])])


def tell(
    run: Run,
    number: Annotated[int, Argument(help="The trial's number, from `ask`.")],
    result: Annotated[
        list[str] | None, Argument(help="The score, or metrics as NAME=VALUE or a JSON object.")
    ] = None,
    failed: Annotated[str | None, Option(metavar="REASON", help="Record a failure.")] = None,
) -> None:
    """Record a trial's result."""
    from archsift.runners.reports import read_line

    if bool(result) == (failed is not None):
        raise InputError("Give the result, such as 0.93 or accuracy=0.93, or else --failed REASON.")
    study = archsift.Study.load(run)
    metrics: dict[str, float] = {}
    for word in result or []:
        is_bare = "=" not in word and "{" not in word
        if not (read := read_line(f"value={word}" if is_bare else word)):
            raise InputError(f"Cannot read the result {word!r}. Write 0.93, or accuracy=0.93.")
        metrics |= {study.settings.metric or "value": read["value"]} if is_bare else read
    is_unnamed = study.settings.metric is None and list(metrics) == ["value"]
    trial = study.tell(number, metrics["value"] if is_unnamed else metrics, failed=failed)
    _log.info("Trial %d is %s. %s", number, trial.state, trial.reason or "")


def import_(
    run: Run,
    file: Annotated[Path, Argument(help="CSV, JSON Lines or Parquet.")],
    space: StoredSpace = None,
    metric: StoredMetric = None,
    minimize: Minimize = False,
) -> None:
    """Add earlier results, for the search to start from. They cost no budget."""
    from archsift.study.importing import import_results

    with progress("Importing"):
        study = open_study(run, space, **goal_options(metric, minimize))
        counts = import_results(study, file)
    _log.info("Added %d results. Left out %d known ones, and %d rows with no score.", *counts[:3])
    _log.info("The study will %s %s.", study.settings.direction, study.settings.metric)
    if counts.repeats:
        _log.info("%d repeat an architecture, which then counts by its mean.", counts.repeats)
