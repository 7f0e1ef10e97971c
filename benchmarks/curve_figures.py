"""The early-stopping table and picture, from the files that curves.sh wrote for one suite."""

import argparse
import csv
import json
import math
import statistics
import sys
from pathlib import Path

from printing import print_table, shown

from archsift.benchmarks.plots import plot_lines
from archsift.benchmarks.problems.curves import OURS

PEER_BUDGET = 20
LABELS = {
    "full": "archsift, full",
    "stopping": "archsift, stopping",
    "resumable": "archsift, resumable",
    "tpe": "TPE, full",
    "tpe+median": "TPE + median",
    "tpe+asha": "TPE + ASHA",
    "tpe+hyperband": "TPE + Hyperband",
    "one-step": "one step, then 10",
    "cqr": "CQR + ASHA",
}


def read_results(folder, peers_file=None):
    """{table: {method: {budget: (mean, standard error)}}}. The folder's own runs come first."""
    tables = {}
    for file in sorted(folder.glob("*.*.csv")):
        methods = tables.setdefault(file.name.rsplit(".", 2)[0], {})
        for row in csv.DictReader(file.read_text().splitlines()):
            result = float(row["log_rank"]), float(row["log_rank_se"])
            methods.setdefault(row["method"], {})[int(row["budget"])] = result
    stored = json.loads(peers_file.read_text()) if peers_file else {}
    for table, methods in tables.items():
        for method, entry in stored.get(table, {}).items():
            # The file has means only, so these curves are drawn without a band.
            curve = {budget: (mean, 0.0) for budget, mean in enumerate(entry["curve"], 1)}
            methods.setdefault(method, curve)
    return tables


def suite_means(tables):
    """{method: {budget: (mean, standard error)}}, of what has been run on every table."""
    means = {}
    for method, budgets in next(iter(tables.values())).items():
        for budget in sorted(budgets):
            results = [methods.get(method, {}).get(budget) for methods in tables.values()]
            if all(results):
                values, errors = zip(*results, strict=True)
                mean = statistics.fmean(values), math.hypot(*errors) / len(errors)
                means.setdefault(method, {})[budget] = mean
    return means


def best_peer(means):
    """The peer that is best at its budget, and its mean there: the target."""
    finals = {
        method: curve[PEER_BUDGET][0]
        for method, curve in means.items()
        if method not in OURS and PEER_BUDGET in curve
    }
    return min(finals.items(), key=lambda final: final[1], default=None)


def needed(curve, target):
    """The smallest of the budgets that were run that reaches the target, or None."""
    return min((budget for budget, (mean, _) in curve.items() if mean <= target), default=None)


def against_full(methods, method):
    """One table's log rank less that of our full trainings. Below 0 is a gain."""
    results = [methods.get(name, {}).get(PEER_BUDGET) for name in (method, "full")]
    return results[0][0] - results[1][0] if all(results) else None


def print_summary(tables, means):
    ours = [method for method in OURS if method in means]
    budgets = sorted({PEER_BUDGET, *(budget for method in ours for budget in means[method])})
    print_table(
        [f"Log rank over {len(tables)} tables", *(f"At {budget}" for budget in budgets)],
        [
            [LABELS.get(method, method), *(shown(curve.get(budget)) for budget in budgets)]
            for method, curve in means.items()
        ],
    )
    if partial := {method for methods in tables.values() for method in methods} - set(means):
        print(f"Left out, since not run on every table: {', '.join(sorted(partial))}.\n")
    if peer := best_peer(means):
        print(f"Target: {peer[1]:.3f}, which {peer[0]} has at {PEER_BUDGET}.")
        for method in ours:
            budget = needed(means[method], peer[1]) or f"over {max(means[method])}"
            print(f"{method} needs {budget} trainings' worth.")
        print()
    early = [method for method in ours if method != "full"]
    rows = []
    for table, methods in tables.items():
        gaps = [against_full(methods, method) for method in early]
        full = shown(methods.get("full", {}).get(PEER_BUDGET))
        rows.append([f"`{table}`", full, *("" if gap is None else f"{gap:+.2f}" for gap in gaps)])
    print_table([f"At {PEER_BUDGET}", "full", *(f"{method} - full" for method in early)], rows)


def draw(means, path, title):
    x, y = "compute, in full trainings", "log rank (lower is better)"
    rows = [
        {"method": label, x: budget, y: mean, f"{y}_se": error}
        for method, label in LABELS.items()
        for budget, (mean, error) in means.get(method, {}).items()
    ]
    plot_lines(path, {title: rows}, x, {title: y}, by="method")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="OUT/SUITE of curves.sh")
    parser.add_argument(
        "--peers", type=Path, help='JSON: {table: {peer: {"curve": [mean at 1, at 2, ...]}}}'
    )
    parser.add_argument("--figure", type=Path, default="curves.png", help="where to save it")
    arguments = parser.parse_args()
    tables = read_results(arguments.folder, arguments.peers)
    if not tables:
        sys.exit(f"{arguments.folder} has no results. Run benchmarks/curves.sh first.")
    means = suite_means(tables)
    print_summary(tables, means)
    draw(means, arguments.figure, f"Mean over {len(tables)} tables of learning curves")


if __name__ == "__main__":
    main()
