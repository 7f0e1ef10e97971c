"""The tables of trials, as columns of data. `page.js` sorts and filters them, and shows a page."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from archsift.analysis.diagnostics import Analysis
from archsift.report import failures
from archsift.report.templates import value_text
from archsift.runners import Trial
from archsift.spaces.flat import fields_of, flatten

Column = dict[str, Any]
"""Its `name`, its `kind`, which says how a cell is shown, and its `values`: one for each row."""
_EXACT_IN_JAVASCRIPT = 2**53


def other_metrics(analysis: Analysis) -> list[str]:
    """The metrics beside the score, those of the goal first. A limit's choice is not one."""
    study, goal = analysis.study, analysis.snapshot.goal
    reported = (name for trial in analysis.trials for name in trial.metrics)
    limited = (limit.name for limit in goal.limits)
    names = dict.fromkeys([*study.settings.other_objectives, *limited, *reported])
    shown = {study.settings.score_name, *(fields_of(goal.cover).keys() & goal.known_names)}
    return [name for name in names if name not in shown]


def front_columns(analysis: Analysis, front: Sequence[Trial]) -> list[Column]:
    """Each of the front's trials stands for all the runs of its architecture."""
    runs = [trial.runs for trial in front]
    return _filled(
        _column("trial", "link", [trial.number for trial in front]),
        *_metric_columns(analysis, front),
        _column("runs", "value", runs if max(runs, default=1) > 1 else []),
        *_choice_columns(analysis, front),
    )


def trial_columns(analysis: Analysis, folder: Path, logs: bool) -> list[Column]:
    """For a page in `folder`. With `logs`, a failure has its message and the end of its log."""
    study, trials = analysis.study, analysis.trials
    interrupted = {trial.number for trial in study.interrupted}
    states = ["interrupted" if t.number in interrupted else _state(analysis, t) for t in trials]
    failed = [trial if trial.state == "failed" else None for trial in trials]
    failure = _column("failure", "failure", [t and failures.cause_of(t) for t in failed])
    # The folder of a study in memory goes when the study does.
    failure["links"] = [t and study.path and failures.log_link(t, folder) for t in failed]
    failure["excerpts"] = [t and failures.excerpt(t) for t in failed] if logs else []
    score, *others = _metric_columns(analysis, trials)
    return _filled(
        _column("trial", "value", [trial.number for trial in trials]),
        _column("state", "value", states),
        score,
        _column("predicted", "guess", [trial.predicted for trial in trials]),
        _column("steps done", "value", [t.step if t.curve else None for t in trials]),
        _column("repeat of", "link", _repeated_trials(analysis)),
        *_choice_columns(analysis, trials),
        *others,
        failure,
    )


def _repeated_trials(analysis: Analysis) -> list[int | None]:
    """For each trial: the first one of the same architecture, or None if it is the first."""
    first_runs: dict[bytes, int] = {}
    firsts = [first_runs.setdefault(key, row) for row, key in enumerate(analysis.snapshot.keys)]
    return [None if first == row else first for row, first in enumerate(firsts)]


def _state(analysis: Analysis, trial: Trial) -> str:
    if trial.state != "complete":
        return trial.state
    if not analysis.snapshot.known[trial.number].inside:
        return "outside the space"
    within = trial.origin if trial.origin in ("added", "confirming", "remeasuring") else "complete"
    verdict = analysis.study.meets_limits(trial)
    return {True: within, False: "past a limit", None: "not measured"}[verdict]


def _metric_columns(analysis: Analysis, trials: Sequence[Trial]) -> list[Column]:
    score = analysis.study.settings.score_name
    return [
        _column(score, "metric", [trial.value for trial in trials]),
        *(
            _column(name, "metric", [trial.metrics.get(name) for trial in trials])
            for name in other_metrics(analysis)
        ),
    ]


def _choice_columns(analysis: Analysis, trials: Sequence[Trial]) -> list[Column]:
    snapshot = analysis.snapshot
    rows = flatten(snapshot.goal.cover, snapshot.genes[[trial.number for trial in trials]])
    fields = fields_of(snapshot.goal.cover)
    names = dict.fromkeys(fields)
    if not names:
        return [_column("architecture", "value", [trial.arch for trial in trials])]
    for row in rows:
        names |= row  # results from outside the space may have further choices
    columns = []
    for name in names:
        # What a repeat's blocks hold has columns of its own.
        is_repeat = name in fields and fields[name].repeat and not fields[name].repeats
        title, read = (f"{name} count", len) if is_repeat else (name, _cell)
        values = [read(row[name]) if name in row else None for row in rows]
        columns.append(_column(title, "value", values))
    return columns


def _cell(value: Any) -> float | str:
    """A number if JavaScript reads it back as it is, and else text."""
    is_whole = type(value) is int and abs(value) <= _EXACT_IN_JAVASCRIPT
    is_finite = isinstance(value, float) and math.isfinite(value)
    return value if is_whole or is_finite else value_text(value)


def _column(name: str, kind: str, values: Sequence[Any]) -> Column:
    if kind in ("metric", "guess"):
        values = [None if value is None else _cell(value) for value in values]
    return {"name": name, "kind": kind, "values": values}


def _filled(*columns: Column) -> list[Column]:
    """The columns that have any value."""
    return [own for own in columns if any(value is not None for value in own["values"])]
