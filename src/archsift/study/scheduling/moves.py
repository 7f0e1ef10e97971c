"""The search's next move, and the end of a running training, as the scheduler decides them.

This fits models, and so it runs outside the write lock.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from archsift.errors import BudgetSpent, SpaceExhausted
from archsift.runners import Trial
from archsift.runners.trial import Origin
from archsift.schedulers import AuditedHalving, Mode, Scheduler
from archsift.search import History, Strategy
from archsift.search.base import DEFAULT_BUDGET
from archsift.spaces import Array, Genes
from archsift.study.history import history_of, teachers
from archsift.study.scheduling.budget import BudgetLeft, Request
from archsift.study.scheduling.observations import losses_of, mode_of, observations_of, rungs_of
from archsift.study.snapshot import Snapshot
from archsift.study.trial_steps import is_counted, reports_each_step

# Each paused trial keeps a checkpoint. Fewer would lose laggards that catch up.
MOST_PAUSED = 32
# With early stopping, the strategies plan for about this many trials in a training's worth.
_TRIALS_A_TRAINING = 3

Strategies = Callable[[bool], Strategy]
"""Gives the strategy for audits, or that for the other trials. Each keeps its own caches."""


class Start(NamedTuple):
    """A call of a training."""

    genes: Genes | None = None
    """A new trial's architecture. With None, trial `number` goes on."""
    number: int = -1
    until: int | None = None
    """Where it pauses."""
    length: int | None = None
    """The steps of its schedule, if it is a short training."""
    stop_at: int | None = None
    origin: Origin = "proposed"
    loss: float | None = None
    """What the strategy expects at the end of a full training."""
    dropped: tuple[int, ...] = ()
    """Paused trials that are given up."""


def next_start(
    snapshot: Snapshot, strategies: Strategies, request: Request
) -> tuple[Start, Scheduler | None]:
    """Raises `BudgetSpent` or `SpaceExhausted` when the search is over, but for confirmations."""
    left, trials = BudgetLeft(snapshot, request, kept=request.confirm), teachers(snapshot)
    budget = (request.budget or snapshot.settings.budget or DEFAULT_BUDGET) - request.confirm
    has_steps = bool(snapshot.settings.steps)
    planned = (
        _TRIALS_A_TRAINING * budget if has_steps else len(trials) + budget - snapshot.spent_steps
    )
    history = history_of(snapshot, trials, planned)
    # Timings differ from run to run, so they count only where time is what runs out.
    if left.ends_by_time:
        seconds = left.full_seconds(trials)
        history = dataclasses.replace(history, seconds=seconds, seconds_left=left.seconds)
    if not has_steps:
        if not left.fits(snapshot.full):
            raise BudgetSpent
        return _proposed(snapshot, strategies(False), history), None
    scheduler = AuditedHalving(observations_of(snapshot, trials, history), mode_of(snapshot))
    return _scheduled(snapshot, trials, scheduler, strategies, left), scheduler


def scheduler_without(snapshot: Snapshot, number: int) -> Scheduler:
    """One that can judge that trial by all the others."""
    others = [trial for trial in teachers(snapshot) if trial.number != number]
    observations = observations_of(snapshot, others, history_of(snapshot, others))
    return AuditedHalving(observations, mode_of(snapshot))


def next_look(snapshot: Snapshot, number: int) -> float:
    """The first step at which a finite score may end a running trial."""
    step, stop_at = snapshot.trials[number].step, snapshot.record.entries[number].stop_at
    rungs = _looks(rungs_of(snapshot)) if mode_of(snapshot) is Mode.STOP else []
    return min(
        (rung for rung in ([stop_at] if stop_at else rungs) if rung > step), default=math.inf
    )


def should_stop(
    before: Trial, snapshot: Snapshot, scheduler: Callable[[], Scheduler], request: Request
) -> bool:
    """Whether the reports that `snapshot` has and `before` lacked end that trial."""
    trial, entry = snapshot.trials[before.number], snapshot.record.entries[before.number]
    if not trial.curve or trial.step >= (trial.until or 0) or trial.state != "running":
        return False
    # A form that the script has outdone before is not its score's.
    if entry.stretch.form < snapshot.usual_form:
        return False
    if not math.isfinite(trial.curve[-1][1]):
        return True
    # A line is no step until the script is seen to print one for each: it may be the result.
    is_printed = entry.owner and is_counted(entry.stretch)
    if is_printed and not reports_each_step(snapshot.record.entries, snapshot.full):
        return False
    if entry.stop_at is not None:
        return trial.step >= entry.stop_at
    if mode_of(snapshot) is not Mode.STOP or trial.steps != snapshot.full:
        return False
    # Stopping is of no use unless it leaves room for another training.
    if BudgetLeft(snapshot, request, kept=request.confirm).steps < trial.step:
        return False
    rungs = scheduler().observations.rungs
    if not any(before.step < look <= trial.step for look in _looks(rungs)):
        return False
    return not scheduler().goes_on(history_of(snapshot, [trial]), losses_of(snapshot, trial, rungs))


def _looks(rungs: Array) -> list[int]:
    """The first of a batch at a rung has no rivals yet, so each is judged again a step later."""
    return [*rungs.tolist(), *(rungs + 1).tolist()]


class _BudgetByRow:
    """A scheduler speaks of trials by their rows."""

    def __init__(self, left: BudgetLeft, trials: Sequence[Trial]) -> None:
        self._left, self._trials, self.steps = left, trials, left.steps

    def fits(self, steps: int, row: int | None = None) -> bool:
        return self._left.fits(steps, None if row is None else self._trials[row].number)

    def leaves_room(self, steps: int, leaders: Sequence[int]) -> bool:
        return self._left.leaves_room(steps, [self._trials[row].number for row in leaders])


def _scheduled(
    snapshot: Snapshot,
    trials: Sequence[Trial],
    scheduler: Scheduler,
    strategies: Strategies,
    left: BudgetLeft,
) -> Start:
    if (move := scheduler.next_move(_BudgetByRow(left, trials))) is None:
        raise BudgetSpent
    if move.history is None:
        return _continued(snapshot, trials[move.row or 0], move.until)
    try:
        start = _proposed(snapshot, strategies(move.is_audit), move.history)
    except SpaceExhausted:
        # Every architecture has been tried, so the best that were cut short go to the end.
        rows = scheduler.best_first(np.flatnonzero(_are_open(snapshot, trials)))
        if not len(rows):
            raise
        if not left.fits(snapshot.full):
            raise BudgetSpent from None
        return _continued(snapshot, trials[rows[0]], snapshot.full)
    if move.is_audit:
        return _audit(snapshot, trials, start)
    if move.until == snapshot.full:
        return start
    if scheduler.mode is Mode.SHORTEN:
        return start._replace(length=move.until)
    paused = np.flatnonzero(scheduler.observations.can_go_on)
    hopeless = tuple(trials[row].number for row in scheduler.best_first(paused)[MOST_PAUSED - 1 :])
    # One report after one step would not tell a pause from a whole training.
    is_unproven = not snapshot.trained and not left.request.reads_until
    until = 2 if move.until == 1 and is_unproven else move.until
    return start._replace(until=until if until < snapshot.full else None, dropped=hopeless)


def _proposed(snapshot: Snapshot, strategy: Strategy, history: History) -> Start:
    rng = np.random.default_rng([snapshot.settings.seed, len(snapshot.trials)])
    proposal = strategy.propose(history, rng)
    # Forecasts serve to rank. In the score's unit, they may lie nearer an early step than the last.
    has_forecasts = history.noisiness is not None and (history.noisiness > 1).any()
    return Start(proposal.genes, loss=None if has_forecasts else proposal.predicted)


def _audit(snapshot: Snapshot, trials: Sequence[Trial], start: Start) -> Start:
    """Its architecture may be one that was cut short."""
    assert start.genes is not None
    key = snapshot.key_of(start.genes)
    if earlier := [trial for trial in trials if snapshot.keys[trial.number] == key]:
        start = _continued(snapshot, earlier[-1], snapshot.full)
    return start._replace(stop_at=snapshot.full)


def _continued(snapshot: Snapshot, trial: Trial, until: int) -> Start:
    """A paused trial goes on. Any other's architecture is trained again, from scratch."""
    early = until if until < snapshot.full else None
    if trial.state == "paused":
        return Start(number=trial.number, until=early)
    genes = snapshot.genes[[trial.number]]
    if trial.state == "short" and snapshot.settings.shorten:
        return Start(genes, length=early, origin="promoted")
    return Start(genes, stop_at=snapshot.full, origin="revived")


def _are_open(snapshot: Snapshot, trials: Sequence[Trial]) -> list[bool]:
    """Which were cut short, with no other trial of their architecture."""
    cut_short, keys = ("paused", "stopped", "short"), snapshot.keys
    settled = {keys[trial.number] for trial in trials if trial.state not in cut_short}
    return [not trial.ruled_out and keys[trial.number] not in settled for trial in trials]
