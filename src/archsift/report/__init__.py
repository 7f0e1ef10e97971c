"""A study as one HTML file that works offline."""

import datetime
import os
import shlex
from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from archsift.errors import InputError
from archsift.report import charts
from archsift.report.drawing import drawings
from archsift.spaces.flat import fields_of, flatten, has_network
from archsift.study import Study
from archsift.study.analysis import Analysis

_MOST_METRICS = 6


def write_report(study: Study, path: str | os.PathLike[str] | None = None) -> Path:
    """By default to `report.html` in the study's folder."""
    if path is None and study.path is None:
        raise InputError("A study in memory has no folder. Give the report a path.")
    file = Path(path or Path(study.path or "", "report.html"))
    analysis, best, space = Analysis(study), study.nearest, study.space
    metric, settings = study.settings.metric or "value", study.settings
    reported = (name for trial in analysis.trials for name in trial.metrics)
    others = dict.fromkeys([*settings.other_objectives, *study.required_metrics, *reported])
    chosen = flatten(space, space.parse([best.arch]))[0] if best else {}
    choices = {name for name, field in fields_of(space).items() if field.choice}
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("archsift.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = _number
    page = environment.get_template("page.html").render(
        study=study,
        settings=settings,
        analysis=analysis,
        name=study.path.name if study.path else "search",
        run=shlex.quote(os.path.relpath(study.path)) if study.path else "RUN",
        metric=metric,
        others=[name for name in others if name != metric][:_MOST_METRICS],
        best=best,
        choices={name: value for name, value in chosen.items() if name in choices},
        drawings=drawings(space, best.arch) if best else [],
        is_network=has_network(space),
        interrupted={trial.number for trial in study.interrupted},
        charts=charts.figures(analysis, metric),
        plotly=get_plotlyjs(),
        written=datetime.datetime.now(),
    )
    # A browser that reloads meanwhile never sees half a page.
    partial = file.with_name(f".{file.name}.{os.getpid()}")
    partial.write_text(page, "utf-8")
    return partial.replace(file)


def _number(value: float | None, digits: int = 5) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.{digits}g}"
