"""What recorded training-free proxies save a search and a predictor, beside random signals.

    python benchmarks/signals.py search TABLES check
    python benchmarks/signals.py predict TABLES check

A table's columns after `valid` and `test` are its proxies. They are given as a slow function of a
config, and only a table's own rows may be proposed. Choose settings on the tuning suite alone.
"""

import argparse
import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from grid_search import name_of
from grids import Mean, runs_by_table
from printing import print_table
from scipy import stats

import archsift
from archsift.benchmarks.harness import Problem
from archsift.surrogates.threads import one_thread
from archsift.tables.files import read_sheet

SUITES = {
    "tuning": [
        "freerea_nasbench201_cifar10",
        *(f"suitezero_transnas_micro_{task}" for task in ("object", "room", "scene_2128")),
        *(f"suitezero_transnas_macro_{task}" for task in ("object", "scene", "segment")),
    ],
    "check": [
        "freerea_nasbench201_cifar100",
        *(f"suitezero_transnas_micro_{task}" for task in ("jigsaw", "autoencoder")),
        *(f"suitezero_transnas_macro_{task}" for task in ("jigsaw", "autoencoder")),
    ],
}
METHODS = ("cold", "proxies", "random")
TRAININGS, COLD_TRAININGS = 40, 15
CHECKPOINTS = [5, 8, 15, 40]
LABELS = [8, 16, 32]
RANDOM_SIGNALS = 4


class ProxyTable:
    """Of the rows that spell one architecture, the first stands for it."""

    def __init__(self, path):
        sheet = read_sheet(path, lambda row: "valid" in row)
        archs = sheet.column("arch")
        if "macro" in path.name:
            self.space = archsift.ChainSpace(["1", "2", "3", "4"], (4, 6))
            archs = [{"ops": list(arch)} for arch in archs]
        elif "micro" in path.name:
            self.space = archsift.load_space(Path(__file__).parent / "spaces/transnas_micro.toml")
        else:
            self.space = archsift.load_space("nasbench201")
        self.genes = self.space.parse(archs)
        self.proxies = {
            name: np.array([cell or "nan" for cell in sheet.column(name)], float)
            for name in sheet.columns
            if name != "arch"
        }
        self.scores, self.test = self.proxies.pop("valid"), self.proxies.pop("test", None)
        self._rows = {}
        for row, config in enumerate(self.space.configs(self.space.canonical(self.genes))):
            self._rows.setdefault(repr(config), row)
        self._distinct_scores = self.scores[list(self._rows.values())]

    def has(self, config):
        return repr(config) in self._rows

    def row_of(self, config):
        (canonical,) = self.space.configs(self.space.canonical(self.space.parse([config])))
        return self._rows[repr(canonical)]

    def log_rank(self, score):
        return float(np.log10(1 + (self._distinct_scores > score).sum()))

    def space_for(self, method, seed, calls):
        """The space with a method's signals. The row of each call is added to `calls`."""
        if method == "cold":
            return self.space
        noise = np.random.default_rng(seed).normal(size=(RANDOM_SIGNALS, len(self.scores)))
        columns = self.proxies if method == "proxies" else dict(zip("abcd", noise, strict=True))

        def signals(config):
            calls.append(row := self._rows[repr(config)])
            return {name: values[row] for name, values in columns.items()}

        return self.space.with_signals(signals)


open_table = functools.cache(ProxyTable)


@dataclass
class SignalSearch(Problem):
    table: Path

    methods = METHODS

    def budgets(self, method):
        return [TRAININGS]

    def run(self, run):
        table, calls, scores = open_table(self.table), [], []
        space = table.space_for(run.method, run.seed, calls)
        study = archsift.Study(space, seed=run.seed, limits=[table.has])
        with one_thread():
            for _ in range(run.budget):
                trial = study.ask()
                scores.append(table.scores[table.row_of(trial.config)])
                study.tell(trial, scores[-1])
        log_ranks = [table.log_rank(best) for best in np.maximum.accumulate(scores)]
        return {"log_ranks": log_ranks, "calls": len(calls)}


@dataclass
class SignalPrediction(Problem):
    """Kendall's tau against `test`, over the rows that have no label."""

    table: Path
    selection: str

    methods = METHODS

    def budgets(self, method):
        return [max(LABELS)]

    def run(self, run):
        table, space, taus = open_table(self.table), shared_space(self.table, run.method), []
        archs = archsift.select(space, run.budget, seed=run.seed, method=self.selection)
        rows = [table.row_of(arch) for arch in archs]
        for count in LABELS:
            model = archsift.fit(space, archs[:count], table.scores[rows[:count]], seed=run.seed)
            rest = np.delete(np.arange(len(table.scores)), rows[:count])
            predicted = model.predict_genes(table.genes[rest])
            taus.append(stats.kendalltau(predicted, table.test[rest]).statistic)
        return {"taus": taus}


@functools.cache
def shared_space(path, method):
    return open_table(path).space_for(method, seed=0, calls=[])


def search(options, tables):
    problems, rows = [SignalSearch(table) for table in tables], []
    runs = {
        m: runs_by_table(options, problems, m, options.seeds) for m in options.method or METHODS
    }
    kinds = {k: [t for t in tables if k in t.name] for k in ("nasbench201", "micro", "macro")}
    for kind, members in (kinds | {"all": tables}).items():
        means = {
            method: Mean.over_tables(
                Mean.over_seeds([run["log_ranks"] for run in by_table[t]]) for t in members
            )
            for method, by_table in runs.items()
        }
        target = means["cold"].values[COLD_TRAININGS - 1] if "cold" in means else -np.inf
        for method, mean in means.items():
            reached = np.flatnonzero(mean.values <= target) + 1
            calls = np.mean([run["calls"] for table in members for run in runs[method][table]])
            needed = str(reached[0]) if len(reached) else ""
            rows.append(
                [kind, method, *(mean.at(n - 1) for n in CHECKPOINTS), needed, f"{calls:.0f}"]
            )
    header = [*(f"At {n}" for n in CHECKPOINTS), f"Needs for cold at {COLD_TRAININGS}", "Calls"]
    print_table(["Tables", "Signals", *header], rows)


def predict(options, tables):
    table, rows = tables[0], []  # the only complete one
    for selection in ("random", "coverage"):
        for method in options.method or METHODS:
            problem = SignalPrediction(table, selection)
            runs = runs_by_table(options, [problem], method, options.seeds)[table]
            mean = Mean.over_seeds([run["taus"] for run in runs])
            cells = [f"{v:.3f} ± {e:.3f}" for v, e in zip(mean.values, mean.errors, strict=True)]
            rows.append([name_of(table), selection, method, *cells])
    print_table(["Table", "Labels", "Signals", *(f"From {n}" for n in LABELS)], rows)


def main():
    parts = {"search": search, "predict": predict}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("part", choices=parts)
    add("tables", type=Path, help="The folder of the tables of proxies.")
    add("suite", choices=SUITES)
    add("--method", action="append", choices=METHODS, help="Only these signals. Repeat it.")
    add("--seeds", type=int, default=20)
    add("--jobs", type=int, default=1, help="How many processes run at once.")
    parser.set_defaults(keep=None)
    options = parser.parse_args()
    parts[options.part](options, [options.tables / f"{n}.csv.gz" for n in SUITES[options.suite]])


if __name__ == "__main__":
    main()
