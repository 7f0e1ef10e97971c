"""The genes of a space: what they stand for, and how they are drawn, mutated and crossed."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from archsift.errors import InputError, quoted
from archsift.spaces.arrays import Array, Genes, all_combinations, spellings, uniform_masks
from archsift.spaces.facts.sources import FactSource, PerArchFacts
from archsift.spaces.variables import Variables

# The most architectures that are listed whole. A listing is exact, and costs time and memory.
LISTABLE = 1_000_000
# The tries at a valid child before its parent is returned. More tries find more children under
# tight rules, and cost time where there is none to find.
_MOST_ATTEMPTS = 12
# The chance that an invalid mutant starts again from its parent. If all did, no change that takes
# two steps, such as moving an edge, could be made. If none did, mutants would drift far away.
_RESTART_CHANCE = 0.5


class Genome(ABC):
    """The part of a `Space` that works on batches of genes. It is all that constraints need."""

    sizes: Array
    """How many values each gene takes."""
    dtype: type[np.integer[Any]] = np.uint8
    fact_sources: tuple[FactSource, ...] = ()
    signal_sources: tuple[FactSource, ...] = ()

    # What a new kind of space must define.

    @abstractmethod
    def format(self, genes: Genes) -> list[str]:
        """Write architectures in their text form.

        Args:
            genes: One row for each architecture, as `parse` and `sample` give them.

        Returns:
            One text for each row.
        """

    @abstractmethod
    def configs(self, genes: Genes) -> list[dict[str, Any]]:
        """Write architectures as dicts. `parse` reads them back, also after a trip through JSON.

        Args:
            genes: One row for each architecture, as `parse` and `sample` give them.

        Returns:
            One config for each row, like the `config` of a trial.
        """

    # What it may redefine.

    def canonical(self, genes: Genes) -> Genes:
        """The one spelling that stands for all equivalent ones."""
        return genes

    def variables(self, genes: Genes) -> Variables:
        """The values of each choice, by its flat name. Each is computed when it is asked for."""
        return {}

    def redraw(self, values: Array, columns: Array, rng: Generator) -> Array:
        """Another value for each of the given genes."""
        sizes = self.sizes[columns]
        shifts = 1 + (rng.random(len(values)) * (sizes - 1)).astype(int)
        return (values + shifts) % sizes

    @property
    def all_fact_sources(self) -> list[FactSource]:
        """Its own sources of facts, and those of its parts."""
        return list(self.fact_sources)

    @property
    def all_signal_sources(self) -> list[FactSource]:
        """Its own sources of signals, and those of its parts."""
        return list(self.signal_sources)

    def signals(self, genes: Genes) -> dict[str, Array]:
        """The signals of valid, canonical genes, by name. They may be slow, so ask for few."""
        return _answers(self.signal_sources, genes)

    # What constraints change. `Space` defines these, and a kind of space leaves them alone.

    @abstractmethod
    def is_valid(self, genes: Genes) -> Array:
        """Which architectures may be proposed."""

    @abstractmethod
    def sample(self, n: int, rng: Generator) -> Genes:
        """Valid architectures, drawn with replacement."""

    @abstractmethod
    def step(self, genes: Genes, rng: Generator, columns: Array | None = None) -> Genes:
        """One small change to each architecture, at the gene in `columns` or at a drawn one.

        The result may be invalid, or the same architecture. `mutate` steps until it is neither.
        """

    @abstractmethod
    def list_all(self, limit: int) -> Genes | None:
        """Every distinct valid architecture, or None if there are too many to list."""

    @abstractmethod
    def nearest(self, genes: Genes) -> Genes:
        """`genes`, with a like architecture in the place of each that cannot be a parent."""

    @abstractmethod
    def facts(self, genes: Genes) -> dict[str, Array]:
        """The cheap facts of canonical genes, by name."""

    @property
    @abstractmethod
    def fact_names(self) -> list[str]:
        """The keys that `facts` gives."""

    # The same without constraints. These are the ones that a kind of space redefines.

    def _is_valid(self, genes: Genes) -> Array:
        return np.ones(len(genes), bool)

    def _sample(self, n: int, rng: Generator) -> Genes:
        return rng.integers(self.sizes, size=(n, len(self.sizes))).astype(self.dtype)

    def _step(self, genes: Genes, rng: Generator, columns: Array | None = None) -> Genes:
        if columns is None:
            columns = (rng.random(len(genes)) * len(self.sizes)).astype(int)
        children = genes.copy()
        places = np.arange(0, genes.size, len(self.sizes)) + columns  # in the flattened array
        children.put(places, self.redraw(children.take(places), columns, rng))
        return children

    def _list_all(self, limit: int) -> Genes | None:
        if math.prod(self.sizes.tolist()) > limit:
            return None
        return all_combinations(self.sizes).astype(self.dtype)

    def _facts(self, genes: Genes) -> dict[str, Array]:
        return _answers(self.fact_sources, genes)

    # For the local search over numbers that are as good as continuous.

    @property
    def fine_genes(self) -> Array:
        """The genes that hold a range of so many numbers that it is as good as continuous."""
        return np.zeros(0, int)

    def fine_levels(self, genes: Genes) -> Array:
        """Shape (architectures, fine genes): where each value lies in its range, from 0 to 1."""
        return np.zeros((len(genes), 0))

    def with_fine_levels(self, genes: Genes, levels: Array) -> Genes:
        """The architectures with the values nearest to `levels`. They may turn invalid."""
        return genes

    # What differs where a space also holds results from outside it. See `revision`.

    @property
    def outside(self) -> Genes:
        """The architectures that have genes and features here, but are no part of the space."""
        return np.zeros((0, len(self.sizes)), self.dtype)

    def _nearest(self, genes: Genes) -> Genes:
        """`genes`, with each architecture from outside replaced by one inside that is like it."""
        return genes

    def is_inside(self, genes: Genes) -> Array:
        """Which architectures are not among `outside`."""
        return (self._nearest(genes) == genes).all(1)

    # What all spaces share.

    @property
    def choice_names(self) -> list[str]:
        """The flat names of the choices and repeats, which a rule may use."""
        return list(self.variables(np.zeros((0, len(self.sizes)), self.dtype)))

    @property
    def slow_sources(self) -> list[PerArchFacts]:
        """The sources of facts that are called for each architecture, those of parts included."""
        return [source for source in self.all_fact_sources if isinstance(source, PerArchFacts)]

    def keys(self, genes: Genes) -> NDArray[np.bytes_]:
        """Byte strings that are equal exactly for equivalent architectures."""
        return spellings(self.canonical(genes))

    def distinct(self, genes: Genes) -> Genes:
        """The first spelling of each architecture, in the order given."""
        _, first_rows = np.unique(self.keys(genes), return_index=True)
        return genes[np.sort(first_rows)]

    def mutate(self, genes: Genes, rng: Generator, columns: Array | None = None) -> Genes:
        """A valid, different neighbour of each architecture; the parent if none turns up.

        `columns` says which gene to try first. Without it, one is drawn.
        """
        genes = self.nearest(genes)
        children, mutants = genes.copy(), genes.copy()
        parent_keys = self.keys(genes)
        waiting = np.arange(len(genes))
        for _ in range(_MOST_ATTEMPTS):
            if not len(waiting):
                break
            mutants, columns = self.step(mutants, rng, columns), None
            valid = self.is_valid(mutants)
            done = valid & (self.keys(mutants) != parent_keys[waiting])
            children[waiting[done]] = mutants[done]
            # A mutant that is valid, but equivalent to its parent, steps on from where it is.
            restart = ~valid & (rng.random(len(valid)) < _RESTART_CHANCE)
            mutants[restart] = genes[waiting[restart]]
            mutants, waiting = mutants[~done], waiting[~done]
        return children

    def mutate_each_gene(self, genes: Genes, rate: float, rng: Generator) -> Genes:
        """Redraw every gene with probability `rate`."""
        genes = self.nearest(genes)

        def attempt(rows: Array | slice) -> Genes:
            children = genes[rows].copy()
            flat = children.reshape(-1)
            hits = rng.choice(flat.size, rng.binomial(flat.size, rate), replace=False)
            flat[hits] = self.redraw(flat[hits], hits % len(self.sizes), rng)
            return children

        return self._until_valid(attempt, fallback=genes)

    def cross(
        self,
        mothers: Genes,
        fathers: Genes,
        rng: Generator,
        masks: Callable[[int, int, Generator], Array] | None = None,
    ) -> Genes:
        """Take the father's gene where `masks(rows, genes, rng)` is true; by default, at random."""
        mothers, fathers = self.nearest(mothers), self.nearest(fathers)

        def attempt(rows: Array | slice) -> Genes:
            mother = mothers[rows]
            mask = (masks or uniform_masks)(len(mother), len(self.sizes), rng)
            return mother ^ ((mother ^ fathers[rows]) * mask)  # `np.where`, without branches

        return self._until_valid(attempt, fallback=mothers)

    def _until_valid(self, attempt: Callable[[Array | slice], Genes], fallback: Genes) -> Genes:
        """Call `attempt(rows)` again for the rows that are invalid, and at last take `fallback`."""
        children = attempt(slice(None))
        broken = np.flatnonzero(~self.is_valid(children))
        for _ in range(_MOST_ATTEMPTS):
            if not len(broken):
                return children
            children[broken] = attempt(broken)
            broken = broken[~self.is_valid(children[broken])]
        children[broken] = fallback[broken]
        return children


def _answers(sources: Iterable[FactSource], genes: Genes) -> dict[str, Array]:
    answers: dict[str, Array] = {}
    for source in sources:
        if not isinstance(answer := source(genes), Mapping):
            raise InputError(
                "A function of facts or signals with batch=True must return a dict of arrays, "
                f"not {quoted(answer)}."
            )
        answers |= {name: np.asarray(values, float) for name, values in answer.items()}
    return answers
