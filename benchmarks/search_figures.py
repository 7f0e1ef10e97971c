"""The manual's search table and pictures, from the curves that search.sh wrote to a folder."""

import csv
import sys
from pathlib import Path

from scipy.stats import gmean

from archsift.benchmarks.plots import plot_lines
from archsift.benchmarks.search_experiment import savings

FIGURES = Path(__file__).parents[1] / "docs" / "figures"


def read(file):
    with file.open() as lines:
        return [
            {name: value if name == "method" else float(value) for name, value in row.items()}
            for row in csv.DictReader(lines)
        ]


curves = {file.stem: read(file) for file in sorted(Path(sys.argv[1]).glob("*.csv"))}
all_savings = []
for name, rows in curves.items():
    last = {row["method"]: row for row in savings(rows)}
    ours, halfway = last["guided"], [row for row in rows if row["method"] == "guided"][49]
    evolution = max(last["evolution"], last["evolution-distinct"], key=lambda row: row["signal"])
    cells = [halfway, ours, last["random"], last["local"], evolution]
    cells += [last["optuna-tpe"], last["optuna-gp"]]
    shown = " | ".join(f"{row['signal']:.2f} ({row['judged']:.2f})" for row in cells)
    print(f"| `{name}` | {shown} | {ours['needed']:.0f} | {ours['saving']:.1f} |")
    all_savings.append(ours["saving"])
    # The pictures show the better of the two evolutions.
    worse = "evolution" if evolution is last["evolution-distinct"] else "evolution-distinct"
    rows[:] = [row for row in rows if row["method"] != worse]
print(f"geometric mean: {gmean(all_savings):.2f}")

renamed = {
    "guided": "archsift",
    "local": "local search",
}
renamed |= dict.fromkeys(["evolution", "evolution-distinct"], "regularized evolution")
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
