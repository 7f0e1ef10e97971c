"""Searches that start from earlier studies on other tables of their family, beside cold starts.

    python benchmarks/priors.py TABLES check --keep KEEP [--python SYNE_TUNE_PYTHON]

A table's priors are two of our own searches of 100 trainings, on two other tables of its family
(one for fcnet). The seed picks the tables. Results are log ranks, so 0 is the best row.
"""

import argparse
import functools
import itertools
from pathlib import Path

import numpy as np
from curve_figures import print_table
from grids import SUITES, Mean, each_run, mean_curves, name_of

from archsift import Study
from archsift.benchmarks import grid_experiment
from archsift.benchmarks.grid_table import open_grid
from archsift.benchmarks.piped_peer import piped_search
from archsift.benchmarks.runs import kept

EARLIER_TRAININGS, EARLIER_SEEDS = 100, 4
COLD_TRAININGS = 30
CHECKPOINTS = [5, 15, 30, 50]
# The check suite has no table of this family.
EXTRA = {"tuning": [], "check": ["fcnet_protein", "fcnet_naval"]}


def family_of(table):
    return name_of(table).partition("_")[0]


def earlier_run(options, table, seed):
    def run():
        grid = open_grid(table)
        study = grid_experiment.new_study(grid, 1000 + seed)
        rows = grid_experiment.search(grid, study, EARLIER_TRAININGS)["rows"]
        return {"rows": rows, "results": [(t.config, t.value) for t in study.trials]}

    return kept(options.keep / f"{name_of(table)}-earlier-{seed}.json", run)


def earlier_runs(options, table, seed, count=2):
    """[(grid, run)]. Past the family's tables, further priors are other runs on the same ones."""
    others = [options.tables / f"{name}.csv.gz" for suite in SUITES.values() for name in suite]
    others = [own for own in others if family_of(own) == family_of(table) and own != table]
    count = min(count, len(others)) if count <= 2 else count
    turns = ((own, turn) for turn in itertools.count() for own in others)
    return [
        (open_grid(own), earlier_run(options, own, turn % EARLIER_SEEDS))
        for own, turn in itertools.islice(turns, seed, seed + count)
    ]


def as_study(grid, run, is_reversed=False):
    study = Study(grid.own_space, "minimize" if grid.minimize != is_reversed else "maximize")
    study.add_all(*zip(*run["results"], strict=True))
    return study


def run_ours(options, count, is_reversed, table, seed):
    priors = [as_study(*own, is_reversed) for own in earlier_runs(options, table, seed, count)]
    grid = open_grid(table)
    study = grid_experiment.new_study(grid, seed, prior=priors)
    return grid_experiment.search(grid, study, options.trainings)


def run_peer(options, table, seed):
    def run():
        grid, earlier = open_grid(table), []
        for source, own in earlier_runs(options, table, seed):
            losses = source.scores[own["rows"]] * (1 if source.minimize else -1)
            earlier.append({"genes": source.genes[own["rows"]].tolist(), "losses": losses.tolist()})
        oracle = grid.oracle(options.trainings, seed)
        command = [options.python, str(Path(__file__).with_name("ask_tell.py")), "quantile"]
        return oracle.record(lambda: piped_search(command, grid, oracle, seed, earlier))

    return kept(options.keep / f"{name_of(table)}-quantile-{options.trainings}-{seed}.json", run)


def print_results(options, runs):
    tables, rows = list(runs["cold"]), []
    groups = {family_of(t): [u for u in tables if family_of(u) == family_of(t)] for t in tables}
    shown_at = [n for n in CHECKPOINTS if n <= options.trainings]
    for group, members in (groups | {"all": tables}).items():
        means = {
            method: Mean.over_tables(mean_curves({t: own[t] for t in members}).values())
            for method, own in runs.items()
        }
        target = means["cold"].values[COLD_TRAININGS - 1]
        for method, mean in means.items():
            reached = np.flatnonzero(mean.values <= target) + 1
            needed = str(reached[0]) if len(reached) else f"over {options.trainings}"
            times = [run["proposal_ms"] for table in members for run in runs[method][table]]
            cells = [mean.at(n - 1) for n in shown_at]
            rows.append([group, method, str(mean.seeds), *cells, needed, f"{np.mean(times):.1f}"])
    header = [*(f"At {n}" for n in shown_at), f"Needs for cold at {COLD_TRAININGS}", "ms"]
    print_table(["Family", "Method", "Seeds", *header], rows)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    # Each has how many priors it gets, and whether their scores are reversed.
    ours = {"priors": (2, False), "reversed": (2, True), "five": (5, False)}
    add = parser.add_argument
    add("tables", type=Path, help="The folder of the grids.")
    add("suite", choices=SUITES)
    add("--keep", type=Path, required=True, help="The folder of the earlier and the peer's runs.")
    add("--method", action="append", choices=ours, help="By default priors and reversed.")
    add("--python", help="The Python that has Syne Tune. Without it, that peer is left out.")
    add("--seeds", type=int, default=20)
    add("--peer-seeds", type=int, default=3)
    add("--jobs", type=int, default=1, help="How many processes run at once.")
    add("--trainings", type=int, default=50, help=f"{COLD_TRAININGS} or more.")
    options = parser.parse_args()
    names = SUITES[options.suite] + EXTRA[options.suite]
    tables = [options.tables / f"{name}.csv.gz" for name in names]
    arms = {"cold": (0, False)} | {m: ours[m] for m in options.method or ["priors", "reversed"]}
    runs = {
        method: each_run(options, tables, functools.partial(run_ours, options, *arm))
        for method, arm in arms.items()
    }
    if options.python:
        options.seeds = options.peer_seeds
        runs["Syne Tune"] = each_run(options, tables, functools.partial(run_peer, options))
    print_results(options, runs)


if __name__ == "__main__":
    main()
