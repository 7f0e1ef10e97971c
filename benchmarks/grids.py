"""Search on a suite of grids, beside the peers. Results are log ranks, so 0 is the best row.

    python benchmarks/grids.py peers TABLES check --keep KEEP --method optuna-tpe
    python benchmarks/grids.py trainings TABLES check --keep KEEP
    python benchmarks/grids.py seconds TABLES check --keep KEEP

`peers` runs a peer and keeps its runs. The other two run archsift, and compare it with every peer
that has runs on all the tables. Choose methods and settings on the tuning suite alone.
"""

import argparse
import functools
import itertools
import json
import sys
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from curve_figures import print_table, shown

from archsift.benchmarks import grid_experiment
from archsift.benchmarks.grid_table import open_grid
from archsift.benchmarks.peers import PEERS
from archsift.benchmarks.piped_peer import piped_search
from archsift.benchmarks.plots import plot_lines
from archsift.benchmarks.runs import kept, quiet_on_one_thread

SUITES = {
    "tuning": [
        *("fcnet_protein", "fcnet_naval", "hpobench_vehicle", "hpobench_phoneme"),
        *("graph_cora", "graph_arxiv", "transnas_macro_scene", "transnas_macro_segment"),
    ],
    "check": [
        *("hpobench_car", "hpobench_kc1", "graph_computers", "graph_citeseer"),
        *("transnas_macro_object", "transnas_macro_autoencoder"),
    ],
}
OURS = "archsift"
RESULT = "log10 of the winner's rank"
PIPED = ["cqr", "smac", "hebo"]
PEER_BUDGET = 100
CHECKPOINTS = [25, 33, 50, 100]
NAMES_IN_A_PEERS_FILE = {"gp": "optuna-gp", "tpe": "optuna-tpe"}


class Mean(NamedTuple):
    """Log ranks at several costs, averaged over seeds. Unknown errors are 0."""

    values: np.ndarray
    errors: np.ndarray
    seeds: int

    @classmethod
    def over_seeds(cls, runs):
        runs = np.array(runs)
        spread = runs.std(0, ddof=1) if len(runs) > 1 else np.zeros(runs.shape[1])
        return cls(runs.mean(0), spread / np.sqrt(len(runs)), len(runs))

    @classmethod
    def over_tables(cls, means):
        values, errors, seeds = zip(*means, strict=True)
        return cls(np.mean(values, 0), np.linalg.norm(errors, axis=0) / len(errors), min(seeds))

    def at(self, index):
        return shown((self.values[index], self.errors[index]))


def name_of(table):
    return table.name.removesuffix(".csv.gz")


def each_run(options, tables, run):
    """{table: [run(table, seed) for each seed]}. Seeds go outermost, so a part is usable too."""
    tasks = list(itertools.product(range(options.seeds), tables))
    results = joblib.Parallel(options.jobs)(joblib.delayed(run)(t, seed) for seed, t in tasks)
    return {table: results[index :: len(tables)] for index, table in enumerate(tables)}


def peer_file(options, table, method, seed):
    return options.keep / f"{name_of(table)}-{method}-{PEER_BUDGET}-{seed}.json"


def run_peer(options, method, table, seed):
    def run():
        grid = open_grid(table)
        oracle = grid.oracle(PEER_BUDGET, seed)
        command = [options.python, str(Path(__file__).with_name("ask_tell.py")), method]
        search = PEERS.get(method) or functools.partial(piped_search, command, grid)
        with quiet_on_one_thread():
            return oracle.record(lambda: search(oracle, seed))

    kept(peer_file(options, table, method, seed), run)


def kept_runs(options, tables):
    """{peer: {table: its runs}}, of the peers that have a run on every table."""
    found = {}
    for method in options.method or [*PEERS, *PIPED]:
        runs = {}
        for table in tables:
            files = sorted(options.keep.glob(peer_file(options, table, method, "*").name))
            runs[table] = [json.loads(file.read_text()) for file in files]
        if all(runs.values()):
            found[method] = runs
    return found


def mean_curves(runs_by_table):
    return {
        table: Mean.over_seeds([open_grid(table).log_ranks[run["leaders"]] for run in runs])
        for table, runs in runs_by_table.items()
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


def run_ours(options, table, seed):
    grid = open_grid(table)
    study = grid_experiment.new_study(grid, seed, **options.study)
    return grid_experiment.search(grid, study, options.trainings)


def run_ours_timed(options, references, table, seed):
    grid, results = open_grid(table), []
    for share in options.shares:
        study = grid_experiment.new_study(grid, seed, **options.study)
        rows = grid_experiment.timed_search(grid, study, share * references[table])
        results.append(grid_experiment.best_log_rank(grid, rows))
    return results


def peers(options, tables):
    for method in options.method or ["random", "optuna-tpe"]:
        each_run(options, tables, functools.partial(run_peer, options, method))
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
    runs = each_run(options, tables, functools.partial(run_ours, options))
    ours = mean_curves(runs)
    print_suite({OURS: ours} | curves)
    if options.plot:
        plot_suite(options.plot, f"The {options.suite} grids", {OURS: ours} | curves)

    peer, target = best_peer({name: Mean.over_tables(own.values()) for name, own in curves.items()})
    print(f"Target: {target:.3f}, which {peer} has at {PEER_BUDGET}.")
    if len(reached := np.flatnonzero(Mean.over_tables(ours.values()).values <= target) + 1):
        print(f"{OURS} needs {reached[0]} trainings: a saving of {PEER_BUDGET / reached[0]:.2f}.")
    else:
        print(f"{OURS} does not reach it in {options.trainings} trainings.")
    milliseconds = np.mean([run["proposal_ms"] for own in runs.values() for run in own])
    print(f"It takes {milliseconds:.0f} ms a proposal.\n")

    rows, shown_at = (
        [],
        sorted({n for n in [33, 50] if n < options.trainings} | {options.trainings}),
    )
    for table, mean in ours.items():
        peer, target = best_peer({name: own[table] for name, own in curves.items()})
        cells = [peer, curves[peer][table].at(-1), f"{mean.values[-1] - target:+.2f}"]
        rows.append([name_of(table), *(mean.at(n - 1) for n in shown_at), *cells])
    header = [f"{OURS} at {n}" for n in shown_at]
    print_table(["Table", *header, "Best peer", f"Peer at {PEER_BUDGET}", "Behind by"], rows)


def mean_seconds(table, runs):
    return float(np.mean([open_grid(table).seconds[run["rows"]].sum() for run in runs]))


def seconds(options, tables):
    tables = [table for table in tables if open_grid(table).seconds is not None]
    if not (runs := kept_runs(options, tables)):
        sys.exit(f"The peers' seconds come from their runs in {options.keep}. Run `peers` first.")
    curves = {method: mean_curves(own) for method, own in runs.items()}
    peer, target = best_peer({name: Mean.over_tables(own.values()) for name, own in curves.items()})
    references = {table: mean_seconds(table, runs[peer][table]) for table in tables}
    results = each_run(options, tables, functools.partial(run_ours_timed, options, references))
    ours = {table: Mean.over_seeds(own) for table, own in results.items()}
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
    share = grid_experiment.first_reaching(options.shares, suite.values, target)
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
    add("--method", action="append", choices=[*PEERS, *PIPED], help="Only this peer. Repeat it.")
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
