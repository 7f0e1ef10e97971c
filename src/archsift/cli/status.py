"""`archsift status`."""

import collections
import json
import logging
import sys
from pathlib import Path

import click

import archsift
from archsift.cli import options
from archsift.cli.output import show
from archsift.cli.remarks import (
    certainty_fields,
    gain_fields,
    nothing_within_limits,
    tell_how_sure,
    tell_of_baseline,
    tell_of_unmeasured,
    tell_of_untold,
)
from archsift.formatting import cell_text

_log = logging.getLogger(__name__)


@click.command()
@options.run
@options.as_json
def status(run: Path, as_json: bool) -> None:
    """Show how far a study is, and its leaders."""
    from rich.filesize import decimal

    from archsift.study.display.rows import leader_cells, states_of
    from archsift.study.scheduling.budget import trainings_saved
    from archsift.study.storage.folders import size_of

    study = archsift.Study.load(run)
    snapshot, settings = study.snapshot(), study.settings
    states = collections.Counter(states_of(snapshot))
    title = "front" if settings.other_objectives else "leaders"
    top = study.leaders[:5]
    shown = study.front if settings.other_objectives else top
    leaders = [leader_cells(snapshot, leader) for leader in shown]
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
        "outside_the_space": sum(not known.inside for known in snapshot.known) or None,
    }
    signals, freeable = study.signals, size_of(study.clean(dry_run=True))
    if freeable:
        _log.info(
            "The files of trainings that were given up take %s of disk. `archsift clean %s` "
            "deletes them.",
            *(decimal(freeable), run),
        )
    if as_json:
        summary |= {"freeable_bytes": freeable}
        priors = [vars(trust) for trust in signals if trust.results is not None]
        summary |= {"priors": priors or None, "signals": [vars(trust) for trust in signals] or None}
        summary |= {title: leaders}
        print(json.dumps(summary | certainty_fields(study) | gain_fields(study), indent=2))
        return
    known = [f"{name}: {cell_text(value)}" for name, value in summary.items() if value is not None]
    print(", ".join(known), file=sys.stdout if sys.stdout.isatty() else sys.stderr)
    show(leaders, columns=["number", "arch"])
    tell_of_baseline(study)
    tell_how_sure(study)
    for trust in signals:
        _log.info("%s", trust)
