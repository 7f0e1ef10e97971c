"""Files of rows, as columns of text: CSV (plain or gzip), JSON Lines, JSON and Parquet."""

import csv
import gzip
import io
import itertools
import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from archsift.errors import InputError, quoted, suggest
from archsift.spaces import Array

MAX_BYTES = 2**28
MAX_PARQUET_VALUES = 50_000_000
MAX_COLUMNS = 10_000
_SEPARATORS = ",;\t"
_HEADER_SEARCH_ROWS = 50
_BRACKETS = str.maketrans("()[]", "    ")


@dataclass(frozen=True)
class Sheet:
    path: Path
    columns: dict[str, Sequence[str] | Array]
    rows: Sequence[int]
    """Each row's number in the file, for messages."""
    separator: str = ","

    def find(self, name: str) -> str | None:
        """The column called `name`, in any letter case."""
        matches = [column for column in self.columns if fold(column) == fold(name)]
        if name in matches:
            return name
        if len(matches) > 1:
            raise InputError(f"{self.path}: {name!r} could mean any of {matches}. Rename one.")
        return matches[0] if matches else None

    def column(self, name: str) -> Sequence[str]:
        cells = self.stored(name)
        return cells.astype(str).tolist() if isinstance(cells, np.ndarray) else cells

    def stored(self, name: str) -> Sequence[str] | Array:
        """A column as text, or as floats where the file holds it so."""
        found = self.find(name)
        if found is None:
            raise InputError(f"{self.path} has no column {name!r}. {suggest(name, self.columns)}")
        return self.columns[found]

    def place(self, index: int) -> str:
        return f"{self.path}, row {self.rows[index]}"


def fold(name: str) -> str:
    """`Latency (ms)` and `latency_ms` fold alike."""
    return "_".join(name.casefold().translate(_BRACKETS).split())


def read_sheet(path: Path, is_header: Callable[[set[str]], bool]) -> Sheet:
    """Read a file. `is_header` gets a row's folded cells, and tells the header from a title."""
    kinds = {suffix.lower() for suffix in path.suffixes[-2:]}
    try:
        if kinds & {".xlsx", ".xls", ".ods"}:
            raise InputError(f"{path} is a workbook. Save the sheet as CSV.")
        if ".parquet" in kinds:
            return _read_parquet(path)
        text = _read_text(path, compressed=path.suffix.lower() == ".gz")
        if kinds & {".jsonl", ".ndjson", ".json"}:
            return _read_json(path, text)
        return _read_csv(path, text, is_header)
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None


def _read_text(path: Path, compressed: bool) -> str:
    import charset_normalizer

    with gzip.open(path) if compressed else path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} holds over {MAX_BYTES >> 20} MB of text. Drop columns or rows.")
    encodings = ["utf_8", "utf_16", "cp1252"]
    text = charset_normalizer.from_bytes(data, threshold=100, cp_isolation=encodings).best()
    if text is None:
        raise InputError(f"{path} is not text. Save it as CSV in UTF-8.")
    return str(text)


def _read_csv(path: Path, text: str, is_header: Callable[[set[str]], bool]) -> Sheet:
    separator, skipped = _find_header(text[: 2**20], is_header)
    rows = itertools.islice(_split(text, separator), skipped, None)
    names = [name.strip() for name in next(rows, [])]
    while names and not names[-1]:
        names.pop()
    _check_names(path, names)
    width, numbers = len(names), []
    cells: list[str] = []
    for number, row in enumerate(rows, skipped + 2):
        if len(row) != width or not row[0].strip():
            if not "".join(row).strip():
                continue
            if "".join(row[width:]).strip():
                raise InputError(
                    f"{path}, row {number}: {len(row)} values under {width} column names, in "
                    f"{quoted(separator.join(row))}. Put values that hold {separator!r} in quotes."
                )
            row = (row + [""] * width)[:width]
        cells += row
        numbers.append(number)
    columns = {name: cells[index::width] for index, name in enumerate(names) if name}
    return Sheet(path, dict(columns), numbers, separator)


def _find_header(start: str, is_header: Callable[[set[str]], bool]) -> tuple[str, int]:
    """The separator, and the rows above the header. Failing that, the first of the widest rows."""
    candidates = [
        (is_header({fold(cell) for cell in row}), sum(map(bool, row)), -index, separator)
        for separator in _SEPARATORS
        for index, row in enumerate(
            itertools.islice(_split(start, separator, strict=False), _HEADER_SEARCH_ROWS)
        )
    ]
    *_, index, separator = max(candidates, key=lambda found: found[:3], default=(0, 0, 0, ","))
    return separator, -index


def _split(text: str, separator: str, strict: bool = True) -> Iterator[list[str]]:
    """Strict reading refuses a quote that is never closed, which would swallow rows."""
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _check_names(path: Path, names: Sequence[str]) -> None:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{path} has over {MAX_COLUMNS:,} columns. Drop those not needed.")
    seen = set()
    for name in filter(None, names):
        if name in seen:
            raise InputError(f"{path} has two columns called {name!r}. Rename or remove one.")
        seen.add(name)


def _read_json(path: Path, text: str) -> Sheet:
    is_list = text.lstrip().startswith("[")
    records: dict[int, Any] = {}
    for number, line in enumerate([text] if is_list else text.split("\n"), 1):
        try:
            if line.strip():
                records[number] = json.loads(line)
        except (ValueError, RecursionError) as error:
            place = path if is_list else f"{path}, row {number}"
            raise InputError(f"{place} is not JSON: {error}. Mend or remove it.") from None
    if is_list:
        records = dict(enumerate(records[1], 1))
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f"{path}, row {number}: expected an object, not {quoted(record)}.")
    names = list(dict.fromkeys(itertools.chain.from_iterable(records.values())))
    _check_names(path, names)
    columns = {name: [_as_text(record.get(name)) for record in records.values()] for name in names}
    return Sheet(path, dict(columns), list(records))


def _as_text(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def _read_parquet(path: Path) -> Sheet:
    import duckdb

    path.stat()
    try:
        with duckdb.connect() as database:
            table = database.read_parquet(str(path.resolve()))
            if len(table) * len(table.columns) > MAX_PARQUET_VALUES:
                raise InputError(f"{path} has over {MAX_PARQUET_VALUES:,} values. Drop some.")
            kinds = dict(zip(table.columns, map(str, table.types), strict=True))
            # Doubles stay numbers: text and back would take seconds on a large table.
            doubles = [index for index, kind in enumerate(kinds.values(), 1) if kind == "DOUBLE"]
            casts = [
                f"coalesce(#{i}, 'nan')" if i in doubles else f"coalesce(#{i}::varchar, '')"
                for i in range(1, len(kinds) + 1)
            ]
            arrays = list(table.project(", ".join(casts)).fetchnumpy().values())
    except duckdb.Error as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from None
    columns = {
        name: np.asarray(array) if kind == "DOUBLE" else array.tolist()
        for (name, kind), array in zip(kinds.items(), arrays, strict=True)
    }
    return Sheet(path, columns, range(1, len(arrays[0]) + 1))
