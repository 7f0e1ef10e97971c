"""Which trial starts next: an interrupted one, a queued one, a proposal or a confirmation."""

import contextlib
import time

import numpy as np

from archsift.errors import BudgetSpent, SpaceExhausted
from archsift.spaces import Genes, Space
from archsift.strategies import STRATEGIES, History
from archsift.strategies.base import DEFAULT_BUDGET
from archsift.study import standings
from archsift.study.goal import Goal
from archsift.study.ledger import Ledger
from archsift.study.settings import Settings
from archsift.study.store import Store


class Dispatcher:
    """Its methods give a trial's number, and are called within a transaction."""

    def __init__(
        self, space: Space, store: Store, ledger: Ledger, goal: Goal, settings: Settings
    ) -> None:
        self._space, self._store, self._ledger, self._goal = space, store, ledger, goal
        self._seed, self.facts = settings.seed, space.fact_names
        self._strategy = STRATEGIES[settings.strategy](goal.allowed or space, settings.seed)

    def start(self, budget: int | None, planned: int | None, owner: str | None = None) -> int:
        """A new trial, unless `budget` is spent. The strategy plans for `planned` trainings."""
        number = len(self._ledger.refresh())
        if budget is not None and self._ledger.spent >= budget:
            raise BudgetSpent(f"The budget of {budget} is spent. Raise it to go on.")
        if (genes := self._dequeue()) is not None:
            return self._insert(genes, "enqueued", owner)
        rng = np.random.default_rng([self._seed, number])
        proposal = self._strategy.propose(self._history(planned or DEFAULT_BUDGET), rng)
        predicted = proposal.predicted and -self._goal.sign * proposal.predicted
        return self._insert(proposal.genes, "proposed", owner, predicted)

    def next_for_loop(self, owner: str, budget: int, confirm: int, is_idle: bool) -> int | None:
        for trial in self._ledger.interrupted():
            if not trial.ruled_out:
                self._store.update(trial.number, owner=owner)
                return trial.number
            self._store.update(trial.number, state="failed", reason="It breaks a new limit.")
        try:
            return self.start(budget - confirm, budget - confirm, owner)
        except (BudgetSpent, SpaceExhausted) as end:
            is_exhausted = isinstance(end, SpaceExhausted)
        trials, spent = self._ledger.trials, self._ledger.spent
        done = len(standings.closing_confirmations(trials))
        if spent >= budget or (is_exhausted and done >= confirm):
            return None
        leader = standings.next_to_confirm(trials, self._ledger.keys, self._goal, confirm)
        # The leaders are known only once every search trial has ended.
        if leader and (is_idle or done):
            return self._insert(self._ledger.genes[[leader.number]], "confirming", owner)
        # With no result within the limits there is nothing to confirm, so the search goes on.
        if not leader and (is_idle or spent > budget - confirm):
            with contextlib.suppress(SpaceExhausted):
                return self.start(budget, budget, owner)
        return None

    def _insert(
        self, genes: Genes, origin: str, owner: str | None, predicted: float | None = None
    ) -> int:
        number, archs = len(self._ledger.trials), self._space.format(genes)
        self._space.parse(archs)  # a row that could not be read back would ruin the study
        self._ledger.folder_of(number).mkdir(parents=True, exist_ok=True)
        self._store.insert(
            number=number,
            arch=archs[0],
            seed=int(np.random.SeedSequence([self._seed, number, 2]).generate_state(1)[0]) // 2,
            origin=origin,
            state="running",
            predicted=predicted,
            started=time.time(),
            owner=owner,
            **self._goal.before_training(genes)[0],
        )
        return number

    def _dequeue(self) -> Genes | None:
        while row := self._store.dequeue():
            genes = self._space.parse([row["arch"]])
            is_wanted = row["repeat"] or self._space.keys(genes).item() not in self._ledger.taken
            if is_wanted and not self._goal.before_training(genes)[0]["ruled_out"]:
                return genes
        return None

    def _history(self, planned: int) -> History:
        trials = self._ledger.trials
        added = len(trials) - self._ledger.spent
        return History(
            self._ledger.genes,
            self._goal.losses(trials),
            self._goal.excesses(trials),
            np.array([trial.ruled_out for trial in trials], bool),
            np.array([trial.state == "failed" for trial in trials], bool),
            self._ledger.taken,
            added,
            added + planned,
        )
