"""Starting trials and taking their reports, for the loop and for `ask` alike."""

import dataclasses
from collections.abc import Callable

from archsift.errors import BudgetSpent, SpaceExhausted
from archsift.runners import Trial
from archsift.runners.checkpoints import discard_checkpoints
from archsift.strategies import STRATEGIES, Strategy
from archsift.study import planning, scheduling
from archsift.study.allowance import Request
from archsift.study.evidence import Forecasts
from archsift.study.handle import Handle
from archsift.study.record import Event
from archsift.study.snapshot import Snapshot


class Dispatcher:
    """It keeps the strategy and the forecasts, which are caches: the record decides everything."""

    def __init__(self, handle: Handle) -> None:
        self.handle = handle
        self._strategy: tuple[object, Strategy] | None = None
        self._forecasts: Forecasts | None = None
        self._forecast_at = -1

    def start_next(self, request: Request) -> tuple[Trial, str]:
        """A trial to train, and its token. Raises `BudgetSpent` or `SpaceExhausted`."""
        goal, move, end = None, None, None
        while True:
            snapshot, plan = self._plan(request, goal, move, end)
            if plan.events and plan.events[-1]["kind"] == "started":
                return self._hand_out(snapshot, plan)
            if plan.needs_move:
                goal, move = snapshot.goal, None
                try:
                    move, forecasts = scheduling.next_move(
                        snapshot, self._strategy_for(snapshot), request
                    )
                    self._forecasts, self._forecast_at = forecasts, snapshot.record.last_evidence
                except (BudgetSpent, SpaceExhausted) as error:
                    end = error
            elif end and not plan.events:
                if not planning.has_nothing_to_confirm(snapshot, request):
                    is_spent = isinstance(end, BudgetSpent)
                    raise planning.why_spent(snapshot, request) if is_spent else end
                request, end = request._replace(confirm=0), None

    def refresh_forecasts(self) -> None:
        """Refit the model that stops trainings, if anything has been learned since."""
        snapshot = self.handle.read()
        is_needed = snapshot.settings.steps and not snapshot.settings.resumable
        if is_needed and self._forecast_at != snapshot.record.last_evidence:
            self._forecasts = Forecasts(snapshot)
            self._forecast_at = snapshot.record.last_evidence

    def take_reports(
        self, number: int, decide: Callable[[Snapshot], list[Event]], request: Request
    ) -> bool:
        """Record what `decide` gives, and say whether the training should stop. No model is fit."""
        earlier: list[Snapshot] = []

        def note_and_decide(snapshot: Snapshot) -> list[Event]:
            earlier.append(snapshot)
            return decide(snapshot)

        snapshot = self.handle.write(note_and_decide)
        return scheduling.should_stop(earlier[0].trials[number], snapshot, self._forecasts, request)

    @property
    def has_forecasts(self) -> bool:
        return self._forecasts is not None

    def _plan(
        self, request: Request, goal: object, move: scheduling.Move | None, end: planning.End | None
    ) -> tuple[Snapshot, planning.Plan]:
        plans = []

        def decide(snapshot: Snapshot) -> list[Event]:
            snapshot.goal.check_python()
            # A move is void once another process has changed the goal.
            plans.append(
                planning.plan(snapshot, request, move if snapshot.goal is goal else None, end)
            )
            return plans[0].events

        return self.handle.write(decide), plans[0]

    def _hand_out(self, snapshot: Snapshot, plan: planning.Plan) -> tuple[Trial, str]:
        number = plan.events[-1]["trial"]
        dropped = [event["trial"] for event in plan.events if event["kind"] == "dropped"]
        for cleared in [*dropped, number] if plan.starts_over else dropped:
            discard_checkpoints(snapshot.trials[cleared].dir)
        trial, entry = snapshot.trials[number], snapshot.record.entries[number]
        trial.dir.mkdir(parents=True, exist_ok=True)
        self.refresh_forecasts()
        return dataclasses.replace(trial.copy(), step=entry.stretch.step), entry.token or ""

    def _strategy_for(self, snapshot: Snapshot) -> Strategy:
        settings, allowed = snapshot.settings, snapshot.goal.allowed
        recipe = allowed, settings.strategy, settings.seed
        if self._strategy is None or self._strategy[0] != recipe:
            self._strategy = recipe, STRATEGIES[settings.strategy](allowed, settings.seed)
        return self._strategy[1]
