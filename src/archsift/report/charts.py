"""The report's charts, as data for plotly.js."""

import html
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from archsift.runners import Trial
from archsift.study.analysis import Analysis

Figure = dict[str, Any]
Reader = Callable[[Trial], Any]
_BLUE, _ORANGE, _GREY, _PALE = "#2f6fdb", "#e07b12", "#9aa3af", "#c4b5e6"


def figures(analysis: Analysis, metric: str) -> dict[str, Figure]:
    found = {"progress": _progress(analysis, metric)} if analysis.complete else {}
    if len(analysis.foreseen) > 2:
        found["foresight"] = _foresight(analysis, metric)
    for index, other in enumerate(analysis.study.settings.other_objectives if found else ()):
        found[f"front{index}"] = _front(analysis, metric, other)
    return found


def _progress(analysis: Analysis, metric: str) -> Figure:
    records, last = analysis.records, len(analysis.trials) - 1
    line = {
        "x": [trial.number for trial in records] + [last],
        "y": [trial.value for trial in records + records[-1:]],
        "name": "best so far",
        "mode": "lines",
        "hoverinfo": "skip",
        "line": {"shape": "hv", "color": _ORANGE, "width": 2.5},
    }
    figure = _figure([*_trial_points(analysis, lambda trial: trial.number), line], "trial", metric)
    figure["layout"]["xaxis"] |= {"dtick": 1} if last < 12 else {}
    return _zoomed(figure, analysis)


def _zoomed(figure: Figure, analysis: Analysis) -> Figure:
    """A few collapsed runs would flatten everything else."""
    merits = np.array([analysis.sign * (trial.value or 0) for trial in analysis.complete])
    low, top = np.quantile(merits, 0.1), merits.max()
    if analysis.study.settings.other_objectives:
        low = min([low, *(analysis.sign * (trial.value or 0) for trial in analysis.study.front)])
    if len(merits) > 20 and merits.min() < low - 2 * (top - low) < low:
        ends = analysis.sign * np.array([low - (top - low), top + (top - low) / 8])
        figure["layout"]["yaxis"]["range"] = sorted(ends.tolist())
        figure["hidden"] = int((merits < low - (top - low)).sum())
    return figure


def _foresight(analysis: Analysis, metric: str) -> Figure:
    predicted = [trial.predicted or 0 for trial in analysis.foreseen]
    ends = [min(predicted), max(predicted)]
    line = {"x": ends, "y": ends, "name": "as predicted", "mode": "lines", "hoverinfo": "skip"}
    points = _points(analysis.foreseen, lambda trial: trial.predicted, "trials", _BLUE)
    traces = [points, line | {"line": {"color": _GREY, "dash": "dot"}}]
    return _figure(traces, f"predicted {metric}, before training", f"measured {metric}")


def _front(analysis: Analysis, metric: str, other: str) -> Figure:
    def read(trial: Trial) -> Any:
        return trial.metrics.get(other)

    front = _points(analysis.study.front, read, "on the front", _ORANGE)
    front["marker"] |= {"size": 11, "opacity": 1}
    figure = _figure([*_trial_points(analysis, read), front], other, metric)
    return _zoomed(figure, analysis)


def _trial_points(analysis: Analysis, x: Reader) -> list[Figure]:
    styles = {
        True: ("trials", _BLUE),
        False: ("past a limit", _GREY),
        None: ("not measured", _PALE),
    }
    groups: dict[bool | None, list[Trial]] = {verdict: [] for verdict in styles}
    for trial in analysis.complete:
        groups[analysis.study.meets_limits(trial)].append(trial)
    return [_points(trials, x, *styles[verdict]) for verdict, trials in groups.items() if trials]


def _points(trials: Sequence[Trial], x: Reader, name: str, colour: str) -> Figure:
    is_crowded = len(trials) > 300
    return {
        "x": [x(trial) for trial in trials],
        "y": [trial.value for trial in trials],
        # Plotly reads tags in its labels.
        "text": [f"trial {t.number}<br>{html.escape(t.arch[:120], quote=False)}" for t in trials],
        "hovertemplate": "%{y}<br>%{text}<extra></extra>",
        "name": name,
        "mode": "markers",
        "marker": {
            "color": colour,
            "size": 4 if is_crowded else 8,
            "opacity": 0.5 if is_crowded else 0.75,
        },
    }


def _figure(traces: list[Figure], x: str, y: str) -> Figure:
    axis = {"gridcolor": "#eceff3", "zeroline": False, "automargin": True}
    layout = {
        "xaxis": axis | {"title": {"text": html.escape(x, quote=False), "standoff": 10}},
        "yaxis": axis | {"title": {"text": html.escape(y, quote=False), "standoff": 10}},
        "margin": {"l": 50, "r": 10, "t": 30, "b": 45},
        "legend": {"orientation": "h", "x": 0, "y": 1.1},
        "font": {"family": "system-ui, sans-serif", "color": "#39424e"},
        "height": 360,
    }
    return {"data": traces, "layout": layout, "hidden": 0}
