"""Numbers as people and spreadsheets write them."""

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


def read_numbers(sheet: Sheet, name: str) -> Array:
    """A column as floats, with NaN where a value is missing. `93.1%` is 93.1."""
    cells = sheet.stored(name)
    if isinstance(cells, np.ndarray):
        return cells
    if sheet.separator != ";":
        try:
            return np.fromiter(map(float, cells), float, len(cells))
        except ValueError:
            pass
    texts = [cell.translate(_CLEAN).lower() for cell in cells]
    with_point, with_comma = ([_read(text, mark) for text in texts] for mark in ".,")
    if None in with_point and None in with_comma:
        index = max(with_point.index(None), with_comma.index(None))
        raise InputError(
            f"{sheet.place(index)}: {name} is {quoted(cells[index])}, which is not a number "
            "written like the column's others. Write it like 93.1, or leave it empty."
        )
    if None not in with_point and None not in with_comma:
        _refuse_ambiguity(sheet, name, np.array(with_point), np.array(with_comma))
        use_comma = any("," in text for text in texts)
    else:
        use_comma = None in with_point
    values = np.array(with_comma if use_comma else with_point, float)
    _refuse_mixed_percentages(sheet, name, cells, values)
    return values


def _read(text: str, decimal_mark: str) -> float | None:
    if text in _MISSING:
        return np.nan
    other = "," if decimal_mark == "." else "."
    if other in text and not _GROUPED[decimal_mark].fullmatch(text):
        return None
    try:
        return float(text.replace(other, "").replace(",", "."))
    except ValueError:
        return None


def _refuse_ambiguity(sheet: Sheet, name: str, with_point: Array, with_comma: Array) -> None:
    """A column of values like 1,234 reads either way, unless the separator settles it."""
    differing = np.flatnonzero(~np.isclose(with_point, with_comma, equal_nan=True)).tolist()
    cells = [sheet.column(name)[index] for index in differing]
    commas = sum("," in cell for cell in cells)
    if commas and (sheet.separator != ";" or commas < len(cells)):
        index = differing[0]
        raise InputError(
            f"{sheet.place(index)}: {name} is {cells[0]!r}, which may mean {with_point[index]:g} "
            f"or {with_comma[index]:g}. Save the numbers with a decimal point and no grouping."
        )


def _refuse_mixed_percentages(sheet: Sheet, name: str, cells: Sequence[str], values: Array) -> None:
    percent = np.array(["%" in cell for cell in cells], bool)
    fractions = np.flatnonzero(~percent & (values > 0) & (values <= 1))
    if percent.any() and len(fractions):
        raise InputError(
            f"{sheet.place(fractions[0])}: {name} is {cells[fractions[0]]!r}, while other rows "
            "are percentages. Write the whole column in one unit."
        )
