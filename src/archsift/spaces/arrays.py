"""Operations on arrays of genes that need no space."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]
Genes = NDArray[np.integer[Any]]
"""Shape (architectures, genes)."""


def spellings(genes: Array) -> NDArray[np.bytes_]:
    """Each row as one byte string, so that rows can be sorted, compared and hashed."""
    return np.ascontiguousarray(genes).view(f"S{genes.shape[1] * genes.itemsize}")[:, 0]


def all_combinations(sizes: Sequence[int] | Array) -> Array:
    """Every row whose gene `i` is below `sizes[i]`."""
    rows = np.arange(math.prod(map(int, sizes)))
    strides = np.cumprod([1, *sizes[::-1]])[-2::-1]
    return rows[:, None] // strides % np.asarray(sizes, int)


def uniform_masks(rows: int, genes: int, rng: Generator) -> Array:
    """Shape (rows, genes): bits that are each 0 or 1 with equal chance."""
    words = rng.bit_generator.random_raw((rows, genes // 64 + 1))
    return np.unpackbits(words.view(np.uint8), axis=1, count=genes)


def one_hot(values: Array, count: int) -> Array:
    """Shape (..., n) to (..., count, n)."""
    return values[..., None, :] == np.arange(count, dtype=values.dtype)[:, None]
