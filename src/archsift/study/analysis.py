"""What a study's results say: whether to go on, how good its predictions were, what matters."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from archsift.predictors import Model, fit
from archsift.predictors.model import DIRECTIONS, kendall_tau
from archsift.predictors.warping import mid_ranks
from archsift.runners import Trial
from archsift.spaces import Array
from archsift.spaces.flat import traits
from archsift.spaces.value_text import write_value
from archsift.strategies.beliefs import lowest_and_spread
from archsift.strategies.ranking import best_untrained
from archsift.study.study import Study

ENOUGH_RESULTS = 10
_MOST_LABELS, _SAMPLED, _BINS = 400, 2000, 4


class Candidate(NamedTuple):
    arch: str
    predicted: float
    low: float
    high: float


class Effect(NamedTuple):
    name: str
    share: float
    """Of the variation in predicted ranks."""
    medians: dict[str, float]
    """The median predicted score at each value."""


@dataclass(frozen=True)
class Outlook:
    answer: str
    reason: str


class Analysis:
    """A snapshot: it does not follow a search that goes on."""

    def __init__(self, study: Study) -> None:
        self.study, self.snapshot = study, study.snapshot()
        self.trials = self.snapshot.trials
        self.sign = DIRECTIONS[study.settings.direction]
        self.complete = [trial for trial in self.trials if trial.state == "complete"]

    @functools.cached_property
    def records(self) -> list[Trial]:
        """Each trial that beat all before it, within the limits."""
        records: list[Trial] = []
        for trial in filter(self.study.meets_limits, self.complete):
            if not records or self.sign * ((trial.value or 0) - (records[-1].value or 0)) > 0:
                records.append(trial)
        return records

    @functools.cached_property
    def foreseen(self) -> list[Trial]:
        return [trial for trial in self.complete if trial.predicted is not None]

    @property
    def foresight_error(self) -> float:
        return float(np.median([abs((t.predicted or 0) - (t.value or 0)) for t in self.foreseen]))

    @property
    def foresight_tau(self) -> float:
        """Kendall's tau between scores and the predictions made before their trainings."""
        return kendall_tau(
            *np.array([(t.predicted, t.value) for t in self.foreseen]).reshape(-1, 2).T
        )

    @functools.cached_property
    def model(self) -> Model | None:
        if len(self.complete) < ENOUGH_RESULTS:
            return None
        losses = -self.sign * np.array([trial.value for trial in self.complete], float)
        labels = [self.complete[row] for row in lowest_and_spread(losses, _MOST_LABELS).tolist()]
        scores = np.array([trial.value for trial in labels], float)
        return fit(
            self.snapshot.goal.cover,
            [t.config for t in labels],
            scores,
            direction=self.study.settings.direction,
        )

    @functools.cached_property
    def candidates(self) -> list[Candidate] | None:
        """The best untried architectures. None where the score alone cannot tell."""
        study, goal = self.study, self.snapshot.goal
        if (
            not self.model
            or not goal.is_whole
            or study.required_metrics
            or study.settings.other_objectives
        ):
            return None
        archs = goal.cover.format(
            best_untrained(self.model, goal.allowed, 3, tried=self.snapshot.genes)
        )
        numbers = np.column_stack([self.model.predict(archs), *self.model.interval(archs)]).tolist()
        return [Candidate(arch, *own) for arch, own in zip(archs, numbers, strict=True)]

    @property
    def outlook(self) -> Outlook:
        count = len(self.trials)
        left = self.study.space.list_all(count)
        if self.candidates == [] or (
            left is not None and len({t.arch for t in self.trials if not t.ruled_out}) >= len(left)
        ):
            return Outlook("No", "Every architecture of the space has been tried.")
        if not self.model or not self.records:
            return Outlook("Yes", "There are too few usable results to have found the best.")
        several = self.study.settings.other_objectives
        last = max(
            trial.number
            for trial in (self.study.front or self.records if several else self.records)
        )
        since = (
            f"The {'front' if several else 'best score'} last improved at trial {last}, of {count}."
        )
        if count - last <= max(count / 4, ENOUGH_RESULTS):
            return Outlook("Probably", since)
        if not self.candidates:
            return Outlook("Probably not", since)
        hope = max(self.sign * end for c in self.candidates for end in (c.low, c.high))
        if count - last < 0.6 * count and hope > self.sign * (self.records[-1].value or 0):
            return Outlook("Perhaps", f"{since} An untried architecture may still pass it.")
        return Outlook("Probably not", f"{since} No untried architecture is a clear improvement.")

    @functools.cached_property
    def effects(self) -> list[Effect]:
        """What the predictor makes of each choice and operation over the space, strongest first."""
        if not self.model:
            return []
        genes = self.study.space.sample(_SAMPLED, np.random.default_rng(0))
        rows = traits(self.study.space, genes)
        predicted = self.model.predict_genes(
            self.model.space.parse(self.study.space.configs(genes)), roughly=True
        )
        ranks, effects = mid_ranks(predicted), []
        for name in dict.fromkeys(name for row in rows for name in row):
            groups = _groups([row.get(name, _ABSENT) for row in rows])
            between = sum(len(own) * (ranks[own].mean() - 0.5) ** 2 for own in groups.values())
            medians = {label: float(np.median(predicted[own])) for label, own in groups.items()}
            if len(groups) > 1:
                effects.append(
                    Effect(name, between / len(ranks) / (ranks.var() or math.inf), medians)
                )
        return sorted(effects, key=lambda effect: -effect.share)


_ABSENT = object()


def _groups(values: list[Any]) -> dict[str, Array]:
    """The rows with each value. Many numbers are put in ranges, and rare values are left out."""
    numbers = np.array([v if type(v) in (int, float) else np.nan for v in values])
    labels = [
        "inactive" if v is _ABSENT else v if isinstance(v, str) else write_value(v) for v in values
    ]
    if len(np.unique(known := numbers[~np.isnan(numbers)])) > 2 * _BINS:
        edges = np.unique(np.quantile(known, np.linspace(0, 1, _BINS + 1), method="nearest"))
        for row in np.flatnonzero(~np.isnan(numbers)).tolist():
            place = min(max(int(np.searchsorted(edges, numbers[row])), 1), len(edges) - 1)
            labels[row] = f"{edges[place - 1]:.3g} to {edges[place]:.3g}"
    array = np.array(labels)
    groups = {labels[row]: row for row in np.argsort(numbers, kind="stable").tolist()}
    return {label: own for label in groups if len(own := np.flatnonzero(array == label)) >= 10}
