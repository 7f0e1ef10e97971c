"""Operations on arrays of genes that need no space."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray


def spellings(genes: NDArray[Any]) -> NDArray[np.bytes_]:
    """Each row as one byte string, so that rows can be sorted, compared and hashed."""
    return np.ascontiguousarray(genes).view(f"S{genes.shape[1] * genes.itemsize}")[:, 0]


def all_combinations(sizes: Sequence[int] | NDArray[Any]) -> NDArray[Any]:
    """Every row whose gene `i` is below `sizes[i]`."""
    rows = np.arange(math.prod(map(int, sizes)))
    strides = np.cumprod([1, *sizes[::-1]])[-2::-1]
    return rows[:, None] // strides % np.asarray(sizes, int)


def uniform_masks(rows: int, genes: int, rng: Generator) -> NDArray[Any]:
    words = rng.bit_generator.random_raw((rows, genes // 64 + 1))
    return np.unpackbits(words.view(np.uint8), axis=1, count=genes)


def one_hot(values: NDArray[Any], count: int) -> NDArray[Any]:
    """Shape (..., n) to (..., count, n)."""
    return values[..., None, :] == np.arange(count, dtype=values.dtype)[:, None]
