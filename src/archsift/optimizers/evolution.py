"""Regularized evolution (Real et al., 2019)."""

import numpy as np
from numpy.random import Generator

from archsift.errors import check_count
from archsift.optimizers.base import Optimizer, tournament
from archsift.spaces import Array, Genes, Space


class RegularizedEvolution(Optimizer):
    """The best of a random `sample` of the population is mutated; the oldest member dies.

    `children` are born at once.
    """

    def __init__(
        self,
        space: Space,
        evaluations: int,
        *,
        population: int | None = None,
        sample: int = 5,
        children: int | None = None,
    ) -> None:
        suiting = min(max(1, evaluations // 500), 100)
        self.space = space
        self.population = check_count(
            "population", max(20, 2 * suiting) if population is None else population
        )
        self.sample = check_count("sample", sample)
        self.batch = check_count("children", suiting if children is None else children)
        self._genes: Genes = np.empty((0, len(space.sizes)), space.dtype)
        self._values = np.empty(0)

    def ask(self, n: int, rng: Generator) -> Genes:
        if len(self._values) < self.population:
            return self.space.sample(n, rng)
        return self.space.mutate(self._genes[tournament(self._values, n, self.sample, rng)], rng)

    def tell(self, genes: Genes, values: Array, rng: Generator) -> None:
        self._genes = np.concatenate([self._genes, genes])[-self.population :]
        self._values = np.concatenate([self._values, values])[-self.population :]
