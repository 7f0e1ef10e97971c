"""The spaces that are a tree: named choices, and products of parts."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from archsift.errors import InputError, located, quoted
from archsift.spaces.arrays import Array, Genes
from archsift.spaces.base import Config, Configs, Features, Space
from archsift.spaces.choices import mutation
from archsift.spaces.choices.codec import Reader, Writer
from archsift.spaces.choices.conditions import UnknownName
from archsift.spaces.choices.features import tree_features
from archsift.spaces.choices.layout import Field
from archsift.spaces.choices.schema import (
    NAME,
    Branching,
    Group,
    Node,
    describe_node,
    read_group,
    read_node,
)
from archsift.spaces.choices.tree import Tree
from archsift.spaces.facts.sources import FactSource
from archsift.spaces.variables import LazyVariables, Variable

MAX_PARTS = 64


class ChoiceSpace(Branching):
    """A tree of named choices. A config is a dict, and the text form is like `depth=4|act=relu`.

    Args:
        choices: Maps each name to one of these: a list of values; a `Range` or `Options`, or a
            dict of their arguments; a `Repeat`; a dict of further choices; or another space,
            such as a cell.

    Raises:
        InputError: If a name, a value or a condition is not allowed.

    Example:
        layers = archsift.Repeat({"heads": [2, 4]}, length=(1, 6))
        lr = archsift.Range(1e-4, 0.1, log=True)
        space = archsift.ChoiceSpace({"d": [32, 48], "layers": layers, "lr": lr})
    """

    dtype = np.int64

    def __init__(self, choices: Mapping[str, Any]) -> None:
        self._compile(read_group(choices))

    def _compile(self, root: Group) -> None:
        self._adopt(Tree(root))
        # A condition on another part is checked by the space that has both, or else at first use.
        with contextlib.suppress(UnknownName):
            self.tree.check_conditions()

    def _adopt(self, tree: Tree) -> None:
        self.tree, self.root, self.sizes = tree, tree.root, tree.sizes
        self.choices = tree.root.children

    def _describe(self) -> dict[str, Any]:
        return describe_node(self.root)

    @property
    def fields(self) -> Mapping[str, Field]:
        return self.tree.named

    def variables(self, genes: Genes) -> Mapping[str, Variable]:
        presence = functools.cache(lambda: self.tree.presence(genes))

        def compute(name: str) -> Variable:
            field = self.fields[name]
            return self.tree.variable(field, genes, presence()[field])

        return LazyVariables(self.fields, compute)

    def flat_rows(self, genes: Genes) -> list[dict[str, Any]]:
        return Writer(self.tree, genes).rows()

    def canonical(self, genes: Genes) -> Genes:
        return self.tree.canonical(genes)

    def _is_valid(self, genes: Genes) -> Array:
        return self.tree.is_valid(genes)

    def decode(self, genes: Genes) -> list[Config]:
        return self.configs(genes)

    def _sample(self, n: int, rng: Generator) -> Genes:
        """Each choice and each length is drawn evenly, so each branch is as likely."""
        return mutation.sample(self.tree, n, rng)

    def redraw(self, values: Array, columns: Array, rng: Generator) -> Array:
        return mutation.redraw(self.tree, values, columns, rng)

    def _step(self, genes: Genes, rng: Generator, columns: Array | None = None) -> Genes:
        if any(field.repeat for field in self.tree.fields):
            return mutation.step(self.tree, genes, rng, columns)
        return super()._step(genes, rng, columns)

    @property
    def fine_genes(self) -> Array:
        return np.array(list(self.tree.fine_ranges), int)

    def fine_levels(self, genes: Genes) -> Array:
        levels = np.empty((len(genes), len(self.tree.fine_ranges)))
        for place, (column, choice) in enumerate(self.tree.fine_ranges.items()):
            levels[:, place] = choice.levels(genes[:, column].copy())
        return levels

    def with_fine_levels(self, genes: Genes, levels: Array) -> Genes:
        moved = genes.copy()
        for place, (column, choice) in enumerate(self.tree.fine_ranges.items()):
            moved[:, column] = choice.genes_at(levels[:, place])
        return moved

    def _list_all(self, limit: int) -> Genes | None:
        return self.tree.list_all(limit)

    def features(self, genes: Genes) -> Features:
        return tree_features(self.tree, genes)

    def _facts(self, genes: Genes) -> dict[str, Array]:
        return super()._facts(genes) | self._of_parts(genes, lambda part, rows: part.facts(rows))

    @property
    def all_fact_sources(self) -> list[FactSource]:
        parts = (part.space for part in self.tree.parts if part.space)
        return [*self.fact_sources, *(source for part in parts for source in part.all_fact_sources)]

    def signals(self, genes: Genes) -> dict[str, Array]:
        return super().signals(genes) | self._of_parts(genes, lambda part, rows: part.signals(rows))

    def _of_parts(
        self, genes: Genes, ask: Callable[[Space, Genes], dict[str, Array]]
    ) -> dict[str, Array]:
        """Each part's facts or signals, under names such as `part.params`."""
        answers: dict[str, Array] = {}
        for part in self.tree.parts:
            assert part.space
            of_part = ask(part.space, genes[:, part.spans].astype(part.space.dtype))
            answers |= {f"{part.name}.{name}": values for name, values in of_part.items()}
        return answers

    @property
    def all_signal_sources(self) -> list[FactSource]:
        parts = (part.space for part in self.tree.parts if part.space)
        return [*self.signal_sources, *(one for part in parts for one in part.all_signal_sources)]

    def configs(self, genes: Genes) -> list[Config]:
        return Writer(self.tree, genes).configs()

    def format(self, genes: Genes) -> list[str]:
        return Writer(self.tree, genes).texts()

    def _parse(self, texts: Sequence[str]) -> Genes:
        return Reader(self.tree).read(texts)

    def _parse_configs(self, configs: Configs) -> Genes:
        return Reader(self.tree).read(configs)


class ProductSpace(ChoiceSpace):
    """One architecture from each named part.

    A config has one entry for each part, and the text form is `name:text;name:text`.

    Args:
        parts: Maps each of up to 64 names to a space, or to a dict of choices.

    Raises:
        InputError: If a name or a part is not allowed.

    Example:
        cell = archsift.load_space("nasbench201")
        space = archsift.ProductSpace({"cell": cell, "training": {"lr": [0.1, 0.01]}})
    """

    def __init__(self, parts: Mapping[str, Space | Mapping[str, Any]]) -> None:
        if not isinstance(parts, Mapping) or not 1 <= len(parts) <= MAX_PARTS:
            raise InputError(f"Give 1 to {MAX_PARTS} named parts, not {quoted(parts)}.")
        children: dict[str, Node] = {}
        for name, part in parts.items():
            if not isinstance(name, str) or not NAME.fullmatch(name):
                raise InputError(
                    f"A part's name is letters, digits or _ . - /, not {quoted(name)}."
                )
            if not isinstance(part, Space | Mapping):
                raise InputError(f"The part {name!r} must be a space or a dict of choices.")
            with located(f"Part {name!r}"):
                children[name] = read_node(part) if isinstance(part, Space) else read_group(part)
        self.parts = dict(parts)
        self._compile(Group(children, has_parts=True))
