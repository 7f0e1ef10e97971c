"""Reading a file of rows, in the format that its name gives."""

import csv
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from archsift.errors import InputError, quoted
from archsift.tables.parquet import read_parquet
from archsift.tables.sheets import IsHeader, Sheet, best_header, check_size, columns_from, from_rows
from archsift.tables.workbooks import read_workbook
from archsift.tables.writing import unguarded

MAX_BYTES = 2**28
_SEPARATORS = ",;\t"
_HEADER_SEARCH_CHARACTERS = 2**20


def read_sheet(path: Path, is_header: IsHeader, sheet_name: str | None = None) -> Sheet:
    """Read CSV (plain or gzip), JSON Lines, JSON, Parquet or one sheet of an Excel workbook."""
    kinds = {suffix.lower() for suffix in path.suffixes[-2:]}
    try:
        if kinds & {".xlsx", ".xlsm"}:
            return read_workbook(path, is_header, sheet_name)
        if kinds & {".xls", ".ods"}:
            raise InputError(f"{path} is a kind of workbook that is not read. Save it as .xlsx.")
        if sheet_name is not None:
            raise InputError(f"{path} has no sheets or studies. Leave out {quoted(sheet_name)}.")
        if ".parquet" in kinds:
            return read_parquet(path)
        text = read_text(path, compressed=path.suffix.lower() == ".gz")
        if kinds & {".jsonl", ".ndjson", ".json"}:
            return _read_json(path, text, is_header)
        return _read_csv(path, text, is_header)
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None


def read_text(path: Path, compressed: bool) -> str:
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


def _read_csv(path: Path, text: str, is_header: IsHeader) -> Sheet:
    """The separator is the one under which a row is the best header."""
    start = text[:_HEADER_SEARCH_CHARACTERS]
    ranks = {
        separator: best_header(_split(start, separator, strict=False), is_header)
        for separator in _SEPARATORS
    }
    separator = max(ranks, key=ranks.__getitem__)
    rows = _split(text, separator, strict=True)
    if "'" in text:
        rows = (list(map(unguarded, row)) for row in rows)
    return from_rows(path, rows, ranks[separator].rows_before, separator)


def _split(text: str, separator: str, strict: bool) -> Iterator[list[str]]:
    """Strict reading refuses a quote that is never closed, which would swallow rows."""
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _read_json(path: Path, text: str, is_header: IsHeader) -> Sheet:
    """JSON Lines if the first of several lines is a whole object, and else one document."""
    numbered = enumerate(io.StringIO(text, newline=None), 1)
    lines = {number: line.strip() for number, line in numbered if line.strip()}
    first = next(iter(lines.values()), "{}")
    if len(lines) != 1 and first.startswith("{") and first.endswith("}"):
        records = {n: _parse_json(f"{path}, row {n}", line) for n, line in lines.items()}
    else:
        records = dict(enumerate(_records_in(path, _parse_json(str(path), text), is_header), 1))
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f"{path}, row {number}: expected an object, not {quoted(record)}.")
    return Sheet(path, columns_from(path, list(records.values())), list(records))


def _parse_json(place: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place} is not JSON: {error}. Mend or remove it.") from None


def _records_in(path: Path, document: Any, is_header: IsHeader) -> list[Any]:
    """The rows of a list, of one run's object, or of pandas' object of columns or of rows."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if "data" in document and document.keys() & {"columns", "schema"}:
        raise InputError(f"{path} keeps its rows under 'data'. Write it with orient='records'.")
    parts = list(document.values())
    if not all(isinstance(part, dict) and part.keys() & parts[0].keys() for part in parts):
        return [document]
    if not parts or is_header(list(parts[0])):
        return parts
    labels = dict.fromkeys(label for part in parts for label in part)
    check_size(path, list(document), len(labels))
    return [{name: cells.get(label) for name, cells in document.items()} for label in labels]
