"""What the optimizers share. All of them minimize."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import Generator

from archsift.spaces import Array, Genes, Space


class Optimizer(ABC):
    """Only `tell` changes the state, and it takes any genes, so a history can be replayed."""

    space: Space
    batch: int
    """How many candidates it likes to have evaluated at once."""

    @abstractmethod
    def ask(self, n: int, rng: Generator) -> Genes:
        """`n` candidates."""

    @abstractmethod
    def tell(self, genes: Genes, values: Array, rng: Generator) -> None:
        """Learn from evaluated candidates. A failure has the value infinity."""


def steps(
    optimizer: Optimizer, objective: Callable[[Genes], Array], evaluations: int, rng: Generator
) -> Iterator[tuple[Genes, Array]]:
    """Run an optimizer, and yield each batch with its values."""
    while evaluations > 0:
        genes = optimizer.ask(min(optimizer.batch, evaluations), rng)
        evaluations -= len(genes)
        values = objective(genes)
        optimizer.tell(genes, values, rng)
        yield genes, values


def tournament(values: Array, n: int, size: int, rng: Generator) -> Array:
    """The indices of `n` winners, each the best of `size` drawn with replacement."""
    entrants = rng.integers(len(values), size=(n, size))
    return entrants[np.arange(n), values[entrants].argmin(1)]
