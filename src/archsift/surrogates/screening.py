"""Searching a space whose facts are slow: by estimates, with an exact check of what is chosen."""

import copy
import functools
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from archsift.errors import InputError
from archsift.spaces import Array, Genes, Space
from archsift.spaces.constraints.limited import LimitedSpace, Survey, under_fact_rules
from archsift.spaces.constraints.limits import with_fact_values
from archsift.spaces.constraints.rules import Rule, Variables
from archsift.spaces.facts.sources import is_built
from archsift.surrogates.encoding import Encoder, Facts
from archsift.surrogates.fact_estimates import FactEstimator

# The best architectures lie at a limit, so an estimate may pass it by this many typical errors.
_TOLERANCE = 1.0
_MOST_TOLERATED = 0.15
# A space of up to the first count is surveyed whole. Of a larger one, the second count is drawn.
_LISTED, _DRAWS = 20_000, 2000
# Where fewer draws fit, walking from those that do is quicker than drawing more.
_LEAST_SHARE = 0.1

_ESTIMATORS: weakref.WeakKeyDictionary[Space, FactEstimator] = weakref.WeakKeyDictionary()
_ENCODERS: weakref.WeakKeyDictionary[Space, Encoder] = weakref.WeakKeyDictionary()


def screened(space: Space, rules: Sequence[Rule], file: Path | None = None) -> Space:
    """`space` under rules on its facts. A sample of slow facts is kept in `file`."""
    if not space.slow_sources:
        return under_fact_rules(space, rules)
    outer = _ScreenedSpace(space, rules)
    outer.estimator.file, _ESTIMATORS[outer] = file, outer.estimator
    return outer


def encoder_for(space: Space) -> Encoder:
    """One for each space, since making it takes thousands of samples."""
    if space not in _ENCODERS:
        if space.slow_sources:
            # A copy, or the cache would keep the space alive.
            estimator = _ESTIMATORS.get(space) or FactEstimator(copy.copy(space))
            _ENCODERS[space] = Encoder(space, estimator.best_known, estimator.estimate)
        else:
            _ENCODERS[space] = Encoder(space)
    return _ENCODERS[space]


class _ScreenedSpace(LimitedSpace):
    """It samples and mutates by the estimates. Only `confirmed` computes facts."""

    def __init__(self, whole: Space, rules: Sequence[Rule]) -> None:
        super().__init__(whole, rules)

        def excess(genes: Genes, facts: Facts) -> Array:
            variables = with_fact_values(whole.variables(genes), facts)
            return sum((rule.excess(variables) for rule in rules), np.zeros(len(genes)))

        self._excess_given = excess
        self.estimator = FactEstimator(whole, excess if rules else None)

    def excess(self, genes: Genes) -> Array:
        names = [name for rule in self._rules for name in rule.names]
        tolerance = min(_TOLERANCE * self.estimator.error(names), _MOST_TOLERATED) if names else 0
        return np.maximum(super().excess(genes) - tolerance, 0)

    def confirmed(self, genes: Genes) -> Array:
        canonical = self.canonical(genes)
        facts = self.estimator.exact(canonical)
        return is_built(facts) & (self._excess_given(canonical, facts) == 0)

    def sample(self, n: int, rng: np.random.Generator) -> Genes:
        self.estimator.check()
        return super().sample(n, rng) if self._rules else self.whole.sample(n, rng)

    @functools.cached_property
    def _survey(self) -> Survey:
        """The estimator's sample has sought the limits already, so no long search is needed."""
        if self.estimator.is_exact or self.whole.list_all(_LISTED) is not None:
            return super()._survey
        genes, facts = self.estimator.sample
        excess = self._excess_given(genes, facts)
        if excess.all():
            (arch,) = self.format(genes[[excess.argmin()]])
            shown = ", ".join(f"{name}={own[excess.argmin()]:g}" for name, own in facts.items())
            rules = " and ".join(rule.text for rule in self._rules)
            raise InputError(
                f"No architecture that was found meets {rules}. "
                f"The nearest is {arch}, with {shown}. Loosen the limit."
            )
        drawn = self.whole.sample(_DRAWS, np.random.default_rng(0))
        found = self._fitting(drawn)
        pool = np.concatenate([found, genes[excess == 0]])
        return Survey(max(len(found) / _DRAWS, _LEAST_SHARE), pool, False, False)

    def _variables(self, genes: Genes) -> Variables:
        estimates = self.estimator.estimate(self.canonical(genes))
        return with_fact_values(self.whole.variables(genes), estimates)
