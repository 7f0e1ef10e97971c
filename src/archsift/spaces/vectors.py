"""Plain vectors, for any objective: bits, and real numbers coded in genes."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from archsift.errors import ArchError, InputError, check_count, quoted
from archsift.spaces.arrays import Array, Genes, uniform_masks
from archsift.spaces.base import Carried, Config, Configs, Features, Space, is_number
from archsift.spaces.parsing import config_lists, read_each

MAX_SIZE = 1_000_000
MAX_BITS = 40
# A tried number that new bounds or bits move by less than this share of the range stays the same.
_NEGLIGIBLE = 1e-6


class BitSpace(Space):
    """Strings of bits. A config is `{"x": [0, 1, 1, 0]}`, and the text form is like `0110`.

    Args:
        size: The number of bits, from 1 to 1,000,000.

    Raises:
        InputError: If the size is not allowed.

    Example:
        >>> archsift.BitSpace(4).key({"x": [0, 1, 1, 0]})
        '0110'
    """

    def __init__(self, size: int) -> None:
        self.sizes = np.full(check_count("size", size, 1, MAX_SIZE), 2)

    def _describe(self) -> dict[str, Any]:
        return {"bits": {"size": len(self.sizes)}}

    def decode(self, genes: Genes) -> Array:
        # Signed and wide, so that `-x.sum(1)` and `2 * x - 1` do not wrap around.
        return genes.astype(np.int64)

    def _sample(self, n: int, rng: Generator) -> Genes:
        return uniform_masks(n, len(self.sizes), rng)

    def redraw(self, values: Array, columns: Array, rng: Generator) -> Array:
        return values ^ 1

    def mutate(self, genes: Genes, rng: Generator, columns: Array | None = None) -> Genes:
        if self.sampler:  # under constraints, a step may be invalid
            return super().mutate(genes, rng, columns)
        return self.step(genes, rng, columns)

    def features(self, genes: Genes) -> Features:
        return {"positions": genes.T, "counts": genes.sum(1)[None]}

    def configs(self, genes: Genes) -> list[Config]:
        return [{"x": row} for row in genes.tolist()]

    def format(self, genes: Genes) -> list[str]:
        return [row.tobytes().decode() for row in genes + ord("0")]

    def _parse(self, texts: Sequence[str]) -> Genes:
        def read(text: str) -> list[bool]:
            if len(text.strip()) != len(self.sizes) or text.strip().strip("01"):
                raise ArchError(f"expected {len(self.sizes)} digits, each 0 or 1.")
            return [digit == "1" for digit in text.strip()]

        return np.array(read_each(texts, read), self.dtype)

    def _parse_configs(self, configs: Configs) -> Genes:
        values = _vectors(configs, len(self.sizes))
        _check_each(values, (values == 0) | (values == 1), "0 or 1")
        return values.astype(self.dtype)


class RealSpace(Space):
    """Vectors of real numbers. A config is `{"x": [0.5, -1.25]}`, with the text form `0.5|-1.25`.

    Args:
        low: The lower bound: one number for all, or a list with one for each.
        high: The upper bound, in the same way.
        size: How many numbers a vector has. By default it is the length of the bounds, or 1.
        bits: The resolution, from 1 to 40. Each number takes `2**bits` evenly spaced values.

    Raises:
        InputError: If the bounds are not finite and in order, or their lengths differ.

    Example:
        archsift.RealSpace(-5, 5, size=10)
        archsift.RealSpace([0, -1], [1, 1])
    """

    dtype = np.int64

    def __init__(
        self, low: ArrayLike, high: ArrayLike, size: int | None = None, bits: int = 24
    ) -> None:
        shape = (1 if size is None else check_count("size", size, 1, MAX_SIZE),)
        self.bits = check_count("bits", bits, 1, MAX_BITS)
        try:
            self.low, self.high, _ = np.broadcast_arrays(
                np.array(low, float), np.array(high, float), np.empty(shape)
            )
            is_sound = (
                self.low.ndim == 1
                and np.isfinite([self.low, self.high]).all()
                and (self.low < self.high).all()
            )
        except TypeError, ValueError:
            is_sound = False
        if not is_sound:
            raise InputError(
                "Give finite bounds with low < high, as numbers or as lists of one length. "
                f"Got {quoted(low)} and {quoted(high)}."
            )
        self._top = 2**bits - 1
        self.sizes = np.full(len(self.low), self._top + 1)

    def _describe(self) -> dict[str, Any]:
        return {"reals": {"low": self.low.tolist(), "high": self.high.tolist(), "bits": self.bits}}

    def decode(self, genes: Genes) -> Array:
        return np.minimum(self.low + (self.high - self.low) * (genes / self._top), self.high)

    def redraw(self, values: Array, columns: Array, rng: Generator) -> Array:
        """Steps of every size, like flipping one bit of a Gray code, but more often large."""
        scales = self._top * 2.0 ** (-self.bits * rng.random(len(values)) ** 2)
        steps = np.ceil(scales * (1 - rng.random(len(values))) / 2).astype(np.int64)
        steps[rng.random(len(values)) < 0.5] *= -1
        moved = (values + steps).clip(0, self._top)
        return np.where(moved == values, values - steps, moved)

    def mutate(self, genes: Genes, rng: Generator, columns: Array | None = None) -> Genes:
        if self.sampler:  # under constraints, a step may be invalid
            return super().mutate(genes, rng, columns)
        return self.step(genes, rng, columns)

    def features(self, genes: Genes) -> Features:
        return {"levels": genes.T / self._top}

    def configs(self, genes: Genes) -> list[Config]:
        return [{"x": row} for row in self.decode(genes).tolist()]

    def format(self, genes: Genes) -> list[str]:
        return ["|".join(map(repr, row)) for row in self.decode(genes).tolist()]

    def _parse(self, texts: Sequence[str]) -> Genes:
        def read(text: str) -> Array:
            with contextlib.suppress(ValueError):
                values = np.array(text.split("|"), float).reshape(len(self.sizes))
                if ((self.low <= values) & (values <= self.high)).all():
                    return self._encode(values)
            raise ArchError(f"expected {len(self.sizes)} numbers within the bounds, joined by '|'.")

        return np.array(read_each(texts, read), self.dtype)

    def _parse_configs(self, configs: Configs) -> Genes:
        values = _vectors(configs, len(self.sizes))
        _check_each(values, (self.low <= values) & (values <= self.high), "within its bounds")
        return self._encode(values)

    def _carry(self, configs: Configs, earlier: Sequence[Self]) -> Carried:
        values = _vectors(configs, len(self.sizes))
        clipped = values.clip(self.low, self.high)
        nearest = self._encode(clipped)
        slack = _NEGLIGIBLE * (self.high - self.low)
        for before in earlier:
            if len(before.sizes) == len(self.sizes):
                slack = np.maximum(slack, (before.high - before.low) / before._top / 2)
        inside = ((clipped == values) & (np.abs(self.decode(nearest) - values) <= slack)).all(1)
        low, high = np.minimum(self.low, values.min(0)), np.maximum(self.high, values.max(0))
        cover = self if inside.all() else RealSpace(low, high, bits=MAX_BITS)
        return Carried(cover, nearest, inside)

    def _encode(self, values: Array) -> Genes:
        return np.rint((values - self.low) / (self.high - self.low) * self._top).astype(self.dtype)


def _vectors(configs: Configs, size: int) -> Array:
    def read(config: Mapping[str, Any]) -> Array:
        (x,) = config_lists(config, "x")
        if len(x) == size and all(map(is_number, x)):
            with contextlib.suppress(OverflowError):
                return np.array(x, float)
        raise ArchError(f"x must be a list of {size} numbers, not {quoted(x)}.")

    return np.array(read_each(configs, read))


def _check_each(values: Array, is_sound: Array, rule: str) -> None:
    if not is_sound.all():
        row, column = np.argwhere(~is_sound)[0].tolist()
        raise ArchError(f"x[{column}] must be {rule}, not {values[row, column]}.", row)
