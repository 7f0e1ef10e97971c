"""How far a training has come, from its reports. No step gets a score that it did not report."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from archsift.errors import quoted
from archsift.runners import Outcome, Report
from archsift.runners.trial import Metrics
from archsift.study.metric_names import named, respelled
from archsift.study.storage.record import Entry, Stretch

# A script may also print its score before its first step, and in a summary after its last.
_SPARE_REPORTS = 2

Point = tuple[int, Metrics]


class TrialSteps(NamedTuple):
    points: tuple[Point, ...] = ()
    """Each step that has a score, in rising order, with its metrics."""
    step: int = 0
    """The steps that are done."""
    fault: str | None = None
    """How its reports contradict the steps that it was asked for."""
    is_finished: bool = False
    """Whether it has no more to train: it reached the last step, or ended itself."""


NO_PROGRESS = TrialSteps()


def progress_of(
    entry: Entry, steps: int, names: Sequence[str], is_mean: bool = False
) -> TrialSteps:
    """A full training has `steps`. `names` are the goal's metrics, with the score first.

    If the score `is_mean` of the steps, each of them must have a score.
    """
    points: dict[int, Metrics] = {}
    fault, step, is_finished = None, 0, False
    for stretch in (*entry.earlier, entry.stretch):
        until, scored = stretch.until or steps, _numbered(stretch, steps, names)
        last = _last_word(stretch.outcome, names) if stretch.has_ended_well else {}
        reached, is_finished = stretch.reached, False
        if stretch.has_ended_well:
            if reached is None:  # format 2 did not record it
                reached = until if scored or last or not stretch.step else stretch.step
            fault = fault or _fault(stretch, until, steps, scored, names[0])
            is_finished = not until <= reached < steps
        end, reported = until if is_counted(stretch) else steps, [at for at, _ in scored]
        # What is told may be the last fold's score, even if the fold before had the same.
        is_told = is_mean and bool(last) and not entry.owner
        if reached and is_counted(stretch) and len(scored) + is_told < reached - stretch.step:
            scored = []  # too few to be one a step
        points |= {at: metrics for at, metrics in scored if stretch.step < at <= (reached or end)}
        # A last word that only repeats an earlier step's report is no score of a later step.
        is_new = last and not (scored and scored[-1][1][names[0]] == last[names[0]])
        if reached and (is_new or is_told or (scored and scored[-1][0] > reached)):
            points.setdefault(reached, last)
        if reached in points:
            points[reached] = last | points[reached]
        if is_mean and stretch.has_ended_well and not fault:
            fault = _gap(stretch, until, reported, points, len(reported) + bool(is_new))
        step = max(points, default=stretch.step) if reached is None else reached
    return TrialSteps(
        tuple(sorted(points.items())), max(step, entry.stretch.step), fault, is_finished
    )


def step_reached(
    entries: Sequence[Entry], number: int, outcome: Outcome, steps: int, names: Sequence[str]
) -> int:
    """The steps that a trial has done, now that its present call has ended well.

    The other trials show how this script reports.
    """
    entry = entries[number]
    stretch = entry.stretch._replace(outcome=outcome)
    start, until = stretch.step, stretch.until or steps
    scored, last = _numbered(stretch, steps, names), _last_word(outcome, names)
    before = progress_of(entry._replace(stretch=Stretch(start)), steps, names).points
    scores = [metrics[names[0]] for _, metrics in scored]
    is_new = last and last[names[0]] not in (metrics[names[0]] for _, metrics in (*before, *scored))
    if (not scored and (is_new or not start)) or (is_new and not entry.owner):
        return until  # a result that comes alone, or is told, is that of the end
    if not scored and not any(earlier.reports for earlier in entry.earlier):
        return until
    if not scored or not is_counted(stretch):
        if _counts_from_zero([*entry.earlier, stretch], steps):
            return until
        calls = (*entry.earlier, stretch)
        reported = [step for call in calls for step, _ in _numbered(call, steps, names)]
        return _by_own_steps(reported, start, until, bool(scored))
    if len(scored) >= until - start or not reports_each_step(entries, steps):
        return until
    if before and scores == [before[-1][1][names[0]]] and not is_new:
        return start  # it had ended itself, and only said so again
    spare = max(_spare_reports(earlier, steps) for earlier in _stretches(entries))
    return max(start + len(scored) - spare, start, 1)


def reports_each_step(entries: Sequence[Entry], steps: int) -> bool:
    """A script that only gives its result reports a few times, and as often in every call."""
    enough, after_pauses = min(_SPARE_REPORTS + 1, steps), set()
    for stretch in _stretches(entries):
        count = len(_in_top_form(stretch.reports))
        if stretch.step and count:
            after_pauses.add(count)
        if count >= enough or len(after_pauses) > 1:
            return True
    return False


def shows_its_steps(stretch: Stretch) -> bool:
    """Whether the reports of a call that was to pause tell that it did."""
    asked = (stretch.until or 0) - stretch.step
    return not is_counted(stretch) or len(_in_top_form(stretch.reports)) >= min(asked, 2)


def is_counted(stretch: Stretch) -> bool:
    """Whether its reports have no steps of their own."""
    return all(report.step is None for report in _in_top_form(stretch.reports))


def _counts_from_zero(stretches: Sequence[Stretch], steps: int) -> bool:
    """Whether every call has numbered its steps one lower than it was asked to."""
    for stretch in stretches:
        numbers = [r.step for r in _in_top_form(stretch.reports) if r.step is not None]
        if numbers[:1] + numbers[-1:] != [stretch.step, (stretch.until or steps) - 1]:
            return False
    return True


def _by_own_steps(reported: list[int], start: int, until: int, has_reported: bool) -> int:
    last = reported[-1] if has_reported else start
    stride = max((b - a for a, b in itertools.pairwise([0, *reported])), default=1)
    # One that reports every fifth step may have trained four more.
    return max(last, until) if last + stride > until else max(last, 1)


def _numbered(stretch: Stretch, steps: int, names: Sequence[str]) -> list[Point]:
    """Its scored reports, each with its own step or else with its count."""
    scored = _scored(stretch.reports, names)
    if with_steps := [(step, metrics) for step, metrics in scored if step is not None]:
        earlier = (point for reports in stretch.attempts for point in _scored(reports, names))
        first = with_steps[0][0]
        return [(at, metrics) for at, metrics in earlier if at and at < first] + with_steps
    counted = [metrics for _, metrics in scored]
    before: list[Metrics] = []
    for reports in stretch.attempts:
        attempt = [metrics for _, metrics in _scored(reports, names)]
        before = attempt if _begin_alike(attempt, before, names[0]) else before + attempt
    if counted and len(counted) < steps and not _begin_alike(counted, before, names[0]):
        # The script may have gone on from a checkpoint of its own. Only the total can tell.
        is_whole = stretch.has_ended_well and len(before) + len(counted) == steps
        counted = before + counted if is_whole else []
    return list(enumerate(counted, stretch.step + 1))


def _begin_alike(later: list[Metrics], earlier: list[Metrics], score: str) -> bool:
    return not earlier or (bool(later) and later[0][score] == earlier[0][score])


def _scored(reports: Sequence[Report], names: Sequence[str]) -> list[tuple[int | None, Metrics]]:
    spelled = ((report.step, respelled(report.metrics, names)) for report in _in_top_form(reports))
    return [(step, metrics) for step, metrics in spelled if names[0] in metrics]


def _in_top_form(reports: Sequence[Report]) -> list[Report]:
    form = max((report.form for report in reports), default=0)
    return [report for report in reports if report.form == form]


def _last_word(outcome: Outcome | None, names: Sequence[str]) -> Metrics:
    """Its final metrics, if they hold the score."""
    metrics = respelled(named(outcome.metrics, names[0]), names) if outcome else {}
    return metrics if names[0] in metrics else {}


def _stretches(entries: Sequence[Entry]) -> Iterable[Stretch]:
    return (stretch for entry in reversed(entries) for stretch in (entry.stretch, *entry.earlier))


def _spare_reports(stretch: Stretch, steps: int) -> int:
    asked = (stretch.until or steps) - stretch.step
    spare = len(_in_top_form(stretch.reports)) - asked if stretch.has_ended_well else 0
    return spare if 0 < spare <= _SPARE_REPORTS else 0


def _fault(
    stretch: Stretch,
    until: int,
    steps: int,
    scored: list[Point],
    score: str,
) -> str | None:
    asked = f"It was asked for steps {stretch.step + 1} to {until}"
    remedy = (
        "Have it go on from its checkpoint in {checkpoint}, and end at {until}."
        if stretch.step or stretch.until
        else "Set steps to its number of epochs, and report once an epoch."
    )
    if is_counted(stretch):
        is_too_often = len(scored) > until - stretch.step + _SPARE_REPORTS
        times = f"{asked}, and reported {score or 'its score'} {len(scored)} times. {remedy}"
        return times if is_too_often else None
    # It may pause at its first report from `until` on, as one that seldom validates must.
    pause = min((step for step, _ in scored if until <= step <= steps), default=until)
    strays = [step for step, _ in scored if not stretch.step <= step <= pause]
    return f"{asked}, and reported step {strays[0]}. {remedy}" if strays else None


def _gap(
    stretch: Stretch, until: int, reported: list[int], points: Collection[int], given: int
) -> str | None:
    """A mean of only some steps would not compare with the other trials'.

    `given` counts the scores that the call gave, its result included.
    """
    is_one_result = given == 1 and list(points) == [until] and not any(stretch.attempts)
    is_whole = all(step in points for step in range(1, until + 1))
    if (is_whole or is_one_result) and 0 not in reported:
        return None
    return (
        f"It was asked for steps {stretch.step + 1} to {until}, and reported the steps "
        f"{quoted(reported)}. The score is their mean, so report each step's own score, with the "
        "steps counted from 1."
    )
