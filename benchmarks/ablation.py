"""What each rule of the search and the scheduler is worth: the tuning suites with it switched off.

    python benchmarks/ablation.py DATA curves|grids|prediction|functions [RULE]...

A cell is how much worse the result is without the rule, on the same seeds: in log rank, in
hundredths of Kendall's tau, or in log10 of the distance to a function's optimum. So a rule that
pays has a positive one. The error is that of the paired differences.
"""

import argparse
import contextlib
import importlib
import math
from pathlib import Path
from unittest import mock

import curves
import grids
import intervals
import numpy as np
from grid_search import OURS, GridProblem
from grid_table import open_grid

from archsift.benchmarks.harness import mean_and_error, run_all
from archsift.benchmarks.problems.curves import CurveProblem
from archsift.benchmarks.problems.functions import function_problems

RUNS_A_FAMILY, CURVE_BUDGET = 20, 14
GRID_SEEDS, GRID_BUDGET = 10, 50
LABELS, FUNCTION_SEEDS = 30, 5
KINDS = ["reals", "levels", "categories", "values", "totals"]
# The value of each constant at which its rule does nothing.
OF_SCHEDULER = {
    "optimism": {"schedulers.halving._OPTIMISM": 0},
    "chance to win": {"schedulers.halving._PATIENCE": math.inf},
    "twins repel": {"search.acquisition._TWIN_DISTANCE": 1e-6},
}
OF_KERNEL = {
    "polynomial": {"surrogates.kernel._LINEAR": 1e-9, "surrogates.kernel._QUADRATIC": 1e-9},
    "less of it on reals": {"surrogates.kernel._POLYNOMIAL_ON_REALS": 1},
    "weights by kind": {"surrogates.kernel._WEIGHT_FACTORS": dict.fromkeys(KINDS, 3)},
    "two priors on weights": {
        "surrogates.kernel._CHOICE_DEVIATIONS": (0.8, 0.8),
        "surrogates.kernel._STRUCTURE_DEVIATIONS": (0.8, 0.8),
    },
}
OF_FIT = {"poor networks are noisier": {"surrogates.model._NOISE_SLOPE": 0}}
OF_SEARCH = {
    "refining turn": {"search.acquisition._OPTIMISM": (2.0,)},
    "less optimism if smooth": {"search.acquisition._OPTIMISM_IF_SMOOTH": (2.0,)},
    "longer start on reals": {"search.bayesian._MOST_RANDOM": 3},
}


def curve_ranks(data):
    """For each family, the log ranks of its runs."""
    for tables in curves.families(data / "curves", "tuning").values():
        problems = [CurveProblem(table, [CURVE_BUDGET], CURVE_BUDGET, False) for table in tables]
        outcomes = run_all(problems, {"resumable": math.ceil(RUNS_A_FAMILY / len(tables))})
        yield np.array([row["log_rank"] for outcome in outcomes for row in outcome.rows()])


def grid_ranks(data):
    """For each table, the log ranks of its runs, averaged over their second half."""
    for name in grids.SUITES["tuning"]:
        table = data / "grids" / f"{name}.csv.gz"
        outcomes = run_all([GridProblem(table, GRID_BUDGET, {}, "")], {OURS: GRID_SEEDS})
        ranks = [open_grid(table).log_ranks[outcome.record["leaders"]] for outcome in outcomes]
        yield np.array(ranks)[:, GRID_BUDGET // 2 :].mean(1)


def tau_losses(data):
    for name in intervals.SUITES["tuning"]:
        outcomes = run_all([intervals.IntervalProblem(data, name, [LABELS])], {"gp": GRID_SEEDS})
        yield np.array([-100 * outcome.record["tau"] for outcome in outcomes])


def function_distances(_):
    for problem in function_problems(["smooth", "noisy", "mixed"], GRID_BUDGET):
        outcomes = run_all([problem], {problem.methods[0]: FUNCTION_SEEDS})
        yield np.array([outcome.record[f"at_{GRID_BUDGET}"] for outcome in outcomes])


SUITES = {
    "curves": (curve_ranks, OF_SCHEDULER),
    "grids": (grid_ranks, OF_KERNEL),
    "prediction": (tau_losses, OF_KERNEL | OF_FIT),
    "functions": (function_distances, OF_SEARCH | OF_KERNEL),
}


@contextlib.contextmanager
def switched_off(constants):
    with contextlib.ExitStack() as stack:
        for name, value in constants.items():
            module, _, constant = f"archsift.{name}".rpartition(".")
            stack.enter_context(mock.patch.object(importlib.import_module(module), constant, value))
        # An encoder keeps its kernel's prior, and a table its encoder.
        open_grid.cache_clear()
        intervals.open_table.cache_clear()
        yield


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("rules", nargs="*")
    options = parser.parse_args()
    ranks, rules = SUITES[options.suite]
    usual = list(ranks(options.data))
    mean, error = curves.mean_over(map(mean_and_error, usual))
    print(f"| The defaults | {mean:.2f} ± {error:.2f} |", flush=True)
    for rule in options.rules or rules:
        with switched_off(rules[rule]):
            pairs = zip(ranks(options.data), usual, strict=True)
            mean, error = curves.mean_over(mean_and_error(off - on) for off, on in pairs)
        print(f"| {rule} | {mean:+.2f} ± {error:.2f} |", flush=True)


if __name__ == "__main__":
    main()
