"""Which trial starts next: an unfinished one, a control, a queued one, a proposal or a repeat."""

import uuid
from typing import NamedTuple

import numpy as np

from archsift.errors import BudgetSpent, quoted
from archsift.runners import Cause, Outcome
from archsift.runners.trial import Origin
from archsift.spaces import Genes
from archsift.strategies import History, Proposal, Strategy
from archsift.strategies.base import DEFAULT_BUDGET
from archsift.study import changes, outages, owners, standings
from archsift.study.record import Event, ended, event, trial_seed
from archsift.study.snapshot import Snapshot


class Request(NamedTuple):
    budget: int | None
    owner: str | None = None
    """The search that will run the trial. `ask` has none."""
    confirm: int = 0
    is_idle: bool = True
    """Whether that search has no training under way."""
    is_exhausted: bool = False
    """Whether the strategy has nothing left to propose."""


class Plan(NamedTuple):
    events: list[Event]
    """They end with the start of a trial, unless there is none to start or a proposal is needed."""
    needs_proposal: bool = False


def plan(snapshot: Snapshot, request: Request) -> Plan:
    """Quick, since it runs under the write lock. Raises `BudgetSpent`."""
    budget, owner = request.budget, request.owner
    for trial in owners.interrupted(snapshot) if owner else ():
        if trial.ruled_out:
            return Plan([ended(trial.number, Outcome(cause=Cause.STOPPED))])
        return Plan([_start(snapshot, trial.number, owner)])
    if budget is not None and snapshot.spent >= budget:
        raise BudgetSpent(f"The budget of {budget} is spent. {remedies(snapshot)}")
    if owner and (control := outages.control(snapshot)):
        return Plan(create(snapshot, snapshot.genes[[control.number]], "control", owner))
    for trial in snapshot.in_state("waiting"):
        if not trial.ruled_out:
            return Plan([_start(snapshot, trial.number, owner)])
    is_over = request.is_exhausted or (budget and snapshot.spent >= budget - request.confirm)
    if is_over and (closing := _closing(snapshot, request)) is not None:
        return Plan(closing)
    for queued in snapshot.record.queue[:1]:
        genes = changes.trainable(snapshot, queued["config"])
        if genes is not None and (queued["repeat"] or snapshot.key_of(genes) not in snapshot.taken):
            return Plan([event("dequeued"), *create(snapshot, genes, "enqueued", owner)])
        return Plan([event("dequeued")])
    return Plan([], needs_proposal=not request.is_exhausted)


def propose(snapshot: Snapshot, strategy: Strategy, request: Request) -> Proposal:
    """Slow, and so it runs outside the write lock. Raises `SpaceExhausted`."""
    goal = snapshot.goal
    trials = [
        trial
        for trial in snapshot.trials
        if trial.state != "forgotten" and trial.number not in snapshot.off_scale
    ]
    budget = (request.budget or snapshot.settings.budget or DEFAULT_BUDGET) - request.confirm
    history = History(
        snapshot.genes[[trial.number for trial in trials]],
        goal.losses(trials),
        goal.excesses(trials),
        ruled_out=np.array([trial.ruled_out for trial in trials], bool),
        failed=np.array([trial.state == "failed" for trial in trials], bool),
        taken=snapshot.taken,
        added=sum(trial.origin == "added" for trial in trials),
        planned=len(trials) + budget - snapshot.spent,
    )
    rng = np.random.default_rng([snapshot.settings.seed, len(snapshot.trials)])
    return strategy.propose(history, rng)


def create(
    snapshot: Snapshot, genes: Genes, origin: Origin, owner: str | None, loss: float | None = None
) -> list[Event]:
    """A new trial, started. `loss` is what the strategy expects of it."""
    number, (config,) = len(snapshot.trials), snapshot.goal.cover.configs(genes)
    seed = trial_seed(snapshot.settings.seed, number)
    predicted = loss and -snapshot.goal.sign * loss
    return [
        event("created", number, config=config, seed=seed, origin=origin, predicted=predicted),
        changes.started(snapshot, number, owner, uuid.uuid4().hex),
    ]


def remedies(snapshot: Snapshot) -> str:
    """What a user can do about a spent budget."""
    advice = "Raise it to go on."
    if failed := [t.number for t in snapshot.in_state("failed") if t.origin != "added"]:
        advice += f" Trials {quoted(failed)} failed: `retry` gives their budget back."
    if untold := [trial.number for trial in snapshot.untold]:
        advice += (
            f" Trials {quoted(untold)} were asked for and not told: tell them or, if their jobs "
            "are lost, `retry` them by number."
        )
    return advice


def _start(snapshot: Snapshot, number: int, owner: str | None) -> Event:
    """With its earlier token, so that the runner adopts whatever is left of that training."""
    token = snapshot.record.entries[number].token or uuid.uuid4().hex
    return changes.started(snapshot, number, owner, token)


def _closing(snapshot: Snapshot, request: Request) -> list[Event] | None:
    """A confirmation, or no events if it is too early for one. None lets the search go on."""
    done = len(standings.closing_confirmations(snapshot.trials))
    if request.is_exhausted and done >= request.confirm:
        return None
    leader = standings.next_to_confirm(snapshot, request.confirm)
    # The leaders are known only once every trial of the search has ended.
    if leader and (request.is_idle or done):
        return create(snapshot, snapshot.genes[[leader.number]], "confirming", request.owner)
    # With no result within the limits there is nothing to confirm.
    has_gone_on = snapshot.spent > (request.budget or 0) - request.confirm
    return None if not leader and (request.is_idle or has_gone_on) else []
