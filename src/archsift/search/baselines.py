"""The optimizers, run directly on real scores."""

from abc import abstractmethod

import numpy as np
from numpy.random import Generator

from archsift.optimizers import Annealing, GeneticAlgorithm, Optimizer, RegularizedEvolution
from archsift.search.base import History, Proposal, Strategy, is_new
from archsift.spaces import Space
from archsift.surrogates.predictors import DEFAULT_PREDICTOR

# So many candidates are asked for, and mutated up to so many times until one is new. After that a
# random architecture is trained.
_CANDIDATES, _WIDENINGS = 16, 4


class DirectSearch(Strategy):
    """Replays the finished trials to an optimizer, and takes its first untried candidate."""

    def __init__(self, space: Space, seed: int, predictor: str = DEFAULT_PREDICTOR) -> None:
        super().__init__(space, seed, predictor)
        self._optimizer: Optimizer | None = None
        self._told = np.empty((0, 2 + len(space.sizes)), np.int64)
        self._planned = 0

    @abstractmethod
    def new_optimizer(self, evaluations: int) -> Optimizer: ...

    def propose(self, history: History, rng: Generator) -> Proposal:
        candidates = self._replay(history).ask(_CANDIDATES, rng)
        for _ in range(_WIDENINGS):
            if is_new(self.space, candidates, history.taken).any():
                break
            candidates = self.space.mutate(candidates, rng)
        return Proposal(self.first_new(candidates, history, rng))

    def _replay(self, history: History) -> Optimizer:
        finished = np.flatnonzero(history.complete | history.failed)
        losses = np.where(history.eligible, history.losses, np.inf)
        # A score can be corrected and a trial forgotten, so all that was told must still hold.
        told = np.column_stack([finished, losses[finished].view(np.int64), history.genes[finished]])
        extends = np.array_equal(told[: len(self._told)], self._told)
        if self._optimizer is None or not extends or history.planned != self._planned:
            self._optimizer, self._told = self.new_optimizer(history.planned), told[:0]
        for index in finished[len(self._told) :].tolist():
            rng = np.random.default_rng([self.seed, index, 1])
            self._optimizer.tell(history.genes[[index]], losses[[index]], rng)
        self._told, self._planned = told, history.planned
        return self._optimizer


class EvolutionSearch(DirectSearch):
    def new_optimizer(self, evaluations: int) -> Optimizer:
        return RegularizedEvolution(self.space, evaluations, population=20, sample=5)


class GeneticSearch(DirectSearch):
    def new_optimizer(self, evaluations: int) -> Optimizer:
        return GeneticAlgorithm(self.space, evaluations)


class AnnealingSearch(DirectSearch):
    def new_optimizer(self, evaluations: int) -> Optimizer:
        return Annealing(self.space, evaluations, chains=1)
