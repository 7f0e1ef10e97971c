"""How often the 90% intervals hold: for any row of a table, and for the ten best predictions.

    python benchmarks/intervals.py DATA check

DATA has the tables of image cells, and the folders grids/ and curves/. Labels are random rows.
Choose methods and settings on the tuning suite alone.
"""

import argparse
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from curves import open_curves
from grid_table import open_grid
from printing import print_table
from scipy import stats

import archsift
from archsift.benchmarks.harness import Problem, over_seeds, run_all
from archsift.benchmarks.oracles.table import signal_column
from archsift.spaces import Array, Genes, Space
from archsift.tables import read_results

SPACES = Path(__file__).with_name("spaces")
SUITES = {
    "tuning": [
        *("fcnet_protein", "fcnet_naval", "hpobench_vehicle", "hpobench_phoneme", "hpobench_car"),
        *("graph_cora", "graph_arxiv", "transnas_macro_scene", "transnas_macro_segment"),
        *("lcbench_higgs", "lcbench_Fashion-MNIST", "lcbench_christine", "lcbench_helena"),
        *("taskset_imdb_patch32_GRU128_bs128", "taskset_imdb_patch32_GRU64_avg_bs128"),
        *("nasbench201_cifar10", "nasbench_macro", "transnas_micro_scene"),
    ],
    "check": [
        *("hpobench_kc1", "graph_computers", "graph_citeseer"),
        *("transnas_macro_object", "transnas_macro_autoencoder"),
        *("lcbench_covertype", "lcbench_airlines", "lcbench_MiniBooNE", "lcbench_segment"),
        *("taskset_imdb_patch32_IRNN64_relu_avg_bs128", "taskset_imdb_patch32_LSTM128_E128_bs128"),
    ],
}
CELLS = {
    "nasbench201": "nasbench201",
    "nasbench_macro": SPACES / "nasbench_macro.toml",
    "transnas_micro": SPACES / "transnas_micro.toml",
}
BEST, OTHERS = 10, 300


class Table(NamedTuple):
    space: Space
    genes: Genes
    scores: Array
    direction: str


@functools.cache
def open_table(data, name):
    for family, space in CELLS.items():
        if name.startswith(family):
            results = read_results(data / f"{name}.csv.gz", archsift.load_space(space))
            scores, valid = results.numbers(signal_column(results)), results.space.is_valid
            rows = valid(results.genes)
            return Table(results.space, results.genes[rows], scores[rows], "maximize")
    if (file := data / "curves" / f"{name}.csv.gz").exists():
        return final_losses(open_curves(file))
    grid = open_grid(data / "grids" / f"{name}.csv.gz")
    space, genes = grid.user_space, grid.genes
    if isinstance(space, archsift.ChainSpace):
        genes = space.parse({"ops": list(arch)} for arch in grid.sheet.column("arch"))
    return Table(space, genes, grid.scores, "minimize" if grid.minimize else "maximize")


def final_losses(curves):
    """Of the trainings that did not diverge."""
    space = curves.space
    has_ended = np.isfinite(curves.scores[:, -1])
    columns = {}
    for (name, axis), levels in zip(curves.axes.items(), curves.points[has_ended].T, strict=True):
        between = np.geomspace if axis.log else np.linspace
        values = np.interp(levels, np.linspace(0, 1, 10_001), between(axis.low, axis.high, 10_001))
        columns[name] = (values.round().astype(int) if axis.is_whole else values).tolist()
    configs = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return Table(space, space.parse(configs), curves.scores[has_ended, -1], "minimize")


@dataclass
class IntervalProblem(Problem):
    """A method is a predictor, and a budget is a count of labels."""

    data: Path
    name: str
    labels: Sequence[int]

    methods = ("gp", "assessor")

    def budgets(self, method):
        return self.labels

    def run(self, run):
        space, genes, scores, direction = open_table(self.data, self.name)
        order = np.random.default_rng([run.seed, run.budget]).permutation(len(scores))
        known, rest = np.split(order, [run.budget])
        labels = space.configs(genes[known]), scores[known]
        model = archsift.fit(space, *labels, predictor=run.method, direction=direction)
        predicted = model.predict_genes(genes[rest])
        best = rest[np.argsort(-model.sign * predicted, kind="stable")[:BEST]]
        record = {"tau": stats.kendalltau(predicted, scores[rest]).statistic}
        for name, rows in {"any": rest[:OTHERS], "best": best}.items():
            low, high = model.interval_of_genes(genes[rows], 0.9)
            record[name] = np.mean((low <= scores[rows]) & (scores[rows] <= high))
            # As the share of the table within it, a width means the same on every table.
            spanned = (low[:, None] <= scores) & (scores <= high[:, None])
            record[f"{name} spans"] = spanned.mean()
        return record

    def rows(self, run, record):
        family = self.name.partition("_")[0]
        return [{"labels": run.budget, "family": family, "seed": run.seed} | record]


def print_means(rows, by):
    """Tables are averaged within each seed, so the errors are over seeds."""
    figures = ["any", "best", "any spans", "best spans", "tau"]
    rows = [{name: row[name] for name in (by, "seed", *figures)} for row in rows]
    of_seeds = [{n: row[n] for n in (by, *figures)} for row in over_seeds(rows, [by, "seed"])]
    cells = [
        [
            str(row[by]),
            *(f"{100 * row[name]:.0f}% ± {100 * row[f'{name}_se']:.0f}" for name in figures[:2]),
            *(f"{row[name]:.0%}" for name in figures[2:4]),
            f"{row['tau']:.3f}",
        ]
        for row in over_seeds(of_seeds, [by])
    ]
    header = ["Inside, any row", "Inside, ten best", "Span, any row", "Span, ten best", "Tau"]
    print_table([by.capitalize(), *header], cells)


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("data", type=Path, help="The folder of the tables.")
    add("suite", choices=SUITES)
    add("--labels", type=int, nargs="+", default=[10, 20, 50, 100, 400])
    add("--predictor", choices=IntervalProblem.methods, default="gp")
    add("--seeds", type=int, default=20)
    add("--jobs", type=int, default=1, help="How many processes run at once.")
    options = parser.parse_args(arguments)
    problems = [IntervalProblem(options.data, n, options.labels) for n in SUITES[options.suite]]
    outcomes = run_all(problems, {options.predictor: options.seeds}, jobs=options.jobs)
    rows = [row for outcome in outcomes for row in outcome.rows()]
    print_means(rows, "labels")
    print_means(rows, "family")


if __name__ == "__main__":
    main()
