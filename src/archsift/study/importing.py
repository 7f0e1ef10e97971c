"""Earlier results, from a file into a study."""

import collections
import math
import os
from typing import NamedTuple

import numpy as np

from archsift.errors import InputError
from archsift.runners import Trial
from archsift.study.study import Study
from archsift.study.verdicts import respelled
from archsift.tables import Results, read_results

# What `archsift trials` prints beside the metrics.
_NOTES = {"number", "state", "predicted", "origin", "cause", "reason", "meets_limits", "on_front"}


class Imported(NamedTuple):
    added: int
    amended: int
    """Rows whose architecture and score the study had, but with other metrics."""
    known: int
    """Rows that the study had already, so that importing a file twice changes nothing."""
    without_score: int
    repeats: int
    """Added rows whose architecture had another result, and now counts by the mean."""
    unread: list[str]
    """Why each column that is not numbers was left out."""


def import_results(study: Study, path: str | os.PathLike[str]) -> Imported:
    metric, space = study.settings.metric, study.space
    if metric is None:
        raise InputError("Say which column is the score, with --metric (or metric=).")
    table, snapshot = read_results(path, space), study.snapshot()
    reports = _reports(table, metric, study.required_metrics)
    configs, cover = space.configs(table.genes), snapshot.goal.cover
    keys = cover.keys(table.genes if cover is space else cover.parse(configs)).tolist()
    # The same architecture with the same score is the same run.
    runs: dict[object, dict[float, Trial]] = collections.defaultdict(dict)
    for key, trial in zip(snapshot.keys, snapshot.trials, strict=True):
        runs[key, trial.metrics.get(metric, trial.value)][trial.number] = trial
    numbers, facts = table.metrics.get("number", np.full(len(keys), np.nan)), space.fact_names
    new, amendments = [], {}
    for row, report in reports.items():
        if not (same := runs[keys[row], report[metric]]):
            new.append(row)
            continue
        trial = same.pop(numbers[row] if numbers[row] in same else next(iter(same)))
        if trial.state == "complete" and (changes := _changes(trial, report, facts)):
            amendments[trial.number] = changes
    if new:
        study.add_all([configs[row] for row in new], [reports[row] for row in new])
    if amendments:
        study.amend(amendments)
    return Imported(
        added=len(new),
        amended=len(amendments),
        known=len(reports) - len(new) - len(amendments),
        without_score=len(keys) - len(reports),
        repeats=len(new) - len({keys[row] for row in new} - snapshot.taken),
        unread=[reason for name, reason in table.unread.items() if name not in _NOTES],
    )


def _changes(trial: Trial, report: dict[str, float], facts: list[str]) -> dict[str, float]:
    """What a row adds to its trial. The facts of the space are not a file's to change."""
    metrics = respelled(report, [*trial.metrics, *facts]).items()
    return {name: v for name, v in metrics if name not in facts and v != trial.metrics.get(name)}


def _reports(table: Results, metric: str, required: list[str]) -> dict[int, dict[str, float]]:
    """The metrics of each row that has a score."""
    wanted = [metric, *filter(table.sheet.find, required)]
    columns = {
        name: values.tolist()
        for name, values in table.metrics_with(wanted).items()
        if name in wanted or name not in _NOTES
    }
    states = table.sheet.column("state") if table.sheet.find("state") else [""] * len(table.genes)
    return {
        row: {name: values[row] for name, values in columns.items() if math.isfinite(values[row])}
        for row, state in enumerate(states)
        if math.isfinite(columns[metric][row])
        and state.lower() not in ("failed", "fail", "running", "pruned")
    }
