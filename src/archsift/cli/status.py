"""`archsift status`."""

import collections
import json
import logging
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import archsift
from archsift.cli import options
from archsift.cli.output import say, show
from archsift.cli.remarks import (
    certainty_fields,
    gain_fields,
    nothing_within_limits,
    tell_how_sure,
    tell_of_baseline,
    tell_of_unmeasured,
    tell_of_untold,
)

if TYPE_CHECKING:
    from archsift.study.display.standing import Standing

_MOST_LEADERS = 5
_log = logging.getLogger(__name__)


@click.command()
@click.argument("runs", nargs=-1, required=True, type=options.PATH, metavar="RUN [RUN...]")
@click.option("--watch", is_flag=True, help="Follow the search until it ends.")
@options.as_json
def status(runs: Sequence[Path], watch: bool, as_json: bool) -> None:
    """Show a study's winner, how far it is, and its leaders. Several are compared."""
    from archsift.cli import watching
    from archsift.study.display.standing import answer_among

    try:
        studies = {str(run): watching.opened(run, is_patient=watch) for run in runs}
        if watch and as_json:
            for standings in watching.changes(studies):
                print(json.dumps(_as_data(studies, standings, len(runs) > 1)), flush=True)
            return
        if watch and not sys.stdout.isatty():
            watching.follow_as_csv(studies)
            return
        if watch:
            watching.follow_on_terminal(studies)
    except KeyboardInterrupt:
        raise SystemExit(128 + signal.SIGINT) from None
    standings = watching.standings_of(studies)
    if as_json:
        print(json.dumps(_as_data(studies, standings, len(runs) > 1), indent=2))
    elif len(runs) > 1:
        say(answer_among(standings))
        show(watching.rows_of(standings))
    else:
        ((run, standing),) = standings.items()
        _show_one(run, studies[run], standing)


def _show_one(run: str, study: archsift.Study, standing: Standing) -> None:
    from rich.filesize import decimal

    from archsift.study.display.advice import what_stopping_saved

    is_past_limits = not standing.leaders and study.nearest
    say(nothing_within_limits(study) if is_past_limits else standing.answer())
    tell_of_baseline(study)
    tell_how_sure(study)
    say(*standing.progress(), standing.goal())
    if standing.leaders or not sys.stdout.isatty():
        show(_leaders(standing), columns=["number", "arch"])
    if saving := what_stopping_saved(standing.snapshot):
        _log.info("%s.", saving)
    if outside := _count_outside(standing):
        _log.info("Trials outside the present space, which cannot win: %d.", outside)
    tell_of_unmeasured(study)
    tell_of_untold(study)
    for trust in study.signals:
        _log.info("%s", trust)
    if freeable := _freeable_bytes(study):
        _log.info(
            "The files of trainings that were given up take %s of disk. `archsift clean %s` "
            "deletes them.",
            *(decimal(freeable), run),
        )


def _as_data(
    studies: Mapping[str, archsift.Study], standings: Mapping[str, Standing], is_list: bool
) -> Any:
    each = [{"run": run} | _fields(studies[run], standing) for run, standing in standings.items()]
    return each if is_list else each[0]


def _fields(study: archsift.Study, standing: Standing) -> dict[str, Any]:
    from archsift.study.display.rows import leader_cells
    from archsift.study.scheduling.budget import trainings_saved
    from archsift.study.scoring import partial_score

    snapshot, settings = standing.snapshot, standing.snapshot.settings
    states, signals = collections.Counter(standing.states), study.signals
    running = [
        {name: getattr(trial, name) for name in ("number", "arch", "started", "steps")}
        | {"step": trial.step if trial.steps else None, "score": partial_score(trial, settings)}
        for trial in standing.running
    ]
    return {
        "best": leader_cells(snapshot, standing.leaders[0]) if standing.leaders else None,
        "search": standing.search,
        "metric": settings.score_name,
        "direction": settings.direction,
        "score": None if settings.score == "last" else settings.score,
        "other_objectives": settings.other_objectives or None,
        "limits": settings.limits or None,
        "source": settings.source,
        "strategy": settings.strategy,
        "budget": settings.budget,
        "spent": round(snapshot.spent, 2),
        "steps": settings.steps,
        "saved_by_stopping": settings.steps and round(trainings_saved(snapshot), 2),
        "stopped": settings.steps and states["stopped"],
        "paused": states["paused"] if settings.resumable else None,
        "short": states["short"] or None,
        "complete": states["complete"],
        "failed": states["failed"],
        "running": states["running"],
        "interrupted": states["interrupted"],
        "untold": len(snapshot.untold) or None,
        "waiting": states["waiting"] or None,
        "forgotten": states["forgotten"] or None,
        "outside_the_space": _count_outside(standing) or None,
        "freeable_bytes": _freeable_bytes(study),
        "priors": [vars(trust) for trust in signals if trust.results is not None] or None,
        "signals": [vars(trust) for trust in signals] or None,
        "running_trials": running,
        "front" if settings.other_objectives else "leaders": _leaders(standing),
        **certainty_fields(study),
        **gain_fields(study),
    }


def _leaders(standing: Standing) -> list[dict[str, Any]]:
    """With several objectives, the whole front."""
    from archsift.study.display.rows import leader_cells
    from archsift.study.ranking import front

    snapshot, shown = standing.snapshot, standing.leaders[:_MOST_LEADERS]
    if snapshot.settings.other_objectives:
        shown = front(standing.leaders, snapshot.goal)
    return [leader_cells(snapshot, leader) for leader in shown]


def _count_outside(standing: Standing) -> int:
    return sum(not known.inside for known in standing.snapshot.known)


def _freeable_bytes(study: archsift.Study) -> int:
    from archsift.study.storage.folders import size_of

    return size_of(study.clean(dry_run=True))
