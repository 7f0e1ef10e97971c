"""What a study wants: its objectives, and the limits that a result must meet."""

import functools
import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archsift.errors import InputError, did_you_mean
from archsift.predictors.model import DIRECTIONS
from archsift.runners import Trial
from archsift.runners.trial import Metrics
from archsift.spaces import Array, Config, Genes, Space
from archsift.spaces.flat import columns_of
from archsift.spaces.limited import LimitedSpace
from archsift.spaces.limits import Limit, Predicate, known_names, known_values
from archsift.study.settings import Settings
from archsift.tables.sheets import fold

_log = logging.getLogger(__name__)


class Known(NamedTuple):
    """What is known of an architecture before its training."""

    arch: str
    config: Config
    inside: bool
    """Whether it lies in the present space."""
    facts: Metrics
    """The facts and numeric choices that the goal names."""
    allowed: bool
    """Whether it passes the predicates."""


class Goal:
    """`cover` holds `space`, and whatever was tried before that was narrowed."""

    def __init__(
        self, space: Space, cover: Space, settings: Settings, predicates: Sequence[Predicate]
    ) -> None:
        self.space, self.cover, self._stored_facts = space, cover, settings.facts
        self.predicates = predicates if settings.has_predicates else ()
        self.lacks_predicates = settings.has_predicates and not predicates
        self.sign = DIRECTIONS[settings.direction]
        self._others = {name: DIRECTIONS[way] for name, way in settings.other_objectives.items()}
        self.limits = [Limit.parse(text) for text in settings.limits]
        self._named = list(dict.fromkeys([*self._others, *(limit.name for limit in self.limits)]))
        at_hand = known_names(space) if self._named else []
        self._at_hand = [name for name in self._named if name in at_hand]
        self.known_names = [n for n in self._named if n in at_hand or n in settings.facts]
        """What the goal names that is known before training."""
        self.measured = [name for name in self._named if name not in self.known_names]
        """The metrics that every training must report, beside its score."""
        self.is_whole = not self.lacks_predicates and self._at_hand == self.known_names
        """False when the study was opened without the Python code that its limits need."""
        self._measured_limits = [limit for limit in self.limits if limit.name in self.measured]
        self._known_limits = [limit for limit in self.limits if limit.name in self._at_hand]
        self.allowed = self.limited(cover)
        """What a strategy may propose."""

    def limited(self, space: Space) -> Space:
        """`space` under the limits that are known before training."""
        is_limited = self._known_limits or self.predicates
        return LimitedSpace(space, self._known_limits, self.predicates) if is_limited else space

    def check(self) -> None:
        """Refuse a limit that nothing meets, and a name that is surely a slip."""
        if not self.is_whole:
            self.check_python()
        if self.allowed is not self.cover:
            self.allowed.sample(1, np.random.default_rng(0))
        for name in self.measured:
            _check_measured_name(name, self.space)

    def check_python(self) -> None:
        """Python code is not stored, so a study that used some must be given it again."""
        if missing := [name for name in self._stored_facts if name not in self.fact_names]:
            raise InputError(
                f"This study searches with the facts {missing}, which this space lacks. "
                "Resume it as it was started, on the space with those facts."
            )
        if self.lacks_predicates:
            raise InputError(
                "This study searches under a Python predicate. Resume it from Python, "
                "with that predicate in limits."
            )

    @functools.cached_property
    def fact_names(self) -> list[str]:
        return self.space.fact_names

    def known(self, genes: Genes, inside: Sequence[bool]) -> list[Known]:
        canonical = self.cover.canonical(genes) if self._at_hand or self.predicates else genes
        columns = known_values(self.cover, canonical, self._at_hand).items()
        archs, configs = self.cover.format(genes), self.cover.configs(genes)
        allowed = np.ones(len(genes), bool)
        if self.predicates and any(inside):
            allowed[inside] = LimitedSpace(self.cover, [], self.predicates).is_valid(genes[inside])
        return [
            Known(
                archs[row],
                configs[row],
                inside[row],
                {name: float(own[row]) for name, own in columns if math.isfinite(own[row])},
                bool(allowed[row]),
            )
            for row in range(len(genes))
        ]

    def breaks_a_limit(self, facts: Metrics) -> bool:
        return any(lim.name in facts and lim.excess(facts[lim.name]) > 0 for lim in self.limits)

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
        return [n for n in self._named if n not in trial.metrics and n not in self._at_hand]

    def shortfall(self, trial: Trial) -> float:
        """Zero if a trial meets every limit, and more the further past them it is."""
        total = 0.0
        for limit in self.limits:
            if limit.name in trial.metrics:
                total += max(float(limit.excess(trial.metrics[limit.name])), 0)
            elif limit.name not in self._at_hand:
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
    """Of a trial that has not run to the end, its latest report."""
    counts = (t.state == "complete" or (t.curve and t.state != "failed") for t in trials)
    return np.array(
        [t.metrics.get(name) if c else None for t, c in zip(trials, counts, strict=True)], float
    )
