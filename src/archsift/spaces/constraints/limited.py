"""The part of a space that meets rules and predicates which are known before training."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from archsift.errors import InputError, quoted
from archsift.spaces.arrays import Array, Genes
from archsift.spaces.base import LISTABLE, Space
from archsift.spaces.constraints.limits import (
    Predicate,
    check_rules,
    choice_names,
    rules_among,
    split_limits,
    with_fact_values,
)
from archsift.spaces.constraints.repair import Repair
from archsift.spaces.constraints.rules import Rule, Variables
from archsift.spaces.facts.sources import PerArchFacts
from archsift.spaces.wrapper import Wrapper

OuterLayer = Callable[[Space, Sequence[Rule]], Space]
"""Puts a space under rules on its facts."""
MAX_RULES = 100
# The draws of a first look at what fits, and of a thorough one. More find rarer architectures,
# and delay the start of a search.
_FIRST_DRAWS, _MOST_DRAWS = 2000, 50_000
# Where a smaller share of random draws fits, drawing alone is too slow.
_RARE = 0.05
# Where a Python function judges each architecture, a larger listing would take too long.
_LISTABLE_FOR_PYTHON = 20_000
# A local search from the draws that came nearest. More of either delays a refusal.
_WALKERS, _WALK_STEPS = 256, 400
# Where repair has failed, a long walk rarely succeeds, and would delay the refusal.
_WALK_STEPS_AFTER_REPAIR = 40
# Where too few draws fit, known architectures take this many steps. More make a sample more
# varied, and slower.
_MIXING_STEPS = 4
# How many more are drawn than are expected to be needed. A shortfall is made up by walking.
_OVERDRAW = 1.3
# A draw may be far from what fits. A mutant is near it, and `mutate` tries again if need be.
_DRAW_EFFORT = {"passes": 6, "steps": 24}
_MUTANT_EFFORT = {"passes": 1, "steps": 6}
# The candidates to stand in for an architecture that has no facts. More give a closer one.
_STAND_INS = 256
# The architectures that are judged at once. More take fewer calls and more memory.
_CHUNK = 8192
_LONGEST_SHOWN = 300


def under_fact_rules(space: Space, rules: Sequence[Rule]) -> Space:
    """The plain outer layer, which computes the facts of every candidate."""
    return LimitedSpace(space, rules) if rules else space


def limited(
    space: Space,
    rules: Iterable[Rule],
    predicates: Sequence[Predicate] = (),
    outer: OuterLayer = under_fact_rules,
) -> Space:
    """`space` under its own rules and these, as two layers that each see what passed before.

    The inner layer has the rules on choices and then the predicates. The outer one has the
    rules that need facts. A layer with nothing to do is left out.
    """
    rules = [rule for rule in rules if rule not in space.rules]
    choices = set(choice_names(space) if rules else ())
    on_choices = [rule for rule in rules if choices.issuperset(rule.names)]
    on_facts = [rule for rule in rules if rule not in on_choices]
    inner = space
    if on_choices or predicates:
        # The space's own rules join the layer, so that all are mended together.
        inner = LimitedSpace(space.without_rules, [*space.rules, *on_choices], predicates)
        inner.rules = space.rules
    return outer(inner, on_facts)


def within(
    space: Space, limits: Iterable[str | Predicate], outer: OuterLayer = under_fact_rules
) -> Space:
    """`space` under limits on what is known of it. One that nothing meets is refused."""
    texts, predicates = split_limits(limits)
    if not texts and not predicates:
        return space
    facts = limited_by_choices(space, texts, predicates).fact_names if texts else []
    known = [*choice_names(space), *facts]
    rules = [Rule.parse(text, known) for text in texts]
    check_rules(rules, space, facts)
    return checked(limited(space, rules, predicates, outer))


def limited_by_choices(
    space: Space, texts: Sequence[str], predicates: Sequence[Predicate]
) -> Space:
    """`space` under those limits that need no facts. It is safe to ask for its facts."""
    rules = list(rules_among(texts, choice_names(space)).values()) if texts else []
    if space.all_fact_sources:
        check_rules(rules, space)
    return limited(space, rules, predicates)


def ruled(space: Space, texts: Iterable[str]) -> Space:
    """`space` with more rules of its own. Whether anything meets them is not yet asked."""
    listed = list(texts) if isinstance(texts, list | tuple) else [texts]
    known = choice_names(space)
    rules = tuple(dict.fromkeys([*space.rules, *(Rule.parse(text, known) for text in listed)]))
    if len(rules) > MAX_RULES:
        raise InputError(f"A space has {MAX_RULES} rules at most, not {len(rules):,}.")
    try:
        check_rules(rules, space)
    except InputError as error:
        if all(set(known).issuperset(rule.names) for rule in rules):
            raise
        raise InputError(
            f"{error} A space's own rules name only its choices: give a rule on facts as a limit."
        ) from None
    return RuledSpace(space.without_rules, rules) if rules else space


def checked(space: Space) -> Space:
    """Raises now, before any training, if nothing meets the space's rules and limits."""
    space.sample(1, np.random.default_rng(0))
    return space


class Survey(NamedTuple):
    """What is known of the architectures that meet the limits, and of how to find more."""

    share: float
    """Of the draws that fit."""
    pool: Genes
    """Some architectures that fit."""
    is_whole: bool
    """Whether those are all."""
    repairs: bool
    """Whether draws and mutants are repaired before they are judged."""


class LimitedSpace(Wrapper):
    """Like `whole`, but what breaks a rule or a predicate is invalid, and is never sampled.

    Make one with `limited`, which puts the rules in their order.
    """

    def __init__(
        self, whole: Space, rules: Sequence[Rule], predicates: Sequence[Predicate] = ()
    ) -> None:
        super().__init__(whole)
        self._rules = rules
        self._verdicts = [_as_fact(predicate, whole) for predicate in predicates]
        choices = set(choice_names(whole) if rules else ())
        self._needs_facts = any(not choices.issuperset(rule.names) for rule in rules)

    def excess(self, genes: Genes) -> Array:
        """For what is valid in `whole`: zero where all is met, and more the further past that.

        It is infinite for an architecture outside the space. No predicate is called on that, nor
        on one that breaks a rule.
        """
        total = np.where(self.whole.is_inside(genes), 0, np.inf)
        if self._rules and len(genes):
            variables = self._variables(genes)
            total += sum(rule.excess(variables) for rule in self._rules)
        for verdict in self._verdicts:
            if (undecided := total == 0).any():
                total[undecided] = verdict(self.whole.canonical(genes[undecided]))["broken"]
        return total

    def is_valid(self, genes: Genes) -> Array:
        valid = self.whole.is_valid(genes)
        if valid.any():
            valid[valid] = self.excess(genes[valid]) == 0
        return valid

    def sample(self, n: int, rng: Generator) -> Genes:
        """By rejection. What that leaves lacking comes from random walks within the limits."""
        _, pool, is_whole, repairs = self._survey
        if is_whole:
            return pool[rng.integers(len(pool), size=n)]
        found = self._fitting(self._draw(self._draws_for(n), rng, repairs))
        walkers = pool[rng.integers(len(pool), size=max(n - len(found), 0))]
        if len(walkers):
            for _ in range(_MIXING_STEPS):
                walkers = self._walk(walkers, rng)
        return np.concatenate([found, walkers])[:n]

    def step(self, genes: Genes, rng: Generator, columns: Array | None = None) -> Genes:
        mutants = self.whole.step(genes, rng, columns)
        is_repaired = self._can_repair and self._survey.repairs
        return self._repair(mutants, rng, **_MUTANT_EFFORT) if is_repaired else mutants

    def list_all(self, limit: int) -> Genes | None:
        _, pool, is_whole, _ = self._survey
        if is_whole:
            return pool if len(pool) <= limit else None
        listing = self.whole.list_all(limit)
        return None if listing is None else self._fitting(listing)

    def facts(self, genes: Genes) -> dict[str, Array]:
        """NaN for what a rule on choices or a predicate rejects: it may be no network at all."""
        if not self._guards_facts or (valid := self.is_valid(genes)).all():
            return self.whole.facts(genes)
        facts = {name: np.full(len(genes), np.nan) for name in self.fact_names}
        if valid.any():
            for name, values in self.whole.facts(genes[valid]).items():
                facts[name][valid] = values
        return facts

    @property
    def fact_names(self) -> list[str]:
        if not self._guards_facts:
            return self.whole.fact_names
        return list(self.whole.facts(self.canonical(self._survey.pool[:1])))

    def nearest(self, genes: Genes) -> Genes:
        """What has no facts is replaced too, by the one with most genes in common of a pool."""
        genes = self.whole.nearest(genes)
        if not self._guards_facts or (valid := self.is_valid(genes)).all():
            return genes
        pool, genes = self._survey.pool[:_STAND_INS], genes.copy()
        most_alike = [(pool == row).sum(1).argmax() for row in genes[~valid]]
        genes[~valid] = pool[most_alike]
        return genes

    def describe(self) -> dict[str, Any]:
        rules = {"rules": [rule.text for rule in self.rules]} if self.rules else {}
        return self.whole.describe() | rules

    @property
    def _guards_facts(self) -> bool:
        """Whether this layer keeps the user's facts functions from configs that it rejects."""
        return not self._needs_facts and bool(self.whole.all_fact_sources)

    def _variables(self, genes: Genes) -> Variables:
        choices = self.whole.variables(genes)
        if not self._needs_facts:
            return choices
        return with_fact_values(choices, self.whole.facts(self.whole.canonical(genes)))

    def _draws_for(self, n: int) -> int:
        """How many to draw in the hope that `n` fit."""
        share, _, _, repairs = self._survey
        if repairs and not self._verdicts:
            return int(n / max(share, 0.5)) + 4  # a repair costs more than a walk
        enough = int(_OVERDRAW * n / max(share, 1e-4)) + 16
        affordable = min(40 * n + 2000, 200_000 + n)
        return min(enough, affordable)

    def _draw(self, n: int, rng: Generator, repairs: bool) -> Genes:
        """Architectures that are valid in `whole`."""
        drawn = self.whole.sample(n, rng)
        if not repairs:
            return drawn
        mended = self._repair(drawn, rng, **_DRAW_EFFORT)
        return np.where(self.whole.is_valid(mended)[:, None], mended, drawn)

    @property
    def _can_repair(self) -> bool:
        return bool(self._rules) and not self._needs_facts

    @functools.cached_property
    def _repair(self) -> Repair:
        return Repair(self.whole, self._rules)

    @functools.cached_property
    def _survey(self) -> Survey:
        """Tries the ways to find what fits, cheapest first: draw, list, repair, walk."""
        rng = np.random.default_rng(0)
        # Rejection would favour short repeats, which have fewer elements that can offend.
        repairs = self._can_repair and self._looks_into_repeats()
        drawn = self._draw(_WALKERS if repairs else _FIRST_DRAWS, rng, repairs)
        if len(found := self._fitting(drawn)) > _RARE * len(drawn):
            return Survey(len(found) / len(drawn), found, is_whole=False, repairs=repairs)

        if (listing := self._listing()) is not None:
            if not len(found := self._fitting(listing)):
                raise InputError(self._nothing_fits(listing, is_certain=True))
            return Survey(len(found) / len(listing), found, is_whole=True, repairs=False)

        if self._can_repair and not repairs and self._meet_rules(drawn).mean() <= _RARE:
            repairs = True
            drawn = self._draw(_FIRST_DRAWS, rng, repairs)
        # Repair does nothing for a predicate, so only more draws can.
        if not repairs or (self._verdicts and self._meet_rules(drawn).any()):
            drawn = self._draw(_MOST_DRAWS, rng, repairs)
        found = self._fitting(drawn)
        share = len(found) / len(drawn)
        if not len(found):
            steps = _WALK_STEPS_AFTER_REPAIR if repairs else _WALK_STEPS
            found = self._local_search(drawn, steps, rng)
        return Survey(share, found, is_whole=False, repairs=repairs)

    def _listing(self) -> Genes | None:
        """All of `whole`, if it is small enough to judge."""
        sources = self._verdicts or (self.whole.all_fact_sources if self._needs_facts else ())
        is_slow = any(isinstance(source, PerArchFacts) for source in sources)
        return self.whole.list_all(_LISTABLE_FOR_PYTHON if is_slow else LISTABLE)

    def _local_search(self, drawn: Genes, steps: int, rng: Generator) -> Genes:
        """Walk the nearest draws down their excess. Raises if none comes to fit."""
        walkers = drawn[np.argsort(self.excess(drawn), kind="stable")[:_WALKERS]]
        found = walkers[:0]
        # A predicate says only yes or no, so without rules there is no slope to follow.
        for _ in range(steps if self._rules else 0):
            walkers = self._walk(walkers, rng)
            if len(found := self._fitting(walkers)) > _WALKERS / 2:
                break
        if not len(found):
            raise InputError(self._nothing_fits(walkers, is_certain=False))
        return found

    def _looks_into_repeats(self) -> bool:
        variables = self.whole.variables(self.whole.sample(1, np.random.default_rng(0)))
        return any(variables[name].repeats for rule in self._rules for name in rule.names)

    def _meet_rules(self, genes: Genes) -> Array:
        variables = self._variables(genes)
        return np.all([rule.excess(variables) == 0 for rule in self._rules], axis=0)

    def _fitting(self, valid: Genes) -> Genes:
        """Those that meet the limits, of architectures that are valid in `whole`."""
        chunks = np.array_split(valid, len(valid) // _CHUNK + 1)
        return np.concatenate([chunk[self.excess(chunk) == 0] for chunk in chunks])

    def _walk(self, genes: Genes, rng: Generator) -> Genes:
        """One step to a neighbour, unless that is further past the limits."""
        moved = self.whole.mutate(genes, rng)
        return np.where((self.excess(moved) <= self.excess(genes))[:, None], moved, genes)

    def _is_met_alone(self, rule: Rule) -> bool:
        rng = np.random.default_rng(0)
        mended = Repair(self.whole, [rule])(self.whole.sample(_WALKERS, rng), rng, **_DRAW_EFFORT)
        return not rule.excess(self.whole.variables(mended)).all()

    def _nothing_fits(self, tried: Genes, is_certain: bool) -> str:
        """Names the rules that nothing meets on their own, or else all of them."""
        variables = self._variables(tried)
        unmet = [rule for rule in self._rules if rule.excess(variables).all()]
        if self._can_repair and not is_certain:
            unmet = [rule for rule in unmet if not self._is_met_alone(rule)]
        blamed = unmet or self._rules
        texts = [rule.text for rule in blamed]
        if not unmet:
            texts += ["the predicate"] * len(self._verdicts)
        scope = "" if is_certain else " that was drawn, nor any found near those,"
        hint = self._nearest_miss(tried, variables, blamed)
        return f"No architecture{scope} meets {' and '.join(texts)}.{hint} Loosen the limit."

    def _nearest_miss(self, tried: Genes, variables: Variables, rules: Sequence[Rule]) -> str:
        """A sentence on the architecture that came nearest, if the rules read any number."""
        best = self.excess(tried).argmin()
        names = dict.fromkeys(name for rule in rules for name in rule.names)
        values = {
            name: variables[name].values[best] for name in names if not variables[name].repeats
        }
        shown = ", ".join(f"{n}={v:g}" for n, v in values.items() if isinstance(v, float))
        (arch,) = self.format(self.canonical(tried[[best]]))
        arch = arch if len(arch) <= _LONGEST_SHOWN else quoted(arch)
        return f" The nearest is {arch}, with {shown}." if shown else ""


class RuledSpace(LimitedSpace):
    """A space with rules of its own, which are stored with it. See `Space.with_rules`."""

    def __init__(self, whole: Space, rules: tuple[Rule, ...]) -> None:
        super().__init__(whole, rules)
        self.rules = rules

    @property
    def without_rules(self) -> Space:
        return self.whole


def _as_fact(predicate: Predicate, space: Space) -> PerArchFacts:
    return PerArchFacts(lambda config: {"broken": float(not predicate(config))}, space.configs)
