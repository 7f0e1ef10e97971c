"""The tables of trials, as columns of data. `page.js` sorts and filters them, and shows a page."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from archsift.analysis.diagnostics import Analysis
from archsift.formatting import choice_text
from archsift.report import failures
from archsift.runners import Trial
from archsift.spaces.flat import fields_of
from archsift.study.display.rows import Row, choices_of, other_metrics, rows_of, states_of
from archsift.study.scoring import partial_score
from archsift.study.settings import Settings

Column = dict[str, Any]
"""Its `name`, its `kind`, which says how a cell is shown, and its `values`: one for each row."""
_EXACT_IN_JAVASCRIPT = 2**53


def front_columns(analysis: Analysis, front: Sequence[Trial]) -> list[Column]:
    """Each of the front's trials stands for all the runs of its architecture."""
    runs = [trial.runs for trial in front]
    return _filled(
        _column("trial", "link", [trial.number for trial in front]),
        *_metric_columns(analysis, front),
        _column("runs", "value", runs if max(runs, default=1) > 1 else []),
        _column("config", "copy", [trial.number for trial in front]),
        *_choice_columns(analysis, front),
    )


def trial_columns(analysis: Analysis, folder: Path | None, logs: bool) -> list[Column]:
    """For a page in `folder`. With `logs`, a failure has its message and the end of its log."""
    study, trials = analysis.study, analysis.trials
    rows = rows_of(analysis.snapshot, study.meets_limits)
    states = [
        _kind_of_result(row) if state == "complete" else state
        for row, state in zip(rows, states_of(analysis.snapshot), strict=True)
    ]
    failed = [trial if trial.state == "failed" else None for trial in trials]
    failure = _column("failure", "failure", [t and failures.cause_of(t) for t in failed])
    failure["links"] = [t and failures.log_link(t, folder) for t in failed]
    failure["excerpts"] = [t and failures.excerpt(t) for t in failed] if logs else []
    _, *others = _metric_columns(analysis, trials)
    # What decides who wins must not lie behind a hundred choices.
    goal = analysis.snapshot.goal
    deciding = {*study.settings.other_objectives, *(limit.name for limit in goal.limits)}
    return _filled(
        _column("trial", "value", [trial.number for trial in trials]),
        _column("state", "value", states),
        _score_column(study.settings, trials),
        *(column for column in others if column["name"] in deciding),
        _column("predicted", "guess", [trial.predicted for trial in trials]),
        _column("steps done", "value", [row.steps_done for row in rows]),
        failure,
        _column("repeat of", "link", [row.repeat_of for row in rows]),
        _column("config", "copy", [trial.number for trial in trials]),
        *_choice_columns(analysis, trials),
        *(column for column in others if column["name"] not in deciding),
    )


def config_columns(trials: Sequence[Trial]) -> list[tuple[str, list[str], list[int | None]]]:
    """Each key of the configs, its different values as JSON, and which of them each trial has.

    The values stay text, since JavaScript would turn 1.0 into 1, and round a large whole number.
    """
    columns = []
    for key in dict.fromkeys(key for trial in trials for key in trial.config):
        # A repr is far quicker to make than JSON, and unlike == it tells 1 from 1.0 and True.
        own = [repr(trial.config[key]) if key in trial.config else "" for trial in trials]
        values = {text: t.config[key] for text, t in zip(own, trials, strict=True) if text}
        places = {text: place for place, text in enumerate(values)}
        texts = [json.dumps(value, ensure_ascii=False) for value in values.values()]
        columns.append((key, texts, [places.get(text) for text in own]))
    return columns


def _score_column(settings: Settings, trials: Sequence[Trial]) -> Column:
    """A trial with no final score has its score so far, and the step of that in `partial`."""
    partials = [None if t.state == "forgotten" else partial_score(t, settings) for t in trials]
    ends = [
        (None, trial.value) if partial is None else (trial.curve[-1][0], partial)
        for trial, partial in zip(trials, partials, strict=True)
    ]
    column = _column(settings.score_name, "metric", [score for _, score in ends])
    steps = [step for step, _ in ends]
    return column | {"partial": steps} if set(steps) != {None} else column


def _kind_of_result(row: Row) -> str:
    if not row.in_space:
        return "outside the space"
    origin = row.trial.origin
    within = origin if origin in ("added", "baseline", "confirming", "remeasuring") else "complete"
    return {True: within, False: "past a limit", None: "not measured"}[row.meets_limits]


def _metric_columns(analysis: Analysis, trials: Sequence[Trial]) -> list[Column]:
    score = analysis.study.settings.score_name
    return [
        _column(score, "metric", [trial.value for trial in trials]),
        *(
            _column(name, "metric", [trial.metrics.get(name) for trial in trials])
            for name in other_metrics(analysis.snapshot, analysis.trials)
        ),
    ]


def _choice_columns(analysis: Analysis, trials: Sequence[Trial]) -> list[Column]:
    snapshot = analysis.snapshot
    rows = choices_of(snapshot, trials)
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
    return value if is_whole or is_finite else choice_text(value)


def _column(name: str, kind: str, values: Sequence[Any]) -> Column:
    if kind in ("metric", "guess"):
        values = [None if value is None else _cell(value) for value in values]
    return {"name": name, "kind": kind, "values": values}


def _filled(*columns: Column) -> list[Column]:
    """The columns that have any value."""
    return [column for column in columns if any(value is not None for value in column["values"])]
