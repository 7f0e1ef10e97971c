"""The sizes with the least predicted error within some bounds."""

from collections.abc import Callable

import numpy as np
import scipy
from torch import nn

from archsift.shrinking.limits import Limit
from archsift.shrinking.shrinker import Shrinker
from archsift.shrinking.sizes import Sizes
from archsift.shrinking.timing import measure_latency
from archsift.spaces import Array, Genes

# As shares of a limit on latency: what a winner may have, so that it holds when it is timed again,
# and what is aimed for, so that it is not timed past that.
LATENCY_MARGIN, _AIM = 0.96, 0.92
# How many timings may be spent on getting near the aim, and how near is enough.
_MOST_TIMINGS, _NEAR = 5, 0.97
# A front reaches so far down from its largest size towards the smallest, which is of no use.
_FRONT_REACH = 0.8
_QUICK_SECONDS = 0.4

type Costs = Callable[[Genes], Array]
"""(architectures, limits), as shares of their bounds."""


class Allocator:
    """Raises `InputError` for a limit that cannot be met.

    Latency is modelled as a line in the FLOPs and the number of blocks, through three timings.

    Attributes:
        original: Its costs.
    """

    def __init__(self, shrinker: Shrinker, limits: list[Limit], front: str | None) -> None:
        self._shrinker, self._limits, self._front = shrinker, limits, front
        self.is_timed = "latency" in [front, *(limit.cost for limit in limits)]
        sizes, self._line = shrinker.sizes, np.zeros(3)
        self.original = {name: float(cost[0]) for name, cost in sizes.facts(sizes.original).items()}
        if self.is_timed:
            self.original["latency"] = measure_latency(shrinker.as_given, shrinker.example).ms
            is_block = np.array([choice.is_block for choice in sizes.choices])
            corners = sizes.original * [np.ones_like(is_block), is_block, np.zeros_like(is_block)]
            times = [self.original["latency"], *(self._ms(genes) for genes in corners[1:, None])]
            self._line = scipy.optimize.nnls(self._terms(corners), times)[0]
        self._check()

    def timed(self, model: nn.Module, seconds: float = 1.0) -> dict[str, float]:
        latency = measure_latency(model, self._shrinker.example, self._shrinker.as_given, seconds)
        return {"latency_ms": latency.ms, "latency_share": latency.share}

    def best(self, retry: int = 0) -> Genes:
        """With each `retry`, a limit on latency is aimed further within."""
        self._check()
        bounds = self._bounds()
        if "latency" not in bounds:
            return self._within(bounds)
        aim = bounds["latency"] = _AIM * LATENCY_MARGIN**retry * bounds["latency"]
        timings = []
        for _ in range(_MOST_TIMINGS):
            ms = self._ms(genes := self._within(bounds))
            timings.append((ms > aim, abs(ms / aim - 1), genes))
            if ms <= aim and (ms > _NEAR * aim or (genes == self._shrinker.sizes.original).all()):
                break
            bounds["latency"] *= (1 + _NEAR) / 2 * aim / ms
        return min(timings, key=lambda timing: timing[:2])[2]

    def spread(self, count: int) -> list[Genes]:
        """Evenly along the front, from the largest that the limits allow."""
        assert self._front
        largest, bounds = self.best(), self._bounds()
        most, least = (self._costs(genes)[self._front][0] for genes in (largest, 0 * largest))
        steps = np.linspace(0, _FRONT_REACH, count + (not bounds))[1:]
        others = [self._within(bounds | {self._front: most - s * (most - least)}) for s in steps]
        return [largest, *others] if bounds else others

    def _bounds(self) -> dict[str, float]:
        loosest_first = sorted(self._limits, key=lambda limit: -limit.bound(self.original))
        return {limit.cost: limit.bound(self.original) for limit in loosest_first}

    def _check(self) -> None:
        least = self._costs(0 * self._shrinker.sizes.original)
        for limit in self._limits:
            reach = float(least[limit.cost][0]) / (_AIM if limit.cost == "latency" else 1)
            if reach > limit.bound(self.original):
                raise limit.unmet(reach, self.original[limit.cost], self._shrinker.what_is_left)

    def _within(self, bounds: dict[str, float]) -> Genes:
        def shares(genes: Genes) -> Array:
            costs = self._costs(genes)
            return np.column_stack([0 * genes[:, 0], *(costs[n] / b for n, b in bounds.items())])

        return allocate(self._shrinker.sizes, shares)

    def _costs(self, genes: Genes) -> dict[str, Array]:
        latency = {"latency": self._terms(genes) @ self._line} if self.is_timed else {}
        return self._shrinker.sizes.facts(genes) | latency

    def _terms(self, genes: Genes) -> Array:
        sizes = self._shrinker.sizes
        flops = sizes.facts(genes)["flops"] / self.original["flops"]
        return np.column_stack([np.ones(len(genes)), flops, sizes.block_count(genes)])

    def _ms(self, genes: Genes) -> float:
        share = self.timed(self._shrinker.unfitted(genes), _QUICK_SECONDS)["latency_share"]
        return share * self.original["latency"]


def allocate(sizes: Sizes, costs: Costs) -> Genes:
    """Take the step down that loses least for what it saves, until all fits. Then use up the room.

    Errors grow ever faster as a part shrinks, so this is near the optimum. Where nothing fits, it
    ends at the smallest.
    """
    genes, steps = sizes.original, np.eye(sizes.original.size, dtype=int)
    while (is_over := costs(genes)[0] > 1).any():
        candidates = np.vstack([genes, (genes - steps)[genes[0] > 0]])
        spent, errors = costs(candidates)[:, is_over].sum(1), sizes.error(candidates)
        if not (saves := spent < spent[0]).any():
            return genes
        prices = (errors - errors[0])[saves] / (spent[0] - spent[saves])
        genes = candidates[saves][[prices.argmin()]]
    while True:
        candidates = np.vstack([genes, (genes + steps)[(genes < sizes.original)[0]]])
        errors = np.where((costs(candidates) <= 1).all(1), sizes.error(candidates), np.inf)
        if not errors.argmin():
            return genes
        genes = candidates[[errors.argmin()]]
