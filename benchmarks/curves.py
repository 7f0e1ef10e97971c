"""Stopping, pausing and short trainings on a suite of curve tables, by family, beside the peers.

    python benchmarks/curves.py TABLES tuning|check [--method M]... [--budget B]... [--keep DIR]

TABLES holds the tables and their spaces.json. Choose settings on the tuning suite alone.
"""

import argparse
import collections
import json
import math
from pathlib import Path

import numpy as np

import archsift
from archsift.benchmarks.harness import mean_and_error, run_all
from archsift.benchmarks.oracles.curves import CurveTable
from archsift.benchmarks.problems.curves import CurveProblem

CHECK_TABLES = (
    *("covertype", "airlines", "MiniBooNE", "segment", "cnae-9", "APSFailure", "mfeat-factors"),
    *("jasmine", "IRNN64_relu_avg", "VRNN128", "LSTM128_E128", "wikitext2", "transformer"),
)
PEER_BUDGET = 20


def open_curves(file):
    """A table, with the space that spaces.json beside it gives."""
    spaces = json.loads(file.with_name("spaces.json").read_text())
    about = next(about for name, about in spaces.items() if file.name.startswith(name))
    ranges = {
        name: archsift.Range(low, high, log=log)
        for name, (low, high, log) in about["ranges"].items()
    }
    return CurveTable(file, archsift.ChoiceSpace(ranges), about["direction"] == "minimize")


def families(folder, suite):
    """The suite's tables, by the first word of their names."""
    found = collections.defaultdict(list)
    for file in sorted(folder.glob("*.csv.gz")):
        if any(name in file.name for name in CHECK_TABLES) == (suite == "check"):
            found[file.name.partition("_")[0]].append(open_curves(file))
    return found


def log_ranks(tables, method, options):
    """By budget, those of all runs. The tables of a family share its runs."""
    problems = [
        CurveProblem(table, options.budget, PEER_BUDGET, options.keep_ours) for table in tables
    ]
    seeds = {method: math.ceil(options.runs / len(tables))}
    by_budget = collections.defaultdict(lambda: collections.defaultdict(list))
    for outcome in run_all(problems, seeds, keep=options.keep, jobs=options.jobs):
        for row in outcome.rows():
            by_budget[row["budget"]][outcome.problem.table.name].append(row["log_rank"])
    return by_budget


def mean_over(groups):
    """Of (mean, standard error) pairs."""
    means, errors = np.transpose(list(groups))
    return means.mean(), np.linalg.norm(errors) / len(errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("suite", choices=["tuning", "check"])
    parser.add_argument("--method", action="append", required=True)
    parser.add_argument("--budget", type=int, action="append", required=True)
    parser.add_argument("--runs", type=int, default=20, help="at least so many for each family")
    parser.add_argument("--family", action="append", help="only this one; repeat it")
    parser.add_argument("--by-table", action="store_true", help="a line for each table too")
    parser.add_argument("--keep", type=Path, help="a folder for the peers' runs")
    parser.add_argument("--keep-ours", action="store_true", help="keep ours there too")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    suite = families(options.tables, options.suite)
    suite = {name: suite[name] for name in options.family or suite}
    print("| Method | Budget | Mean |", " | ".join(suite), "|")
    for method in options.method:
        runs = {name: log_ranks(tables, method, options) for name, tables in suite.items()}
        for budget in options.budget:
            tables = [
                {name: mean_and_error(ranks) for name, ranks in family[budget].items()}
                for family in runs.values()
            ]
            means = [mean_over(family.values()) for family in tables]
            cells = [f"{mean:.2f} ± {error:.2f}" for mean, error in (mean_over(means), *means)]
            print(f"| {method} | {budget} |", " | ".join(cells), "|", flush=True)
            for family in tables if options.by_table else ():
                for name, (mean, error) in family.items():
                    print(f"    {name}: {mean:.2f} ± {error:.2f}")


if __name__ == "__main__":
    main()
