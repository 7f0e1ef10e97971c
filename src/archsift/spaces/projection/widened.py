"""A choice together with values that were tried, and that it does not offer."""

import copy
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.random import Generator

from archsift.spaces.arrays import Array, one_hot
from archsift.spaces.base import is_number
from archsift.spaces.choices.parameters import ONE_HOT_NUMBERS, UNSET, Dimension
from archsift.spaces.choices.value_text import write_value
from archsift.spaces.choices.values import value_key

# The bits of a NaN, so above every gene of a choice, even one that holds a real's own bits.
ABSENT = 0x7FF8 << 48
"""The gene of an architecture that lacks the choice. The other values' genes follow it."""


class Widened(Dimension):
    """The values of `choice` keep their genes. Those of `tried` and `default` are added."""

    def __init__(
        self,
        choice: Dimension,
        tried: Iterable[Any],
        default: Any,
        when: dict[str, list[Any]] | str,
    ) -> None:
        self.choice, self.default, self.when = choice, default, when
        values = [value for value in (*tried, default) if value is not UNSET]
        others = {value_key(value): value for value in values if choice.find(value) is None}
        self._others = sorted(others.values(), key=write_value)
        self._by_value = {value_key(v): gene for gene, v in enumerate(self._others, ABSENT + 1)}
        self._by_text = {write_value(v): gene for gene, v in enumerate(self._others, ABSENT + 1)}
        self.size, self.is_numeric = choice.size + len(others), choice.is_numeric
        self.least, self.is_fine = choice.least, choice.is_fine
        self._has_level = np.array([self.is_numeric and is_number(v) for v in self._others], bool)

    def describe(self) -> dict[str, Any]:
        return self.choice.describe() | {"others": self._others}

    def values(self, genes: Array) -> list[Any]:
        values = self.choice.values(self._offered(genes))
        for row in np.flatnonzero(genes > ABSENT).tolist():
            values[row] = copy.deepcopy(self._others[genes[row] - ABSENT - 1])
        return values

    def read(self, text: str) -> int:
        return self._by_text[text] if text in self._by_text else self.choice.read(text)

    def find(self, value: Any) -> int | None:
        gene = self.choice.find(value)
        return self._by_value.get(value_key(value)) if gene is None else gene

    def refusal(self, value: Any) -> str:
        return self.choice.refusal(value)

    def sample(self, n: int, rng: Generator) -> Array:
        return self.choice.sample(n, rng)

    def redraw(self, genes: Array, rng: Generator) -> Array:
        return self.choice.redraw(self._offered(genes), rng)

    def narrowed(self, genes: Array) -> Array:
        """The genes of the nearest values that the choice offers."""
        nearest = [
            self.choice.nearest(value) if has_level else self.choice.placeholder
            for value, has_level in zip(self._others, self._has_level, strict=True)
        ]
        return self._with_others(genes, self._offered(genes), np.array(nearest, np.int64))

    def levels(self, genes: Array) -> Array | None:
        if not self.is_numeric:
            return None
        numbers = np.array(list(itertools.compress(self._others, self._has_level)), float)
        others = np.full(len(self._others), 0.5)
        offered, others[self._has_level] = self.choice.levels_with(self._offered(genes), numbers)
        return self._with_others(genes, offered, others)

    def categories(self, genes: Array, most: int) -> Array:
        offered = self.choice.categories(self._offered(genes), most) & (genes < ABSENT)
        # Many numbers are told apart by their levels alone.
        is_category = ~self._has_level | (len(self._others) <= ONE_HOT_NUMBERS)
        codes = np.where(is_category, (is_category.cumsum() - 1) % most, -1)
        chosen = self._with_others(genes, np.full(len(genes), -1), codes)
        return np.concatenate([offered, one_hot(chosen, min(int(is_category.sum()), most))])

    @property
    def placeholder(self) -> int:
        return ABSENT

    def _offered(self, genes: Array) -> Array:
        return np.where(genes < ABSENT, genes, self.choice.placeholder)

    def _with_others(self, genes: Array, rows: Array, by_other: Array) -> Array:
        """Fill in the `rows` where `genes` has another value, from that value's entry."""
        is_other = genes > ABSENT
        rows[is_other] = by_other[genes[is_other] - ABSENT - 1]
        return rows
