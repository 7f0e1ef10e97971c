"""A trial's state and score, as they follow from its entry and the study's present goal."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from archsift.errors import did_you_mean, quoted
from archsift.runners import Cause, Outcome
from archsift.runners.trial import UNNAMED, Metrics, State
from archsift.study.record import Entry
from archsift.study.settings import Settings
from archsift.tables.sheets import fold

# A training that takes its machine down every time is at fault after all.
_MOST_LOSSES = 5


class Verdict(NamedTuple):
    state: State
    metrics: Metrics
    cause: Cause | None = None
    reason: str | None = None


def judge(entry: Entry, settings: Settings, measured: Sequence[str], bare_name: str) -> Verdict:
    """`measured` are the goal's metrics beside the score. A bare number counts as `bare_name`."""
    outcome, score = entry.outcome, settings.metric or UNNAMED
    if outcome is None:
        state: State = "running" if entry.is_running else "waiting"
        return Verdict("forgotten" if entry.is_forgotten else state, {})
    names = [score, *measured]
    amended = respelled(named(entry.amendments, bare_name), names)
    reported = respelled(named(outcome.metrics, bare_name), names)
    if settings.score == "best" and score in reported:
        extremes = outcome.highest if settings.direction == "maximize" else outcome.lowest
        best = respelled(named(extremes, bare_name), names).get(score, reported[score])
        reported = reported | {score: best}
    metrics = reported | respelled(amended, list(reported))
    if entry.is_forgotten:
        return Verdict("forgotten", metrics)
    if score in amended:
        return Verdict("complete", metrics)
    if outcome.cause == Cause.STOPPED or (
        outcome.cause == Cause.LOST and entry.times_lost < _MOST_LOSSES
    ):
        return Verdict("waiting", {})
    if outcome.cause:
        return Verdict("failed", metrics, outcome.cause, outcome.message)
    # A limit that came after the training began does not fail it.
    for name in (score, *(name for name in measured if name in entry.required)):
        if name not in metrics:
            return Verdict("failed", metrics, Cause.UNREPORTED, _unreported(name, outcome))
        if not math.isfinite(metrics[name]):
            reason = f"{name or 'The result'} was {metrics[name]}."
            return Verdict("failed", metrics, Cause.NOT_FINITE, reason)
    return Verdict("complete", metrics)


def named(metrics: Metrics, name: str) -> Metrics:
    """With a bare number under `name`."""
    return {own or name: value for own, value in metrics.items()} if UNNAMED in metrics else metrics


def respelled(metrics: Metrics, names: Sequence[str]) -> Metrics:
    """A metric that is one of `names` but for its letter case takes that name."""
    missing = {fold(name): name for name in names if name not in metrics}
    if not missing:
        return metrics
    return {
        name if name in names else missing.pop(fold(name), name): value
        for name, value in metrics.items()
    }


def _unreported(name: str, outcome: Outcome) -> str:
    for own, line in outcome.unreadable.items():
        if fold(own) == fold(name):
            return (
                f"The last mention of {name!r} cannot be read for certain: {quoted(line)}. "
                f"Print it alone, as {name}=0.93, or call archsift.log."
            )
    metrics = [*outcome.metrics, *outcome.unreadable]
    seen = quoted(", ".join(metrics), 1000)
    if name == UNNAMED and metrics:
        return f"Say which of {seen} is the score, with metric= or --metric."
    if name == UNNAMED:
        return "A result must be a number or a dict of numbers."
    gave = f"It gave {seen}. {did_you_mean(name, metrics)}" if metrics else ""
    return (
        f"No number was reported for {name!r}. {gave}"
        f"Report it as {name}=0.93, with no unit or comma."
    )
