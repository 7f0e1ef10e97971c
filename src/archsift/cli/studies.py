"""`archsift trials`, `status` and `report`: reading a stored study."""

import collections
import json
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

import click
from click import option

import archsift
from archsift.cli import options
from archsift.cli.options import PATH
from archsift.cli.output import progress, readable, show
from archsift.cli.recording import report_step
from archsift.cli.rows import (
    beside,
    certainty_fields,
    leader_row,
    nothing_within_limits,
    scores,
    tell_how_sure,
    tell_of_unmeasured,
    tell_of_untold,
)

_log = logging.getLogger(__name__)


@click.command()
@options.run
@options.as_json
def trials(run: Path, as_json: bool) -> None:
    """List a study's trials. `predicted` is what the search expected before each training."""
    study = archsift.Study.load(run)
    metrics = [study.settings.score_name]
    rows, settings = [], study.settings
    front = {trial.number for trial in study.front} if settings.other_objectives else set()
    all_trials = study.snapshot().trials
    is_limited = settings.limits or settings.has_predicates or any(t.ruled_out for t in all_trials)
    for trial in all_trials:
        row = beside(
            {"number": trial.number, "arch": trial.arch, "state": trial.state},
            scores(study, trial),
        )
        metrics += [name for name in row if name not in metrics]
        notes = {name: getattr(trial, name) for name in ("predicted", "origin", "cause", "reason")}
        marks: dict[str, object] = {"steps_done": trial.step} if trial.curve else {}
        if trial.state == "complete" and is_limited:
            marks["meets_limits"] = study.meets_limits(trial)
        if settings.other_objectives:
            marks["on_front"] = trial.number in front
        rows.append(beside(row, marks | notes))
    show(rows, as_json, ["number", "arch", "state", *metrics])


@click.command()
@options.run
@options.as_json
def status(run: Path, as_json: bool) -> None:
    """Show how far a study is, and its leaders."""
    from rich.filesize import decimal

    from archsift.study.storage.folders import size_of

    study = archsift.Study.load(run)
    settings, interrupted = study.settings, len(study.interrupted)
    snapshot = study.snapshot()
    states = collections.Counter(trial.state for trial in snapshot.trials)
    title = "front" if settings.other_objectives else "leaders"
    top = study.leaders[:5]
    shown = study.front if settings.other_objectives else top
    leaders = [leader_row(study, leader) for leader in shown]
    tell_of_unmeasured(study)
    tell_of_untold(study)
    if not top and study.nearest:
        _log.info("%s", nothing_within_limits(study))
    summary: dict[str, object] = {
        "metric": settings.score_name,
        "direction": settings.direction,
        "score": "best" if settings.score == "best" else None,
        "other_objectives": settings.other_objectives or None,
        "limits": settings.limits or None,
        "source": settings.source,
        "strategy": settings.strategy,
        "budget": settings.budget,
        "spent": round(study.spent, 2),
        "steps": settings.steps,
        "saved_by_stopping": settings.steps and round(snapshot.saved, 2),
        "stopped": settings.steps and states["stopped"],
        "paused": states["paused"] if settings.resumable else None,
        "complete": states["complete"],
        "failed": states["failed"],
        "running": states["running"] - interrupted,
        "interrupted": interrupted,
        "untold": len(snapshot.untold) or None,
        "waiting": states["waiting"] or None,
        "forgotten": states["forgotten"] or None,
        "outside_the_space": sum(not known.inside for known in snapshot.known) or None,
    }
    priors, freeable = study.priors, size_of(study.clean(dry_run=True))
    if freeable:
        _log.info(
            "The files of trainings that were given up take %s of disk. `archsift clean %s` "
            "deletes them.",
            *(decimal(freeable), run),
        )
    if as_json:
        summary |= {"freeable_bytes": freeable}
        summary |= {"priors": [vars(trust) for trust in priors] or None, title: leaders}
        print(json.dumps(summary | certainty_fields(study), indent=2))
        return
    known = [f"{name}: {readable(value)}" for name, value in summary.items() if value is not None]
    print(", ".join(known), file=sys.stdout if sys.stdout.isatty() else sys.stderr)
    show(leaders, columns=["number", "arch"])
    tell_how_sure(study)
    for trust in priors:
        _log.info("%s", trust)


# A negative score looks like an option.
@click.command(context_settings={"ignore_unknown_options": True})
@options.run
@click.argument("number", type=int, required=False)
@click.argument("result", nargs=-1)
@option("--step", type=int, help="With NUMBER: the steps done. By default one more than before.")
@option("--out", type=PATH, help="The file to write. By default RUN/report.html.")
@option("--logs", is_flag=True, help="Embed failures' messages and logs, which may hold secrets.")
def report(
    run: Path,
    number: int | None,
    result: Sequence[str],
    step: int | None,
    out: Path | None,
    logs: bool,
) -> None:
    """Write a study as one HTML file that works offline.

    With NUMBER and RESULT, instead say how a trial from `ask` stands. That prints "continue", or
    else prints "stop" and exits with 3: end that training, and do not tell it.
    """
    if number is not None or step is not None:
        if number is None or not result or out or logs:
            raise click.UsageError("To report a step: archsift report RUN NUMBER accuracy=0.93")
        report_step(run, number, result, step)
        return
    from archsift.report import write_report

    with progress("Writing the report"):
        file = write_report(archsift.Study.load(run), out or run / "report.html", logs=logs)
    print(file)
