"""What a study wants: its objectives, and the limits that a result must meet."""

import difflib
import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from archsift.predictors.model import DIRECTIONS
from archsift.runners import Trial
from archsift.spaces import Array, Genes, Space
from archsift.spaces.limited import LimitedSpace
from archsift.spaces.limits import Limit, Predicate, known_names, known_values
from archsift.study.settings import Settings
from archsift.tables.sheets import fold

_log = logging.getLogger(__name__)


class Goal:
    def __init__(self, space: Space, settings: Settings, predicates: Sequence[Predicate]) -> None:
        self._space, self.sign = space, DIRECTIONS[settings.direction]
        self._others = {name: DIRECTIONS[way] for name, way in settings.other_objectives.items()}
        self.limits = [Limit.parse(text) for text in settings.limits]
        named = list(dict.fromkeys([*self._others, *(limit.name for limit in self.limits)]))
        known = known_names(space) if named else []
        self._known = [name for name in named if name in known]
        self.measured = [name for name in named if name not in (*known, *settings.facts)]
        """The metrics that every training must report, beside its score."""
        self.is_whole = (bool(predicates) or not settings.has_predicates) and all(
            name in known for name in named if name in settings.facts
        )
        """False when the study was opened without the Python code that its limits need."""
        self._measured_limits = [limit for limit in self.limits if limit.name in self.measured]
        before = [limit for limit in self.limits if limit.name in known]
        self.allowed = LimitedSpace(space, before, predicates) if before or predicates else None

    def check(self) -> None:
        """Refuse a limit that nothing meets, and point out a name that may be a slip."""
        if self.allowed:
            self.allowed.checked()
        for name in self.measured:
            for close in difflib.get_close_matches(name, known_names(self._space), 1, 0.8):
                _log.warning("Trials must report %r. Did you mean the known fact %r?", name, close)

    def before_training(self, genes: Genes) -> list[dict[str, Any]]:
        """For each architecture: the facts that the goal names, and whether they rule it out."""
        values = (
            known_values(self._space, self._space.canonical(genes), self._known)
            if self._known
            else {}
        )
        ruled_out = self.allowed.excess(genes) > 0 if self.allowed else np.zeros(len(genes), bool)
        return [
            {
                "metrics": {
                    name: float(v[row]) for name, v in values.items() if math.isfinite(v[row])
                },
                "ruled_out": bool(ruled_out[row]),
            }
            for row in range(len(genes))
        ]

    def losses(self, trials: Sequence[Trial]) -> Array:
        """(trials, objectives). Lower is better, and NaN is unknown."""
        scores = np.array([trial.value for trial in trials], float)
        others = [-sign * _metric(trials, name) for name, sign in self._others.items()]
        return np.column_stack([-self.sign * scores, *others])

    def excesses(self, trials: Sequence[Trial]) -> Array:
        """(trials, measured limits)."""
        columns = [limit.excess(_metric(trials, limit.name)) for limit in self._measured_limits]
        return np.reshape(columns, (len(columns), len(trials))).T

    def shortfall(self, trial: Trial) -> float:
        """Zero if a trial meets every limit, and more the further past them it is."""
        total = 0.0
        for limit in self.limits:
            if (value := measured(trial, limit.name)) is not None:
                total += max(float(limit.excess(value)), 0)
            elif limit in self._measured_limits:
                return math.inf
        return total or float(trial.ruled_out)


def measured(trial: Trial, name: str) -> float | None:
    """An imported column may be in another letter case."""
    if name in trial.metrics:
        return trial.metrics[name]
    return next((value for own, value in trial.metrics.items() if fold(own) == fold(name)), None)


def _metric(trials: Sequence[Trial], name: str) -> Array:
    return np.array([measured(t, name) if t.state == "complete" else None for t in trials], float)
