"""Starting trials and taking their reports, for the loop and for `ask` alike."""

import dataclasses
import math
from collections.abc import Callable

from archsift.errors import BudgetSpent, SpaceExhausted
from archsift.runners import Assignment, Trial
from archsift.search import STRATEGIES, Strategy
from archsift.study.connection import Connection
from archsift.study.loop import next_trial
from archsift.study.scheduling import halving
from archsift.study.scheduling.budget import Request
from archsift.study.scheduling.forecasts import Forecasts
from archsift.study.snapshot import Snapshot
from archsift.study.storage import folders
from archsift.study.storage.events import Dropped, Event, Reported, Started


class Dispatcher:
    """It keeps the strategy and the forecasts, which are caches: the record decides everything."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._strategy: tuple[object, Strategy] | None = None
        self._forecasts: Forecasts | None = None
        self._forecast_at = -1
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
                    move, forecasts = halving.next_move(
                        snapshot, self._strategy_for(snapshot), request
                    )
                    self._forecasts, self._forecast_at = forecasts, snapshot.record.last_evidence
                except (BudgetSpent, SpaceExhausted) as error:
                    end = error
            elif end and not plan.events:
                if not next_trial.has_nothing_to_confirm(snapshot, request):
                    is_spent = isinstance(end, BudgetSpent)
                    raise next_trial.why_spent(snapshot, request) if is_spent else end
                request, end = request._replace(confirm=0), None

    def refresh_forecasts(self) -> None:
        """Refit the model that stops trainings, if anything has been learned since."""
        snapshot = self.connection.read()
        is_needed = snapshot.settings.steps and not snapshot.settings.pauses
        if is_needed and self._forecast_at != snapshot.record.last_evidence:
            self._forecasts = Forecasts(snapshot)
            self._forecast_at = snapshot.record.last_evidence

    def take_reports(
        self, number: int, decide: Callable[[Snapshot], list[Reported]], request: Request
    ) -> bool:
        """Record what `decide` gives, and say whether the training should stop. No model is fit."""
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
        return halving.should_stop(before, snapshot, self._forecasts, request)

    @staticmethod
    def _mark(snapshot: Snapshot, number: int) -> tuple[Trial, float, int]:
        trial = snapshot.trials[number]
        return trial, halving.next_look(snapshot, number), trial.step

    @property
    def has_forecasts(self) -> bool:
        settings = self.connection.last.settings
        return self._forecasts is not None or settings.pauses or not settings.steps

    def _plan(
        self, request: Request, goal: object, move: halving.Move | None, end: next_trial.End | None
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
        self.refresh_forecasts()
        space, metric = snapshot.goal.space, snapshot.settings.metric
        return Assignment(trial, space, started.token or "", metric, plan.adopts)

    def _strategy_for(self, snapshot: Snapshot) -> Strategy:
        settings, allowed = snapshot.settings, snapshot.goal.allowed
        recipe = allowed, settings.strategy, settings.seed, settings.predictor
        if self._strategy is None or self._strategy[0] != recipe:
            strategy = STRATEGIES[settings.strategy](allowed, settings.seed, settings.predictor)
            self._strategy = recipe, strategy
        return self._strategy[1]
