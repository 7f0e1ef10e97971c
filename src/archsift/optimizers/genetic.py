"""The genetic algorithm: select, cross, mutate, and keep the elites."""

import numpy as np
from numpy.random import Generator

from archsift.errors import check_count
from archsift.optimizers.base import Optimizer
from archsift.spaces import Array, Genes, Space


class GeneticAlgorithm(Optimizer):
    """Each generation is `population` children of the fittest `survival` share of the last."""

    def __init__(
        self,
        space: Space,
        *,
        population: int = 20,
        survival: float = 0.5,
        elites: int = 2,
    ) -> None:
        self.space = space
        self.batch = check_count("population", population, 2)
        self.survival = survival
        self.elites = check_count("elites", elites, 0, population)
        self.mutation = 1 / len(space.sizes)
        self._genes: Genes = np.empty((0, len(space.sizes)), space.dtype)
        self._values = np.empty(0)
        self._newborn: list[tuple[Genes, Array]] = []

    def ask(self, n: int, rng: Generator) -> Genes:
        if not len(self._values):
            return self.space.sample(n, rng)
        survivors = max(2, round(self.survival * len(self._values)))
        mothers, fathers = self._genes[rng.integers(survivors, size=(2, n))]
        return self.space.mutate_each_gene(
            self.space.cross(mothers, fathers, rng), self.mutation, rng
        )

    def tell(self, genes: Genes, values: Array, rng: Generator) -> None:
        self._newborn.append((genes, values))
        if sum(len(told) for _, told in self._newborn) >= self.batch:
            elites = (self._genes[: self.elites], self._values[: self.elites])
            genes, values = map(np.concatenate, zip(*self._newborn, elites, strict=True))
            order = np.argsort(values, kind="stable")
            self._genes, self._values, self._newborn = genes[order], values[order], []
