"""Which trial starts next: an interrupted one, a queued one, a proposal or a confirmation."""

import contextlib
import copy
import dataclasses
import time

import numpy as np

from archsift.errors import BudgetSpent, SpaceExhausted
from archsift.runners import Trial
from archsift.spaces import Genes, Space
from archsift.strategies import STRATEGIES, History
from archsift.strategies.base import DEFAULT_BUDGET
from archsift.study import standings
from archsift.study.goal import Goal
from archsift.study.ledger import Ledger
from archsift.study.settings import Settings
from archsift.study.store import Store


class Dispatcher:
    def __init__(
        self, space: Space, store: Store, ledger: Ledger, goal: Goal, settings: Settings
    ) -> None:
        self._space, self._store, self._ledger, self._goal = space, store, ledger, goal
        self._seed = settings.seed
        self._strategy = STRATEGIES[settings.strategy](goal.allowed or space, settings.seed)

    def start(self, budget: int | None, planned: int | None, owner: str | None = None) -> Trial:
        """A new trial, unless `budget` is spent. The strategy plans for `planned` trainings."""
        with self._store.transaction():
            number = len(self._ledger.refresh())
            if budget is not None and self._ledger.spent >= budget:
                raise BudgetSpent(f"The budget of {budget} is spent. Raise it to go on.")
            if (genes := self._dequeue()) is not None:
                self._insert(genes, "enqueued", owner)
            else:
                rng = np.random.default_rng([self._seed, number])
                proposal = self._strategy.propose(self._history(planned or DEFAULT_BUDGET), rng)
                predicted = proposal.predicted and -self._goal.sign * proposal.predicted
                self._insert(proposal.genes, "proposed", owner, predicted)
        return self._handed_out(number)

    def next_for_loop(self, owner: str, budget: int, confirm: int, is_idle: bool) -> Trial | None:
        with self._store.transaction():
            interrupted = self._ledger.interrupted()
            for trial in interrupted:
                if trial.ruled_out:
                    self._store.update(
                        trial.number, state="failed", reason="It breaks a new limit."
                    )
            if resumed := next((trial for trial in interrupted if not trial.ruled_out), None):
                self._store.update(resumed.number, owner=owner)
        if resumed:
            return self._handed_out(resumed.number)
        try:
            return self.start(budget - confirm, budget - confirm, owner)
        except (BudgetSpent, SpaceExhausted) as end:
            is_exhausted = isinstance(end, SpaceExhausted)
        with self._store.transaction():
            number = len(trials := self._ledger.refresh())
            done = len(standings.closing_confirmations(trials))
            # The leaders are known only once every search trial has ended.
            is_due = confirm and (is_idle or done) and not (is_exhausted and done >= confirm)
            if not is_due or self._ledger.spent >= budget:
                return None
            if leader := standings.next_to_confirm(trials, self._ledger.keys, self._goal, confirm):
                self._insert(self._ledger.genes[[leader.number]], "confirming", owner)
        if leader:
            return self._handed_out(number)
        # With no result within the limits there is nothing to confirm, so the search goes on.
        with contextlib.suppress(BudgetSpent, SpaceExhausted):
            return self.start(budget, budget, owner)
        return None

    def _handed_out(self, number: int) -> Trial:
        """With a config of its own, since trainings often edit theirs."""
        trial = self._ledger.refresh()[number]
        return dataclasses.replace(trial, config=copy.deepcopy(trial.config))

    def _insert(
        self, genes: Genes, origin: str, owner: str | None, predicted: float | None = None
    ) -> None:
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
