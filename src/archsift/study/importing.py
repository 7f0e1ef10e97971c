"""Earlier results, from a file into a study."""

import collections
import math
import os
from typing import NamedTuple

from archsift.errors import InputError
from archsift.study.study import Study
from archsift.tables import read_results


class Imported(NamedTuple):
    added: int
    known: int
    """Rows that the study had already, so that importing a file twice changes nothing."""
    without_score: int
    repeats: int
    """Added rows whose architecture had another result, and now counts by the mean."""


def import_results(study: Study, path: str | os.PathLike[str]) -> Imported:
    metric, space = study.settings.metric, study.space
    if metric is None:
        raise InputError("Say which column is the score, with --metric (or metric=).")
    table = read_results(path, space)
    wanted = [metric, *filter(table.sheet.find, study.required_metrics)]
    columns = {name: values.tolist() for name, values in table.metrics_with(wanted).items()}
    for name in {"number", "predicted"} - set(wanted):
        columns.pop(name, None)  # as `archsift trials` prints them
    trials = study.trials
    keys = space.keys(space.parse(trial.arch for trial in trials)).tolist()
    known = collections.Counter(zip(keys, (trial.value for trial in trials), strict=True))
    results = list(zip(space.keys(table.genes).tolist(), columns[metric], strict=True))
    states = table.sheet.column("state") if table.sheet.find("state") else [""] * len(results)
    scored = [
        row
        for row, (_, value) in enumerate(results)
        if math.isfinite(value)
        and states[row].lower() not in ("failed", "fail", "running", "pruned")
    ]
    new = []
    for row in scored:
        known[results[row]] -= 1
        if known[results[row]] < 0:
            new.append(row)
    reports = [{name: values[row] for name, values in columns.items()} for row in new]
    study.add_all(space.format(table.genes[new]), reports)
    repeats = len(new) - len({results[row][0] for row in new} - set(keys))
    return Imported(len(new), len(scored) - len(new), len(results) - len(scored), repeats)
