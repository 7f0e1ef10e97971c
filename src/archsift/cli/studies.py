"""Commands on a stored study."""

import collections
import json
import logging
import sys
from pathlib import Path
from typing import Annotated, Any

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
from archsift.cli.output import progress, readable, show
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
        show([_beside(row, flatten(study.space, study.space.parse([trial.arch]))[0])])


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
        raise InputError("Give the result, such as 0.93 or accuracy=0.93, or --failed REASON.")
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
        counts = import_results(open_study(run, space, **goal_options(metric, minimize)), file)
    _log.info("Added %d results. Left out %d known ones, and %d rows with no score.", *counts)


def trials(run: Run, as_json: Json = False) -> None:
    """List a study's trials. `predicted` is what the search expected before each training."""
    study = archsift.Study.load(run)
    metrics = [study.settings.metric or "value"]
    rows, settings, front = [], study.settings, {trial.number for trial in study.front}
    for trial in study.trials:
        row = _beside(
            {"number": trial.number, "arch": trial.arch, "state": trial.state},
            _scores(study, trial),
        )
        metrics += [name for name in row if name not in metrics]
        notes = {"predicted": trial.predicted, "origin": trial.origin, "reason": trial.reason}
        marks = {}
        if trial.state == "complete" and (settings.limits or settings.has_predicates):
            marks["meets_limits"] = study.meets_limits(trial)
        if settings.other_objectives:
            marks["on_front"] = trial.number in front
        rows.append(_beside(row, marks | notes))
    show(rows, as_json, ["number", "arch", "state", *metrics])


def status(run: Run, as_json: Json = False) -> None:
    """Show how far a study is, and its leaders."""
    study = archsift.Study.load(run)
    settings, interrupted = study.settings, len(study.interrupted)
    states = collections.Counter(trial.state for trial in study.trials)
    title = "front" if settings.other_objectives else "leaders"
    shown = study.front if settings.other_objectives else study.leaders[:5]
    leaders = [leader_row(study, leader) for leader in shown]
    if not shown and study.nearest:
        _log.info("%s", nothing_within_limits(study))
    summary = {
        "metric": settings.metric or "value",
        "direction": settings.direction,
        "other_objectives": settings.other_objectives or None,
        "limits": settings.limits or None,
        "source": settings.source,
        "strategy": settings.strategy,
        "budget": settings.budget,
        "spent": study.spent,
        "complete": states["complete"],
        "failed": states["failed"],
        "running": states["running"] - interrupted,
        "interrupted": interrupted,
    }
    if as_json:
        print(json.dumps(summary | {title: leaders}, indent=2))
        return
    known = [f"{name}: {readable(value)}" for name, value in summary.items() if value is not None]
    print(", ".join(known), file=sys.stdout if sys.stdout.isatty() else sys.stderr)
    show(leaders, columns=["number", "arch"])


def report(
    run: Run,
    out: Annotated[
        Path | None, Option(help="The file to write. By default RUN/report.html.")
    ] = None,
) -> None:
    """Write a study as one HTML file that works offline."""
    from archsift.report import write_report

    with progress("Writing the report"):
        file = write_report(archsift.Study.load(run), out or run / "report.html")
    print(file)


def nothing_within_limits(study: "archsift.Study") -> str:
    nearest = leader_row(study, study.nearest) if study.nearest else {}
    shown = ", ".join(f"{name} {readable(value)}" for name, value in nearest.items())
    return (
        f"No trial meets the limits {' and '.join(study.settings.limits)}. The nearest: {shown}. "
        "Raise the budget or loosen a limit; the results are kept."
    )


def leader_row(study: "archsift.Study", leader: "archsift.Trial") -> dict[str, Any]:
    row = _beside({"number": leader.number, "arch": leader.arch}, _scores(study, leader))
    return _beside(row, {"runs": leader.runs} if leader.runs > 1 else {})


def _scores(study: "archsift.Study", trial: "archsift.Trial") -> dict[str, Any]:
    return {study.settings.metric or "value": trial.value} | trial.metrics


def _beside(row: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    """Both sets of columns. A name that is taken gains an underscore."""
    return row | {name + "_" * (name in row): value for name, value in more.items()}
