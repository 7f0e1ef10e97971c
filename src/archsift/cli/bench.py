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
    threshold: Annotated[list[float], Option(help="Similarities; repeat it.")] = [0.5, 0.6],
    seeds: Seeds = 10,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Filtered against random labels, and the assessor without its parts."""
    from archsift.benchmarks.filter_experiment import filter_experiment
    from archsift.benchmarks.official import open_table
    from archsift.benchmarks.plots import plot_lines

    with progress("Fitting") as advance:
        results = open_table(table, archsift.load_space(space))
        rows = filter_experiment(results, metric, labels, threshold, seeds, advance)
    show(rows, as_json)
    if plot:
        measures = {"Kendall's tau": "tau", "Score of the cell that evolution finds": "found"}
        plot_lines(plot, dict.fromkeys(measures, rows), "labels", measures, by="arm")


Signal = Annotated[
    str | None, Option(help="The column that methods see. By default valid, or else test.")
]
SlowSeeds = Annotated[int, Option(min=1, help="Seeds for optuna-gp.")]
Keep = Annotated[Path | None, Option(help="Keep the peers' runs here, and reuse them.")]
Judge = Annotated[str, Option(help="The held-back column that results are judged by.")]


@app.command()
def search(
    space: SpaceName,
    table: Table,
    method: Annotated[
        list[str],
        Option(help="guided, random, local, evolution, optuna-tpe or optuna-gp; repeat it."),
    ] = ["guided", "random", "local", "evolution", "optuna-tpe", "optuna-gp"],
    signal: Signal = None,
    judge: Judge = "test",
    budget: Annotated[int, Option(min=1, help="Trainings for each run.")] = 100,
    seeds: Seeds = 30,
    slow_seeds: SlowSeeds = 10,
    noisy: Annotated[bool, Option("--noisy", help="Each training draws one _run column.")] = False,
    workers: Annotated[int, Option(min=1, help="Trials that archsift has under way.")] = 1,
    keep: Keep = None,
    curves: Annotated[bool, Option("--curves", help="Print every step, not the last.")] = False,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Search on a table, beside other methods. Higher scores are better."""
    from archsift.benchmarks.official import open_table
    from archsift.benchmarks.oracle import signal_column
    from archsift.benchmarks.plots import plot_lines
    from archsift.benchmarks.search_experiment import savings, search_curves

    counts = {name: slow_seeds if name == "optuna-gp" else seeds for name in method}
    with progress("Searching") as advance:
        results = open_table(table, archsift.load_space(space))
        rows = search_curves(
            results,
            signal or signal_column(results),
            judge,
            counts,
            budget,
            noisy=noisy,
            workers=workers,
            keep=keep,
            progress=advance,
        )
    show(rows if curves else savings(rows), as_json)
    if plot:
        late = [row for row in rows if row["trainings"] > budget // 10]
        plot_lines(plot, {table.name: late}, "trainings", {table.name: "signal"}, by="method")


@app.command()
def predict(
    space: SpaceName,
    table: Table,
    labels: Annotated[list[int], Option(min=2, help="Label counts; repeat it.")] = [50, 100, 200],
    method: Annotated[str, Option(help="coverage, filter or random.")] = "coverage",
    predictor: Annotated[str, Option(help="gp or assessor.")] = "gp",
    signal: Signal = None,
    judge: Judge = "test",
    seeds: Seeds = 10,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """How well a predictor ranks a table's other rows, from a few labels."""
    from archsift.benchmarks.official import open_table
    from archsift.benchmarks.oracle import signal_column
    from archsift.benchmarks.plots import plot_lines
    from archsift.benchmarks.prediction_experiment import prediction_experiment

    with progress("Fitting") as advance:
        results = open_table(table, archsift.load_space(space))
        signal = signal or signal_column(results)
        rows = prediction_experiment(
            results, signal, judge, labels, method, predictor, seeds, advance
        )
    show(rows, as_json)
    if plot:
        plot_lines(plot, {table.name: rows}, "labels", {table.name: "tau"}, by="method")


@app.command()
def tradeoff(
    space: SpaceName,
    table: Table,
    cost: Annotated[str, Option(help="The column to keep low, such as a latency.")],
    method: Annotated[
        list[str], Option(help="guided, optuna-tpe, optuna-gp, optuna-nsga2 or evolution.")
    ] = ["guided", "optuna-tpe", "optuna-gp", "optuna-nsga2"],
    limit: Annotated[float | None, Option(help="The most that the cost may be.")] = None,
    percentile: Annotated[
        float | None, Option(min=0, max=100, help="Set the limit at this percentile of the table.")
    ] = None,
    signal: Signal = None,
    seeds: Seeds = 30,
    slow_seeds: SlowSeeds = 10,
    keep: Keep = None,
    as_json: Json = False,
) -> None:
    """Search under a limit on a cost or, with no limit, for the front between score and cost."""
    import numpy as np

    from archsift.benchmarks.official import open_table
    from archsift.benchmarks.oracle import signal_column
    from archsift.benchmarks.tradeoff_experiment import tradeoff_experiment

    counts = {name: slow_seeds if name == "optuna-gp" else seeds for name in method}
    with progress("Searching") as advance:
        results = open_table(table, archsift.load_space(space))
        if percentile is not None:
            limit = float(np.percentile(results.numbers(cost), percentile))
        signal = signal or signal_column(results)
        rows = tradeoff_experiment(results, signal, cost, limit, counts, keep, advance)
    show(rows, as_json)
