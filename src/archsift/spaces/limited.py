"""The part of a space that meets limits which are known before training."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from archsift.errors import InputError, suggest
from archsift.spaces.base import LISTABLE, Array, Config, Configs, Features, Genes, Space
from archsift.spaces.facts import PerArchFacts
from archsift.spaces.limits import Limit, Predicate, known_names, known_values, split_limits

_FIRST_DRAWS, _MOST_DRAWS = 2000, 50_000
# Where a smaller share of random draws fits, drawing alone is too slow.
_RARE = 0.05
_LISTABLE_FOR_PYTHON = 20_000
_WALKERS, _WALK_STEPS = 256, 400


class LimitedSpace(Space):
    """Like `whole`, but what breaks a limit is invalid, and is never sampled."""

    def __init__(
        self, whole: Space, limits: Sequence[Limit], predicates: Sequence[Predicate]
    ) -> None:
        self.whole, self.sizes, self.dtype = whole, whole.sizes, whole.dtype
        self._limits = limits
        self._verdicts = [_as_fact(predicate, whole) for predicate in predicates]

    def checked(self) -> Self:
        """Raises now, before any training, if nothing meets the limits."""
        _ = self._survey
        return self

    def excess(self, genes: Genes) -> Array:
        """Zero where every limit is met, and more the further past them.

        It is infinite for an architecture outside the space, on which no predicate is called.
        """
        canonical = self.whole.canonical(genes)
        values = known_values(self.whole, canonical, [limit.name for limit in self._limits])
        total = np.where(self.whole.is_inside(genes), 0, np.inf)
        for limit in self._limits:
            total += np.fmax(limit.excess(values[limit.name]), 0)
        for verdict in self._verdicts:
            if (open_ := total == 0).any():
                total[open_] = verdict(canonical[open_])["broken"]
        return total

    def is_valid(self, genes: Genes) -> Array:
        valid = self.whole.is_valid(genes)
        if valid.any():
            valid[valid] = self.excess(genes[valid]) == 0
        return valid

    def sample(self, n: int, rng: Generator) -> Genes:
        share, pool, is_whole = self._survey
        if is_whole:
            return pool[rng.integers(len(pool), size=n)]
        found = self._fitting(
            self.whole.sample(
                min(int(1.3 * n / max(share, 1e-4)) + 16, 40 * n + 2000, 200_000 + n), rng
            )
        )
        walkers = pool[rng.integers(len(pool), size=max(n - len(found), 0))]
        for _ in range(4 * bool(len(walkers))):
            walkers = self._walk(walkers, rng)
        return np.concatenate([found, walkers])[:n]

    def list_all(self, limit: int) -> Genes | None:
        _, pool, is_whole = self._survey
        if is_whole:
            return pool if len(pool) <= limit else None
        listing = self.whole.list_all(limit)
        return None if listing is None else self._fitting(listing)

    @functools.cached_property
    def _survey(self) -> tuple[float, Genes, bool]:
        """The share of draws that fit, some architectures that do, and whether those are all."""
        rng = np.random.default_rng(0)
        met = self.whole.sample(_FIRST_DRAWS, rng)
        if len(found := self._fitting(met)) > _RARE * len(met):
            return len(found) / len(met), found, False
        sources = self._verdicts or self.whole.fact_sources
        is_slow = any(isinstance(source, PerArchFacts) for source in sources)
        listing = self.whole.list_all(_LISTABLE_FOR_PYTHON if is_slow else LISTABLE)
        met = self.whole.sample(_MOST_DRAWS, rng) if listing is None else listing
        share = len(found := self._fitting(met)) / len(met)
        if listing is None and not len(found):
            met = met[np.argsort(self.excess(met), kind="stable")[:_WALKERS]]
            for _ in range(_WALK_STEPS * bool(self._limits)):
                met = self._walk(met, rng)
                if len(found := self._fitting(met)) > _WALKERS / 2:
                    break
        if not len(found):
            raise InputError(self._nothing_fits(met, is_certain=listing is not None))
        return share, found, listing is not None

    def _fitting(self, valid: Genes) -> Genes:
        chunks = np.array_split(valid, len(valid) // 8192 + 1)
        return np.concatenate([chunk[self.excess(chunk) == 0] for chunk in chunks])

    def _walk(self, genes: Genes, rng: Generator) -> Genes:
        """One step to a neighbour, unless that is further past the limits."""
        moved = self.whole.mutate(genes, rng)
        return np.where((self.excess(moved) <= self.excess(genes))[:, None], moved, genes)

    def _nothing_fits(self, met: Genes, is_certain: bool) -> str:
        rules = [limit.text for limit in self._limits] + ["the predicate"] * len(self._verdicts)
        nearest = self.whole.canonical(met[[self.excess(met).argmin()]])
        values = known_values(self.whole, nearest, [limit.name for limit in self._limits])
        shown = ", ".join(f"{name}={value[0]:g}" for name, value in values.items())
        scope = "" if is_certain else f" of {_MOST_DRAWS:,} drawn, nor any found near them,"
        hint = f" The nearest is {self.format(nearest)[0]}, with {shown}." if shown else ""
        return f"No architecture{scope} meets {' and '.join(rules)}.{hint} Loosen the limit."

    def _describe(self) -> dict[str, Any]:
        return self.whole.describe()

    def format(self, genes: Genes) -> list[str]:
        return self.whole.format(genes)

    def configs(self, genes: Genes) -> list[Config]:
        return self.whole.configs(genes)

    def features(self, genes: Genes) -> Features:
        return self.whole.features(genes)

    def facts(self, genes: Genes) -> dict[str, Array]:
        return self.whole.facts(genes)

    def canonical(self, genes: Genes) -> Genes:
        return self.whole.canonical(genes)

    def redraw(self, values: Array, columns: Array, rng: Generator) -> Array:
        return self.whole.redraw(values, columns, rng)

    def _parse(self, texts: Sequence[str]) -> Genes:
        return self.whole._parse(texts)

    def _parse_configs(self, configs: Configs) -> Genes:
        return self.whole._parse_configs(configs)

    @property
    def outside(self) -> Genes:
        return self.whole.outside

    def nearest(self, genes: Genes) -> Genes:
        return self.whole.nearest(genes)


def within(space: Space, limits: Iterable[str | Predicate]) -> Space:
    """`space` under limits on what is known of it. One that nothing meets is refused."""
    parsed, predicates = split_limits(limits)
    for limit in parsed:
        if limit.name not in (names := known_names(space)):
            known = suggest(limit.name, names) if names else "This space has no facts."
            raise InputError(f"{limit.name!r} is not known before training. {known}")
    if not parsed and not predicates:
        return space
    return LimitedSpace(space, parsed, predicates).checked()


def _as_fact(predicate: Predicate, space: Space) -> PerArchFacts:
    return PerArchFacts(lambda config: {"broken": float(not predicate(config))}, space.configs)
