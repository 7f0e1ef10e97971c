"""One choice of a `ChoiceSpace`: a list of options or a range of numbers, coded in one gene."""

import contextlib
import copy
import json
import math
import numbers
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Set
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
from numpy.random import Generator

from archsift.errors import ArchError, InputError, quoted, suggest
from archsift.spaces.base import Array, one_hot

MAX_OPTIONS = 10_000
_ONE_HOT_NUMBERS = 8
_CONTINUOUS = 2**62
_NEEDS_ESCAPE = re.compile(r"[%|=;\x00-\x1f\x7f]|^\s|\s$")


class Dimension(ABC):
    size: int
    is_numeric = True
    when: dict[str, list[Any]]
    """The choice exists only where each of these others has one of the listed values."""

    @abstractmethod
    def describe(self) -> dict[str, Any]: ...

    @abstractmethod
    def values(self, genes: Array) -> list[Any]: ...

    @abstractmethod
    def read(self, text: str) -> int: ...

    @abstractmethod
    def sample(self, n: int, rng: Generator) -> Array: ...

    @abstractmethod
    def redraw(self, genes: Array, rng: Generator) -> Array: ...

    @abstractmethod
    def levels(self, genes: Array) -> Array | None:
        """Where ordered values lie, from 0 to 1."""

    def categories(self, genes: Array, most: int) -> Array:
        """(options, n) booleans, for values that may each behave in their own way.

        Options share rows where there are more than `most`.
        """
        return np.zeros((0, len(genes)), bool)

    @property
    def placeholder(self) -> int:
        """The gene while the choice is inactive."""
        return 0


class Options(Dimension):
    """A list of values that are fit for JSON. Numbers are ordered."""

    def __init__(self, values: Iterable[Any], when: Mapping[str, Any] | None = None) -> None:
        if isinstance(values, str | Mapping | Set) or not isinstance(values, Iterable):
            raise InputError(f"expected a list of values, not {quoted(values)}.")
        listed = [value for value, _ in zip(values, range(MAX_OPTIONS + 1), strict=False)]
        if not 1 <= len(listed) <= MAX_OPTIONS:
            raise InputError(f"list 1 to {MAX_OPTIONS:,} values, or give a range.")
        try:
            self.options = json.loads(json.dumps(listed, allow_nan=False, default=np.generic.item))
        except (TypeError, ValueError, RecursionError):
            raise InputError(
                f"values must be text, finite numbers, booleans, None or lists: {quoted(listed)}."
            ) from None
        self.size, self.when = len(listed), _conditions(when)
        self._by_text: dict[str, int] = {}
        self._by_number: dict[float, int] = {}
        for index, value in enumerate(self.options):
            self._by_text.setdefault(write_value(value), index)
            repeats = _is_number(value) and self._by_number.setdefault(value, index) != index
            if repeats or len(self._by_text) <= index:
                raise InputError(f"the value {quoted(value)} is listed twice. Remove one.")
        self.is_numeric = len(self._by_number) == self.size
        self._ranks = np.argsort(np.argsort(self.options)) if self.is_numeric else None

    def describe(self) -> dict[str, Any]:
        return {"values": self.options}

    def values(self, genes: Array) -> list[Any]:
        chosen = [self.options[gene] for gene in genes.tolist()]
        return [copy.deepcopy(v) if isinstance(v, list | dict) else v for v in chosen]

    def read(self, text: str) -> int:
        if text in self._by_text:
            return self._by_text[text]
        with contextlib.suppress(ValueError, KeyError):
            return self._by_number[float(text)]
        matches = [i for known, i in self._by_text.items() if _loose(known) == _loose(text)]
        if len(matches) != 1:
            raise ArchError(f"unknown value {quoted(text)}. {suggest(text, self._by_text)}")
        return matches[0]

    def sample(self, n: int, rng: Generator) -> Array:
        return rng.integers(self.size, size=n)

    def redraw(self, genes: Array, rng: Generator) -> Array:
        if self._ranks is None:
            return (genes + rng.integers(1, max(self.size, 2), len(genes))) % self.size
        ranks = self._ranks[genes]
        moved = np.rint(_wander(ranks / max(self.size - 1, 1), rng) * (self.size - 1))
        return np.argsort(self._ranks)[_step_if_stuck(ranks, moved.astype(int), self.size, rng)]

    def levels(self, genes: Array) -> Array | None:
        return None if self._ranks is None else self._ranks[genes] / max(self.size - 1, 1)

    def categories(self, genes: Array, most: int) -> Array:
        if self._ranks is not None and self.size > _ONE_HOT_NUMBERS:
            return super().categories(genes, most)
        return one_hot(genes % most, min(self.size, most))


class Range(Dimension):
    """Numbers from `low` to `high`, inclusive: whole ones if both bounds are `int`.

    A stepped range's gene counts steps. A real's gene is its own 64 bits, so that a value
    from elsewhere is kept exactly.
    """

    def __init__(
        self,
        low: float,
        high: float,
        *,
        log: bool = False,
        step: float | None = None,
        when: Mapping[str, Any] | None = None,
    ) -> None:
        given = [low, high, *([] if step is None else [step])]
        if not all(_is_number(value) and abs(value) < 1e300 for value in given) or low >= high:
            raise InputError(f"a range needs finite numbers with low < high, not {quoted(given)}.")
        if not isinstance(log, bool) or (log and low <= 0):
            raise InputError(f"log is true or false, and needs low above 0. Got {log!r} and {low}.")
        self._whole = all(isinstance(value, numbers.Integral) for value in given)
        kind = int if self._whole else float
        self.low, self.high, self.log, self.when = kind(low), kind(high), log, _conditions(when)
        self.step = (1 if self._whole else None) if step is None else kind(step)
        if self.step is not None and not (high - low) / 1e12 < self.step <= high - low:
            raise InputError(f"a step must fit in the range 1 to 1e12 times, unlike {self.step}.")
        self.size = int((high - low) / self.step + 1e-9) + 1 if self.step else _CONTINUOUS
        self._scale = np.log if log else np.asarray
        # Each step owns the half step on either side, so that the ends are drawn as often.
        margin = (self.step or 0) / 2
        self._ends = self._scale(
            [max(low - margin, low / 2) if log else low - margin, high + margin]
        )

    def describe(self) -> dict[str, Any]:
        step = {} if self.step is None else {"step": self.step}
        return {"low": self.low, "high": self.high, "log": self.log, **step}

    def values(self, genes: Array) -> list[Any]:
        if self._whole:
            return [self.low + gene * self.step for gene in genes.tolist()]
        values = self._numbers(genes).tolist()
        if self.step is None:
            return values
        digits = 10 - math.floor(math.log10(self.step))  # 0.30000000000000004 is 0.3
        return [min(max(round(value, digits), self.low), self.high) + 0.0 for value in values]

    def read(self, text: str) -> int:
        with contextlib.suppress(ValueError):
            value = float(text) + 0.0  # -0.0 is 0.0
            if self.step is None:
                if self.low <= value <= self.high:
                    return int(np.float64(value).view(np.int64))
            elif -0.5 < (steps := (value - self.low) / self.step) < self.size - 0.5:
                slack = 1e-6 + 1e-14 * abs(value / self.step)
                if abs(steps - round(steps)) < slack:
                    return round(steps)
        step = f" in steps of {self.step}" if self.step else ""
        raise ArchError(f"{quoted(text)} is not a number from {self.low} to {self.high}{step}.")

    def sample(self, n: int, rng: Generator) -> Array:
        return self._genes_at(rng.random(n))

    def redraw(self, genes: Array, rng: Generator) -> Array:
        moved = self._genes_at(_wander(self.levels(genes), rng))
        return _step_if_stuck(genes, moved, self.size, rng) if self.step else moved

    def levels(self, genes: Array) -> Array:
        return (self._scale(self._numbers(genes)) - self._ends[0]) / np.diff(self._ends)

    @property
    def placeholder(self) -> int:
        return int(self._genes_at(np.array([0.5]))[0])

    def _numbers(self, genes: Array) -> Array:
        return self.low + genes * float(self.step) if self.step else genes.view(np.float64)

    def _genes_at(self, levels: Array) -> Array:
        scaled = self._ends[0] + levels * np.diff(self._ends)
        values = np.exp(scaled) if self.log else scaled
        if self.step:
            return np.rint((values - self.low) / self.step).clip(0, self.size - 1).astype(np.int64)
        # Proposals are rounded to about a ten-thousandth of the range, to be easy to read.
        spans = np.diff(self._ends) * (values if self.log else 1)
        digits = np.clip(4 - np.ceil(np.log10(spans)), -300, 300)
        up, down = 10 ** np.maximum(digits, 0), 10 ** np.maximum(-digits, 0)
        rounded = np.rint(values * up / down) * down / up
        return (rounded.clip(self.low, self.high) + 0.0).view(np.int64)


def write_value(value: Any) -> str:
    """JSON, but text goes bare unless it would read as something else. % escapes separators."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    if isinstance(value, str) and value:
        try:
            json.loads(value)
        except (ValueError, RecursionError):
            text = value
    return escape(text)


def escape(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda match: quote(match[0], safe=""), text)


def _loose(text: str) -> str:
    """What is left of a value's spelling without case, spaces, quotes and kinds of bracket."""
    bare = re.sub(r"""[\s"']""", "", unquote(text)).casefold()
    return {"none": "null", "": "null", "yes": "true", "no": "false"}.get(
        bare, bare.replace("(", "[").replace(")", "]")
    )


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and not math.isnan(value)


def _conditions(when: Mapping[str, Any] | None) -> dict[str, list[Any]]:
    if when is not None and not isinstance(when, Mapping):
        raise InputError(f"when must map other choices to their values, unlike {quoted(when)}.")
    return {
        name: list(values) if isinstance(values, list | tuple) else [values]
        for name, values in (when or {}).items()
    }


def _wander(levels: Array, rng: Generator) -> Array:
    """Steps of every size, from a hundredth of the range to all of it."""
    moved = levels + rng.normal(size=len(levels)) * 10 ** rng.uniform(-2, 0, len(levels))
    return moved.clip(0, 1)


def _step_if_stuck(before: Array, after: Array, size: int, rng: Generator) -> Array:
    step = np.where(
        before == 0, 1, np.where(before == size - 1, -1, rng.choice([-1, 1], len(before)))
    )
    return np.where(after == before, (before + step) % size, after)
