"""Named choices: categories, ordered numbers and ranges, some only under a condition."""

import collections
import functools
import graphlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from archsift.errors import (
    ArchError,
    InputError,
    call_with,
    check_option,
    located,
    quoted,
    suggest,
)
from archsift.spaces.base import Array, Carried, Config, Configs, Features, Genes, Space, read_each
from archsift.spaces.dimensions import UNSET, Dimension, Options, Range, write_value
from archsift.spaces.values import CONTAINERS, read_literals, with_literals
from archsift.spaces.widened import ABSENT, Widened

MAX_CHOICES = 1000
_CATEGORY_FEATURES = 4096
NAME = re.compile(r"[^\W\d][\w.\-/]*")
_Given = dict[int, int | str]
"""By column: the gene of the value that was given, or else the reason why it is wrong."""


class ChoiceSpace(Space):
    """Maps each name to a list of values, a `Range` or `Options`, or a dict of their arguments."""

    dtype = np.int64

    def __init__(self, choices: Mapping[str, Any]) -> None:
        if not isinstance(choices, Mapping) or not 1 <= len(choices) <= MAX_CHOICES:
            raise InputError(f"Give 1 to {MAX_CHOICES:,} named choices, not {quoted(choices)}.")
        self.choices: dict[str, Dimension] = {}
        for name, choice in choices.items():
            with located(f"Choice {quoted(name)}"):
                if not isinstance(name, str) or not NAME.fullmatch(name):
                    raise InputError("a name starts with a letter, then letters, digits or _ . - /")
                self.choices[name] = _dimension(choice)
        self._names, self._dimensions = list(self.choices), list(self.choices.values())
        self._columns = {name: column for column, name in enumerate(self._names)}
        self.sizes = np.array([dimension.size for dimension in self._dimensions])
        self._placeholders = np.array([dimension.placeholder for dimension in self._dimensions])
        self._conditions = self._read_conditions()

    def _describe(self) -> dict[str, Any]:
        tables = {}
        for name, dimension in self.choices.items():
            when = {"when": dimension.when} if dimension.when else {}
            default = {} if dimension.default is UNSET else {"default": dimension.default}
            tables[name] = with_literals(dimension.describe() | when | default)
        return {"choices": tables}

    def active(self, genes: Genes) -> Array:
        """(n, choices) booleans."""
        active = np.ones(genes.shape, bool)
        for column, conditions in self._conditions.items():
            for parent, allowed in conditions:
                active[:, column] &= active[:, parent] & (genes[:, [parent]] == allowed).any(1)
        return active

    def canonical(self, genes: Genes) -> Genes:
        return np.where(self.active(genes), genes, self._placeholders)

    def decode(self, genes: Genes) -> list[Config]:
        return self.configs(genes)

    def sample(self, n: int, rng: Generator) -> Genes:
        """Each choice is drawn evenly, so each branch of a condition is as likely."""
        return np.column_stack([dimension.sample(n, rng) for dimension in self._dimensions])

    def redraw(self, values: Array, columns: Array, rng: Generator) -> Array:
        redrawn = values.copy()
        for column in np.unique(columns):
            chosen = columns == column
            redrawn[chosen] = self._dimensions[column].redraw(values[chosen], rng)
        return redrawn

    def list_all(self, limit: int) -> Genes | None:
        genes = self._placeholders[None]
        for column in self._conditions:
            active, size = self.active(genes)[:, column], int(self.sizes[column])
            if len(genes) + int(active.sum()) * (size - 1) > limit:
                return None
            if active.any():
                expanded = np.repeat(genes[active], size, axis=0)
                expanded[:, column] = np.arange(len(expanded)) % size
                genes = np.concatenate([genes[~active], expanded])
        return genes

    def features(self, genes: Genes) -> Features:
        active = self.active(genes).T
        most = min(256, _CATEGORY_FEATURES // len(self.choices))
        blocks = collections.defaultdict(list)
        alike = collections.defaultdict(list)
        for dimension, column, on in zip(self._dimensions, genes.T.copy(), active, strict=True):
            own = {"categories": dimension.categories(column, most) & on}
            if (levels := dimension.levels(column)) is not None:
                own["levels"] = np.where(on, levels, 0.5)[None]
            for group, block in own.items():
                blocks[group].append(block)
            alike[json.dumps(dimension.describe())].append(np.concatenate(list(own.values())))
        # Choices with the same values are usually layers or edges, whose totals matter.
        blocks["counts"] = [np.sum(same, axis=0) for same in alike.values() if len(same) > 2]
        features = {group: np.concatenate(block) for group, block in blocks.items() if block}
        return features | {"active": active}

    def configs(self, genes: Genes) -> list[Config]:
        columns = [
            d.values(column) for d, column in zip(self._dimensions, genes.T.copy(), strict=True)
        ]
        return [
            {name: value for name, value, on in zip(self._names, row, ons, strict=True) if on}
            for row, ons in zip(
                zip(*columns, strict=True), self.active(genes).tolist(), strict=True
            )
        ]

    def format(self, genes: Genes) -> list[str]:
        texts = np.full(len(genes), "", object)
        for (name, dimension), column, on in zip(
            self.choices.items(), genes.T, self.active(genes).T, strict=True
        ):
            distinct, chosen = np.unique(column[on], return_inverse=True)
            written = [f"|{name}={write_value(value)}" for value in dimension.values(distinct)]
            texts[on] += np.array(written, object)[chosen]
        return [text[1:] for text in texts]

    def _parse(self, texts: Sequence[str]) -> Genes:
        read_pair = functools.cache(self._read_pair)

        def read(text: str) -> _Given:
            pairs = [read_pair(pair) for pair in text.split("|")]
            if len(dict(pairs)) < len(pairs):
                raise ArchError("it gives a choice twice.")
            return dict(pairs)

        return self._assemble(read_each(texts, read))

    def _parse_configs(self, configs: Configs) -> Genes:
        def read(config: Mapping[str, Any]) -> _Given:
            given: _Given = {}
            for name, value in config.items():
                column = self._column(name)
                dimension = self._dimensions[column]
                gene = dimension.find(value)
                given[column] = dimension.refusal(value) if gene is None else gene
            return given

        return self._assemble(read_each(configs, read))

    def _assemble(self, rows: Sequence[_Given]) -> Genes:
        placeholders = list(enumerate(self._placeholders.tolist()))

        def complete(given: _Given) -> list[int]:
            genes = self._active_genes(given)
            return [genes.get(column, placeholder) for column, placeholder in placeholders]

        return np.array(read_each(rows, complete), self.dtype)

    def _active_genes(self, given: _Given) -> dict[int, int]:
        """By column. An inactive choice may be absent from `given`, or hold anything."""
        genes: dict[int, int] = {}
        for column, conditions in self._conditions.items():
            if conditions and not all(genes.get(parent) in own for parent, own in conditions):
                continue
            gene = given[column] if column in given else self._default_gene(column)
            if isinstance(gene, str):
                raise ArchError(f"for the choice {self._names[column]!r}, {gene}")
            genes[column] = gene
        return genes

    def _default_gene(self, column: int) -> int | str:
        """The gene, or else the reason why there is none."""
        dimension = self._dimensions[column]
        if dimension.default is UNSET:
            return (
                "it has no value. If the choice is new, give it a `default`: the value that "
                "earlier trials had."
            )
        gene = dimension.find(dimension.default)
        if gene is None:
            reason = dimension.refusal(dimension.default)
            return f"it has no value, and the default is outside the space: {reason}"
        return gene

    def _carry(self, configs: Configs, earlier: Sequence[Self]) -> Carried:
        cover = _Cover(self, configs, earlier)
        genes = cover._parse_configs(configs)
        own, retired = np.hsplit(genes, [len(self.choices)])
        nearest = np.column_stack(
            [choice.narrowed(column) for choice, column in zip(cover.widened, own.T, strict=False)]
        )
        # An active choice has a value on offer, and any other has none.
        agrees = np.where(self.active(nearest), own < ABSENT, own == ABSENT)
        inside = agrees.all(1) & (retired == ABSENT).all(1)
        return Carried(self if inside.all() else cover, self.canonical(nearest), inside)

    def _column(self, name: str) -> int:
        if name not in self._columns:
            raise ArchError(f"unknown choice {quoted(name)}. {suggest(name, self.choices)}")
        return self._columns[name]

    def _read_pair(self, pair: str) -> tuple[int, int | str]:
        """The column, and its gene or else the reason why the value is wrong."""
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise ArchError(f"{quoted(pair)} is not of the form name=value.")
        column = self._column(name)
        try:
            return column, self.choices[name].read(value)
        except ArchError as error:
            return column, str(error)

    def _read_conditions(self) -> dict[int, list[tuple[int, list[int]]]]:
        """For each column, parents first: the parents' columns and their allowed genes."""
        conditions: dict[str, list[tuple[int, list[int]]]] = {name: [] for name in self.choices}
        for name, dimension in self.choices.items():
            for parent, values in dimension.when.items():
                with located(f"The condition of {name!r}"):
                    check_option("choice", parent, self.choices)
                    allowed = [self.choices[parent].read(write_value(value)) for value in values]
                conditions[name].append((self._columns[parent], allowed))
        parents = {name: dimension.when for name, dimension in self.choices.items()}
        try:
            order = list(graphlib.TopologicalSorter(parents).static_order())
        except graphlib.CycleError as error:
            circle = " -> ".join(error.args[1])
            raise InputError(f"Conditions form a circle: {circle}. Remove one.") from None
        return {self._columns[name]: conditions[name] for name in order}


class _Cover(ChoiceSpace):
    """A space of choices, widened to hold tried configs with just the values that they had.

    The space's own choices come first. Then come those that were removed along with the value
    under which they existed, as `momentum` is with `sgd`.
    """

    def __init__(self, space: ChoiceSpace, configs: Configs, earlier: Sequence[ChoiceSpace]):
        tried = collections.defaultdict(list)
        for config in configs:
            for name, value in config.items():
                tried[name].append(_as_listed(name, value, earlier))
        former = {name: choice for before in earlier for name, choice in before.choices.items()}
        retired = sorted(tried.keys() - space.choices.keys())
        for name in retired:
            if name not in former or not _cannot_exist(former[name], space):
                raise InputError(
                    f"the choice {name!r} was tried, and is gone. Keep it, with one value."
                )
        defaults = {
            name: choice.default
            for each in (*earlier, space)
            for name, choice in each.choices.items()
            if choice.default is not UNSET
        }
        choices = space.choices | {name: former[name] for name in retired}
        self.widened = [
            Widened(choice, tried[name], defaults.get(name, UNSET))
            for name, choice in choices.items()
        ]
        super().__init__(dict(zip(choices, self.widened, strict=True)))
        self._conditions = space._conditions

    def active(self, genes: Genes) -> Array:
        return genes != ABSENT

    def _active_genes(self, given: _Given) -> dict[int, int]:
        """A value that was given counts, even where a condition now rules it out."""
        known = {column: gene for column, gene in given.items() if isinstance(gene, int)}
        return known | super()._active_genes(given)


def _as_listed(name: str, value: Any, earlier: Sequence[ChoiceSpace]) -> Any:
    """A stored value as the last space that offered it had it, with its tuples and keys."""
    if isinstance(value, CONTAINERS):
        for choice in (space.choices.get(name) for space in reversed(earlier)):
            if choice and (gene := choice.find(value)) is not None:
                return choice.values(np.array([gene]))[0]
    return value


def _cannot_exist(choice: Dimension, space: ChoiceSpace) -> bool:
    """Whether no architecture of `space` meets the condition of a former choice."""
    return any(
        parent not in space.choices
        or all(space.choices[parent].find(value) is None for value in values)
        for parent, values in choice.when.items()
    )


def _dimension(choice: Any) -> Dimension:
    if isinstance(choice, Dimension):
        return choice
    if not isinstance(choice, Mapping):
        return Options(choice)
    arguments = read_literals(choice)
    is_range = arguments.keys() & {"low", "high", "log", "step", "min", "max"}
    return call_with(Range, arguments) if is_range else call_with(Options, arguments)
