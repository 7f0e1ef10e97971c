"""Pictures of the experiments."""

from collections.abc import Sequence
from pathlib import Path

from archsift.benchmarks.harness import Row
from archsift.errors import import_extra


def plot_lines(
    path: Path, panels: dict[str, Sequence[Row]], x: str, y: dict[str, str], by: str
) -> None:
    """One panel a title, and one line for each value of `by`. `y` maps titles to columns."""
    figures = import_extra("matplotlib.figure", "bench", "A plot")
    columns = min(len(panels), 4)
    lines = -(-len(panels) // columns)
    figure = figures.Figure((max(4 * columns, 6.5), 3.4 * lines + 0.8), layout="constrained")
    names = list(dict.fromkeys(row[by] for rows in panels.values() for row in rows))
    handles = {}
    for place, (title, rows) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(lines, columns, place, title=title, xlabel=x, ylabel=y[title])
        for colour, name in enumerate(names):
            if points := [(r[x], r[y[title]], r[f"{y[title]}_se"]) for r in rows if r[by] == name]:
                xs, means, errors = zip(*points, strict=True)
                (handles[name],) = axes.plot(
                    xs, means, "." * (len(xs) < 9) + "-", color=f"C{colour}"
                )
                low = [mean - error for mean, error in zip(means, errors, strict=True)]
                high = [mean + error for mean, error in zip(means, errors, strict=True)]
                axes.fill_between(xs, low, high, color=f"C{colour}", alpha=0.15, linewidth=0)
        if x == "labels":
            axes.set_xscale("log")
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)
