"""Which trial starts next: an unfinished one, a control, the baseline, a queued one or a move.

Confirmations come last. This is quick, and runs under the write lock.
"""

import functools
import uuid
from typing import NamedTuple

from archsift.errors import BudgetSpent, SpaceExhausted, quoted
from archsift.runners import Cause, Outcome
from archsift.runners.local.adoption import can_adopt
from archsift.study import edits, owners, ranking
from archsift.study.loop import failures
from archsift.study.scheduling.budget import BudgetLeft, Request
from archsift.study.scheduling.moves import Start
from archsift.study.snapshot import Snapshot
from archsift.study.storage import folders
from archsift.study.storage.events import Created, Dequeued, Dropped, Ended, Event
from archsift.study.storage.record import trial_seed

End = BudgetSpent | SpaceExhausted
# At most this last share of the budget goes to measuring a limited metric again.
_REMEASURING_SHARE = 0.25


class Plan(NamedTuple):
    events: list[Event]
    """They may end with the start of a trial."""
    needs_move: bool = False
    adopts: bool = False
    """Whether that trial's training was begun by an earlier search, and only has to be followed."""


def plan(snapshot: Snapshot, request: Request, move: Start | None, end: End | None) -> Plan:
    """`move` or `end` is what the search made of a snapshot that was perhaps a little older."""
    owner, left = request.owner, BudgetLeft(snapshot, request)
    for trial in owners.interrupted(snapshot) if owner else ():
        if not snapshot.may_train(trial):
            return Plan([Ended(trial.number, Outcome(cause=Cause.INTERRUPTED))])
        return _again(snapshot, trial.number, owner)
    if (
        owner
        and (control := _control(snapshot))
        and left.fits(control.until or control.length or snapshot.full)
    ):
        return Plan(_make(snapshot, control, owner))
    for trial in snapshot.in_state("waiting"):
        stretch = snapshot.record.entries[trial.number].stretch
        if snapshot.may_train(trial) and left.fits((trial.until or 1) - stretch.step):
            return _again(snapshot, trial.number, owner)
    if baseline := _baseline(snapshot, request):
        return Plan(_make(snapshot, baseline, owner))
    if remeasuring := _remeasuring(snapshot, request, isinstance(end, SpaceExhausted)):
        return Plan(_make(snapshot, remeasuring, owner))
    if end:
        return Plan(_confirmation(snapshot, request, end) if left.fits(snapshot.full) else [])
    left = BudgetLeft(snapshot, request, kept=request.confirm)
    if snapshot.record.queue and left.fits(snapshot.full):
        return Plan([Dequeued(), *_queued(snapshot, owner)])
    if move and _is_still_possible(snapshot, move, left):
        return Plan(_make(snapshot, move, owner))
    return Plan([], needs_move=True)


def why_spent(snapshot: Snapshot, request: Request) -> BudgetSpent:
    """With what a user can do about it."""
    if BudgetLeft(snapshot, request).steps >= snapshot.full and request.deadline < float("inf"):
        return BudgetSpent("No further training would end in time.")
    message = f"The budget of {request.budget} is spent. Raise it to go on."
    if failed := [t.number for t in snapshot.in_state("failed") if t.origin != "added"]:
        message += f" Trials {quoted(failed)} failed: `retry` gives their budget back."
    if untold := [trial.number for trial in snapshot.untold]:
        message += (
            f" Trials {quoted(untold)} were asked for and not told: tell them or, if their jobs "
            "are lost, `retry` them by number."
        )
    return BudgetSpent(message)


def has_nothing_to_confirm(snapshot: Snapshot, request: Request) -> bool:
    """Then the trainings that were kept for confirmations go to the search."""
    has_gone_on = BudgetLeft(snapshot, request, kept=request.confirm).steps < 0
    is_known = request.is_idle or has_gone_on
    return bool(request.confirm) and is_known and not ranking.leaders(snapshot)


def _is_still_possible(snapshot: Snapshot, move: Start, left: BudgetLeft) -> bool:
    """Another process may have made the same move meanwhile, or spent the steps."""
    if move.genes is None:
        trial = snapshot.trials[move.number]
        steps = (move.until or snapshot.full) - trial.step
        return trial.state == "paused" and 0 < steps <= left.steps
    key, steps = snapshot.key_of(move.genes), move.until or move.length or snapshot.full
    is_running = any(snapshot.keys[trial.number] == key for trial in snapshot.in_state("running"))
    is_taken = key in snapshot.taken if move.origin == "proposed" else is_running
    return not is_taken and steps <= left.steps


def _make(snapshot: Snapshot, move: Start, owner: str | None) -> list[Event]:
    events: list[Event] = [Dropped(n) for n in move.dropped if snapshot.trials[n].state == "paused"]
    if move.genes is None:
        number, step = move.number, snapshot.trials[move.number].step
    else:
        number, step = len(snapshot.trials), 0
        (config,) = snapshot.goal.cover.configs(move.genes)
        seed = trial_seed(snapshot.settings.seed, number)
        predicted = move.loss and -snapshot.goal.sign * move.loss
        events.append(Created(number, config, seed, move.origin, predicted, move.length))
    start = edits.started(
        snapshot,
        number,
        owner,
        uuid.uuid4().hex,
        step=step,
        until=move.until,
        stop_at=move.stop_at,
        afresh=move.genes is not None,
    )
    return [*events, start]


def _again(snapshot: Snapshot, number: int, owner: str | None) -> Plan:
    """Adopt what is left of a trial's present call, or else repeat that call."""
    trial, entry = snapshot.trials[number], snapshot.record.entries[number]
    step = entry.stretch.step
    start = functools.partial(
        edits.started, snapshot, number, owner, until=entry.stretch.until, stop_at=entry.stop_at
    )
    if entry.is_running and entry.token and can_adopt(trial.dir, entry.token):
        return Plan([start(entry.token, step=step)], adopts=True)
    if step and entry.has_begun_stretch and not folders.can_go_on(trial, step):
        step = 0
    afresh = entry.is_spoiled or (snapshot.settings.resumable and not step)
    return Plan([start(uuid.uuid4().hex, step=step, afresh=afresh)])


def _control(snapshot: Snapshot) -> Start | None:
    """It runs only until it has passed the steps at which the others failed."""
    if (trial := failures.control(snapshot)) is None:
        return None
    if snapshot.settings.shorten:
        length = None if trial.steps == snapshot.full else trial.steps  # as it was when it worked
        return Start(snapshot.genes[[trial.number]], length=length, origin="control")
    enough = max(failure.step for failure in failures.streak(snapshot)) + 1
    until = enough if snapshot.settings.pauses and enough < snapshot.full else None
    stop_at = snapshot.settings.steps and enough
    return Start(snapshot.genes[[trial.number]], until=until, stop_at=stop_at, origin="control")


def _baseline(snapshot: Snapshot, request: Request) -> Start | None:
    """It runs to its end, unless it has a result or has failed. One that was paused goes on."""
    trials, goal, steps = snapshot.baseline_trials, snapshot.goal, snapshot.settings.steps
    if not goal.can_train_baseline:
        return None
    if any(trial.state not in ("paused", "stopped", "short") for trial in trials):
        return None
    left = BudgetLeft(snapshot, request, kept=request.confirm)
    for trial in trials:
        if trial.state == "paused" and left.fits(snapshot.full - trial.step):
            return Start(number=trial.number, stop_at=steps)
    return (
        Start(goal.baseline, stop_at=steps, origin="baseline") if left.fits(snapshot.full) else None
    )


def _remeasuring(snapshot: Snapshot, request: Request, is_exhausted: bool) -> Start | None:
    if not snapshot.goal.has_measured_limits or not request.may_vary:
        return None
    left = BudgetLeft(snapshot, request, kept=request.confirm)
    is_due = is_exhausted or left.share_spent >= 1 - _REMEASURING_SHARE
    if not is_due or not left.fits(snapshot.full):
        return None
    leader = ranking.next_to_remeasure(snapshot, int(min(left.steps / snapshot.full, 1e9)))
    if leader is None:
        return None
    return Start(
        snapshot.genes[[leader.number]], stop_at=snapshot.settings.steps, origin="remeasuring"
    )


def _queued(snapshot: Snapshot, owner: str | None) -> list[Event]:
    """What a user asked for by name runs to its end."""
    queued = snapshot.record.queue[0]
    genes = edits.trainable(snapshot, queued.config)
    if genes is None or (not queued.repeat and snapshot.key_of(genes) in snapshot.taken):
        return []
    return _make(snapshot, Start(genes, stop_at=snapshot.settings.steps, origin="enqueued"), owner)


def _confirmation(snapshot: Snapshot, request: Request, end: End) -> list[Event]:
    done = len(ranking.closing_confirmations(snapshot.trials))
    # Where the budget ended the search, all that it has left goes to confirmations.
    is_by_budget = isinstance(end, BudgetSpent) and request.deadline == float("inf")
    if not request.confirm or (done >= request.confirm and not is_by_budget):
        return []
    # The leaders are known only once every trial of the search has ended.
    if not (request.is_idle or done) or not (leader := ranking.next_to_confirm(snapshot)):
        return []
    genes = snapshot.genes[[leader.number]]
    move = Start(genes, stop_at=snapshot.settings.steps, origin="confirming")
    return _make(snapshot, move, request.owner)
