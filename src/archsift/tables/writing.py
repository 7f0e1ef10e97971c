"""CSV that a spreadsheet opens without running any of it."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from typing import TextIO

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(
    file: TextIO, columns: Sequence[str], rows: Iterable[Mapping[str, object]], header: bool = True
) -> None:
    """Write rows as CSV. A text that a spreadsheet would run as a formula gets a `'` before it.

    Args:
        file: A text file that is open for writing.
        columns: The names of the columns, in their order.
        rows: A dict for each row. A column that it lacks is left empty.
        header: Whether to write the columns' names first.

    Example:
        >>> import sys
        >>> from archsift.tables import write_csv
        >>> write_csv(sys.stdout, ["arch", "note"], [{"arch": "depth=4", "note": "=1+1"}])
        arch,note
        depth=4,'=1+1
    """
    writer = csv.writer(file, lineterminator="\n")
    if header:
        writer.writerow(map(_guarded, columns))
    writer.writerows([_guarded(row.get(column)) for column in columns] for row in rows)


def unguarded(cell: str) -> str:
    """The text that `write_csv` was given for a cell."""
    return cell[1:] if cell.startswith("'") and _needs_guard(cell) else cell


def _guarded(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _needs_guard(value) else value


def _needs_guard(text: str) -> bool:
    """Text that only looks guarded is guarded too, so that it reads back as it was."""
    return text.lstrip("'").startswith(FORMULA_STARTS)
