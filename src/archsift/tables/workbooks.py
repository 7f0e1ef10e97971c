"""Excel workbooks, read as the text that their cells show, with all digits."""

import contextlib
import decimal
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from archsift.errors import InputError, check_option, located
from archsift.spaces.base import is_number
from archsift.tables.sheets import IsHeader, Sheet, best_header, from_rows

# XML is read some ten times slower than CSV, so its limits are lower.
MAX_UNPACKED_BYTES = 2**26
MAX_CELLS = 5_000_000
# In a number format, what is quoted or follows a backslash is only shown, and scales nothing.
_LITERAL = re.compile(r'"[^"]*"|\\.')


def read_workbook(path: Path, is_header: IsHeader, sheet_name: str | None) -> Sheet:
    """The named sheet, or else the only visible one that has a header."""
    import openpyxl

    with _clear_errors(path), path.open("rb") as file:
        # A zip file's reader unpacks no more than the sizes that are declared here.
        if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(
                f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 20} MB. Save the sheet as CSV."
            )
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        if sheet_name is None:
            names = [name for name, sheet in sheets.items() if sheet.sheet_state == "visible"]
        else:
            with located(str(path)):
                check_option("sheet", sheet_name, sheets)
            names = [sheet_name]
        ranks = {name: best_header(_rows(path, sheets[name]), is_header) for name in names}
        with_header = [name for name, rank in ranks.items() if rank.is_header]
        if len(with_header) > 1:
            raise InputError(
                f"{path} has results on several sheets: {', '.join(with_header)}. "
                "Choose one with --sheet NAME."
            )
        name = max(ranks, key=ranks.__getitem__)
        return from_rows(path, _rows(path, sheets[name]), ranks[name].rows_before, None)


@contextlib.contextmanager
def _clear_errors(path: Path) -> Iterator[None]:
    try:
        # openpyxl warns of styles and extensions that it would lose on saving.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    except InputError, OSError:
        raise
    except Exception as error:  # a damaged part raises whatever its parser happens to
        raise InputError(f"Cannot read {path} as a workbook: {error}. Save it again.") from None


def _rows(path: Path, sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs declare a wrong size, which would cut rows off
    cells = 0
    for row in sheet.iter_rows():
        cells += max(len(row), 1)
        if cells > MAX_CELLS:
            raise InputError(f"{path} has a sheet of over {MAX_CELLS:,} cells. Save it as CSV.")
        yield [_shown(cell) for cell in row] or [""]


def _shown(cell: Any) -> str:
    """A cell that shows 93.1% holds 0.931. It reads as it would in the sheet's CSV."""
    if cell.value is None:
        return ""
    if is_number(cell.value) and "%" in _LITERAL.sub("", cell.number_format):
        return f"{decimal.Decimal(str(cell.value)).scaleb(2):f}%"
    return str(cell.value)
