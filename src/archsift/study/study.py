"""The study: ask and tell over a store."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from archsift.errors import InputError, SpaceExhausted, check_count, check_option
from archsift.predictors.model import DIRECTIONS
from archsift.runners import Runner, Trial
from archsift.runners.function import InlineRunner
from archsift.spaces import Space, space_from_description
from archsift.strategies import STRATEGIES, History
from archsift.strategies.base import DEFAULT_BUDGET
from archsift.study.ledger import Ledger
from archsift.study.results import finished_row
from archsift.study.store import FILE_NAME, Store


class Study:
    """A search and its history, in memory or in the folder `path`."""

    def __init__(
        self,
        space: Space,
        direction: str = "maximize",
        seed: int = 0,
        path: str | os.PathLike[str] | None = None,
        *,
        strategy: str = "guided",
        metric: str | None = None,
    ) -> None:
        check_option("direction", direction, DIRECTIONS)
        check_option("strategy", strategy, STRATEGIES)
        self.space, self.direction, self.metric = space, direction, metric
        self.seed = check_count("seed", seed, 0)
        self.path = None if path is None else Path(path).absolute()
        self._store = Store(self.path)
        with self._store.transaction():
            fixed = {"space": space.describe(), "direction": direction, "metric": metric}
            for name, stored in self._store.settings().items():
                if fixed.get(name, stored) != stored:
                    raise InputError(f"{path} has the {name} {stored}, not {fixed[name]}.")
            self._store.set(**fixed)
        self._ledger = Ledger(self._store, space, self.path or Path(tempfile.gettempdir()))
        self._strategy = STRATEGIES[strategy](space, self.seed)
        self._budget = DEFAULT_BUDGET

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Study":
        """Open a stored study with its own space and settings."""
        if not (Path(path) / FILE_NAME).is_file():
            raise InputError(f"{path} holds no study. Give the folder that a search wrote.")
        stored = Store(Path(path)).settings()
        space = space_from_description(stored["space"])
        return cls(space, stored["direction"], path=path, metric=stored["metric"])

    @property
    def trials(self) -> list[Trial]:
        return list(self._ledger.refresh())

    @property
    def best(self) -> Trial | None:
        sign = DIRECTIONS[self.direction]
        complete = [trial for trial in self.trials if trial.value is not None]
        return max(complete, key=lambda trial: sign * (trial.value or 0), default=None)

    def ask(self) -> Trial:
        """The next trial to train."""
        with self._store.transaction():
            trials, sign = self._ledger.refresh(), -DIRECTIONS[self.direction]
            number = len(trials)
            history = History(
                self._ledger.genes,
                sign * np.array([trial.value for trial in trials], float),
                np.array([trial.state == "failed" for trial in trials], bool),
                self._ledger.taken,
                self._budget,
            )
            rng = np.random.default_rng([self.seed, number])
            seed = int(rng.integers(2**31))
            proposal = self._strategy.propose(history, rng)
            self._store.insert(
                number=number,
                arch=self.space.format(proposal.genes)[0],
                seed=seed,
                origin="proposed",
                state="running",
                predicted=proposal.predicted and sign * proposal.predicted,
                started=time.time(),
            )
        return self._ledger.refresh()[number]

    def tell(self, trial: Trial | int, result: Any = None, *, failed: str | None = None) -> Trial:
        """Record a running trial's score, or why it failed."""
        number = trial.number if isinstance(trial, Trial) else trial
        with self._store.transaction():
            running = [t.number for t in self._ledger.refresh() if t.state == "running"]
            if number not in running:
                raise InputError(f"Trial {number} is not running. Running trials: {running}.")
            self._store.update(number, **finished_row(result, failed, self.metric))
        return self._ledger.refresh()[number]

    def optimize(
        self,
        train: Callable[[Trial], Any] | Runner,
        budget: int,
        *,
        callback: Callable[[Trial], object] | None = None,
    ) -> None:
        """Train until the study has `budget` trials in all, or the space is used up."""
        self._budget = check_count("budget", budget)
        runner = train if isinstance(train, Runner) else InlineRunner(train)
        interrupted = [trial for trial in self.trials if trial.state == "running"]
        while interrupted or len(self.trials) < budget:
            try:
                trial = interrupted.pop(0) if interrupted else self.ask()
            except SpaceExhausted:
                return
            outcome = runner.submit(trial).result()
            trial = self.tell(trial, outcome.result, failed=outcome.failed)
            if callback:
                callback(trial)
