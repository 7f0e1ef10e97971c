"""Named columns of cells: what every kind of file is read into."""

import functools
import itertools
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from archsift.errors import InputError, quoted, suggest
from archsift.spaces import Array

MAX_COLUMNS = 10_000
MAX_VALUES = 50_000_000
HEADER_SEARCH_ROWS = 50
_BRACKETS = str.maketrans("()[]", "    ")
# A mark that cannot be one between thousands: it follows a lone 0, or three digits do not follow.
_PLAINLY_DECIMAL = re.compile(r"[+-]?(?:0([.,])\d+|\d+([.,])(?:\d{1,2}|\d{4,}))(?:[eE].\d+)? ?%?")
_JOIN_HEADER_ROWS = (
    "A header must be one row. In pandas, first set "
    "df.columns = ['_'.join(filter(None, names)) for names in df.columns]."
)

Cells = Sequence[str] | Array
IsHeader = Callable[[Sequence[str]], bool]
"""Tells the row of column names from a title."""


@dataclass(frozen=True)
class Sheet:
    """The columns of one file or stored study, by their names."""

    path: Path
    columns: dict[str, Cells]
    rows: Sequence[int]
    """Each row's number in the file, for messages."""
    separator: str | None = None
    """None for a format other than CSV."""
    objectives: dict[str, str] = field(default_factory=dict)
    """For a stored study: the columns that it optimized, each with its direction."""
    row_word: str = "row"
    """What a message calls a row."""

    def find(self, name: str) -> str | None:
        """The column called `name`, in any letter case."""
        if name in self.columns:
            return name
        matches = [column for column in self.columns if fold(column) == fold(name)]
        if len(matches) > 1:
            raise InputError(f"{self.path}: {name!r} could mean any of {matches}. Rename one.")
        return matches[0] if matches else None

    def column(self, name: str) -> Sequence[str]:
        """A column as text."""
        cells = self.stored(name)
        return cells.astype(str).tolist() if isinstance(cells, np.ndarray) else cells

    def stored(self, name: str) -> Cells:
        """A column as text, or as floats where the file holds it so."""
        found = self.find(name)
        if found is None:
            raise InputError(f"{self.path} has no column {name!r}. {suggest(name, self.columns)}")
        return self.columns[found]

    def place(self, index: int) -> str:
        """Where a row is, for a message."""
        return f"{self.path}, {self.row_word} {self.rows[index]}"

    @functools.cached_property
    def decimal_marks(self) -> set[str]:
        """The marks that some cell plainly uses as a decimal one."""
        texts = (cells for cells in self.columns.values() if not isinstance(cells, np.ndarray))
        matches = map(_PLAINLY_DECIMAL.fullmatch, itertools.chain.from_iterable(texts))
        return {match[1] or match[2] for match in matches if match}


def fold(name: str) -> str:
    """`Latency (ms)` and `latency_ms` fold alike."""
    return "_".join(name.casefold().translate(_BRACKETS).split())


def as_text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, default=str)


class HeaderRank(NamedTuple):
    """How well a row would do as the header. The greatest rank is the best."""

    is_header: bool = False
    names: int = 0
    """How many of its cells are filled."""
    earliness: int = 0
    """Minus the row's index, so that the first of equal rows wins."""

    @property
    def rows_before(self) -> int:
        return -self.earliness


def best_header(rows: Iterable[Sequence[str]], is_header: IsHeader) -> HeaderRank:
    """The best of the first rows. Where none looks like a header, it is the first of the widest."""
    first = enumerate(itertools.islice(rows, HEADER_SEARCH_ROWS))
    ranks = (HeaderRank(is_header(row), sum(map(bool, row)), -index) for index, row in first)
    return max(ranks, default=HeaderRank())


def from_rows(path: Path, rows: Iterable[list[str]], skipped: int, separator: str | None) -> Sheet:
    """A sheet from rows whose header comes after `skipped` others."""
    rows = iter(rows)
    top = list(itertools.islice(rows, skipped + HEADER_SEARCH_ROWS))
    _check_one_header_row(path, top[:skipped], top[skipped:])
    rows = itertools.chain(top[skipped:], rows)
    names = [name.strip() for name in next(rows, [])]
    while names and not names[-1]:
        names.pop()
    check_size(path, names, 0)
    width, numbers = len(names), []
    cells: list[str] = []
    for number, row in enumerate(rows, skipped + 2):
        if len(row) != width or not row[0].strip():
            if not "".join(row).strip():
                continue
            # In CSV, a value too many means that the others may be under the wrong names.
            if separator and "".join(row[width:]).strip():
                raise InputError(
                    f"{path}, row {number}: {len(row)} values under {width} column names, in "
                    f"{quoted(separator.join(row))}. Put values that hold {separator!r} in quotes."
                )
            row = (row + [""] * width)[:width]
        cells += row
        numbers.append(number)
        if len(cells) > MAX_VALUES:
            check_size(path, names, len(numbers))
    columns = {name: cells[index::width] for index, name in enumerate(names) if name}
    return Sheet(path, dict(columns), numbers, separator)


def _check_one_header_row(path: Path, above: list[list[str]], table: list[list[str]]) -> None:
    """Refuse a column whose name is above the header. It would be lost, and may hold the states."""
    if not above or not table:
        return
    columns = list(itertools.zip_longest(above[-1], *table, fillvalue=""))
    # A title starts over the first column, which pandas leaves without a name.
    is_title = not columns[-1][0].strip()
    for upper, name, *cells in columns[is_title:]:
        if upper.strip() and not name.strip() and any(map(str.strip, cells)):
            raise InputError(
                f"{path} has column names on more than one row: {quoted(upper)} is in row "
                f"{len(above)}, and others are in row {len(above) + 1}. {_JOIN_HEADER_ROWS}"
            )


def columns_from(path: Path, records: Sequence[Mapping[str, Any]]) -> dict[str, Cells]:
    """A column for each name that any record has."""
    names = list(dict.fromkeys(itertools.chain.from_iterable(records)))
    check_size(path, names, len(records))
    return {name: [as_text(record.get(name)) for record in records] for name in names}


def check_size(path: Path, names: Sequence[str], rows: int) -> None:
    """Refuse a table that is too large, or has two columns of one name."""
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{path} has over {MAX_COLUMNS:,} columns. Drop those not needed.")
    if len(names) * rows > MAX_VALUES:
        raise InputError(f"{path} has over {MAX_VALUES:,} values. Drop columns or rows.")
    seen = set()
    for name in filter(None, names):
        if name in seen:
            raise InputError(
                f"{path} has two columns called {name!r}. Rename or remove one, unless the names "
                f"are on more than one row. {_JOIN_HEADER_ROWS}"
            )
        seen.add(name)
