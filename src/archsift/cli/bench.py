"""`archsift bench`."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

import archsift
from archsift.cli.options import Json, SpaceName
from archsift.cli.output import progress, show

app = Typer(help="Run the experiments behind the figures in the docs.", no_args_is_help=True)

Table = Annotated[Path, Option(help="A table that covers the space.")]
Seeds = Annotated[int, Option(min=1, help="How many seeds to average.")]
Plot = Annotated[Path | None, Option(help="Also save a picture here.")]


@app.command("filter")
def filter_(
    space: SpaceName,
    table: Table,
    metric: Annotated[str, Option(help="The column to learn and to judge by.")] = "test",
    labels: Annotated[list[int], Option(min=2, help="Label counts; repeat it.")] = [100, 300, 1000],
    threshold: Annotated[list[float], Option(help="Similarities; repeat it.")] = [0.45, 0.5, 0.55],
    seeds: Seeds = 10,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Filtered against random labels, and the assessor without its parts."""
    from archsift.benchmarks.filter_experiment import filter_experiment
    from archsift.benchmarks.plots import plot_lines
    from archsift.tables import read_results

    with progress("Fitting") as advance:
        results = read_results(table, archsift.load_space(space))
        rows = filter_experiment(results, metric, labels, threshold, seeds, advance)
    show(rows, as_json)
    if plot:
        measures = {"Kendall's tau": "tau", "Score of the cell that evolution finds": "found"}
        plot_lines(plot, dict.fromkeys(measures, rows), "labels", measures, by="arm")
