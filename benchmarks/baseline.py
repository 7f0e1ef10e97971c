"""Searches from a baseline on the grids, beside local search from it and a cold start.

    python benchmarks/baseline.py TABLES check

The seed picks a row near the table's second percentile, or near its median. That row's result is
known and costs no training. Results are log ranks, so 0 is the best row.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from grid_search import name_of, new_study, search
from grid_table import open_grid
from grids import SUITES, Mean, runs_by_table
from printing import print_table

from archsift.benchmarks.harness import Problem
from archsift.benchmarks.peers.baselines import local_search

# As shares of a table's rows: the places of a good and of a poor baseline, and their spread.
GOOD, POOR, SPREAD = 0.02, 0.5, 0.0025
PEER, OURS, ADDED, FROM_MEDIAN, COLD = "local search", "baseline", "added", "median", "cold"
TRAININGS = {PEER: 30, OURS: 30, ADDED: 30, FROM_MEDIAN: 50, COLD: 50}
CHECKPOINTS = [10, 20, 30, 50]


@dataclass
class BaselineProblem(Problem):
    """With `added`, the study has the good row's result, but is not told that it is a baseline."""

    table: Path

    methods = tuple(TRAININGS)

    def budgets(self, method):
        return [TRAININGS[method]]

    def run(self, run):
        grid = open_grid(self.table)
        if run.method == COLD:
            rows = search(grid, new_study(grid, run.seed), run.budget)["rows"]
            return {"log_ranks": np.minimum.accumulate(grid.log_ranks[rows]).tolist()}
        row = row_near(grid, POOR if run.method == FROM_MEDIAN else GOOD, run.seed)
        if run.method == PEER:
            oracle = grid.oracle(run.budget + 1, run.seed)
            local_search(oracle, run.seed, first=grid.genes[[row]])
            rows = list(oracle.signals)[1:]
        else:
            config = grid.user_config(row)
            study = new_study(grid, run.seed, baseline=None if run.method == ADDED else config)
            study.add(config, float(grid.scores[row]))
            rows = search(grid, study, run.budget)["rows"]
        return {"log_ranks": np.minimum.accumulate(grid.log_ranks[[row, *rows]])[1:].tolist()}


def row_near(grid, share, seed):
    share += np.random.default_rng([seed, 11]).uniform(-SPREAD, SPREAD)
    return int(np.argsort(grid.log_ranks, kind="stable")[int(share * len(grid.scores))])


def print_results(curves):
    """`curves` is {method: {table: its mean}}."""
    means = {method: Mean.over_tables(by_table.values()) for method, by_table in curves.items()}
    target, rows = means[PEER].values[-1], []
    for method, mean in means.items():
        cells = [mean.at(n - 1) if n <= len(mean.values) else "" for n in CHECKPOINTS]
        reached = np.flatnonzero(mean.values <= target) + 1
        needed = str(reached[0]) if len(reached) else f"over {len(mean.values)}"
        rows.append([method, str(mean.seeds), *cells, needed])
    header = [*(f"At {n}" for n in CHECKPOINTS), f"Needs for {PEER} at {TRAININGS[PEER]}"]
    print_table(["Method", "Seeds", *header], rows)
    rows = [[name_of(t), *(curves[method][t].at(-1) for method in curves)] for t in curves[PEER]]
    print_table(["Table", *(f"{method} at {TRAININGS[method]}" for method in curves)], rows)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("tables", type=Path, help="The folder of the grids.")
    add("suite", choices=SUITES)
    add("--method", action="append", choices=TRAININGS, help=f"Only this, and {PEER}. Repeat it.")
    add("--seeds", type=int, default=20)
    add("--peer-seeds", type=int, default=100)
    add("--jobs", type=int, default=1, help="How many processes run at once.")
    parser.set_defaults(keep=None)
    options = parser.parse_args()
    problems = [BaselineProblem(options.tables / f"{n}.csv.gz") for n in SUITES[options.suite]]
    seeds = dict.fromkeys([PEER, *(options.method or TRAININGS)], options.seeds)
    curves = {}
    for method, count in (seeds | {PEER: options.peer_seeds}).items():
        runs = runs_by_table(options, problems, method, count)
        curves[method] = {t: Mean.over_seeds([r["log_ranks"] for r in runs[t]]) for t in runs}
    print_results(curves)


if __name__ == "__main__":
    main()
