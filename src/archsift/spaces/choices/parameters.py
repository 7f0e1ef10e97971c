"""The kinds of choice: a list of `Options`, and a `Range`. A new kind subclasses `Dimension`."""

import contextlib
import copy
import enum
import itertools
import math
import numbers
import struct
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Set
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.random import Generator

from archsift.errors import ArchError, InputError, quoted, suggest
from archsift.spaces.arrays import Array, one_hot
from archsift.spaces.base import is_number
from archsift.spaces.choices.values import (
    CONTAINERS,
    json_form,
    loose,
    plain_value,
    value_key,
    write_value,
)

MAX_OPTIONS = 10_000
# Up to this many numbers each get a feature of their own, beside their order. Such features fit
# a value that stands out, and take more results to learn.
ONE_HOT_NUMBERS = 8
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


class Unset(enum.Enum):
    """Stands for no default, since None is a possible one."""

    UNSET = enum.auto()


UNSET = Unset.UNSET


class Dimension(ABC):
    """One choice, whose value is held in one gene."""

    size: int
    is_numeric = True
    is_fine = False
    """Whether it is as good as continuous."""
    least: float = math.nan
    """The least value of a numeric choice."""
    when: dict[str, list[Any]] | str
    """The choice exists only where each of these others has a listed value, or this rule holds."""
    default: Any = UNSET
    """The value of an architecture that does not give one."""

    @abstractmethod
    def describe(self) -> dict[str, Any]: ...

    @abstractmethod
    def values(self, genes: Array) -> list[Any]: ...

    @abstractmethod
    def read(self, text: str) -> int:
        """The gene of a value in the text form. Raises `ArchError`."""

    @abstractmethod
    def find(self, value: Any) -> int | None:
        """The gene of a value in a config, or None if the choice does not offer it."""

    @abstractmethod
    def refusal(self, value: Any) -> str:
        """Why a value is not offered, and what is."""

    @abstractmethod
    def sample(self, n: int, rng: Generator) -> Array: ...

    @abstractmethod
    def redraw(self, genes: Array, rng: Generator) -> Array: ...

    @abstractmethod
    def levels(self, genes: Array) -> Array | None:
        """Where ordered values lie, from 0 to 1."""

    def array(self, genes: Array) -> Array:
        """The values in the shape of `genes`: floats for a numeric choice, or else objects."""
        distinct, chosen = np.unique(genes, return_inverse=True)
        values = self.values(distinct)
        if self.is_numeric:
            return np.array([v if is_number(v) else np.nan for v in values], float)[chosen]
        return np.fromiter(values, object, len(values))[chosen]

    def levels_with(self, genes: Array, others: Array) -> tuple[Array, Array]:
        """For a numeric choice: the levels of `genes` and of other numbers, on one scale."""
        raise NotImplementedError

    def nearest(self, number: float) -> int:
        """For a numeric choice: the gene of the value that is nearest to a number."""
        raise NotImplementedError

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
    """A list of values. Numbers are ordered.

    Args:
        values: The values to choose from: text, finite numbers, booleans, None, and lists, tuples
            and dicts of those. A config holds each as it is written here.
        when: Other choices, each with the value or values under which this one exists; or an
            expression such as `"depth > 4"`.
        default: The value that earlier trials had, before this choice existed. An architecture
            that gives no value gets it. It need not be among `values`.

    Raises:
        InputError: If there are no values or over 10,000, or one is listed twice or is not allowed.

    Example:
        momentum = archsift.Options([0.5, 0.9], when={"optimizer": "sgd"})
        space = archsift.ChoiceSpace({"optimizer": ["adam", "sgd"], "momentum": momentum})
    """

    def __init__(
        self,
        values: Iterable[Any],
        when: Mapping[str, Any] | str | None = None,
        *,
        default: Any = UNSET,
    ) -> None:
        if isinstance(values, str | Mapping | Set) or not isinstance(values, Iterable):
            raise InputError(f"expected a list of values, not {quoted(values)}.")
        listed = list(itertools.islice(values, MAX_OPTIONS + 1))
        if not 1 <= len(listed) <= MAX_OPTIONS:
            raise InputError(f"list 1 to {MAX_OPTIONS:,} values, or give a range.")
        self.options = plain_value(listed)
        self.size, self.when, self.default = len(listed), read_when(when), _read_default(default)
        self._by_text: dict[str, int] = {}
        self._by_value: dict[Hashable, int] = {}
        for index, value in enumerate(self.options):
            self._by_text.setdefault(write_value(value), index)
            if self._by_value.setdefault(value_key(value), index) != index:
                raise InputError(f"the value {quoted(value)} is listed twice. Remove one.")
        # Tables from Python hold tuples and dicts as `print` shows them.
        self._by_repr = {
            repr(value): index
            for index, value in enumerate(self.options)
            if isinstance(value, CONTAINERS)
        }
        self.is_numeric = all(map(is_number, self.options))
        self.least = min(self.options) if self.is_numeric else math.nan
        self._ranks = np.argsort(np.argsort(self.options)) if self.is_numeric else None

    def describe(self) -> dict[str, Any]:
        return {"values": self.options}

    def values(self, genes: Array) -> list[Any]:
        chosen = [self.options[gene] for gene in genes.tolist()]
        return [copy.deepcopy(v) if isinstance(v, CONTAINERS) else v for v in chosen]

    def array(self, genes: Array) -> Array:
        options = np.fromiter(self.options, float if self.is_numeric else object, self.size)
        return options[genes]

    def read(self, text: str) -> int:
        if text in self._by_text:
            return self._by_text[text]
        if (printed := unquote(text)) in self._by_repr:
            return self._by_repr[printed]
        with contextlib.suppress(ValueError, KeyError):
            return self._by_value[float(text)]
        matches = [i for known, i in self._by_text.items() if loose(known) == loose(text)]
        if len(matches) != 1:
            raise ArchError(self.refusal(text))
        return matches[0]

    def find(self, value: Any) -> int | None:
        gene = self._by_value.get(value_key(value))
        if gene is None and isinstance(value, np.floating):
            return self._by_value.get(_as_written(value))
        return gene

    def refusal(self, value: Any) -> str:
        return f"unknown value {quoted(value)}. {suggest(value, self._by_text)}"

    def nearest(self, number: float) -> int:
        return min(range(self.size), key=lambda gene: abs(self.options[gene] - number))

    def levels_with(self, genes: Array, others: Array) -> tuple[Array, Array]:
        ranks = np.argsort(np.argsort([*self.options, *others]))
        levels = ranks / max(len(ranks) - 1, 1)
        return levels[genes], levels[self.size :]

    def sample(self, n: int, rng: Generator) -> Array:
        return rng.integers(self.size, size=n)

    def redraw(self, genes: Array, rng: Generator) -> Array:
        if self._ranks is None:
            return (genes + rng.integers(1, max(self.size, 2), len(genes))) % self.size
        ranks = self._ranks[genes]
        moved = np.rint(_perturbed(ranks / max(self.size - 1, 1), rng) * (self.size - 1))
        new_ranks = _step_if_stuck(ranks, moved.astype(int), self.size, rng)
        return np.argsort(self._ranks)[new_ranks]

    def levels(self, genes: Array) -> Array | None:
        return None if self._ranks is None else self._ranks[genes] / max(self.size - 1, 1)

    def categories(self, genes: Array, most: int) -> Array:
        if self._ranks is not None and self.size > ONE_HOT_NUMBERS:
            return super().categories(genes, most)
        return one_hot(genes % most, min(self.size, most))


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
        self.default, self.least = _read_default(default), self.low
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
            value = _as_written(value)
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
        moved = self.genes_at(_perturbed(self.levels(genes), rng))
        return _step_if_stuck(genes, moved, self.size, rng) if self.step else moved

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


def _as_written(value: np.generic) -> Any:
    """A single-precision 0.1 means 0.1, not 0.10000000149."""
    return float(str(value)) if isinstance(value, np.floating) else value.item()


def _read_default(value: Any) -> Any:
    return UNSET if value is UNSET else plain_value(value)


def read_when(when: Mapping[str, Any] | str | None) -> dict[str, list[Any]] | str:
    """A condition as plain data: an expression, or a list of values for each name."""
    if isinstance(when, str):
        return when
    if when is not None and not isinstance(when, Mapping):
        raise InputError(
            "when must map other choices to their values, or be an expression such as "
            f'"depth > 4", unlike {quoted(when)}.'
        )
    conditions = {}
    for name, values in (when or {}).items():
        is_one = isinstance(values, str | Mapping) or not isinstance(values, Iterable)
        listed = [values] if is_one else list(itertools.islice(values, MAX_OPTIONS + 1))
        if len(listed) > MAX_OPTIONS:
            raise InputError(f"when may list {MAX_OPTIONS:,} values of {quoted(name)} at most.")
        if isinstance(values, Set):
            listed.sort(key=repr)  # the description must be the same in every process
        conditions[name] = json_form(plain_value(listed))
    return conditions


def _perturbed(levels: Array, rng: Generator) -> Array:
    """Steps of every size, from a hundredth of the range to all of it."""
    moved = levels + rng.normal(size=len(levels)) * 10 ** rng.uniform(-2, 0, len(levels))
    return moved.clip(0, 1)


def _step_if_stuck(before: Array, after: Array, size: int, rng: Generator) -> Array:
    """`after`, with each position that did not change moved one step up or down."""
    step = rng.choice([-1, 1], len(before))
    step[before == size - 1] = -1
    step[before == 0] = 1
    return np.where(after == before, (before + step) % size, after)


def _bits(number: float) -> int:
    return int(struct.unpack("q", struct.pack("d", number + 0.0))[0])  # -0.0 is 0.0
