"""The manual's search table and pictures, from the curves that search.sh wrote to a folder."""

import csv
import sys
from pathlib import Path

from scipy.stats import gmean

from archsift.benchmarks.plots import plot_lines

PEERS = ("random", "local", "evolution", "optuna-tpe", "optuna-gp")
FIGURES = Path(__file__).parents[1] / "docs" / "figures"


def read(file):
    with file.open() as lines:
        return [
            {name: value if name == "method" else float(value) for name, value in row.items()}
            for row in csv.DictReader(lines)
        ]


curves = {file.stem: read(file) for file in sorted(Path(sys.argv[1]).glob("*.csv"))}
savings = []
for name, rows in curves.items():
    last = {row["method"]: row for row in rows if row["trainings"] == 100}
    bar = max(last[peer]["signal"] for peer in PEERS)
    ours = [row for row in rows if row["method"] == "guided"]
    needed = min(row["trainings"] for row in ours if row["signal"] >= bar)
    savings.append(100 / needed)
    cells = [ours[49], last["guided"], *(last[peer] for peer in PEERS)]
    shown = " | ".join(f"{row['signal']:.2f} ({row['judged']:.2f})" for row in cells)
    print(f"| `{name}` | {shown} | {needed:.0f} | {savings[-1]:.1f} |")
print(f"geometric mean: {gmean(savings):.2f}")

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
for file, names in (
    ("search", list(panels)),
    ("headline", ["nasbench101", "nasbench201_cifar100", "nasbench_macro"]),
):
    chosen = {name: panels[name] for name in names}
    plot_lines(
        FIGURES / f"{file}.png", chosen, "trainings", dict.fromkeys(chosen, "best score"), "method"
    )
