"""Named choices: categories, ordered numbers and ranges, some only under a condition."""

import collections
import functools
import graphlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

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
from archsift.spaces.base import Array, Config, Features, Genes, Space, read_each
from archsift.spaces.dimensions import Dimension, Options, Range, write_value

MAX_CHOICES = 1000
_CATEGORY_FEATURES = 4096
NAME = re.compile(r"[^\W\d][\w.\-/]*")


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
        self.sizes = np.array([dimension.size for dimension in self._dimensions])
        self._placeholders = np.array([dimension.placeholder for dimension in self._dimensions])
        self._conditions = self._read_conditions()

    def _describe(self) -> dict[str, Any]:
        return {
            "choices": {
                name: dimension.describe() | ({"when": dimension.when} if dimension.when else {})
                for name, dimension in self.choices.items()
            }
        }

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

        def read(text: str) -> dict[int, int | str]:
            pairs = [read_pair(pair) for pair in text.split("|")]
            if len(dict(pairs)) < len(pairs):
                raise ArchError("it gives a choice twice.")
            return dict(pairs)

        rows = read_each(texts, read)
        genes = np.tile(self._placeholders, (len(texts), 1))
        given = np.zeros(genes.shape, bool)
        for index, row in enumerate(rows):
            for column, gene in row.items():
                if isinstance(gene, int):
                    genes[index, column], given[index, column] = gene, True
        # An inactive choice may be absent, or hold anything.
        lacking = self.active(genes) & ~given
        for index in np.flatnonzero(lacking.any(1)).tolist():
            column = next(column for column in self._conditions if lacking[index, column])
            reason = rows[index].get(column, "it has no value.")
            raise ArchError(f"for the choice {self._names[column]!r}, {reason}", index)
        return self.canonical(genes)

    def _read_pair(self, pair: str) -> tuple[int, int | str]:
        """The column, and its gene or else the reason why the value is wrong."""
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise ArchError(f"{quoted(pair)} is not of the form name=value.")
        if name not in self.choices:
            raise ArchError(f"unknown choice {quoted(name)}. {suggest(name, self.choices)}")
        try:
            return self._names.index(name), self.choices[name].read(value)
        except ArchError as error:
            return self._names.index(name), str(error)

    def _read_conditions(self) -> dict[int, list[tuple[int, Array]]]:
        """For each column, parents first: the parents' columns and their allowed genes."""
        conditions: dict[str, list[tuple[int, Array]]] = {name: [] for name in self.choices}
        for name, dimension in self.choices.items():
            for parent, values in dimension.when.items():
                with located(f"The condition of {name!r}"):
                    check_option("choice", parent, self.choices)
                    allowed = [self.choices[parent].read(write_value(value)) for value in values]
                conditions[name].append((self._names.index(parent), np.array(allowed)))
        parents = {name: dimension.when for name, dimension in self.choices.items()}
        try:
            order = list(graphlib.TopologicalSorter(parents).static_order())
        except graphlib.CycleError as error:
            circle = " -> ".join(error.args[1])
            raise InputError(f"Conditions form a circle: {circle}. Remove one.") from None
        return {self._names.index(name): conditions[name] for name in order}


def _dimension(choice: Any) -> Dimension:
    if isinstance(choice, Dimension):
        return choice
    if not isinstance(choice, Mapping):
        return Options(choice)
    is_range = choice.keys() & {"low", "high", "log", "step", "min", "max"}
    return call_with(Range, choice) if is_range else call_with(Options, choice)
