"""A study as one HTML file that works offline, and its charts as figures for a notebook."""

import os
from pathlib import Path

from archsift.analysis.diagnostics import Analysis
from archsift.errors import InputError
from archsift.report import charts, page
from archsift.report.drawing import drawings
from archsift.report.figure import Figure
from archsift.study import Study

__all__ = ["Figure", "figures", "write_report"]


def write_report(
    study: Study, path: str | os.PathLike[str] | None = None, *, logs: bool = False
) -> Path:
    """Write a study as one HTML file that works offline.

    Args:
        study: The study. Its search may still be running.
        path: The file to write. By default it is `report.html` in the study's folder.
        logs: Whether to embed each failure's message and the end of its log. Either may hold a
            secret, so by default the page gives only the cause and a link to the log.

    Returns:
        The file.

    Raises:
        InputError: If the study has no folder and no path is given, or the path is a folder.

    Example:
        archsift.report.write_report(study, "report.html")
    """
    if path is None and study.path is None:
        raise InputError("A study in memory has no folder. Give the report a path.")
    file = Path(path or Path(study.path or "", "report.html"))
    if file.is_dir():
        raise InputError(f"{file} is a folder. Give the report a file, such as {file}/report.html.")
    file.parent.mkdir(parents=True, exist_ok=True)
    text = page.render(Analysis(study), file.parent, logs)
    # A browser that reloads meanwhile never sees half a page.
    partial = file.with_name(f".{file.name}.{os.getpid()}")
    partial.write_text(text, "utf-8", errors="replace")
    return partial.replace(file)


def figures(study: Study) -> dict[str, Figure]:
    """The report's charts, as figures that show in a notebook and can be saved as SVG.

    Args:
        study: The study to draw.

    Returns:
        Those that the study has data for, of "progress", "curves", "predictions", "effects",
        "front:NAME" for each further objective, "limit:NAME" for each other number with a limit,
        and "architecture" or "architecture:NAME" for each cell, chain or repeat of the winner.

    Example:
        archsift.report.figures(study)["progress"].save("progress.svg")
    """
    analysis = Analysis(study)
    plots = charts.plots(analysis) | charts.shares(analysis)
    found = {name: Figure.of_plot(plot) for name, plot in plots.items()}
    if best := analysis.best:
        for drawing in drawings(study.space, best.config):
            name = f"architecture:{drawing.title}" if drawing.title else "architecture"
            found[name] = Figure.of_drawing(drawing)
    return found
