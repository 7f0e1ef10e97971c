"""How far a training has come, and what that has cost, from its reports."""

from collections.abc import Sequence
from typing import NamedTuple

from archsift.runners.trial import Metrics
from archsift.study.record import Entry, Stretch
from archsift.study.spelling import named, respelled

# A script may also print its score before its first step, and in a summary after its last.
_SPARE_REPORTS = 2


class Progress(NamedTuple):
    points: tuple[tuple[int, Metrics], ...] = ()
    """Each step that has a score, in rising order, with its metrics."""
    fault: str | None = None
    """How its reports contradict the steps that it was asked for."""
    has_ended_itself: bool = False
    """Whether its own early stopping ended it short of a pause, so that it had no more to train."""
    counted: int = 0
    """How many reports its last stretch gave, if they had no steps of their own."""

    @property
    def step(self) -> int:
        return self.points[-1][0] if self.points else 0


NO_PROGRESS = Progress()


def progress_of(entry: Entry, steps: int, names: Sequence[str]) -> Progress:
    """A full training has `steps`. `names` are the goal's metrics, with the score first."""
    points: dict[int, Metrics] = {}
    fault, fell_short, has_ended_itself = None, False, False
    for stretch in (*entry.earlier, entry.stretch):
        until, own = stretch.until or steps, _numbered(stretch, names)
        points |= {step: metrics for step, metrics in own if stretch.step < step <= until}
        if stretch.has_ended_well and stretch.outcome:
            fault = fault or _fault(stretch, until, [step for step, _ in own], names[0])
            last = respelled(named(stretch.outcome.metrics, names[0]), names)
            points |= {until: last} if names[0] in last else {}
            is_silent = not own and names[0] not in (*last, *stretch.outcome.unreadable)
            has_ended_itself = fell_short and is_silent
            fell_short = bool(own) and own[-1][0] < until
    counted = len(own) if _is_counted(entry.stretch) else 0
    return Progress(tuple(sorted(points.items())), fault, has_ended_itself, counted)


def _is_counted(stretch: Stretch) -> bool:
    form = stretch.form
    return all(report.step is None for report in stretch.reports if report.form == form)


def _numbered(stretch: Stretch, names: Sequence[str]) -> list[tuple[int, Metrics]]:
    """The reports of the most explicit form, each with its own step or else with its count."""
    form = stretch.form
    reports = [(r.step, respelled(r.metrics, names)) for r in stretch.reports if r.form == form]
    scored = [(step, metrics) for step, metrics in reports if names[0] in metrics]
    with_steps = [(step, metrics) for step, metrics in scored if step is not None]
    return with_steps or list(enumerate((metrics for _, metrics in scored), stretch.step + 1))


def _fault(stretch: Stretch, until: int, reported: list[int], score: str) -> str | None:
    asked = f"It was asked for steps {stretch.step + 1} to {until}"
    is_counted = _is_counted(stretch)
    remedy = (
        "Have it go on from its checkpoint in {dir}, and end at {until}."
        if stretch.step or stretch.until
        else "Set steps to its number of epochs, and report once an epoch."
    )
    if is_counted and len(reported) > until - stretch.step + _SPARE_REPORTS:
        return f"{asked}, and reported {score or 'its score'} {len(reported)} times. {remedy}"
    strays = [] if is_counted else [step for step in reported if not stretch.step <= step <= until]
    return f"{asked}, and reported step {strays[0]}. {remedy}" if strays else None
