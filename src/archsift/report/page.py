"""What the page's template is given."""

import collections
import datetime
import json
import os
import shlex
from pathlib import Path

import numpy as np

from archsift.analysis.diagnostics import Analysis
from archsift.formatting import number
from archsift.report import charts, failures, table
from archsift.report.drawing import Drawing, drawings
from archsift.report.plot import Axis
from archsift.report.templates import ENVIRONMENT
from archsift.runners import Trial
from archsift.spaces import Space
from archsift.spaces.flat import fields_of, flatten
from archsift.study.display import advice, comparison
from archsift.study.display.rows import other_metrics
from archsift.surrogates.warping import HUGE


def render(analysis: Analysis, folder: Path, logs: bool) -> str:
    """The page, for a file in `folder`."""
    study, trials = analysis.study, analysis.trials
    best, space = next(iter(analysis.ranked), None), study.space
    # The logs of a study in memory go when the study does, so nothing links to them.
    links_from = folder if study.path else None
    tables = {"trials": table.trial_columns(analysis, links_from, logs)} if trials else {}
    front = analysis.front
    if front:
        tables["front"] = table.front_columns(analysis, front)
    how_sure = advice.how_sure(analysis.snapshot)
    return ENVIRONMENT.get_template("page.html").render(
        study=study,
        settings=study.settings,
        analysis=analysis,
        spent=analysis.snapshot.spent,
        name=study.path.name if study.path else "search",
        run=shlex.quote(os.path.relpath(study.path)) if study.path else None,
        metric=study.settings.score_name,
        others=other_metrics(analysis.snapshot, trials),
        states=collections.Counter(trial.state for trial in trials),
        best=best,
        score=best and _score(best, analysis.winner_decimals),
        changes=_changes(analysis),
        how_sure=how_sure,
        cautions=[caution for caution in analysis.cautions if caution != how_sure],
        config=best and json.dumps(best.config, indent=2, ensure_ascii=False),
        choices=_single_choices(space, best) if best else {},
        drawings=_drawings(space, best) if best else [],
        front=front,
        comparison=comparison,
        plots=charts.plots(analysis),
        effects_axis=_effects_axis(analysis),
        median=lambda scores: np.median(np.clip(scores, -HUGE, HUGE)),
        failures=failures.groups(analysis.snapshot),
        log_link=lambda trial: failures.log_link(trial, links_from),
        tables=tables,
        configs=table.config_columns(trials),
        logs=logs,
        written=datetime.datetime.now(),
    )


def _score(best: Trial, decimals: int | None) -> str:
    return number(best.value, 4) if decimals is None else f"{best.value:,.{max(decimals, 0)}f}"


def _changes(analysis: Analysis) -> dict[str, str]:
    """How each of the winner's numbers differs from the baseline's, if it does."""
    pairs = analysis.gain.metrics if analysis.gain else {}
    return {name: comparison.change(old, new) for name, (old, new) in pairs.items() if old != new}


def _drawings(space: Space, trial: Trial) -> list[tuple[Drawing, Drawing]]:
    """Each for a wide screen and for a narrow one."""
    wide, narrow = drawings(space, trial.config), drawings(space, trial.config, is_upright=True)
    return list(zip(wide, narrow, strict=True))


def _single_choices(space: Space, trial: Trial) -> dict[str, object]:
    """The trial's choices that no drawing shows."""
    fields, (row,) = fields_of(space), flatten(space, space.parse([trial.config]))
    return {n: v for n, v in row.items() if fields[n].choice and not fields[n].repeats}


def _effects_axis(analysis: Analysis) -> Axis | None:
    """The one scale on which all values' results and predictions are drawn."""
    scores = [trial.value or 0 for trial in analysis.complete]
    levels = [level for effect in analysis.effects for level in effect.levels]
    predicted = [level.predicted for level in levels if level.predicted is not None]
    return charts.score_axis(analysis, scores, predicted) if scores else None
