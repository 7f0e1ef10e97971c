"""The manual's search table and a picture, from the curves that search.sh wrote to a folder."""

import csv
import json
import sys
from pathlib import Path

from scipy.stats import gmean

from archsift.benchmarks.plots import plot_lines
from archsift.benchmarks.problems.search import savings

PEERS = ("random", "local", "evolution", "optuna-tpe", "optuna-gp")
FOLDER = Path(sys.argv[1])


def read(file):
    with file.open() as lines:
        return [
            {name: value if name == "method" else json.loads(value) for name, value in row.items()}
            for row in csv.DictReader(lines)
        ]


curves = {file.stem: read(file) for file in sorted(FOLDER.glob("*.csv"))}
all_savings = []
for name, rows in curves.items():
    last = {row["method"]: row for row in savings(rows)}
    ours, halfway = last["guided"], [row for row in rows if row["method"] == "guided"][49]
    # A peer that has two forms counts by its better one.
    best = {
        peer: max(
            last[peer], last.get(f"{peer}-distinct", last[peer]), key=lambda row: row["signal"]
        )
        for peer in PEERS
    }
    cells = [halfway, ours, *best.values()]
    shown = " | ".join(f"{row['signal']:.2f} ({row['judged']:.2f})" for row in cells)
    print(f"| `{name}` | {shown} | {ours['needed']:.0f} | {ours['saving']:.1f} |")
    all_savings.append(ours["saving"])
    kept = {row["method"]: peer for peer, row in best.items()} | {"guided": "guided"}
    rows[:] = [row | {"method": kept[row["method"]]} for row in rows if row["method"] in kept]
print(f"geometric mean: {gmean(all_savings):.2f}")

renamed = {"guided": "archsift", "local": "local search", "evolution": "regularized evolution"}
panels = {
    name: [
        row
        | {
            "method": renamed.get(row["method"], row["method"]),
            "best score": row["signal"],
            "best score_se": row["signal_se"],
        }
        for row in rows
        if 12 <= row["trainings"] <= 100
    ]
    for name, rows in curves.items()
}
plot_lines(
    FOLDER / "search.png", panels, "trainings", dict.fromkeys(panels, "best score"), "method"
)
