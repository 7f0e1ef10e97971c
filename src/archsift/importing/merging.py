"""Adding runs to a study, so that importing them twice changes nothing."""

import collections
import math
from collections.abc import Hashable
from typing import Any, NamedTuple

from archsift.importing.runs import Runs
from archsift.runners import Trial
from archsift.runners.trial import UNNAMED, Metrics
from archsift.spaces import Config, Genes, Space
from archsift.study import Study
from archsift.study.snapshot import Snapshot
from archsift.study.storage.events import Amended, Ended
from archsift.study.storage.sqlite import Store
from archsift.tables.sheets import fold

# Excel keeps 15 significant digits and cuts off the rest, which is under 1e-14 of a number.
_EXCEL_TOLERANCE = 2e-14
# Numbers are looked up by this many bits. Two within the tolerance differ in them once in millions.
_LOOKUP_BITS = 24


class Imported(NamedTuple):
    """How many runs of each kind an import met."""

    added: int
    amended: int
    """Runs whose architecture and score the study had, but with other metrics."""
    known: int
    """Runs that the study has, or had before they were forgotten or amended."""
    repeats: int
    """Added runs whose architecture had another result, and now counts by the mean."""


def add_runs(study: Study, runs: Runs) -> Imported:
    """A run with the architecture and the score of a trial is that trial. Others are added."""
    snapshot, space = study.snapshot(), study.space
    score, cover = snapshot.settings.metric or UNNAMED, snapshot.goal.cover
    configs = space.configs(runs.genes)
    genes = runs.genes if cover is space else cover.parse(configs)
    history = _History(study, snapshot)
    columns = {name: values.tolist() for name, values in runs.metrics.items()}
    facts = set(map(fold, space.fact_names))
    new, amendments = {}, {}
    for row, config in enumerate(_canonical_configs(cover, genes)):
        value = float(runs.scores[row])
        metrics = {
            name: values[row]
            for name, values in columns.items()
            if math.isfinite(values[row]) and fold(name) != fold(score)
        }
        trial = history.claim(config, value, float(runs.numbers[row]))
        if trial is None:
            new[row] = {score: value} | metrics
        elif trial.value is not None and _is_close(trial.value, value):
            # The facts of the space are not a file's to change.
            changed = {
                name: measured
                for name, measured in metrics.items()
                if fold(name) not in facts and not history.had(trial, name, measured)
            }
            if changed:
                amendments[trial.number] = changed
    if new:
        study.add_all([configs[row] for row in new], list(new.values()))
    if amendments:
        study.amend(amendments)
    fresh = set(cover.keys(genes[list(new)]).tolist()) - snapshot.taken if new else set()
    known = len(configs) - len(new) - len(amendments)
    return Imported(len(new), len(amendments), known, repeats=len(new) - len(fresh))


class _History:
    """Every value that each trial has had, so that an old row undoes no correction."""

    def __init__(self, study: Study, snapshot: Snapshot) -> None:
        self._trials = snapshot.trials
        self._reports: list[list[Metrics]] = [[trial.metrics] for trial in self._trials]
        for event in Store(study.path).read(0)[: snapshot.record.length]:
            if isinstance(event, Ended):
                self._reports[event.trial].append(event.outcome.metrics)
            elif isinstance(event, Amended):
                self._reports[event.trial].append(event.metrics)
        # By a coarse key of config and score: the exact real numbers of each trial that has it.
        self._unclaimed: dict[Hashable, dict[int, list[float]]] = collections.defaultdict(dict)
        configs = _canonical_configs(snapshot.goal.cover, snapshot.genes)
        for trial, config in zip(self._trials, configs, strict=True):
            scores = [*self._values(trial, snapshot.settings.metric or UNNAMED), trial.value]
            for score in {*scores, *self._values(trial, UNNAMED)}:
                if score is not None and math.isfinite(score):
                    key, reals = _lookup_key([config, score])
                    self._unclaimed[key][trial.number] = reals

    def claim(self, config: Config, score: float, number: float) -> Trial | None:
        """The trial that this run is, and no earlier one was. That of its `number` comes first."""
        key, reals = _lookup_key([config, score])
        alike = self._unclaimed.get(key, {})
        same_number = [int(number)] if number in alike else []
        for candidates in (same_number, alike):
            for candidate in candidates:
                if all(map(_is_close, alike[candidate], reals, strict=True)):
                    del alike[candidate]
                    return self._trials[candidate]
        return None

    def had(self, trial: Trial, name: str, value: float) -> bool:
        """Whether a trial's metric has this value, or once had it."""
        return any(_is_close(held, value) for held in self._values(trial, name))

    def _values(self, trial: Trial, name: str) -> list[float]:
        reports, folded = self._reports[trial.number], fold(name)
        return [value for report in reports for key, value in report.items() if fold(key) == folded]


def _canonical_configs(space: Space, genes: Genes) -> list[Config]:
    return space.configs(space.canonical(genes)) if len(genes) else []


def _is_close(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=_EXCEL_TOLERANCE)


def _lookup_key(data: Any) -> tuple[Hashable, list[float]]:
    """A key that ignores the last digits of the real numbers in `data`, and those numbers."""
    reals = []

    def coarse(value: Any) -> Hashable:
        if isinstance(value, dict):
            return tuple((name, coarse(item)) for name, item in value.items())
        if isinstance(value, list | tuple):
            return tuple(map(coarse, value))
        if not isinstance(value, float):
            return repr(value)
        reals.append(value)
        fraction, exponent = math.frexp(value)
        return round(fraction * 2**_LOOKUP_BITS) * 2.0 ** (exponent - _LOOKUP_BITS)

    return coarse(data), reals
