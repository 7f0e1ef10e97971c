"""The search's next move: which architecture to start or to take up again, and for how long.

This fits models, and so it runs outside the write lock. `should_stop` only consults one.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from archsift.errors import BudgetSpent, SpaceExhausted
from archsift.runners import Trial
from archsift.runners.trial import Origin
from archsift.search import History, Strategy
from archsift.search.base import DEFAULT_BUDGET
from archsift.spaces import Genes
from archsift.study.history import history_of, teachers
from archsift.study.scheduling.budget import BudgetLeft, Request
from archsift.study.scheduling.forecasts import Forecasts
from archsift.study.scheduling.stopping import rungs_for
from archsift.study.snapshot import Snapshot
from archsift.study.trial_steps import is_counted, reports_each_step

# So many trials reach the first rung before any goes on, within this share of the budget.
_FIRST_FIELD, _FIRST_FIELD_SHARE = 12, 0.3
# Each paused trial keeps a checkpoint. Fewer would lose laggards that catch up.
MOST_PAUSED = 32
# With early stopping, the strategies plan for about this many trials in a training's worth.
_TRIALS_A_TRAINING = 5
# One stretch that is this much longer than the others tells a step's time from that of starting up.
_TIMING_FACTOR = 4
# By this share of the budget, one result should be safe.
_SECURING_SHARE = 0.4
# Under a time budget, time is kept to finish the slowest of so many leaders.
_LEADERS = 3


class Move(NamedTuple):
    genes: Genes | None = None
    """A new trial's architecture. With None, trial `number` goes on."""
    number: int = -1
    until: int | None = None
    stop_at: int | None = None
    origin: Origin = "proposed"
    loss: float | None = None
    """What the strategy expects."""
    dropped: tuple[int, ...] = ()
    """Paused trials that are given up."""


def next_move(
    snapshot: Snapshot, strategy: Strategy, request: Request
) -> tuple[Move, Forecasts | None]:
    """Raises `BudgetSpent` or `SpaceExhausted` when the search is over, but for confirmations."""
    left = BudgetLeft(snapshot, request, kept=request.confirm)
    budget = (request.budget or snapshot.settings.budget or DEFAULT_BUDGET) - request.confirm
    if not snapshot.settings.pauses:
        _check_fits(snapshot, left)
    if not snapshot.settings.steps:
        trials = teachers(snapshot)
        history = history_of(snapshot, trials, len(trials) + budget - snapshot.spent_steps)
        return _proposed(snapshot, strategy, left, history), None
    forecasts = Forecasts(snapshot, planned=_TRIALS_A_TRAINING * budget)
    if snapshot.settings.pauses:
        return _with_pauses(snapshot, strategy, left, forecasts), forecasts
    try:
        return _proposed(snapshot, strategy, left, forecasts.outlook.history), forecasts
    except SpaceExhausted as exhaustion:
        return _revived(snapshot, left, forecasts, exhaustion), forecasts


def next_look(snapshot: Snapshot, number: int) -> float:
    """The first step at which a finite score may end a running trial."""
    step, stop_at = snapshot.trials[number].step, snapshot.record.entries[number].stop_at
    rungs = [stop_at] if stop_at else rungs_for(snapshot.full).tolist()
    return min((rung for rung in rungs if rung > step), default=math.inf)


def should_stop(
    before: Trial, snapshot: Snapshot, forecasts: Forecasts | None, request: Request
) -> bool:
    """Whether the reports that `snapshot` has and `before` lacked end that trial."""
    trial, entry = snapshot.trials[before.number], snapshot.record.entries[before.number]
    if not trial.curve or trial.step >= (trial.until or 0) or trial.state != "running":
        return False
    # A form that the script has outdone before is not its score's.
    if entry.stretch.form < snapshot.usual_form:
        return False
    # A line is no step until the script is seen to print one for each: it may be the result.
    is_a_step = (
        not entry.owner
        or not is_counted(entry.stretch)
        or reports_each_step(snapshot.record.entries, snapshot.full)
    )
    if not math.isfinite(trial.curve[-1][1]):
        return True
    if not is_a_step:
        return False
    if entry.stop_at is not None:
        return trial.step >= entry.stop_at
    rungs = rungs_for(snapshot.full)
    is_at_a_rung = ((before.step < rungs) & (rungs <= trial.step)).any()
    if snapshot.settings.pauses or not is_at_a_rung or forecasts is None:
        return False
    if forecasts.goal is not snapshot.goal or forecasts.goes_on(snapshot, trial):
        return False
    left = BudgetLeft(snapshot, request, kept=request.confirm)
    pace, steps_saved = left.pace, snapshot.full - trial.step
    # Stopping must save more than the next start costs, and leave room for that next training.
    is_worth_it = trial.step * pace.per_step >= pace.start_up / 2
    return is_worth_it and left.steps + steps_saved >= snapshot.full


def _with_pauses(
    snapshot: Snapshot, strategy: Strategy, left: BudgetLeft, forecasts: Forecasts
) -> Move:
    outlook, numbers = forecasts.outlook, forecasts.numbers
    paused = forecasts.rows([t for t in snapshot.in_state("paused") if not t.ruled_out])
    first_stretch = _next_pause(snapshot, left, 0) or snapshot.full
    leaders = numbers[outlook.best_first(paused)[:_LEADERS]].tolist() if left.is_timed else []
    is_early = left.steps >= snapshot.full + first_stretch
    if not is_early or not left.has_time_to_hedge(leaders, first_stretch):
        if move := _finishing(snapshot, left, forecasts):
            return move
        _check_fits(snapshot, left)
        first_stretch = snapshot.full
    elif left.share_spent >= _SECURING_SHARE and _lacks_winner(snapshot):
        # Failures and limits may show only at the end, so train in full until there is a winner.
        for row in outlook.best_first(paused)[:1].tolist():
            if outlook.seems_allowed(row):
                return Move(number=int(numbers[row]))
        first_stretch = snapshot.full

    field = min(
        _FIRST_FIELD, _FIRST_FIELD_SHARE * (left.steps + snapshot.spent_steps) / first_stretch
    )
    has_field = sum(trial.origin != "added" for trial in snapshot.trials) >= field
    deserving = outlook.to_resume(
        paused if has_field and first_stretch < snapshot.full else paused[:0]
    )
    if not len(deserving):
        try:
            move = _proposed(snapshot, strategy, left, outlook.history)
        except SpaceExhausted as exhaustion:
            if not len(deserving := outlook.best_first(paused)):
                return _revived(snapshot, left, forecasts, exhaustion)
        else:
            until = _first_pause(snapshot, left, first_stretch)
            hopeless = outlook.best_first(paused)[MOST_PAUSED - 1 :]
            return move._replace(until=until, dropped=tuple(numbers[hopeless].tolist()))
    trial = snapshot.trials[numbers[deserving[0]]]
    return Move(number=trial.number, until=_next_pause(snapshot, left, trial.step))


def _lacks_winner(snapshot: Snapshot) -> bool:
    """Whether no result meets the limits, and no training is on its way to the end."""
    is_coming = any(trial.until == snapshot.full for trial in snapshot.in_state("running"))
    return not is_coming and all(map(snapshot.goal.shortfall, snapshot.in_state("complete")))


def _finishing(snapshot: Snapshot, left: BudgetLeft, forecasts: Forecasts) -> Move | None:
    """The best paused trial that can still end. A better one that is running keeps its steps."""
    states = ("paused", "running")
    unfinished = [t for t in snapshot.trials if t.state in states and t.curve and not t.ruled_out]
    for row in forecasts.outlook.best_first(forecasts.rows(unfinished)).tolist():
        trial = snapshot.trials[forecasts.numbers[row]]
        needed = snapshot.full - (trial.until or 0)
        if left.fits(needed, trial.number):
            if trial.state == "paused":
                return Move(number=trial.number)
            left.steps -= needed
    return None


def _revived(
    snapshot: Snapshot, left: BudgetLeft, forecasts: Forecasts, exhaustion: SpaceExhausted
) -> Move:
    """Once every architecture has been tried, the best that were stopped train again in full."""
    _check_fits(snapshot, left)
    keys = snapshot.keys
    settled = {keys[t.number] for t in snapshot.trials if t.state not in ("stopped", "forgotten")}
    stopped = [t for t in snapshot.in_state("stopped") if t.curve and not t.ruled_out]
    rows = forecasts.rows([trial for trial in stopped if keys[trial.number] not in settled])
    if not len(rows):
        raise exhaustion
    number = forecasts.numbers[forecasts.outlook.best_first(rows)[0]]
    return Move(snapshot.genes[[number]], stop_at=snapshot.full, origin="revived")


def _proposed(snapshot: Snapshot, strategy: Strategy, left: BudgetLeft, history: History) -> Move:
    # Timings differ from run to run, so they count only where time is what runs out.
    if left.ends_by_time:
        seconds = left.full_seconds(teachers(snapshot))
        history = dataclasses.replace(history, seconds=seconds, seconds_left=left.seconds)
    rng = np.random.default_rng([snapshot.settings.seed, len(snapshot.trials)])
    proposal = strategy.propose(history, rng)
    return Move(proposal.genes, loss=proposal.predicted)


def _first_pause(snapshot: Snapshot, left: BudgetLeft, usual: int) -> int | None:
    """Where a new trial pauses. The study's first may have more to tell."""
    if all(trial.origin == "added" for trial in snapshot.trials):
        # Only a whole training shows how forecasts compare with added results, and what it costs.
        if snapshot.trials or snapshot.goal.measured:
            return None
        if left.is_timed:
            usual = usual * _TIMING_FACTOR
        # One report after one step would not tell a pause from a whole training.
        if usual == 1 and not left.request.reads_until:
            usual = _next_pause(snapshot, left, 1) or snapshot.full
    return usual if usual < snapshot.full else None


def _next_pause(snapshot: Snapshot, left: BudgetLeft, step: int) -> int | None:
    """The next rung whose steps take longer than starting up does. None is the end."""
    pace = left.pace
    for rung in rungs_for(snapshot.full)[:-1].tolist():
        if rung > step and (rung - step) * pace.per_step >= pace.start_up:
            return rung
    return None


def _check_fits(snapshot: Snapshot, left: BudgetLeft) -> None:
    if not left.fits(snapshot.full):
        raise BudgetSpent
