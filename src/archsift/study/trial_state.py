"""A trial's state and score, as they follow from its entry and the study's present goal."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from archsift.errors import did_you_mean, quoted
from archsift.runners import Cause, Outcome
from archsift.runners.trial import UNNAMED, Metrics, State
from archsift.study.metric_names import named, respelled
from archsift.study.scoring import means_of
from archsift.study.settings import Settings
from archsift.study.storage.record import Entry
from archsift.study.trial_steps import NO_PROGRESS, TrialSteps
from archsift.tables.sheets import fold

# A training that takes its machine down every time is at fault after all.
_MOST_LOSSES = 5


class Status(NamedTuple):
    state: State
    metrics: Metrics
    cause: Cause | None = None
    reason: str | None = None


def status_of(
    entry: Entry,
    settings: Settings,
    measured: Sequence[str],
    bare_name: str,
    progress: TrialSteps = NO_PROGRESS,
) -> Status:
    """`measured` are the goal's metrics beside the score. A bare number counts as `bare_name`."""
    outcome, score = entry.outcome, settings.metric or UNNAMED
    so_far = {name: value for _, point in progress.points for name, value in point.items()}
    means = means_of(progress.points) if settings.score == "mean" else {}
    so_far |= means
    if outcome is None:
        state: State = "running" if entry.is_running else "waiting"
        return Status("forgotten" if entry.is_forgotten else state, so_far)
    names = [score, *measured]
    amended = respelled(named(entry.amendments, bare_name), names)
    reported = respelled(named(outcome.metrics, bare_name), names)
    # What it printed after it was told to stop was not judged.
    if outcome.cause in (Cause.PRUNED, Cause.INTERRUPTED):
        reported = so_far
    elif progress.is_finished and progress.step == entry.stretch.step:
        reported = so_far | reported  # it had ended itself at its last pause
    if not outcome.cause and settings.score == "best" and score in reported:
        reported = reported | {
            score: _best(reported[score], outcome, progress, settings, bare_name)
        }
    if score in reported:
        reported = reported | means
    # An earlier stretch may have measured a cost. Its score, though, never stands in for the last.
    earlier = {n: v for n, v in so_far.items() if n != score and n not in outcome.unreadable}
    metrics = earlier | reported | respelled(amended, list(reported))
    if entry.is_forgotten:
        return Status("forgotten", metrics)
    if score in amended:
        status = Status("complete", metrics)
    else:
        status = _by_ending(entry, outcome, metrics, names, progress)
    if entry.length in (None, settings.steps):
        return status
    # Its schedule is not a full one, so it can neither win nor be continued to the end.
    as_short: dict[State, State] = {"complete": "short", "paused": "stopped"}
    return status._replace(state=as_short.get(status.state, status.state))


def _by_ending(
    entry: Entry, outcome: Outcome, metrics: Metrics, names: Sequence[str], progress: TrialSteps
) -> Status:
    may_run_again = outcome.cause == Cause.LOST and entry.times_lost < _MOST_LOSSES
    if outcome.cause == Cause.INTERRUPTED or may_run_again:
        return Status("waiting", {})
    if outcome.cause not in (None, Cause.PRUNED):
        return Status("failed", metrics, outcome.cause, outcome.message)
    if progress.fault:
        return Status("failed", metrics, Cause.STEPS, progress.fault)
    score, *measured = names
    is_at_end = not outcome.cause and (entry.stretch.until is None or progress.is_finished)
    # A limit that came after the training began does not fail it.
    required = [name for name in measured if name in entry.required] if is_at_end else []
    for name in (score, *required):
        if name not in metrics and outcome.cause is None:
            when = (
                ""
                if is_at_end
                else f" It is needed at each pause: here step {entry.stretch.until}."
            )
            return Status("failed", metrics, Cause.UNREPORTED, _unreported(name, outcome) + when)
        if not math.isfinite(metrics.get(name, 0)):
            reason = f"{name or 'The result'} was {metrics[name]}."
            return Status("failed", metrics, Cause.NOT_FINITE, reason)
    if is_at_end:
        return Status("complete", metrics)
    is_over = outcome.cause or entry.is_dropped or entry.origin == "control"
    return Status("stopped" if is_over else "paused", metrics)


def _best(
    last: float, outcome: Outcome, progress: TrialSteps, settings: Settings, bare_name: str
) -> float:
    score, is_rising = settings.metric or UNNAMED, settings.direction == "maximize"
    extremes = respelled(
        named(outcome.highest if is_rising else outcome.lowest, bare_name), [score]
    )
    values = [last, extremes.get(score, last), *(metrics[score] for _, metrics in progress.points)]
    return (max if is_rising else min)(filter(math.isfinite, values), default=last)


def _unreported(name: str, outcome: Outcome) -> str:
    for spelling, line in outcome.unreadable.items():
        if fold(spelling) == fold(name):
            return (
                f"The last mention of {name!r} cannot be read for certain: {quoted(line)}. "
                f"Print it alone, as {name}=0.93, or call archsift.log. "
                f'To pick one of several labels, name it, as in --metric "val {name}".'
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
