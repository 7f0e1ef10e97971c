"""The default of `minimize`: annealing and the genetic algorithm race, and the better goes on."""

import math
from collections.abc import Iterator

from numpy.random import Generator

from archsift.optimizers.base import Optimizer
from archsift.optimizers.genetic import GeneticAlgorithm
from archsift.optimizers.synchronous import SynchronousAnnealing
from archsift.spaces import Array, Genes, Space

# The shares of the budget for their heats. Annealing goes first and gets more, since it is the
# quicker where it suits. Where it does not, the genetic algorithm passes it early.
_ANNEALING_SHARE, _GENETIC_SHARE = 0.4, 0.15
# A final of annealing starts from the best so far, this warm. Warmer forgets more of it.
_REHEAT = 0.45
# Annealing needs to try each gene about so often. With less, the genetic algorithm runs alone.
_LEAST_SWEEPS = 30


class Race(Optimizer):
    """Annealing suits objectives where single changes make progress, and crossover the others."""

    def __init__(self, space: Space, evaluations: int) -> None:
        self.space = space
        self._best: tuple[Genes, Array] | None = None
        self._rounds = self._plan(evaluations)
        self._runner, self._left = next(self._rounds)
        self.batch = min(self._runner.batch, self._left)

    def ask(self, n: int, rng: Generator) -> Genes:
        return self._runner.ask(n, rng)

    def tell(self, genes: Genes, values: Array, rng: Generator) -> None:
        self._runner.tell(genes, values, rng)
        if values[row := values.argmin()] < self._least or self._best is None:
            self._best = genes[[row]], values[[row]]
        self._left -= len(values)
        if self._left <= 0:
            self._runner, self._left = next(self._rounds, (self._runner, self._runner.batch))
        self.batch = min(self._runner.batch, self._left)

    @property
    def _least(self) -> float:
        return self._best[1][0] if self._best else math.inf

    def _plan(self, evaluations: int) -> Iterator[tuple[Optimizer, int]]:
        """Yields each round's optimizer and budget, when the round before has ended."""
        first, second = (round(share * evaluations) for share in (_ANNEALING_SHARE, _GENETIC_SHARE))
        if first < _LEAST_SWEEPS * len(self.space.sizes):
            yield GeneticAlgorithm(self.space, evaluations), evaluations
            return
        yield SynchronousAnnealing(self.space, first), first
        annealed, rest = self._least, evaluations - first - second
        genetic = GeneticAlgorithm(self.space, second)
        yield genetic, second
        if self._best and annealed == self._least < math.inf:
            yield SynchronousAnnealing(self.space, rest, self._best[0][0], _REHEAT), rest
        else:
            yield genetic.regrown(rest), rest
