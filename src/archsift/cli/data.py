"""`archsift data`."""

from pathlib import Path

import click
from click import argument, option

from archsift.cli import options
from archsift.cli.options import PATH
from archsift.cli.output import show
from archsift.progress import progress


@click.command()
@argument("benchmark")
@option("--from", "source", type=PATH, help="The official file, if you have it already.")
@options.as_json
def data(benchmark: str, source: Path | None, as_json: bool) -> None:
    """Convert nasbench101 or nasbench201 to a table, for `search --table NAME`."""
    from archsift.benchmarks.official import convert

    with progress("Converting") as advance:
        tables = convert(benchmark, source, advance)
    show([{"table": p.stem, "rows": rows, "file": str(p)} for p, rows in tables.items()], as_json)
