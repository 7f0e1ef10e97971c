"""Starting trials and taking their reports, for the loop and for `ask` alike."""

import dataclasses
import functools
import math
from collections.abc import Callable

from archsift.errors import BudgetSpent, SpaceExhausted
from archsift.runners import Assignment, Trial
from archsift.schedulers import Scheduler
from archsift.search import STRATEGIES, Strategy
from archsift.study.connection import Connection
from archsift.study.loop import next_trial
from archsift.study.scheduling import moves
from archsift.study.scheduling.budget import Request
from archsift.study.snapshot import Snapshot
from archsift.study.storage import folders
from archsift.study.storage.events import Dropped, Event, Reported, Started
from archsift.study.trust import warn_of_lost_signals


class Dispatcher:
    """It keeps the strategies and the scheduler only as caches: the record decides everything."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._strategies: dict[bool, tuple[object, Strategy]] = {}
        self._scheduler: tuple[object, Scheduler] | None = None
        self._judged: dict[tuple[int, str | None], tuple[Trial, float, int]] = {}
        """For each call: its trial when it was last judged, when it is due again, and its step."""

    def start_next(self, request: Request) -> Assignment:
        """A trial to train, with its folders ready. Raises `BudgetSpent` or `SpaceExhausted`."""
        goal, move, end = None, None, None
        while True:
            snapshot, plan = self._plan(request, goal, move, end)
            if plan.events and isinstance(started := plan.events[-1], Started):
                return self._hand_out(snapshot, plan, started)
            if plan.needs_move:
                goal, move = snapshot.goal, None
                try:
                    strategies = functools.partial(self._strategy_for, snapshot)
                    move, scheduler = moves.next_start(snapshot, strategies, request)
                    self._scheduler = (_evidence(snapshot), scheduler) if scheduler else None
                except (BudgetSpent, SpaceExhausted) as error:
                    end = error
            elif end and not plan.events:
                if not next_trial.has_nothing_to_confirm(snapshot, request):
                    is_spent = isinstance(end, BudgetSpent)
                    raise next_trial.why_spent(snapshot, request) if is_spent else end
                request, end = request._replace(confirm=0), None

    def take_reports(
        self, number: int, decide: Callable[[Snapshot], list[Reported]], request: Request
    ) -> bool:
        """Record what `decide` gives, and say whether the training should stop."""
        if not self.connection.last.settings.steps:
            self.connection.note(decide)
            return False
        entries = self.connection.last.record.entries
        call = number, entries[number].token if 0 <= number < len(entries) else None
        earlier = None if call in self._judged else self.connection.read()
        if not (events := self.connection.note(decide)):
            return False
        before, due, step = self._judged.get(call) or self._mark(
            earlier or self.connection.last, number
        )
        is_finite = True
        for report in events[0].reports:
            step = step + 1 if report.step is None else report.step
            is_finite = is_finite and all(map(math.isfinite, report.metrics.values()))
        if step < due and is_finite:
            self._judged[call] = before, due, step
            return False
        snapshot = self.connection.read()
        self._judged[call] = self._mark(snapshot, number)
        scheduler = functools.partial(self._scheduler_for, snapshot, number)
        return moves.should_stop(before, snapshot, scheduler, request)

    @staticmethod
    def _mark(snapshot: Snapshot, number: int) -> tuple[Trial, float, int]:
        trial = snapshot.trials[number]
        return trial, moves.next_look(snapshot, number), trial.step

    def _plan(
        self, request: Request, goal: object, move: moves.Start | None, end: next_trial.End | None
    ) -> tuple[Snapshot, next_trial.Plan]:
        plans = []

        def decide(snapshot: Snapshot) -> list[Event]:
            snapshot.goal.check_python()
            # A move is void once another process has changed the goal.
            plans.append(
                next_trial.plan(snapshot, request, move if snapshot.goal is goal else None, end)
            )
            return plans[0].events

        return self.connection.write(decide), plans[0]

    def _hand_out(self, snapshot: Snapshot, plan: next_trial.Plan, started: Started) -> Assignment:
        for event in plan.events:
            if isinstance(event, Dropped):
                folders.free_checkpoint(snapshot.trials[event.trial])
        trial = snapshot.trials[started.trial].copy()
        trial = dataclasses.replace(trial, step=started.step)
        if not plan.adopts:
            folders.prepare(trial, started.afresh)
        space, metric = snapshot.goal.space, snapshot.settings.metric
        return Assignment(trial, space, started.token or "", metric, plan.adopts)

    def _strategy_for(self, snapshot: Snapshot, is_audit: bool) -> Strategy:
        settings, allowed = snapshot.settings, snapshot.goal.allowed
        recipe = allowed, settings.strategy, settings.seed, settings.predictor
        if self._strategies.get(is_audit, (None,))[0] != recipe:
            strategy = STRATEGIES[settings.strategy](allowed, settings.seed, settings.predictor)
            if not self._strategies:
                warn_of_lost_signals(snapshot)
            self._strategies[is_audit] = recipe, strategy
        return self._strategies[is_audit][1]

    def _scheduler_for(self, snapshot: Snapshot, number: int) -> Scheduler:
        """It is made anew once another trial has come further, as those of a batch do."""
        evidence, kept = _evidence(snapshot, but=number), self._scheduler
        if kept is None or kept[0] != evidence:
            self._scheduler = kept = evidence, moves.scheduler_without(snapshot, number)
        return kept[1]


def _evidence(snapshot: Snapshot, but: int | None = None) -> object:
    """It changes with all that a scheduler could learn."""
    trials = (trial for trial in snapshot.trials if trial.number != but)
    return snapshot.goal, [(t.number, t.state, t.step, t.value) for t in trials]
