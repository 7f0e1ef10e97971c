"""`archsift data`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from archsift.cli.options import Json
from archsift.cli.output import progress, show


def data(
    benchmark: Annotated[str, Argument(help="nasbench101 or nasbench201.")],
    source: Annotated[
        Path | None, Option("--from", help="The official file, if you have it already.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Convert an official benchmark to a table, for `search --table NAME`."""
    from archsift.benchmarks.official import convert

    with progress("Converting") as advance:
        tables = convert(benchmark, source, advance)
    show([{"table": p.stem, "rows": rows, "file": str(p)} for p, rows in tables.items()], as_json)
