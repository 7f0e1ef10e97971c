"""Results go to standard output, and progress to standard error."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from archsift.formatting import cell_text, printable

Rows = Sequence[Mapping[str, Any]]
_LONG_TEXT = 28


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
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console, table = Console(), Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    room, shown = console.width, []
    for name in names:
        width = max(len(text) for text in [name, *(cell_text(row.get(name)) for row in rows)])
        is_long = width > _LONG_TEXT
        if (need := min(width, _LONG_TEXT) + 3) <= room:
            table.add_column(Text(printable(name)), overflow="fold", no_wrap=not is_long)
            room -= need
            shown.append(name)
    for row in rows:
        table.add_row(*(Text(printable(cell_text(row.get(name)))) for name in shown))
    console.print(table)
    if hidden := [printable(name) for name in names if name not in shown]:
        print(f"No room for: {', '.join(hidden)}. A pipe or --json shows all.", file=sys.stderr)


@contextlib.contextmanager
def progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal. Call what it yields with (done, total)."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        bar.console.show_cursor()  # or a kill would leave it hidden
        task = bar.add_task(escape(description), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
