"""Drawing, mutating and listing the architectures that meet constraints."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from archsift.errors import InputError, quoted
from archsift.spaces.arrays import Array, Genes
from archsift.spaces.constraints.constraint import Constraint, Predicate, Stage
from archsift.spaces.constraints.expression import Expression
from archsift.spaces.constraints.repair import Repair
from archsift.spaces.facts.sources import PerArchFacts, is_built
from archsift.spaces.genome import LISTABLE, Genome
from archsift.spaces.variables import Variables, with_fact_values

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


class ConstraintSampler[Whole: Genome]:
    """Answers as `whole` does, but what breaks a constraint is invalid, and is never drawn.

    `Space.under` makes one, with constraints that are all of one stage.
    """

    def __init__(self, whole: Whole, constraints: Iterable[Constraint]) -> None:
        self.whole, self.constraints = whole, tuple(constraints)
        self._rules = [c.expression for c in self.constraints if c.expression]
        self._predicates = [_as_fact(c.predicate, whole) for c in self.constraints if c.predicate]
        self._needs_facts = any(c.stage is Stage.FACTS for c in self.constraints)

    def excess(self, genes: Genes) -> Array:
        """For what is valid in `whole`: zero where all is met, and more the further past that.

        It is infinite for an architecture outside the space. No predicate is called on that, nor
        on one that breaks a rule.
        """
        total = np.where(self.whole.is_inside(genes), 0, np.inf)
        if self._rules and len(genes):
            variables = self._variables(genes)
            total += sum(rule.excess(variables) for rule in self._rules)
        for predicate in self._predicates:
            if (undecided := total == 0).any():
                total[undecided] = predicate(self.whole.canonical(genes[undecided]))["broken"]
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
            *_, walkers = self._walk(walkers, _MIXING_STEPS, rng)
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
        return list(self.whole.facts(self.whole.canonical(self._survey.pool[:1])))

    def nearest(self, genes: Genes) -> Genes:
        """What has no facts is replaced too, by the one with most genes in common of a pool."""
        genes = self.whole.nearest(genes)
        if not self._guards_facts or (valid := self.is_valid(genes)).all():
            return genes
        pool, genes = self._survey.pool[:_STAND_INS], genes.copy()
        most_alike = [(pool == row).sum(1).argmax() for row in genes[~valid]]
        genes[~valid] = pool[most_alike]
        return genes

    def confirmed(self, canonical: Genes) -> Array:
        return is_built(self.facts(canonical))

    @property
    def _guards_facts(self) -> bool:
        """Whether it keeps the user's facts functions from configs that it rejects."""
        return not self._needs_facts and bool(self.whole.all_fact_sources)

    def _variables(self, genes: Genes) -> Variables:
        choices = self.whole.variables(genes)
        if not self._needs_facts:
            return choices
        return with_fact_values(choices, self.whole.facts(self.whole.canonical(genes)))

    def _draws_for(self, n: int) -> int:
        """How many to draw in the hope that `n` fit."""
        share, _, _, repairs = self._survey
        if repairs and not self._predicates:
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
        if not repairs or (self._predicates and self._meet_rules(drawn).any()):
            drawn = self._draw(_MOST_DRAWS, rng, repairs)
        found = self._fitting(drawn)
        share = len(found) / len(drawn)
        if not len(found):
            steps = _WALK_STEPS_AFTER_REPAIR if repairs else _WALK_STEPS
            found = self._local_search(drawn, steps, rng)
        return Survey(share, found, is_whole=False, repairs=repairs)

    def _listing(self) -> Genes | None:
        """All of `whole`, if it is small enough to judge."""
        is_slow = self._predicates or (self._needs_facts and self.whole.slow_sources)
        return self.whole.list_all(_LISTABLE_FOR_PYTHON if is_slow else LISTABLE)

    def _local_search(self, drawn: Genes, steps: int, rng: Generator) -> Genes:
        """Walk the nearest draws down their excess. Raises if none comes to fit."""
        walkers = drawn[np.argsort(self.excess(drawn), kind="stable")[:_WALKERS]]
        found = walkers[:0]
        # A predicate says only yes or no, so without rules there is no slope to follow.
        for moved in self._walk(walkers, steps if self._rules else 0, rng):
            walkers, found = moved, self._fitting(moved)
            if len(found) > _WALKERS / 2:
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

    def _walk(self, walkers: Genes, steps: int, rng: Generator) -> Iterator[Genes]:
        """The walkers after each step to a neighbour."""
        move = functools.partial(self.whole.mutate, rng=rng)
        path = walk(walkers, self.excess(walkers), move, self.excess)
        return (genes for genes, _ in islice(path, steps))

    def _is_met_alone(self, rule: Expression) -> bool:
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
        texts = [rule.text for rule in unmet] or [c.text for c in self.constraints]
        scope = "" if is_certain else " that was drawn, nor any found near those,"
        hint = self._nearest_miss(tried, variables, blamed)
        return f"No architecture{scope} meets {' and '.join(texts)}.{hint} Loosen the limit."

    def _nearest_miss(self, tried: Genes, variables: Variables, rules: Sequence[Expression]) -> str:
        """A sentence on the architecture that came nearest, if the rules read any number."""
        best = self.excess(tried).argmin()
        names = dict.fromkeys(name for rule in rules for name in rule.names)
        values = {
            name: variables[name].values[best] for name in names if not variables[name].repeats
        }
        shown = ", ".join(f"{n}={v:g}" for n, v in values.items() if isinstance(v, float))
        (arch,) = self.whole.format(self.whole.canonical(tried[[best]]))
        arch = arch if len(arch) <= _LONGEST_SHOWN else quoted(arch)
        return f" The nearest is {arch}, with {shown}." if shown else ""


def walk(
    walkers: Genes,
    excess: Array,
    move: Callable[[Genes], Genes],
    excess_of: Callable[[Genes], Array],
) -> Iterator[tuple[Genes, Array]]:
    """The walkers and their excess after each step. None steps further past the constraints."""
    while True:
        moved = move(walkers)
        moved_excess = excess_of(moved)
        is_no_worse = moved_excess <= excess
        walkers = np.where(is_no_worse[:, None], moved, walkers)
        excess = np.where(is_no_worse, moved_excess, excess)
        yield walkers, excess


def _as_fact(predicate: Predicate, space: Genome) -> PerArchFacts:
    return PerArchFacts(lambda config: {"broken": float(not predicate(config))}, space.configs)
