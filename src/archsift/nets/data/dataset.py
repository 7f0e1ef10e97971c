"""Labelled images, and their split into training, validation and test."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from archsift.errors import InputError
from archsift.spaces import Array

# For validation, and again for test. More images give steadier scores, but leave fewer to train on
# and take longer to evaluate.
_HELD_OUT_SHARE = 0.15
_MOST_HELD_OUT = 5000


class Images(NamedTuple):
    """Images with their labels."""

    x: Array
    """(n, channels, height, width): bytes, which stand for 0 to 1, or floats."""
    y: Array
    """Shape (n,): each image's class."""

    def take(self, rows: Array) -> Images:
        return Images(self.x[rows], self.y[rows])


@dataclass(frozen=True)
class Raw:
    """Data as it was read. Labels are any values that sort."""

    train: Images
    valid: Images | None = None
    test: Images | None = None
    mirrors: bool = False
    """Whether a mirrored image keeps its class."""


@dataclass(frozen=True)
class Dataset:
    """Labelled images in three parts, as `load_data` gives them.

    Each part has `x`, the images in the shape (n, channels, height, width), and `y`, each image's
    index in `classes`. The images are floats, or bytes that stand for 0 to 1.

    Attributes:
        train: The images that networks learn from.
        valid: The images that the search scores networks on.
        test: The images that are held back for the winner.
        classes: The names of the classes.
        mirrors: Whether a mirrored image keeps its class, so that training may mirror them.
    """

    train: Images
    valid: Images
    test: Images
    classes: list[str]
    mirrors: bool

    @property
    def fingerprint(self) -> str:
        """A short hash of the training and validation data."""
        digest = hashlib.sha256()
        for array in (*self.train, *self.valid):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:12]


def split(raw: Raw, examples: int | None) -> Dataset:
    """Missing parts are taken from the training data, each class in proportion."""
    names, labels, counts = np.unique(raw.train.y, return_inverse=True, return_counts=True)
    least = 1 + (raw.valid is None) + (raw.test is None)
    if len(names) < 2:
        raise InputError(f"a classifier needs 2 or more classes, and there are {len(names)}.")
    if counts.min() < least:
        raise InputError(
            f"the class {names[counts.argmin()].item()!r} has {counts.min()} images, and needs "
            f"{least}: for training, validation and test. Add images, or remove the class."
        )
    rng, share = np.random.default_rng(0), min(_HELD_OUT_SHARE, _MOST_HELD_OUT / len(labels))
    pool = Images(raw.train.x, labels)
    # For each class, the rows that no part has taken yet.
    remaining = [rng.permutation(np.flatnonzero(labels == c)) for c in range(len(names))]
    held_out = []
    for given in (raw.valid, raw.test):
        if given is not None:
            held_out.append(_relabel(given, names, pool.x.shape[1:]))
            continue
        sizes = [max(1, int(share * count)) for count in counts]
        taken = [rows[:size] for rows, size in zip(remaining, sizes, strict=True)]
        remaining = [rows[size:] for rows, size in zip(remaining, sizes, strict=True)]
        held_out.append(pool.take(np.concatenate(taken)))
    kept_share = min(1, (examples or len(labels)) / sum(map(len, remaining)))
    kept = [rows[: max(1, round(kept_share * len(rows)))] for rows in remaining]
    train = pool.take(np.concatenate(kept))
    valid, test = held_out
    if examples and examples < len(valid.y):
        valid = valid.take(rng.permutation(len(valid.y))[:examples])
    return Dataset(train, valid, test, [str(name) for name in names], raw.mirrors)


def _relabel(images: Images, names: Array, shape: tuple[int, ...]) -> Images:
    """Held-out images, with each label as its index among the training images' `names`."""
    if unknown := np.setdiff1d(images.y, names).tolist():
        label = unknown[0]
        raise InputError(f"the class {label!r} has no training images. Add some, or remove it.")
    if not len(images.y) or images.x.shape[1:] != shape:
        raise InputError(f"held-out images must be like the others, {shape}, not {images.x.shape}.")
    return Images(images.x, np.searchsorted(names, images.y))
