"""A choice from a range of numbers."""

import contextlib
import math
import numbers
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from archsift.errors import ArchError, InputError, quoted
from archsift.spaces.arrays import Array
from archsift.spaces.base import is_number
from archsift.spaces.choices.parameters import (
    UNSET,
    Dimension,
    as_written,
    perturbed,
    read_default,
    read_when,
    step_if_stuck,
)

MAX_STEPS = 1e12
"""With more steps, rounding could mistake one value for the next."""
# The size of a range of reals: more than any listing could hold.
_CONTINUOUS = 2**62
# A range of more values than this is searched as a continuum. Fewer are all met by mutation.
_MOST_COARSE_VALUES = 32
# A log scale has no place for zero, so it goes this share of the range below all other values.
_ZERO_GAP = 0.25
# Bounds stay below this, so that their differences do not overflow.
_LARGEST = 1e300
# Proposed reals are rounded to about this many digits of their range. Fewer are easier to read,
# and more can come nearer to an optimum.
_PROPOSED_DIGITS = 4


class Range(Dimension):
    """Numbers from `low` to `high`, inclusive: whole ones if both bounds are `int`.

    Args:
        low: The least value.
        high: The greatest value.
        log: Whether to spread the values evenly over their logarithm. `low` must then be above 0.
        step: The distance between values. Without it, any real or any whole number.
        when: Other choices, each with the value or values under which this one exists; or an
            expression such as `"depth > 4"`.
        default: The value that earlier trials had, before this choice existed. An architecture
            that gives no value gets it. It need not lie in the range.

    Raises:
        InputError: If the bounds are not finite and in order, or `log` or `step` does not fit them.

    Example:
        layers = archsift.Range(1, 12)
        dropout = archsift.Range(0.0, 0.5, step=0.1)
        lr = archsift.Range(1e-4, 0.1, log=True)
    """

    def __init__(
        self,
        low: float,
        high: float,
        *,
        log: bool = False,
        step: float | None = None,
        when: Mapping[str, Any] | str | None = None,
        default: Any = UNSET,
    ) -> None:
        given = [low, high, *([] if step is None else [step])]
        if not all(is_number(value) and abs(value) < _LARGEST for value in given) or low >= high:
            raise InputError(f"a range needs finite numbers with low < high, not {quoted(given)}.")
        if not isinstance(log, bool) or (log and low <= 0):
            raise InputError(f"log is true or false, and needs low above 0. Got {log!r} and {low}.")
        self._whole = all(isinstance(value, numbers.Integral) for value in given)
        kind = int if self._whole else float
        self.low, self.high, self.log, self.when = kind(low), kind(high), log, read_when(when)
        self.default, self.least = read_default(default), self.low
        self.step = (1 if self._whole else None) if step is None else kind(step)
        if self.step is not None and not (high - low) / MAX_STEPS < self.step <= high - low:
            raise InputError(f"a step must fit in the range 1 to 1e12 times, unlike {self.step}.")
        # With steps, the gene counts them. A real's gene is its own 64 bits, so that a value from
        # elsewhere is kept exactly.
        self.size = int((high - low) / self.step + 1e-9) + 1 if self.step else _CONTINUOUS
        self.is_fine = self.size > _MOST_COARSE_VALUES
        self._scale = np.log if log else np.asarray
        # Each step owns the half step on either side, so that the ends are drawn as often.
        margin = (self.step or 0) / 2
        start = max(low - margin, low / 2) if log else low - margin
        self._ends = self._scale([start, high + margin])
        self._span = float(self._ends[1] - self._ends[0])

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

    def array(self, genes: Array) -> Array:
        if self._whole or self.step is None:
            return self._numbers(np.array(genes))
        return super().array(genes)  # with the rounding of `values`

    def read(self, text: str) -> int:
        with contextlib.suppress(ValueError):
            if (gene := self.find(float(text))) is not None:
                return gene
        raise ArchError(self.refusal(text))

    def find(self, value: Any) -> int | None:
        if isinstance(value, np.generic):
            value = as_written(value)
        if not is_number(value) or not abs(value) < _LARGEST:
            return None
        if self.step is None:
            return _bits(value) if self.low <= value <= self.high else None
        steps = (value - self.low) / self.step
        slack = 1e-6 + 1e-14 * abs(value / self.step)  # for rounding, in steps
        if -0.5 < steps < self.size - 0.5 and abs(steps - round(steps)) < slack:
            return round(float(steps))
        return None

    def refusal(self, value: Any) -> str:
        step = f" in steps of {self.step}" if self.step else ""
        return f"{quoted(value)} is not a number from {self.low} to {self.high}{step}."

    def nearest(self, number: float) -> int:
        number = min(max(number, self.low), self.high)
        if self.step is None:
            return _bits(number)
        return min(round((number - self.low) / self.step), self.size - 1)

    def levels_with(self, genes: Array, others: Array) -> tuple[Array, Array]:
        on_scale = others > 0 if self.log else np.ones(len(others), bool)
        placed = (self._scale(others[on_scale]) - self._ends[0]) / self._span
        levels = np.full(len(others), placed.min(initial=0) - _ZERO_GAP)
        levels[on_scale] = placed
        return self.levels(genes), levels

    def sample(self, n: int, rng: Generator) -> Array:
        return self.genes_at(rng.random(n))

    def redraw(self, genes: Array, rng: Generator) -> Array:
        moved = self.genes_at(perturbed(self.levels(genes), rng))
        return step_if_stuck(genes, moved, self.size, rng) if self.step else moved

    def levels(self, genes: Array) -> Array:
        return (self._scale(self._numbers(genes)) - self._ends[0]) / self._span

    @property
    def placeholder(self) -> int:
        return int(self.genes_at(np.array([0.5]))[0])

    def _numbers(self, genes: Array) -> Array:
        return self.low + genes * float(self.step) if self.step else genes.view(np.float64)

    def genes_at(self, levels: Array) -> Array:
        """The inverse of `levels`."""
        scaled = self._ends[0] + levels * self._span
        values = np.exp(scaled) if self.log else scaled
        if self.step:
            return np.rint((values - self.low) / self.step).clip(0, self.size - 1).astype(np.int64)
        spans = self._span * (values if self.log else 1)
        digits = np.clip(_PROPOSED_DIGITS - np.ceil(np.log10(spans)), -300, 300)
        # Positive powers of ten are exact, and negative ones are not.
        up, down = 10 ** np.maximum(digits, 0), 10 ** np.maximum(-digits, 0)
        rounded = np.rint(values * up / down) * down / up
        return (rounded.clip(self.low, self.high) + 0.0).view(np.int64)


def _bits(number: float) -> int:
    return int(struct.unpack("q", struct.pack("d", number + 0.0))[0])  # -0.0 is 0.0
