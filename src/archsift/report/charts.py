"""What each of the report's charts shows."""

import collections
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from archsift.analysis.diagnostics import Analysis
from archsift.formatting import number, shortened
from archsift.report.plot import Axis, Plot, Point
from archsift.runners import Trial
from archsift.study.scoring import judged_curve

_MOST_CURVES, _MOST_STEPS = 100, 80
"""Curves in each state, and points on each curve. More make the page larger and harder to read."""
_FEWEST_TO_ZOOM = 20
"""With fewer scores, an outlier cannot be told from the spread, so the axis holds them all."""
_FEWEST_PREDICTIONS = 3
_NEAR_LIMIT = 3
"""A limit widens an axis if it is within this many times the range of the data. A further one
would squeeze the data."""
_DIGITS = 5
"""Of a score in a hint. `page.js` shows as many in the table."""
_ROW_HEIGHT = 24
_Curve = tuple[Trial, list[tuple[int, float]]]


def plots(analysis: Analysis) -> dict[str, Plot]:
    """The charts of trials that the study has data for, by name."""
    study, found = analysis.study, {}
    if results := analysis.complete:
        front = analysis.front
        limited = (limit.name for limit in analysis.snapshot.goal.limits)
        for name in dict.fromkeys([*study.settings.other_objectives, *limited]):
            measured = [trial for trial in results if name in trial.metrics]
            if name in study.settings.other_objectives and measured:
                found[f"front:{name}"] = _trade_off(analysis, name, measured, front)
            elif name != study.settings.metric and measured:
                found[f"limit:{name}"] = _trade_off(analysis, name, measured, [])
        found["progress"] = _progress(analysis, results)
    if curves := _finite_curves(analysis):
        found["curves"] = _curves(analysis, curves)
    if len(analysis.foreseen) >= _FEWEST_PREDICTIONS:
        found["predictions"] = _predictions(analysis)
    return found


def shares(analysis: Analysis) -> dict[str, Plot]:
    """The chart of the effects' shares, if they are known. The page draws them row by row."""
    effects = [effect for effect in reversed(analysis.effects) if effect.share is not None]
    if not effects:
        return {}
    x = Axis.over("share of the variation, in %", [0, 100])
    y = Axis("", -0.5, len(effects) - 0.5, names=[shortened(e.name, 30) for e in effects])
    plot = Plot("Which choices matter", x, y, _ROW_HEIGHT * len(effects))
    for row, effect in enumerate(effects):
        ends = [Point(100 * (end or 0), row) for end in (effect.low, effect.high)]
        plot.add_line("interval", "90% interval", ends)
        plot.add_dots("result", "estimate", [Point(100 * (effect.share or 0), row, effect.name)])
    plot.notes.append(analysis.effects_verdict)
    return {"effects": plot}


def score_axis(analysis: Analysis, scores: Sequence[float], kept: Iterable[float] = ()) -> Axis:
    """It leaves out a few collapsed runs, which would flatten the rest, but holds all of `kept`."""
    merits = sorted(analysis.sign * score for score in scores)
    poor, best = merits[len(merits) // 10], merits[-1]
    usual_range = best - poor
    has_outliers = merits[0] < poor - 2 * usual_range < poor
    worst = merits[0]
    if len(merits) > _FEWEST_TO_ZOOM and has_outliers:
        worst = poor - 1.25 * usual_range  # a gap sets the edge apart from real scores
    ends = [analysis.sign * worst, analysis.sign * best]
    return Axis.over(analysis.study.settings.score_name, [*ends, *kept])


def _progress(analysis: Analysis, results: list[Trial]) -> Plot:
    last = len(analysis.trials) - 1
    x = Axis.over("trial", [0, last], is_whole=True)
    y = score_axis(analysis, _scores(results), _scores(analysis.records))
    plot = Plot("Each result, in the order of the trials", x, y)
    _add_results(plot, analysis, results, lambda trial: trial.number)
    if records := [Point(trial.number, trial.value or 0) for trial in analysis.records]:
        plot.add_steps(
            "best", "best so far, without repeats", [*records, Point(last, records[-1].y)]
        )
    _add_limits(plot, analysis, analysis.study.settings.metric, plot.y)
    return plot


def _trade_off(analysis: Analysis, name: str, results: list[Trial], front: list[Trial]) -> Plot:
    settings = analysis.study.settings
    values, scores = [trial.metrics[name] for trial in results], _scores(results)
    x = Axis.over(name, [*values, *_near_bounds(analysis, name, values)])
    bounds = _near_bounds(analysis, settings.metric, scores)
    y = score_axis(analysis, scores, [*_scores(front), *bounds])
    plot = Plot(f"{settings.score_name} against {name}", x, y)
    _add_results(plot, analysis, results, lambda trial: trial.metrics[name])
    points = [_point(trial, trial.metrics[name]) for trial in front]
    # With three objectives, the front is a surface, and no line through it means anything.
    if points and len(settings.other_objectives) == 1:
        is_falling = settings.other_objectives[name] == "maximize"
        plot.add_steps("best", "on the front", sorted(points, reverse=is_falling))
    plot.add_dots("best", "on the front", points, 5.5)
    _add_limits(plot, analysis, name, plot.x)
    _add_limits(plot, analysis, settings.metric, plot.y)
    return plot


def _finite_curves(analysis: Analysis) -> list[_Curve]:
    curves = (
        (trial, judged_curve(trial, analysis.study.settings))
        for trial in analysis.trials
        if trial.state not in ("forgotten", "waiting")
    )
    return [(trial, curve) for trial, curve in curves if curve]


def _curves(analysis: Analysis, curves: list[_Curve]) -> Plot:
    best = analysis.best
    kinds = ("stopped", "short", "paused", "failed", "running", "complete", "best")
    by_kind: dict[str, list[_Curve]] = {kind: [] for kind in kinds}
    for trial, curve in curves:
        is_best = best and trial.number == best.number
        by_kind["best" if is_best else trial.state].append((trial, curve))
    drawn = [
        (kind, trial, _thinned(curve, _MOST_STEPS))
        for kind, of_kind in by_kind.items()
        for trial, curve in _thinned(of_kind, _MOST_CURVES)
    ]
    scores = [score for _, _, curve in drawn for _, score in curve]
    first = min(curve[0][0] for _, _, curve in drawn)
    x = Axis.over("step", [first, analysis.snapshot.full], is_whole=True)
    # Stopped trainings end low, and they are what this chart is about.
    last_scores = [curve[-1][1] for _, _, curve in drawn]
    typical = [float(np.quantile(last_scores, q, method="nearest")) for q in (0.05, 0.95)]
    plot = Plot("Learning curves", x, score_axis(analysis, scores, typical))
    ends = collections.defaultdict(list)
    for kind, trial, curve in drawn:
        step, score = curve[-1]
        hint = f"trial {trial.number}, {trial.state}: {number(score, _DIGITS)} at step {step}"
        end = Point(step, score, hint, trial.number)
        label = f"the winner, trial {trial.number}" if kind == "best" else kind
        plot.add_line(kind, label, [*(Point(*report) for report in curve[:-1]), end])
        ends[kind, label].append(end)
    for (kind, label), points in ends.items():
        plot.add_dots(kind, label, points, 3)
    if len(drawn) < len(curves):
        plot.notes.append(
            f"{len(drawn):,} of the {len(curves):,} curves are drawn: up to {_MOST_CURVES} in "
            "each state, spread evenly over the search."
        )
    if any(len(curve) > _MOST_STEPS for _, curve in curves):
        plot.notes.append(f"A long curve is drawn through {_MOST_STEPS} of its reports.")
    plot.note_beyond(scores)
    return plot


def _predictions(analysis: Analysis) -> Plot:
    trials, metric = analysis.foreseen, analysis.study.settings.score_name
    y = score_axis(analysis, _scores(trials))
    # The axes overlap, so that the line of perfect predictions is in view.
    predicted = [trial.predicted or 0 for trial in trials]
    x = Axis.over(f"predicted {metric}", [*predicted, *filter(y.holds, _scores(trials))])
    plot = Plot("Results against predictions", x, y)
    plot.add_dots("result", "result", [_point(trial, trial.predicted or 0) for trial in trials])
    low, high = max(x.low, y.low), min(x.high, y.high)
    # The line bends where only one axis is logarithmic.
    values = (np.geomspace(low, high, 40) if low > 0 else np.linspace(low, high, 40)).tolist()
    plot.add_line("guide", "as predicted", [Point(value, value) for value in values])
    plot.note_beyond(_scores(trials))
    plot.notes += filter(None, [analysis.prediction_caution])
    return plot


def _add_results(
    plot: Plot, analysis: Analysis, results: list[Trial], x_of: Callable[[Trial], float]
) -> None:
    labels = {
        "past": "past a limit",
        "unjudged": "not measured",
        "result": "result",
        "repeat": "confirmation",
    }
    points = collections.defaultdict(list)
    for trial in results:
        within = "repeat" if trial.origin in ("confirming", "remeasuring") else "result"
        kind = {True: within, False: "past", None: "unjudged"}[analysis.study.meets_limits(trial)]
        points[kind].append(_point(trial, x_of(trial)))
    for kind, label in labels.items():
        plot.add_dots(kind, label, points[kind])
    baseline = {trial.number for trial in analysis.snapshot.baseline_trials}
    rings = [_point(trial, x_of(trial)) for trial in results if trial.number in baseline]
    plot.add_dots("baseline", "baseline", rings, 8)
    plot.note_beyond(_scores(results))


def _add_limits(plot: Plot, analysis: Analysis, name: str | None, axis: Axis) -> None:
    for limit in analysis.snapshot.goal.limits:
        if limit.name == name:
            plot.add_limit(limit.text, axis, limit.bound, is_upper=limit.sign > 0)


def _near_bounds(analysis: Analysis, name: str | None, values: list[float]) -> list[float]:
    low, high = min(values), max(values)
    reach = _NEAR_LIMIT * (high - low) or math.inf
    bounds = (limit.bound for limit in analysis.snapshot.goal.limits if limit.name == name)
    return [bound for bound in bounds if low - reach <= bound <= high + reach]


def _point(trial: Trial, x: float) -> Point:
    mean = f", the mean of {trial.runs} runs" if trial.runs > 1 else ""
    hint = (
        f"trial {trial.number}: {number(trial.value, _DIGITS)}{mean}\n{shortened(trial.arch, 100)}"
    )
    return Point(x, trial.value or 0, hint, trial.number)


def _scores(trials: Iterable[Trial]) -> list[float]:
    return [trial.value or 0 for trial in trials]


def _thinned[Item](items: list[Item], most: int) -> list[Item]:
    """At most `most` of the items, evenly spaced, with the first and the last."""
    if len(items) <= most:
        return items
    return [items[round(place)] for place in np.linspace(0, len(items) - 1, most).tolist()]
