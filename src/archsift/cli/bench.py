"""`archsift bench`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click import option

import archsift
from archsift.cli import options
from archsift.cli.options import COUNT, PATH
from archsift.cli.output import show
from archsift.progress import progress

if TYPE_CHECKING:
    from archsift.tables import Results

_OPTUNA = ("optuna-tpe", "optuna-gp")
_SLOW = ("optuna-gp", "cqr")

_table = option("--table", type=PATH, required=True, help="A table that covers the space.")
_signal = option("--signal", help="The column that methods see. By default valid, or else test.")
_judge = option("--judge", default="test", help="The held-back column that judges the results.")
_seeds = partial(option, "--seeds", type=COUNT, help="How many seeds to average.")
_slow_seeds = option("--slow-seeds", type=COUNT, default=10, help="Seeds for optuna-gp.")
_labels = partial(option, "--labels", type=click.IntRange(2), multiple=True, help="Repeat it.")
_methods = partial(option, "--method", "methods", multiple=True, help="Repeat it.")
_keep = option("--keep", type=PATH, help="Keep the peers' runs here, and reuse them.")
_jobs = option("--jobs", type=COUNT, default=1, help="How many processes run at once.")
_plot = option("--plot", type=PATH, help="Also save a picture here.")


@click.group(context_settings={"show_default": True})
def bench() -> None:
    """Run the experiments behind the figures in the docs.

    Higher scores are better, unless a command is given --minimize.
    """


@bench.command("filter")
@options.space(required=True)
@_table
@options.metric(default="test")
@_labels(default=[100, 300, 1000])
@option("--threshold", type=float, multiple=True, default=[0.5, 0.6], help="Repeat it.")
@_seeds(default=10)
@_plot
@options.as_json
def filter_(
    space: str,
    table: Path,
    metric: str,
    labels: Sequence[int],
    threshold: Sequence[float],
    seeds: int,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Filtered against random labels, and the assessor without its parts."""
    from archsift.benchmarks.harness import run_all, summarize
    from archsift.benchmarks.plots import plot_lines
    from archsift.benchmarks.problems.filter import FilterProblem

    with progress("Fitting") as advance:
        problem = FilterProblem(*_open(space, table, metric), labels, threshold)
        outcomes = run_all([problem], dict.fromkeys(problem.methods, seeds), progress=advance)
    rows = sorted(summarize(outcomes), key=lambda row: labels.index(row["count"]))
    show(rows, as_json)
    if plot:
        measures = {"Kendall's tau": "tau", "Score of the cell that evolution finds": "found"}
        plot_lines(plot, dict.fromkeys(measures, rows), "labels", measures, by="arm")


@bench.command()
@options.space(required=True)
@_table
@_labels(default=[50, 100, 200])
@option("--method", default="coverage", help="coverage, filter or random.")
@option("--predictor", default="gp", help="gp or assessor.")
@_signal
@_judge
@_seeds(default=10)
@_plot
@options.as_json
def predict(
    space: str,
    table: Path,
    signal: str | None,
    judge: str,
    labels: Sequence[int],
    method: str,
    predictor: str,
    seeds: int,
    plot: Path | None,
    as_json: bool,
) -> None:
    """How well a predictor ranks a table's other rows, from a few labels."""
    from archsift.benchmarks.harness import run_all, summarize
    from archsift.benchmarks.plots import plot_lines
    from archsift.benchmarks.problems.prediction import PredictionProblem

    with progress("Fitting") as advance:
        problem = PredictionProblem(*_open(space, table, signal), judge, labels, predictor)
        rows = summarize(run_all([problem], {method: seeds}, progress=advance))
    show(rows, as_json)
    if plot:
        plot_lines(plot, {table.name: rows}, "labels", {table.name: "tau"}, by="method")


@bench.command()
@options.space(required=True)
@_table
@_methods(default=["guided", "random", "local", "evolution", *_OPTUNA])
@_signal
@_judge
@options.budget(default=100)
@_seeds(default=30)
@_slow_seeds
@option("--noisy", is_flag=True, help="Each training draws one _run column.")
@option("--workers", type=COUNT, default=1, help="Trials that archsift has under way.")
@_keep
@option("--curves", is_flag=True, help="Print every step, not the last.")
@_plot
@options.as_json
def search(
    space: str,
    table: Path,
    signal: str | None,
    judge: str,
    methods: Sequence[str],
    budget: int,
    seeds: int,
    slow_seeds: int,
    noisy: bool,
    workers: int,
    keep: Path | None,
    curves: bool,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Search on a table, beside other methods."""
    from archsift.benchmarks.harness import run_all, summarize
    from archsift.benchmarks.plots import plot_lines
    from archsift.benchmarks.problems.search import SearchProblem, savings

    counts = _seeds_by_method(methods, seeds, slow_seeds)
    with progress("Searching") as advance:
        problem = SearchProblem(*_open(space, table, signal), judge, budget, noisy, workers)
        rows = summarize(run_all([problem], counts, keep=keep, progress=advance))
    show(rows if curves else savings(rows), as_json)
    if plot:
        late = [row for row in rows if row["trainings"] > budget // 10]
        plot_lines(plot, {table.name: late}, "trainings", {table.name: "signal"}, by="method")


@bench.command()
@options.space(required=True)
@_table
@option("--cost", required=True, help="The column to keep low, such as a latency.")
@_methods(default=["guided", *_OPTUNA, "optuna-nsga2"])
@option("--limit", type=float, help="The most that the cost may be.")
@option("--percentile", type=click.FloatRange(0, 100), help="Set the limit at this percentile.")
@_signal
@_seeds(default=30)
@_slow_seeds
@_keep
@options.as_json
def tradeoff(
    space: str,
    table: Path,
    cost: str,
    methods: Sequence[str],
    limit: float | None,
    percentile: float | None,
    signal: str | None,
    seeds: int,
    slow_seeds: int,
    keep: Path | None,
    as_json: bool,
) -> None:
    """Search under a limit on a cost or, with no limit, for the front between score and cost."""
    import numpy as np

    from archsift.benchmarks.harness import run_all, summarize
    from archsift.benchmarks.problems.tradeoff import TradeoffProblem

    counts = _seeds_by_method(methods, seeds, slow_seeds)
    with progress("Searching") as advance:
        results, signal = _open(space, table, signal)
        if percentile is not None:
            limit = float(np.percentile(results.numbers(cost), percentile))
        problem = TradeoffProblem(results, signal, cost, limit)
        rows = summarize(run_all([problem], counts, keep=keep, progress=advance))
    show(rows, as_json)


@bench.command("curves")
@options.space(required=True)
@option("--table", type=PATH, required=True, help="Learning curves, under e1, e2 and so on.")
@option("--minimize", is_flag=True, help="Lower scores are better.")
@_methods(default=["full", "stopping", "resumable", "tpe+asha", "tpe+hyperband"])
@option("--budget", "budgets", type=COUNT, multiple=True, default=[10, 20], help="Ours; repeat it.")
@option("--peer-budget", type=COUNT, default=20, help="How far each peer's one run goes.")
@_seeds(default=20)
@option("--slow-seeds", type=COUNT, default=5, help="Seeds for cqr.")
@_keep
@option("--keep-ours", is_flag=True, help="Keep and reuse our own runs too.")
@_jobs
@_plot
@options.as_json
def curves_(
    space: str,
    table: Path,
    minimize: bool,
    methods: Sequence[str],
    budgets: Sequence[int],
    peer_budget: int,
    seeds: int,
    slow_seeds: int,
    keep: Path | None,
    keep_ours: bool,
    jobs: int,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Early stopping on a table of learning curves, beside other methods.

    Our methods are full (no steps), stopping, resumable and shorten. The peers are Optuna's tpe,
    tpe+median, tpe+asha and tpe+hyperband, Syne Tune's cqr, and one-step: one step each of many
    random configs, then the best in full.

    A budget counts full trainings' worth of steps. The result is log10 of the place in the table
    of the best training that ran to its end, so 0 is the best. A choice called one_minus_NAME
    ranges over 1 less the column NAME.
    """
    from archsift.benchmarks.harness import run_all, summarize
    from archsift.benchmarks.oracles.curves import CurveTable
    from archsift.benchmarks.plots import plot_lines
    from archsift.benchmarks.problems.curves import CurveProblem

    if keep_ours and not keep:
        raise click.UsageError("--keep-ours needs a folder. Name one with --keep.")
    curves = CurveTable(table, archsift.load_space(space), minimize)
    problem = CurveProblem(curves, budgets, peer_budget, keep_ours)
    counts = _seeds_by_method(methods, seeds, slow_seeds)
    with progress("Searching") as advance:
        rows = summarize(run_all([problem], counts, keep=keep, jobs=jobs, progress=advance))
    show(rows, as_json)
    if plot:
        plot_lines(plot, {table.name: rows}, "budget", {table.name: "log_rank"}, by="method")


@bench.command()
@option(
    "--problem",
    "names",
    multiple=True,
    default=["smooth", "noisy", "mixed", "cliff"],
    help="A function's name, or a kind of them. Repeat it.",
)
@_methods(default=["guided", *_OPTUNA, "random"])
@option("--budget", type=COUNT, help="Our trials, in place of the problem's own budget.")
@_seeds(default=20)
@_slow_seeds
@_keep
@_jobs
@options.as_json
def functions(
    names: Sequence[str],
    methods: Sequence[str],
    budget: int | None,
    seeds: int,
    slow_seeds: int,
    keep: Path | None,
    jobs: int,
    as_json: bool,
) -> None:
    """Search on test functions with known optima, beside other methods.

    Smooth functions get 50 trials, noisy and mixed ones 100, and those with a cliff 25. The result
    at_N is log10 of the distance to the optimum after N trials, down to -4. Lower is better.
    """
    from archsift.benchmarks.harness import run_all, summarize
    from archsift.benchmarks.problems.functions import function_problems, means_of_kinds

    problems = function_problems(names, budget)
    counts = _seeds_by_method(methods, seeds, slow_seeds)
    with progress("Searching") as advance:
        outcomes = run_all(problems, counts, keep=keep, jobs=jobs, progress=advance)
    show(summarize(outcomes) + means_of_kinds(outcomes), as_json)


def _open(space: str, table: Path, signal: str | None) -> tuple[Results, str]:
    from archsift.benchmarks.official import open_table
    from archsift.benchmarks.oracles.table import signal_column

    results = open_table(table, archsift.load_space(space))
    return results, signal or signal_column(results)


def _seeds_by_method(methods: Sequence[str], seeds: int, slow_seeds: int) -> dict[str, int]:
    return {method: slow_seeds if method in _SLOW else seeds for method in methods}
