"""Simulated annealing, on many chains at once."""

import numpy as np
from numpy.random import Generator

from archsift.errors import check_count
from archsift.optimizers.base import Optimizer
from archsift.spaces import Array, Genes, Space


class Annealing(Optimizer):
    """Change one part. Accept a rise dE with probability 1 / (1 + exp(dE / T)), then cool.

    Row `i` of a batch belongs to chain `i`. The temperature is a falling share of the rises seen.
    """

    def __init__(self, space: Space, *, evaluations: int, chains: int = 1) -> None:
        self.space = space
        self.batch = check_count("chains", chains)
        self._cooling = 0.02 ** (chains / evaluations)
        self._heat = 0.5
        self._rise_sum = self._rise_count = 0.0
        self._genes: Genes = np.empty((0, len(space.sizes)), space.dtype)
        self._values = np.empty(0)

    def ask(self, n: int, rng: Generator) -> Genes:
        if not len(self._values):
            return self.space.sample(n, rng)
        return self.space.mutate(self._genes[np.arange(n) % len(self._genes)], rng)

    def tell(self, genes: Genes, values: Array, rng: Generator) -> None:
        if not len(self._values):
            self._genes, self._values = genes.copy(), values.astype(float)
            return
        current = self._values[: len(values)]
        rises = np.subtract(values, current, out=np.zeros(len(values)), where=values != current)
        measurable = rises[np.isfinite(rises)]
        self._rise_sum += np.abs(measurable).sum()
        self._rise_count += len(measurable)
        temperature = self._heat * self._rise_sum / max(self._rise_count, 1)
        # A logistic variable exceeds x with probability 1 / (1 + exp(x)).
        allowed = temperature * rng.logistic(size=len(values))
        accepted = np.flatnonzero((rises < 0) | (rises <= allowed))
        self._genes[accepted], self._values[accepted] = genes[accepted], values[accepted]
        self._heat *= self._cooling
