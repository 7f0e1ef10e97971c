"""The base of spaces that change one thing about another space."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar

from numpy.random import Generator

from archsift.spaces.arrays import Array, Genes
from archsift.spaces.base import Carried, Config, Configs, Features, Space
from archsift.spaces.facts.sources import FactSource
from archsift.spaces.variables import Variable

_Row = TypeVar("_Row")


class Wrapper(Space):
    """Has the genes of `whole`, and answers as it does.

    Mutation and crossover are not passed on, so that they obey the wrapper's own `is_valid`.
    """

    def __init__(self, whole: Space) -> None:
        self.whole, self.sizes, self.dtype = whole, whole.sizes, whole.dtype
        self.fact_sources, self.built_in = whole.fact_sources, whole.built_in
        self.rules = whole.rules

    def __getattr__(self, name: str) -> Any:
        """What only some kinds of space have, such as `choices`, `parts` and `ops`."""
        if name == "whole" or name.startswith("__"):  # `copy` asks before there is a `whole`
            raise AttributeError(name)
        return getattr(self.whole, name)

    def around(self, whole: Space) -> Self:
        """The same wrapper around a space that has the same architectures and other facts."""
        wrapper = copy.copy(self)
        wrapper.whole, wrapper.fact_sources = whole, whole.fact_sources
        return wrapper

    def with_facts(self, facts: Callable[[Any], Mapping[str, Any]], *, batch: bool = False) -> Self:
        return self.around(self.whole.with_facts(facts, batch=batch))

    def facts(self, genes: Genes) -> dict[str, Array]:
        return self.whole.facts(genes)

    @property
    def fact_names(self) -> list[str]:
        return self.whole.fact_names

    @property
    def all_fact_sources(self) -> list[FactSource]:
        return self.whole.all_fact_sources

    def format(self, genes: Genes) -> list[str]:
        return self.whole.format(genes)

    def configs(self, genes: Genes) -> list[Config]:
        return self.whole.configs(genes)

    def features(self, genes: Genes) -> Features:
        return self.whole.features(genes)

    def variables(self, genes: Genes) -> Mapping[str, Variable]:
        return self.whole.variables(genes)

    def canonical(self, genes: Genes) -> Genes:
        return self.whole.canonical(genes)

    def decode(self, genes: Genes) -> Any:
        return self.whole.decode(genes)

    def split(self, genes: Genes) -> Iterator[tuple[str, Space, Genes]]:
        return self.whole.split(genes)

    def is_valid(self, genes: Genes) -> Array:
        return self.whole.is_valid(genes)

    def sample(self, n: int, rng: Generator) -> Genes:
        return self.whole.sample(n, rng)

    def redraw(self, values: Array, columns: Array, rng: Generator) -> Array:
        return self.whole.redraw(values, columns, rng)

    @property
    def fine_genes(self) -> Array:
        return self.whole.fine_genes

    def fine_levels(self, genes: Genes) -> Array:
        return self.whole.fine_levels(genes)

    def with_fine_levels(self, genes: Genes, levels: Array) -> Genes:
        return self.whole.with_fine_levels(genes, levels)

    def list_all(self, limit: int) -> Genes | None:
        return self.whole.list_all(limit)

    @property
    def declared(self) -> Space:
        return self.whole.declared

    @property
    def outside(self) -> Genes:
        return self.whole.outside

    def nearest(self, genes: Genes) -> Genes:
        return self.whole.nearest(genes)

    def is_inside(self, genes: Genes) -> Array:
        return self.whole.is_inside(genes)

    def per_row(self, genes: Genes, show: Callable[[Space, Genes], list[_Row]]) -> list[_Row]:
        return self.whole.per_row(genes, show)

    def describe(self) -> dict[str, Any]:
        return self.whole.describe()

    def _describe(self) -> dict[str, Any]:
        return self.whole._describe()

    def _parse(self, texts: Sequence[str]) -> Genes:
        return self.whole._parse(texts)

    def _parse_configs(self, configs: Configs) -> Genes:
        return self.whole._parse_configs(configs)

    def _read(self, archs: Sequence[Any]) -> Genes:
        return self.whole._read(archs)

    def _carry(self, configs: Configs, earlier: Sequence[Space]) -> Carried:
        return self.whole._carry(configs, earlier)

    def _translate(self, source: Space, genes: Genes) -> Genes:
        return self.whole._translate(source, genes)

    def step(self, genes: Genes, rng: Generator, columns: Array | None = None) -> Genes:
        return self.whole.step(genes, rng, columns)
