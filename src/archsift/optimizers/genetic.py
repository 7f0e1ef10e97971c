"""The genetic algorithm: select, cross, mutate, and keep the elites."""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from archsift.errors import InputError, check_count, check_number, check_option, quoted
from archsift.optimizers.base import Optimizer, tournament
from archsift.spaces import Array, Genes, Space
from archsift.spaces.arrays import spellings, uniform_masks

# A population converges in a number of generations that grows with the root of the genes.
_GENERATIONS_PER_ROOT_GENE = 9


def one_point_masks(rows: int, genes: int, rng: Generator) -> Array:
    return np.arange(genes) >= rng.integers(1, max(genes, 2), (rows, 1))


CROSSOVERS = {"uniform": uniform_masks, "one-point": one_point_masks}


class GeneticAlgorithm(Optimizer):
    """Each generation is `population` children, plus the `elites` of the last one, unchanged.

    Parents are the fittest `survival` share (`selection="truncation"`), or each the best of
    `tournament` drawn. `crossover` is "uniform", "one-point", or a fixed mask with a 1 where the
    second parent gives the gene. Each gene of a child mutates with probability `mutation`.
    """

    def __init__(
        self,
        space: Space,
        evaluations: int,
        *,
        population: int | None = None,
        selection: str = "truncation",
        survival: float = 0.3,
        tournament: int = 3,
        crossover: str | ArrayLike = "uniform",
        mutation: float | None = None,
        elites: int | None = None,
    ) -> None:
        check_option("selection", selection, ("truncation", "tournament"))
        genes = len(space.sizes)
        suiting = min(
            max(10, round(evaluations / (_GENERATIONS_PER_ROOT_GENE * math.sqrt(genes)))), 2000
        )
        self.space = space
        self.batch = check_count("population", suiting if population is None else population, 2)
        self._survival = check_number("survival", survival, 0, 1)
        self._tournament = check_count("tournament", tournament) * (selection == "tournament")
        self._masks = _masks_for(crossover, genes)
        self._mutation = check_number(
            "mutation", min(1 / genes, 0.5) if mutation is None else mutation, 0, 1
        )
        self._elites = check_count("elites", self.batch if elites is None else elites, 0)
        self.genes: Genes = np.empty((0, genes), space.dtype)
        """The population, best first."""
        self.values = np.empty(0)
        self._newborn: list[tuple[Genes, Array]] = []

    def regrown(self, evaluations: int) -> GeneticAlgorithm:
        """One with the defaults for another budget. Our best competes with its random start."""
        grown = GeneticAlgorithm(self.space, evaluations)
        grown._newborn = [(self.genes[:1], self.values[:1])]
        return grown

    def ask(self, n: int, rng: Generator) -> Genes:
        if not len(self.values):
            return self.space.sample(n, rng)
        if self._tournament:
            parents = tournament(self.values, 2 * n, self._tournament, rng).reshape(2, n)
        else:
            parents = rng.integers(max(2, round(self._survival * len(self.values))), size=(2, n))
        mothers, fathers = self.genes[parents]
        children = self.space.cross(mothers, fathers, rng, self._masks)
        children = self.space.mutate_each_gene(children, self._mutation, rng)
        if self._mutation:
            # A copy of a parent would waste its evaluation.
            born = spellings(children)
            copies = np.flatnonzero((born == spellings(mothers)) | (born == spellings(fathers)))
            children[copies] = self.space.mutate(children[copies], rng)
        return children

    def tell(self, genes: Genes, values: Array, rng: Generator) -> None:
        self._newborn.append((genes, values))
        if sum(len(told) for _, told in self._newborn) >= self.batch:
            elites = (self.genes[: self._elites], self.values[: self._elites])
            genes, values = map(np.concatenate, zip(*self._newborn, elites, strict=True))
            order = np.argsort(values, kind="stable")
            self.genes, self.values, self._newborn = genes[order], values[order], []


def _masks_for(crossover: str | ArrayLike, genes: int) -> Callable[[int, int, Generator], Array]:
    if isinstance(crossover, str):
        check_option("crossover", crossover, CROSSOVERS)
        return CROSSOVERS[crossover]
    mask = np.asarray(crossover)
    if mask.shape != (genes,) or not np.isin(mask, (0, 1)).all():
        raise InputError(
            f"A crossover mask is {genes} values, each 0 or 1, not {quoted(crossover)}."
        )
    return lambda rows, genes, rng: mask == 1
