"""Searches that start from earlier studies on other tables of their family, beside cold starts.

    python benchmarks/priors.py TABLES check --keep KEEP [--python SYNE_TUNE_PYTHON]

A table's priors are two of our own searches of 100 trainings, on two other tables of its family
(one for fcnet). The seed picks the tables. Results are log ranks, so 0 is the best row.
"""

import argparse
import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from grid_search import name_of, new_study, search
from grid_table import open_grid
from grids import SUITES, Mean, mean_curves, runs_by_table
from piped_peer import ask_tell_command, piped_search
from printing import print_table

from archsift import Study
from archsift.benchmarks.harness import Problem, Run, run_once

EARLIER_TRAININGS, EARLIER_SEEDS = 100, 4
COLD_TRAININGS = 30
CHECKPOINTS = [5, 15, 30, 50]
# Our methods: how many priors each gets, and whether their scores are reversed.
COLD = {"cold": (0, False)}
WARM = {"priors": (2, False), "reversed": (2, True), "five": (5, False)}
PEER = "Syne Tune"
# The check suite has no table of this family.
EXTRA = {"tuning": [], "check": ["fcnet_protein", "fcnet_naval"]}


def family_of(table):
    return name_of(table).partition("_")[0]


@dataclass
class EarlierStudy(Problem):
    """The searches that serve as priors. They are kept, since many runs share each."""

    table: Path

    methods = ("earlier",)

    def budgets(self, method):
        return [EARLIER_TRAININGS]

    def run(self, run):
        grid = open_grid(self.table)
        study = new_study(grid, 1000 + run.seed)
        rows = search(grid, study, run.budget)["rows"]
        return {"rows": rows, "results": [(trial.config, trial.value) for trial in study.trials]}

    def kept_name(self, run):
        return f"{name_of(self.table)}-earlier-{run.seed}"


@dataclass
class PriorProblem(Problem):
    table: Path
    options: argparse.Namespace

    methods = (*COLD, *WARM, PEER)

    def budgets(self, method):
        return [self.options.trainings]

    def run(self, run):
        grid = open_grid(self.table)
        if run.method == PEER:
            return self.run_peer(grid, run)
        count, is_reversed = (COLD | WARM)[run.method]
        priors = [as_study(*earlier, is_reversed) for earlier in self.earlier_runs(run.seed, count)]
        return search(grid, new_study(grid, run.seed, prior=priors), run.budget)

    def kept_name(self, run):
        if run.method != PEER:
            return None
        return f"{name_of(self.table)}-quantile-{run.budget}-{run.seed}"

    def run_peer(self, grid, run):
        earlier = []
        for source, record in self.earlier_runs(run.seed, count=2):
            rows = record["rows"]
            losses = source.scores[rows] * (1 if source.minimize else -1)
            earlier.append({"genes": source.genes[rows].tolist(), "losses": losses.tolist()})
        oracle = grid.oracle(run.budget, run.seed)
        command = ask_tell_command(self.options.python, "quantile")
        return oracle.record(lambda: piped_search(command, grid, oracle, run.seed, earlier))

    def earlier_runs(self, seed, count):
        """Yields (grid, record). Past the family's tables, priors are other runs on the same."""
        tables = [
            self.options.tables / f"{name}.csv.gz" for name in itertools.chain(*SUITES.values())
        ]
        family = [table for table in tables if family_of(table) == family_of(self.table)]
        others = [table for table in family if table != self.table]
        count = min(count, len(others)) if count <= 2 else count
        turns = ((table, turn) for turn in itertools.count() for table in others)
        for table, turn in itertools.islice(turns, seed, seed + count):
            run = Run("earlier", EARLIER_TRAININGS, turn % EARLIER_SEEDS)
            yield open_grid(table), run_once(EarlierStudy(table), run, self.options.keep)


def as_study(grid, record, is_reversed):
    study = Study(grid.user_space, "minimize" if grid.minimize != is_reversed else "maximize")
    study.add_all(*zip(*record["results"], strict=True))
    return study


def print_results(options, runs):
    tables, rows = list(runs["cold"]), []
    groups = {family_of(t): [u for u in tables if family_of(u) == family_of(t)] for t in tables}
    shown_at = [n for n in CHECKPOINTS if n <= options.trainings]
    for group, members in (groups | {"all": tables}).items():
        means = {
            method: Mean.over_tables(mean_curves({t: by_table[t] for t in members}).values())
            for method, by_table in runs.items()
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
    add = parser.add_argument
    add("tables", type=Path, help="The folder of the grids.")
    add("suite", choices=SUITES)
    add("--keep", type=Path, required=True, help="The folder of the earlier and the peer's runs.")
    add("--method", action="append", choices=WARM, help="By default priors and reversed.")
    add("--python", help="The Python that has Syne Tune. Without it, that peer is left out.")
    add("--seeds", type=int, default=20)
    add("--peer-seeds", type=int, default=3)
    add("--jobs", type=int, default=1, help="How many processes run at once.")
    add("--trainings", type=int, default=50, help=f"{COLD_TRAININGS} or more.")
    options = parser.parse_args()
    names = SUITES[options.suite] + EXTRA[options.suite]
    problems = [PriorProblem(options.tables / f"{name}.csv.gz", options) for name in names]
    seeds = dict.fromkeys([*COLD, *(options.method or ["priors", "reversed"])], options.seeds)
    if options.python:
        seeds[PEER] = options.peer_seeds
    runs = {method: runs_by_table(options, problems, method, seeds[method]) for method in seeds}
    print_results(options, runs)


if __name__ == "__main__":
    main()
