"""Results go to standard output, and progress to standard error."""

import itertools
import json
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from archsift.formatting import cell_text, printable

Rows = Sequence[Mapping[str, Any]]
_LONG_TEXT = 28
_GAP = "  "


def show(rows: Rows, as_json: bool = False, columns: Sequence[str] = ()) -> None:
    """A table on a terminal, CSV in a pipe, or JSON."""
    names = list(dict.fromkeys([*columns, *(name for row in rows for name in row)]))
    if sys.stdout.isatty() and not as_json:
        _show_table(names, rows)
        return
    rows = [{name: _plain(value) for name, value in row.items()} for row in rows]
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        from archsift.tables.writing import write_csv

        write_csv(sys.stdout, names, rows)


def _plain(value: object) -> object:
    """Counts such as parameters are stored as floats, and read better without `.0`."""
    if isinstance(value, float) and value.is_integer() and 1000 <= abs(value) < 1e15:
        return int(value)
    return value


def _show_table(names: Sequence[str], rows: Rows) -> None:
    lines, hidden = table_lines(names, rows)
    print(*lines, sep="\n")
    if hidden:
        print(f"No room for: {', '.join(hidden)}. A pipe or --json shows all.", file=sys.stderr)


def table_lines(names: Sequence[str], rows: Rows) -> tuple[list[str], list[str]]:
    """A table as wide as the terminal at most, and the columns that found no room.

    Rich's tables take a second for 2,000 rows.
    """
    from rich.cells import cell_len, chop_cells

    room, hidden = shutil.get_terminal_size().columns + len(_GAP), []
    columns, widths, wanted = [], [], []
    for name in names:
        texts = [printable(text) for text in (name, *(cell_text(row.get(name)) for row in rows))]
        width = max(1, *map(cell_len, texts))
        if (need := min(width, _LONG_TEXT) + len(_GAP)) <= room:
            room -= need
            columns.append(texts)
            widths.append(min(width, _LONG_TEXT))
            wanted.append(width)
        else:
            hidden.append(texts[0])
    # Long texts share the room that is left, and are folded if that is too little.
    long = sorted((p for p in range(len(widths)) if wanted[p] > widths[p]), key=wanted.__getitem__)
    for done, place in enumerate(long):
        extra = min(wanted[place] - widths[place], room // (len(long) - done))
        widths[place] += extra
        room -= extra

    def lines_of(cells: Sequence[str]) -> Iterator[str]:
        pieces = (
            [text] if cell_len(text) <= width else chop_cells(text, width)
            for text, width in zip(cells, widths, strict=True)
        )
        for line in itertools.zip_longest(*pieces, fillvalue=""):
            padded = (
                t + " " * (width - cell_len(t)) for t, width in zip(line, widths, strict=True)
            )
            yield _GAP.join(padded).rstrip()

    head, *body = [list(lines_of(cells)) for cells in zip(*columns, strict=True)] or [[]]
    dash = "─" if (sys.stdout.encoding or "").lower().startswith("utf") else "-"
    rule = dash * (sum(widths) + len(_GAP) * (len(widths) - 1))
    return [*head, rule, *itertools.chain.from_iterable(body)], hidden


def say(*lines: str) -> None:
    """Words about a table. In a pipe they are messages, so that the CSV stays whole."""
    for line in lines:
        print(printable(line), file=sys.stdout if sys.stdout.isatty() else sys.stderr)
