"""Searching a space whose facts are slow: by estimates, with an exact check of what is chosen."""

import copy
import functools
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from archsift.errors import InputError
from archsift.spaces import Array, Genes, Space
from archsift.spaces.base import checked, under_limits_on_choices
from archsift.spaces.constraints.constraint import (
    Constraint,
    Predicate,
    Stage,
    check_constraints,
    split_limits,
)
from archsift.spaces.constraints.sampling import ConstraintSampler, Survey
from archsift.spaces.facts.sources import is_built
from archsift.spaces.variables import Variables, with_fact_values
from archsift.surrogates.encoding import Encoder, Facts
from archsift.surrogates.fact_estimates import FactEstimator

# The best architectures lie at a limit, so an estimate may pass it by this many typical errors.
_TOLERANCE = 1.0
_MOST_TOLERATED = 0.15
# A space of up to the first count is surveyed whole. Of a larger one, the second count is drawn.
_LISTED, _DRAWS = 20_000, 2000
# Where fewer draws fit, walking from those that do is quicker than drawing more.
_LEAST_SHARE = 0.1

_ENCODERS: weakref.WeakKeyDictionary[Space, Encoder] = weakref.WeakKeyDictionary()


def within(space: Space, limits: Iterable[str | Predicate]) -> Space:
    """`space` under limits, where nothing is trained. One that nothing meets is refused."""
    texts, predicates = split_limits(limits)
    if not texts and not predicates:
        return space
    by_choices = under_limits_on_choices(space, texts, predicates)
    facts = by_choices.fact_names if texts else []
    rules = [Constraint.from_rule(text, space.choice_names, facts) for text in texts]
    check_constraints(rules, space.without_rules, facts)
    return checked(screened(by_choices, rules))


def screened(space: Space, constraints: Iterable[Constraint], file: Path | None = None) -> Space:
    """`space` under the constraints that are on facts. A sample of slow ones is kept in `file`."""
    on_facts = [constraint for constraint in constraints if constraint.stage is Stage.FACTS]
    if not space.slow_sources:
        return space.under(on_facts)
    return space.with_sampler(_EstimatingSampler(space, on_facts, file))


def without_limits_on_facts(space: Space) -> Space:
    """The space that `screened` was given. What breaks such a limit is a network all the same."""
    if space.sampler and all(c.stage is Stage.FACTS for c in space.sampler.constraints):
        return space.sampler.whole
    return space


def encoder_for(space: Space) -> Encoder:
    """Without signals. One for each space, since making it takes thousands of samples."""
    if space not in _ENCODERS:
        if space.slow_sources:
            if isinstance(space.sampler, _EstimatingSampler):
                estimator = space.sampler.estimator
            else:
                # A copy, or the cache would keep the space alive.
                estimator = FactEstimator(copy.copy(space))
            _ENCODERS[space] = Encoder(space, estimator.best_known, estimator.estimate)
        else:
            _ENCODERS[space] = Encoder(space)
    return _ENCODERS[space]


class _EstimatingSampler(ConstraintSampler[Space]):
    """It samples and mutates by the estimates. Only `confirmed` computes facts."""

    def __init__(self, whole: Space, on_facts: Sequence[Constraint], file: Path | None) -> None:
        super().__init__(whole, on_facts)
        self.estimator = FactEstimator(whole, self._excess_given if on_facts else None)
        self.estimator.file = file

    def excess(self, genes: Genes) -> Array:
        names = [name for rule in self._rules for name in rule.names]
        tolerance = min(_TOLERANCE * self.estimator.error(names), _MOST_TOLERATED) if names else 0
        return np.maximum(super().excess(genes) - tolerance, 0)

    def confirmed(self, canonical: Genes) -> Array:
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
            nearest = excess.argmin()
            (arch,) = self.whole.format(genes[[nearest]])
            shown = ", ".join(f"{name}={values[nearest]:g}" for name, values in facts.items())
            rules = " and ".join(rule.text for rule in self._rules)
            raise InputError(
                f"No architecture that was found meets {rules}. "
                f"The nearest is {arch}, with {shown}. Loosen the limit."
            )
        drawn = self.whole.sample(_DRAWS, np.random.default_rng(0))
        found = self._fitting(drawn)
        pool = np.concatenate([found, genes[excess == 0]])
        return Survey(max(len(found) / _DRAWS, _LEAST_SHARE), pool, is_whole=False, repairs=False)

    def _variables(self, genes: Genes) -> Variables:
        estimates = self.estimator.estimate(self.whole.canonical(genes))
        return with_fact_values(self.whole.variables(genes), estimates)

    def _excess_given(self, genes: Genes, facts: Facts) -> Array:
        variables = with_fact_values(self.whole.variables(genes), facts)
        return sum((rule.excess(variables) for rule in self._rules), np.zeros(len(genes)))
