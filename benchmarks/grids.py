"""Search on a suite of grids, beside the peers. Results are log ranks, so 0 is the best row.

    python benchmarks/grids.py peers TABLES check --keep KEEP --method optuna-tpe
    python benchmarks/grids.py trainings TABLES check --keep KEEP
    python benchmarks/grids.py seconds TABLES check --keep KEEP

`peers` runs a peer and keeps its runs. The other two run archsift, and compare it with every peer
that has runs on all the tables. Choose methods and settings on the tuning suite alone.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from grid_search import (
    OURS,
    PEER_BUDGET,
    PEERS,
    GridProblem,
    TimedGridProblem,
    name_of,
    peer_run_name,
)
from grid_table import open_grid
from printing import print_table, shown

from archsift.benchmarks.harness import mean_and_error, run_all
from archsift.benchmarks.plots import plot_lines

SUITES = {
    "tuning": [
        *("fcnet_protein", "fcnet_naval", "hpobench_vehicle", "hpobench_phoneme", "hpobench_car"),
        *("graph_cora", "graph_arxiv", "transnas_macro_scene", "transnas_macro_segment"),
    ],
    "check": [
        *("hpobench_kc1", "graph_computers", "graph_citeseer"),
        *("transnas_macro_object", "transnas_macro_autoencoder"),
    ],
}
RESULT = "log10 of the winner's rank"
CHECKPOINTS = [25, 33, 50, 100]
NAMES_IN_A_PEERS_FILE = {"gp": "optuna-gp", "tpe": "optuna-tpe"}


class Mean(NamedTuple):
    """Log ranks at several costs, averaged over seeds. Unknown errors are 0."""

    values: np.ndarray
    errors: np.ndarray
    seeds: int

    @classmethod
    def over_seeds(cls, runs):
        return cls(*mean_and_error(runs), len(runs))

    @classmethod
    def over_tables(cls, means):
        values, errors, seeds = zip(*means, strict=True)
        return cls(np.mean(values, 0), np.linalg.norm(errors, axis=0) / len(errors), min(seeds))

    def at(self, index):
        return shown((self.values[index], self.errors[index]))


def runs_by_table(options, problems, method, seeds):
    """{table: its records}, where each problem has a table of its own."""
    runs = {problem.table: [] for problem in problems}
    for outcome in run_all(problems, {method: seeds}, keep=options.keep, jobs=options.jobs):
        runs[outcome.problem.table].append(outcome.record)
    return runs


def run_method(options, tables, method):
    problems = [
        GridProblem(table, options.trainings, options.study, options.python) for table in tables
    ]
    return runs_by_table(options, problems, method, options.seeds)


def kept_runs(options, tables):
    """{peer: {table: its runs}}, of the peers that have a run on every table."""
    found = {}
    for method in options.method or PEERS:
        runs = {}
        for table in tables:
            files = sorted(options.keep.glob(peer_run_name(table, method, "*") + ".json"))
            runs[table] = [json.loads(file.read_text()) for file in files]
        if all(runs.values()):
            found[method] = runs
    return found


def mean_curves(by_table):
    return {
        table: Mean.over_seeds([open_grid(table).log_ranks[run["leaders"]] for run in runs])
        for table, runs in by_table.items()
    }


def peer_curves(options, tables):
    """{peer: {table: its mean curve}}. The peers' file, if there is one, comes before kept runs."""
    curves = {method: mean_curves(runs) for method, runs in kept_runs(options, tables).items()}
    stored = json.loads(options.peers_file.read_text()) if options.peers_file else {}
    for table in tables:
        for method, entry in stored.get(name_of(table), {}).items():
            mean = Mean(np.array(entry["curve"]), np.zeros(PEER_BUDGET), entry["seeds"])
            curves.setdefault(NAMES_IN_A_PEERS_FILE.get(method, method), {})[table] = mean
    if not curves:
        sys.exit(f"No peer has runs on all these tables in {options.keep}. Run `peers` first.")
    return curves


def best_peer(means):
    """Of {peer: Mean}, the name of the best at the end, and its log rank there."""
    method = min(means, key=lambda method: means[method].values[-1])
    return method, means[method].values[-1]


def best_peer_over_tables(curves):
    return best_peer({peer: Mean.over_tables(means.values()) for peer, means in curves.items()})


def peers(options, tables):
    for method in options.method or ["random", "optuna-tpe"]:
        run_method(options, tables, method)
    print_suite(peer_curves(options, tables))


def print_suite(curves):
    rows = []
    for method, by_table in curves.items():
        mean = Mean.over_tables(by_table.values())
        cells = [mean.at(n - 1) if n <= len(mean.values) else "" for n in CHECKPOINTS]
        rows.append([method, str(mean.seeds), *cells])
    print_table(["Log rank", "Seeds", *(f"At {n}" for n in CHECKPOINTS)], rows)


def plot_suite(file, title, curves):
    rows = []
    for method, by_table in curves.items():
        mean = Mean.over_tables(by_table.values())
        for count, (value, error) in enumerate(zip(mean.values, mean.errors, strict=True), 1):
            rows.append(
                {"method": method, "trainings": count, RESULT: value, f"{RESULT}_se": error}
            )
    plot_lines(file, {title: rows}, "trainings", {title: RESULT}, "method")


def trainings(options, tables):
    curves = peer_curves(options, tables)
    runs = run_method(options, tables, OURS)
    ours = mean_curves(runs)
    print_suite({OURS: ours} | curves)
    if options.plot:
        plot_suite(options.plot, f"The {options.suite} grids", {OURS: ours} | curves)

    peer, target = best_peer_over_tables(curves)
    print(f"Target: {target:.3f}, which {peer} has at {PEER_BUDGET}.")
    if len(reached := np.flatnonzero(Mean.over_tables(ours.values()).values <= target) + 1):
        print(f"{OURS} needs {reached[0]} trainings: a saving of {PEER_BUDGET / reached[0]:.2f}.")
    else:
        print(f"{OURS} does not reach it in {options.trainings} trainings.")
    milliseconds = np.mean([run["proposal_ms"] for table in tables for run in runs[table]])
    print(f"It takes {milliseconds:.0f} ms a proposal.\n")

    shown_at = sorted({n for n in [33, 50] if n < options.trainings} | {options.trainings})
    rows = []
    for table, mean in ours.items():
        peer, target = best_peer({name: means[table] for name, means in curves.items()})
        cells = [peer, curves[peer][table].at(-1), f"{mean.values[-1] - target:+.2f}"]
        rows.append([name_of(table), *(mean.at(n - 1) for n in shown_at), *cells])
    header = [f"{OURS} at {n}" for n in shown_at]
    print_table(["Table", *header, "Best peer", f"Peer at {PEER_BUDGET}", "Behind by"], rows)


def mean_seconds(table, runs):
    return float(np.mean([open_grid(table).seconds[run["rows"]].sum() for run in runs]))


def first_reaching(costs, results, target):
    """The cost at which falling `results` first reach `target`, interpolated along a line.

    It is the first cost if that reaches the target already, and None if none does.
    """
    index = next((i for i, result in enumerate(results) if result <= target), None)
    if index is None:
        return None
    if index == 0:
        return costs[0]
    pair = [index, index - 1]
    return float(np.interp(target, [results[i] for i in pair], [costs[i] for i in pair]))


def seconds(options, tables):
    tables = [table for table in tables if open_grid(table).seconds is not None]
    if not (runs := kept_runs(options, tables)):
        sys.exit(f"The peers' seconds come from their runs in {options.keep}. Run `peers` first.")
    curves = {method: mean_curves(by_table) for method, by_table in runs.items()}
    peer, target = best_peer_over_tables(curves)
    references = {table: mean_seconds(table, runs[peer][table]) for table in tables}
    problems = [
        TimedGridProblem(table, references[table], options.shares, options.study)
        for table in tables
    ]
    ours = {
        table: Mean.over_seeds([run["log_ranks"] for run in timed])
        for table, timed in runs_by_table(options, problems, OURS, options.seeds).items()
    }
    suite, columns = Mean.over_tables(ours.values()), range(len(options.shares))

    rows = [
        [name_of(t), f"{references[t]:.0f}", curves[peer][t].at(-1), *map(ours[t].at, columns)]
        for t in tables
    ]
    rows.append(
        ["Mean", "", Mean.over_tables(curves[peer].values()).at(-1), *map(suite.at, columns)]
    )
    header = [f"{OURS} in {share:g} of them" for share in options.shares]
    print_table(["Table", f"Seconds of {peer}", f"{peer} at {PEER_BUDGET}", *header], rows)
    share = first_reaching(options.shares, suite.values, target)
    if share is None:
        print(f"{OURS} does not reach {target:.3f} in {options.shares[-1]:g} of the time.")
    else:
        bound = " or more" if share == options.shares[0] else ""
        print(f"{OURS} reaches {target:.3f} in {share:.2f}: a saving of {1 / share:.2f}{bound}.")


def main(arguments=None):
    parts = {"peers": peers, "trainings": trainings, "seconds": seconds}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("part", choices=parts)
    add("tables", type=Path, help="The folder of the grids.")
    add("suite", choices=SUITES)
    add("--keep", type=Path, required=True, help="The folder of the peers' runs.")
    add("--table", action="append", help="Only the tables with this in their name. Repeat it.")
    add("--method", action="append", choices=PEERS, help="Only this peer. Repeat it.")
    add("--python", default=sys.executable, help="The Python that has cqr, smac or hebo.")
    add("--peers-file", type=Path, help="JSON: {table: {peer: {seeds, curve}}}, for `trainings`.")
    add("--seeds", type=int, default=20)
    add("--jobs", type=int, default=1, help="How many processes run at once.")
    add("--trainings", type=int, default=PEER_BUDGET, help="How far our runs go.")
    add("--shares", type=float, nargs="+", default=[0.25, 0.4, 0.6, 1], help="Of the peer's time.")
    add("--plot", type=Path, help="With `trainings`, also save a picture here.")
    add("--study", type=json.loads, default={}, help="Further keywords of Study, as JSON.")
    options = parser.parse_args(arguments)
    options.shares.sort()
    names = [n for n in SUITES[options.suite] if any(part in n for part in options.table or [n])]
    if not names:
        parser.error(f"--table matches none of {', '.join(SUITES[options.suite])}.")
    parts[options.part](options, [options.tables / f"{name}.csv.gz" for name in names])


if __name__ == "__main__":
    main()
