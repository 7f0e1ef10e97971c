"""Parquet files, through the Arrow project's Rust reader."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from archsift.errors import InputError
from archsift.tables.sheets import Cells, Sheet, as_text, check_size

if TYPE_CHECKING:
    from arro3.core import ChunkedArray, Table

MAX_UNPACKED_BYTES = 2**30
_LAST_BYTES = b"PAR1"


def read_parquet(path: Path) -> Sheet:
    table = _read_table(path)
    columns = dict(zip(table.column_names, map(_cells, table.columns), strict=True))
    return Sheet(path, columns, range(1, table.num_rows + 1))


def count_rows(path: Path) -> int:
    return _read_table(path).num_rows


def write_parquet(path: Path, columns: Mapping[str, Cells]) -> None:
    """Each column is a list of texts or an array of numbers."""
    from arro3 import core, io

    arrays: dict[str, Any] = {
        name: core.Array.from_numpy(np.ascontiguousarray(cells))
        if isinstance(cells, np.ndarray)
        else core.Array(cells, core.DataType.string())
        for name, cells in columns.items()
    }
    try:
        io.write_parquet(core.Table.from_pydict(arrays), path, compression="zstd(3)")
    except Exception as error:  # the library has no class of its own
        raise InputError(f"Cannot write {path}: {error}") from None


def _read_table(path: Path) -> Table:
    from arro3 import core, io

    # The library would say so too, but with a Rust backtrace on standard error.
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(_LAST_BYTES)))
        if file.read() != _LAST_BYTES:
            raise InputError(f"{path} is not Parquet, or is cut short. Write it again.")
    batches, rows, size = [], 0, 0
    try:
        reader = io.read_parquet(path)
        schema = reader.schema
        check_size(path, names := schema.names, 0)
        for batch in reader:
            batches.append(batch)
            rows, size = rows + batch.num_rows, size + batch.nbytes
            check_size(path, names, rows)
            if size > MAX_UNPACKED_BYTES:
                raise InputError(
                    f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 20} MB. Drop columns or rows."
                )
    except InputError, KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:  # a damaged file is a Rust panic, which is no `Exception`
        raise InputError(f"Cannot read {path} as Parquet: {error}") from None
    return core.Table.from_batches(batches, schema=schema)


def _cells(column: ChunkedArray) -> Cells:
    from arro3.core import DataType

    # Doubles stay numbers: text and back would take seconds on a large table.
    if DataType.is_float64(column.type):
        is_whole = len(column) and not column.null_count
        return np.array(column.to_numpy() if is_whole else column.to_pylist(), float)
    if DataType.is_nested(column.type) or DataType.is_binary(column.type):
        return [as_text(value) for value in column.to_pylist()]
    if DataType.is_timestamp(column.type):  # its time zone may be one that this machine lacks
        column = column.cast(DataType.timestamp("us"))
    return [text or "" for text in column.cast(DataType.string()).to_pylist()]
