"""Steps that every space shares in reading architectures, with errors that name the row."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from archsift.errors import ArchError, quoted
from archsift.spaces.arrays import Array


def read_each[Item, Row](items: Iterable[Item], read: Callable[[Item], Row]) -> list[Row]:
    """Read items one by one, and note which of them raised an `ArchError`."""
    rows: list[Row] = []
    try:
        rows.extend(map(read, items))
    except ArchError as error:
        raise ArchError(str(error), len(rows)) from None
    return rows


def read_rows[Item](
    items: Sequence[Item], rows: Sequence[int], read: Callable[[list[Item]], Array]
) -> Array:
    """Read some items as a batch. An `ArchError` gets its index among all the items."""
    try:
        return read([items[row] for row in rows])
    except ArchError as error:
        raise ArchError(str(error), rows[error.index]) from None


def config_lists(config: Mapping[str, Any], *keys: str) -> list[Sequence[Any]]:
    """The entries of a config that must have exactly these keys, each with a list."""
    if config.keys() != set(keys):
        raise ArchError(f"expected the keys {list(keys)}, not {quoted(list(config))}.")
    return [as_list(config[key], key) for key in keys]


def length_range(least: int, most: int) -> str:
    """The lengths that are allowed, for a message."""
    return f"{least} to {most}" if least < most else str(most)


def as_list(value: object, what: str) -> Sequence[Any]:
    listed = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(listed, list | tuple):
        raise ArchError(f"{what} must be a list, not {quoted(value)}.")
    return listed
