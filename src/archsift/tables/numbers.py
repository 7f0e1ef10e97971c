"""Numbers as people and spreadsheets write them."""

import contextlib
import re
from collections.abc import Sequence

import numpy as np

from archsift.errors import InputError, quoted
from archsift.spaces import Array
from archsift.tables.sheets import Sheet

_MISSING = {"", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "none", "null"}
_CLEAN = str.maketrans({"\u2212": "-"} | dict.fromkeys(" \xa0\u202f\t'\u2019%"))
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}


class AmbiguousNumber(InputError):
    """A cell such as 1.250, in a file that does not show what its mark means."""


def read_numbers(sheet: Sheet, name: str, wanted: Sequence[bool] | None = None) -> Array:
    """A column as floats, with NaN where a value is missing. `93.1%` is 93.1.

    Rows that are not `wanted` are NaN, whatever they hold.
    """
    cells = sheet.stored(name)
    if isinstance(cells, np.ndarray):
        return cells if wanted is None else np.where(wanted, cells, np.nan)
    if wanted is not None:
        cells = [cell if is_wanted else "" for cell, is_wanted in zip(cells, wanted, strict=True)]
    with contextlib.suppress(ValueError):
        plain = np.fromiter(map(float, cells), float, len(cells))
        if not any("." in cell for cell in cells) or any(map(_shows_decimal_point, cells)):
            return plain
    texts = [cell.translate(_CLEAN).lower() for cell in cells]
    with_point, with_comma = ([_read(text, mark) for text in texts] for mark in ".,")
    if None in with_point and None in with_comma:
        index = max(with_point.index(None), with_comma.index(None))
        raise InputError(
            f"{sheet.place(index)}: {name} is {quoted(cells[index])}, which is not a number "
            "written like the column's others. Write it like 93.1, or leave it empty."
        )
    if None not in with_point and None not in with_comma:
        _check_unambiguous(sheet, name, cells, np.array(with_point), np.array(with_comma))
        use_comma = any("," in text for text in texts)
    else:
        use_comma = None in with_point
    values = np.array(with_comma if use_comma else with_point, float)
    _check_one_unit(sheet, name, cells, values)
    return values


def is_filled(sheet: Sheet, name: str) -> list[bool]:
    """Whether each row has a value in a column, be it a number or not."""
    return [cell.translate(_CLEAN).lower() not in _MISSING for cell in sheet.column(name)]


def _read(text: str, decimal_mark: str) -> float | None:
    """A cell's number if this is the decimal mark, or None if it then has none."""
    if text in _MISSING:
        return np.nan
    other = "," if decimal_mark == "." else "."
    if other in text and not _GROUPED[decimal_mark].fullmatch(text):
        return None
    try:
        return float(text.replace(other, "").replace(",", "."))
    except ValueError:
        return None


def _shows_decimal_point(cell: str) -> bool:
    return "." in cell and not _GROUPED[","].fullmatch(cell.strip())


def _check_unambiguous(
    sheet: Sheet, name: str, cells: Sequence[str], with_point: Array, with_comma: Array
) -> None:
    """A column of values like 1,234 reads either way, unless the rest of the file settles it."""
    differing = np.flatnonzero(~np.isclose(with_point, with_comma, equal_nan=True)).tolist()
    marks = {"," if "," in cells[index] else "." for index in differing}
    if marks and marks != _decimal_marks(sheet):
        index = differing[0]
        raise AmbiguousNumber(
            f"{sheet.place(index)}: {name} is {cells[index]!r}, which may mean "
            f"{with_point[index]:g} or {with_comma[index]:g}. "
            "Save the numbers with a decimal point and no grouping."
        )


def _decimal_marks(sheet: Sheet) -> set[str]:
    """The one mark that the file's numbers use, or none if that is in doubt."""
    if sheet.separator is None:
        return {"."}
    # Spreadsheets separate by semicolons where the comma is the decimal mark.
    marks = sheet.decimal_marks or {"," if sheet.separator == ";" else "."}
    return marks if len(marks) == 1 else set()


def _check_one_unit(sheet: Sheet, name: str, cells: Sequence[str], values: Array) -> None:
    """Refuse a column that has both percentages and fractions."""
    percent = np.array(["%" in cell for cell in cells], bool)
    fractions = np.flatnonzero(~percent & (values > 0) & (values <= 1)).tolist()
    if percent.any() and len(fractions):
        raise InputError(
            f"{sheet.place(fractions[0])}: {name} is {cells[fractions[0]]!r}, while other rows "
            "are percentages. Write the whole column in one unit."
        )
