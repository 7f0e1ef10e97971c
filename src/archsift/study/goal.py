"""What a study wants: its objectives, and the limits that a result must meet."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from archsift.errors import InputError, did_you_mean
from archsift.predictors.model import DIRECTIONS
from archsift.runners import Trial
from archsift.spaces import Array, Genes, Space
from archsift.spaces.flat import columns_of
from archsift.spaces.limited import LimitedSpace
from archsift.spaces.limits import Limit, Predicate, known_names, known_values
from archsift.study.settings import Settings
from archsift.tables.sheets import fold

_log = logging.getLogger(__name__)


class Goal:
    def __init__(self, space: Space, settings: Settings, predicates: Sequence[Predicate]) -> None:
        self._lacks_predicate = settings.has_predicates and not predicates
        self._space, self.sign = space, DIRECTIONS[settings.direction]
        self._others = {name: DIRECTIONS[way] for name, way in settings.other_objectives.items()}
        self.limits = [Limit.parse(text) for text in settings.limits]
        named = list(dict.fromkeys([*self._others, *(limit.name for limit in self.limits)]))
        known = known_names(space) if named else []
        self._known = [name for name in named if name in known]
        self._unknown = [name for name in named if name not in known]
        self.measured = [name for name in self._unknown if name not in settings.facts]
        """The metrics that every training must report, beside its score."""
        self.is_whole = not self._lacks_predicate and self.measured == self._unknown
        """False when the study was opened without the Python code that its limits need."""
        self._measured_limits = [limit for limit in self.limits if limit.name in self.measured]
        before = [limit for limit in self.limits if limit.name in known]
        self.allowed = LimitedSpace(space, before, predicates) if before or predicates else None

    def check(self, facts: Sequence[str]) -> None:
        """Refuse a limit that nothing meets, and a name that is surely a slip."""
        if not self.is_whole:
            self.check_python(facts)
        if self.allowed:
            self.allowed.checked()
        for name in self.measured:
            _check_measured_name(name, self._space)

    def check_python(self, facts: Sequence[str]) -> None:
        """Python code is not stored, so a study that used some must be given it again."""
        names = self._space.fact_names if facts else []
        if missing := [name for name in facts if name not in names]:
            raise InputError(
                f"This study searches with the facts {missing}, which this space lacks. "
                "Resume it as it was started, on the space with those facts."
            )
        self.check_predicate()

    def check_predicate(self) -> None:
        if self._lacks_predicate:
            raise InputError(
                "This study searches under a Python predicate. Resume it from Python, "
                "with that predicate in limits."
            )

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

    def lacking(self, trial: Trial) -> list[str]:
        """The metrics that a result would need to be judged."""
        return [name for name in self._unknown if name not in trial.metrics]

    def shortfall(self, trial: Trial) -> float:
        """Zero if a trial meets every limit, and more the further past them it is."""
        total = 0.0
        for limit in self.limits:
            if limit.name in trial.metrics:
                total += max(float(limit.excess(trial.metrics[limit.name])), 0)
            elif limit.name in self._unknown:
                return math.inf
        return total or float(trial.ruled_out)


def _check_measured_name(name: str, space: Space) -> None:
    if name in columns_of(space):
        raise InputError(
            f"{name!r} is a choice that is not a number, so it cannot be a limit or an objective. "
            "To rule out some of its values, take them out of the space."
        )
    known = known_names(space)
    for other in known:
        if fold(other) == fold(name):
            raise InputError(
                f"{name!r} is known before training as {other!r}. Write it so, or give a metric "
                "of your own another name."
            )
    in_parts = [other for other in known if other.rpartition(".")[2] == name.rpartition(".")[2]]
    if hint := did_you_mean(name, in_parts, 0) or did_you_mean(name, known, 0.8):
        _log.warning("%r is not known before training, so trials must report it. %s", name, hint)


def _metric(trials: Sequence[Trial], name: str) -> Array:
    return np.array([t.metrics.get(name) if t.state == "complete" else None for t in trials], float)
