"""The study: ask and tell over a store."""

import dataclasses
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from archsift.errors import BudgetSpent, InputError, SpaceExhausted, check_count, given, quoted
from archsift.predictors.model import DIRECTIONS
from archsift.runners import Runner, Trial
from archsift.spaces import Space, space_from_description
from archsift.strategies import STRATEGIES, History
from archsift.strategies.base import DEFAULT_BUDGET
from archsift.study import owners, standings
from archsift.study.ledger import Ledger
from archsift.study.loop import run_trials
from archsift.study.results import finished_row
from archsift.study.settings import Settings, check_change, check_widening
from archsift.study.store import FILE_NAME, Store

if TYPE_CHECKING:
    from archsift.runners.cluster import Ray


class Study:
    """A search and its history, in memory or in the folder `path`.

    Settings that are left out keep their stored values. In a new study, `direction` is
    "maximize", `seed` is 0 and `strategy` is "guided".
    """

    def __init__(
        self,
        space: Space,
        direction: str | None = None,
        seed: int | None = None,
        path: str | os.PathLike[str] | None = None,
        *,
        strategy: str | None = None,
        metric: str | None = None,
    ) -> None:
        if not isinstance(space, Space):
            raise InputError(f"Expected a space, such as load_space(...), not {quoted(space)}.")
        chosen = given(direction=direction, seed=seed, strategy=strategy, metric=metric)
        self.space, self.path = space, None if path is None else Path(path).absolute()
        self.settings = Settings(space.describe(), **chosen)
        self._store = Store(self.path)
        self._configure(space=self.settings.space, **chosen)
        folder = self.path or Path(tempfile.mkdtemp(prefix="archsift-"))
        if not self.path:
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._ledger = Ledger(self._store, space, folder)
        self._strategy = STRATEGIES[self.settings.strategy](space, self.settings.seed)
        self._facts_checked = False

    @classmethod
    def load(cls, path: str | os.PathLike[str], **settings: Any) -> "Study":
        """Open a stored study with its own space."""
        stored = Store(Path(path)).settings() if (Path(path) / FILE_NAME).is_file() else {}
        if not stored:
            raise InputError(
                f"{path} holds no study. Check the folder, or give a space to start one."
            )
        return cls(space_from_description(stored["space"]), path=path, **settings)

    @property
    def trials(self) -> list[Trial]:
        return list(self._ledger.refresh())

    @property
    def spent(self) -> int:
        """The trials that count against the budget: all but those from `add`."""
        self._ledger.refresh()
        return self._ledger.spent

    @property
    def leaders(self) -> list[Trial]:
        """One entry for each architecture with a result, best first, by the mean of its runs."""
        with self._store.lock:
            return standings.leaders(self._ledger.refresh(), self._ledger.keys, self._sign)

    @property
    def best(self) -> Trial | None:
        return next(iter(self.leaders), None)

    @property
    def interrupted(self) -> list[Trial]:
        """Running trials whose search has died. `optimize` takes them up."""
        with self._store.lock:
            trials, folder = self._ledger.refresh(), self._ledger.folder
            owned = self._ledger.owners.items()
            dead = {o for o in set(self._ledger.owners.values()) if not owners.is_alive(folder, o)}
            return [trials[number] for number, owner in sorted(owned) if owner in dead]

    def ask(self, budget: int | None = None) -> Trial:
        """The next trial to train. Raises `BudgetSpent` if the study has `budget` of them."""
        if budget is not None:
            self._configure(budget=budget)
        return self._start(budget)

    def tell(self, trial: Trial | int, result: Any = None, *, failed: str | None = None) -> Trial:
        """Record a running trial's score, as a number or a dict of metrics, or why it failed."""
        number = check_count("A trial", trial.number if isinstance(trial, Trial) else trial, 0)
        with self._store.transaction():
            trials = self._ledger.refresh()
            if number >= len(trials) or trials[number].state != "running":
                state = trials[number].state if number < len(trials) else "not in this study"
                running = [trial.number for trial in trials if trial.state == "running"]
                raise InputError(f"Trial {number} is {state}. The running ones: {quoted(running)}.")
            self._store.update(number, **finished_row(result, failed, self.settings.metric))
        return self._ledger.refresh()[number]

    def enqueue(self, arch: str, *, repeat: bool = False) -> None:
        """Try `arch` next. One that was tried already is skipped, unless `repeat` is true."""
        genes = self.space.parse([arch])
        if not self.space.is_valid(genes)[0]:
            raise InputError(f"{arch} has no path from input to output, so it cannot be trained.")
        with self._store.transaction():
            self._store.enqueue(self.space.format(genes)[0], repeat)

    def add(self, arch: str, result: Any) -> Trial:
        """Record a result from elsewhere. It costs no budget."""
        return self.add_all([arch], [result])[0]

    def add_all(self, archs: Iterable[str], results: Iterable[Any]) -> list[Trial]:
        """Like `add`, for many at once: all are recorded, or none."""
        texts = self.space.format(self.space.parse(archs))
        rows = [finished_row(result, None, self.settings.metric) for result in results]
        if len(rows) != len(texts):
            raise InputError(f"Got {len(rows)} results for {len(texts)} architectures.")
        with self._store.transaction():
            first = len(self._ledger.refresh())
            for number, (arch, row) in enumerate(zip(texts, rows, strict=True), first):
                self._store.insert(number=number, arch=arch, seed=0, origin="added", **row)
        return self._ledger.refresh()[first : first + len(rows)]

    def optimize(
        self,
        train: Callable[[Trial], Any] | Sequence[str] | Runner,
        budget: int,
        workers: int | None = None,
        *,
        metric: str | None = None,
        confirm: int = 0,
        timeout: float | None = None,
        gpus: Sequence[int | str] = (),
        ray: "Ray | str | None" = None,
        same_task: bool = False,
        callback: Callable[[Trial], object] | None = None,
    ) -> None:
        """Train until the study has spent `budget` in all, or the space is used up.

        `train` is a function of a trial, or a command as a list. With several `workers`, a
        `timeout`, `gpus` or `ray`, each call of the function has a process of its own. The last
        `confirm` trainings repeat the leaders. `callback` gets each trial as it finishes.
        """
        from archsift.runners.choice import runner_for

        budget = check_count("budget", budget)
        confirm = check_count("confirm", confirm, 0, budget - 1)
        runner = runner_for(train, self.space, workers, timeout, gpus, ray)
        changes = given(budget=budget, metric=metric, source=runner.source)
        self._configure(same_task, **changes)
        with owners.new_owner(self._ledger.folder) as owner:
            run_trials(
                self, runner, lambda idle: self._next(owner, budget, confirm, idle), callback
            )

    @property
    def _sign(self) -> int:
        return DIRECTIONS[self.settings.direction]

    def _configure(self, same_task: bool = False, **changes: Any) -> None:
        """Store changed settings, unless that would make earlier results wrong."""
        stored = self._store.settings()
        if any(stored.get(name) != value for name, value in changes.items()):
            with self._store.transaction():
                old = Settings(**(self._store.settings() or dataclasses.asdict(self.settings)))
                new = dataclasses.replace(old, **changes)
                forgiven = dataclasses.replace(old, source=None) if same_task else old
                check_change(forgiven, new, self._store.has_results())
                if new.space != old.space:
                    check_widening(old.space, self.space, self._store.archs())
                self._store.set(**(stored := dataclasses.asdict(new)))
        self.settings = Settings(**stored)

    def _next(self, owner: str, budget: int, confirm: int, idle: bool) -> Trial | None:
        """What the loop should run now: an interrupted trial, a new one, or a confirmation."""
        with self._store.transaction():
            for trial in self.interrupted[:1]:
                self._store.update(trial.number, owner=owner)
                return trial
        try:
            return self._start(budget - confirm, owner)
        except (BudgetSpent, SpaceExhausted) as end:
            is_exhausted = isinstance(end, SpaceExhausted)
        with self._store.transaction():
            trials = self._ledger.refresh()
            done = len(standings.closing_confirmations(trials))
            # The leaders are known only once every search trial has ended.
            is_due = confirm and (idle or done) and not (is_exhausted and done >= confirm)
            leader = standings.next_to_confirm(trials, self._ledger.keys, self._sign, confirm)
            if not is_due or not leader or self._ledger.spent >= budget:
                return None
            number = self._insert(leader.arch, "confirming", owner)
        return self._ledger.refresh()[number]

    def _start(self, budget: int | None, owner: str | None = None) -> Trial:
        self._check_facts()
        with self._store.transaction():
            trials = self._ledger.refresh()
            if budget is not None and self._ledger.spent >= budget:
                raise BudgetSpent(f"The budget of {budget} is spent. Raise it to go on.")
            if arch := self._dequeue():
                number = self._insert(arch, "enqueued", owner)
            else:
                rng = np.random.default_rng([self.settings.seed, len(trials)])
                proposal = self._strategy.propose(self._history(budget), rng)
                predicted = proposal.predicted and -self._sign * proposal.predicted
                number = self._insert(
                    self.space.format(proposal.genes)[0], "proposed", owner, predicted
                )
        return self._ledger.refresh()[number]

    def _insert(
        self, arch: str, origin: str, owner: str | None, predicted: float | None = None
    ) -> int:
        number = len(self._ledger.trials)
        seed = np.random.SeedSequence([self.settings.seed, number, 2]).generate_state(1)[0] // 2
        self._ledger.folder_of(number).mkdir(parents=True, exist_ok=True)
        self._store.insert(
            number=number,
            arch=arch,
            seed=int(seed),
            origin=origin,
            state="running",
            predicted=predicted,
            started=time.time(),
            owner=owner,
        )
        return number

    def _dequeue(self) -> str | None:
        while row := self._store.dequeue():
            key = self.space.keys(self.space.parse([row["arch"]])).item()
            if row["repeat"] or key not in self._ledger.taken:
                return row["arch"]
        return None

    def _history(self, budget: int | None) -> History:
        ledger = self._ledger
        added = len(ledger.trials) - ledger.spent
        return History(
            ledger.genes,
            -self._sign * np.array([trial.value for trial in ledger.trials], float),
            np.array([trial.state == "failed" for trial in ledger.trials], bool),
            ledger.taken,
            added,
            planned=added + (budget or self.settings.budget or DEFAULT_BUDGET),
        )

    def _check_facts(self) -> None:
        """Python code is not stored, so a study that used some must be given it again."""
        if not self._facts_checked:
            names = self.space.fact_names
            if missing := [name for name in self.settings.facts if name not in names]:
                raise InputError(
                    f"This study searches with the facts {missing}, which this space lacks. "
                    "Resume it from Python, on the space with those facts."
                )
            self._configure(facts=names)
            self._facts_checked = True
