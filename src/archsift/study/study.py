"""The study: ask and tell over a store."""

import contextlib
import dataclasses
import functools
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from archsift.errors import InputError, check_count, given, quoted
from archsift.runners import Runner, Trial
from archsift.spaces import Space, space_from_description
from archsift.spaces.base import check_space
from archsift.spaces.limits import Predicate, split_limits
from archsift.study import owners, standings
from archsift.study.dispatcher import Dispatcher
from archsift.study.goal import Goal
from archsift.study.ledger import Ledger
from archsift.study.loop import run_trials
from archsift.study.rejudging import rejudge
from archsift.study.results import AlreadyTold, finished_row
from archsift.study.settings import Settings, check_change, check_widening, objective_settings
from archsift.study.store import FILE_NAME, Store

if TYPE_CHECKING:
    from archsift.runners.cluster import Ray


class Study:
    """A search and its history, in memory or in the folder `path`.

    Settings that are left out keep their stored values. In a new study, `direction` is
    "maximize", `seed` is 0 and `strategy` is "guided". `objectives` maps two or three metrics to
    their directions, in place of `metric` and `direction`. `limits` are like "params<=5e6", or
    functions that tell whether a config is allowed.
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
        objectives: Mapping[str, str] | None = None,
        limits: Iterable[str | Predicate] | None = None,
    ) -> None:
        check_space(space)
        chosen = given(direction=direction, seed=seed, strategy=strategy, metric=metric)
        chosen |= {} if objectives is None else objective_settings(objectives, chosen)
        parsed, self._predicates = split_limits(limits or [])
        chosen |= {} if limits is None else {"limits": [limit.text for limit in parsed]}
        if self._predicates or limits == []:
            chosen["has_predicates"] = bool(self._predicates)
        self.space, self.path = space, None if path is None else Path(path).absolute()
        self.settings = Settings(space.describe(), **chosen)
        self._goal = Goal(space, self.settings, self._predicates)
        self._goal.check()
        folder = self.path or Path(tempfile.mkdtemp(prefix="archsift-"))
        if not self.path:
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._store = Store(self.path)
        self._ledger = Ledger(self._store, space, folder)
        is_new_goal = bool(limits is not None or objectives or metric)
        with self._store.transaction() if is_new_goal else contextlib.nullcontext():
            checked = self.settings
            self._configure(space=self.settings.space, **chosen)
            if self.settings != checked:
                self._goal = Goal(space, self.settings, self._predicates)
            if is_new_goal:
                if limits is not None:
                    self._check_python()
                rejudge(self._store, self._ledger, self._goal, self.settings.metric)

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
        """Each architecture within the limits, best first, by the mean of its runs."""
        return [trial for trial in self._ranked() if self.meets_limits(trial)]

    @property
    def best(self) -> Trial | None:
        """The first leader: with several objectives, the best by the first."""
        return next(iter(self.leaders), None)

    @property
    def nearest(self) -> Trial | None:
        """The result that comes nearest to meeting the limits: `best`, if there is one."""
        return next(iter(self._ranked()), None)

    @property
    def front(self) -> list[Trial]:
        """The leaders that no other beats on every objective, best first by the first."""
        return standings.front(self.leaders, self._goal)

    @property
    def interrupted(self) -> list[Trial]:
        """Running trials whose search has died. `optimize` takes them up."""
        return self._ledger.interrupted()

    @property
    def required_metrics(self) -> list[str]:
        """What each training must report beside its score, for the limits and other objectives."""
        return self._goal.measured

    @property
    def allowed_space(self) -> Space:
        """The space under the limits that are known before training."""
        return self._goal.allowed or self.space

    def meets_limits(self, trial: Trial) -> bool:
        return not self._goal.shortfall(trial)

    def ask(self, budget: int | None = None) -> Trial:
        """The next trial to train. Raises `BudgetSpent` if the study has `budget` of them."""
        if budget is not None:
            self._configure(budget=budget)
        return self._dispatcher.start(budget, self.settings.budget)

    def tell(self, trial: Trial | int, result: Any = None, *, failed: str | None = None) -> Trial:
        """Record a running trial's score, as a number or a dict of metrics, or why it failed."""
        number = check_count("A trial", trial.number if isinstance(trial, Trial) else trial, 0)
        with self._store.transaction():
            trials = self._ledger.refresh()
            if number >= len(trials) or trials[number].state != "running":
                state = trials[number].state if number < len(trials) else "not in this study"
                running = [trial.number for trial in trials if trial.state == "running"]
                raise AlreadyTold(
                    f"Trial {number} is {state}. The running ones: {quoted(running)}."
                )
            known, metric = trials[number].metrics, self.settings.metric
            row = finished_row(result, failed, metric, known, self._goal.measured)
            self._store.update(number, **row)
        return self._ledger.refresh()[number]

    def enqueue(self, arch: str, *, repeat: bool = False) -> None:
        """Try `arch` next. One that was tried already is skipped, unless `repeat` is true."""
        genes = self.space.parse([arch])
        if not self.space.is_valid(genes)[0]:
            raise InputError(f"{arch} has no path from input to output, so it cannot be trained.")
        if self._goal.before_training(genes)[0]["ruled_out"]:
            raise InputError(f"{arch} breaks a limit. Choose another, or loosen the limit.")
        with self._store.transaction():
            self._store.enqueue(self.space.format(genes)[0], repeat)

    def add(self, arch: str, result: Any) -> Trial:
        """Record a result from elsewhere. It costs no budget."""
        return self.add_all([arch], [result])[0]

    def add_all(self, archs: Iterable[str], results: Iterable[Any]) -> list[Trial]:
        """Like `add`, for many at once: all are recorded, or none."""
        self._check_python()
        genes, reports = self.space.parse(archs), list(results)
        if len(reports) != len(genes):
            raise InputError(f"Got {len(reports)} results for {len(genes)} architectures.")
        texts = self.space.format(genes)
        rows = [
            known | finished_row(report, None, self.settings.metric, known["metrics"])
            for report, known in zip(reports, self._goal.before_training(genes), strict=True)
        ]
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
        runner = runner_for(train, self.space, workers, timeout, gpus, ray, bool(self.path))
        changes = given(budget=budget, metric=metric, source=runner.source)
        self._configure(same_task, **changes)
        with owners.new_owner(self._ledger.folder) as owner:
            next_trial = functools.partial(self._dispatcher.next_for_loop, owner, budget, confirm)
            run_trials(self, runner, next_trial, callback)

    def _ranked(self) -> list[Trial]:
        with self._store.lock:
            return standings.ranked(self._ledger.refresh(), self._ledger.keys, self._goal)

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

    @functools.cached_property
    def _dispatcher(self) -> Dispatcher:
        self._check_python()
        self._configure(facts=self.space.fact_names)
        return Dispatcher(self.space, self._store, self._ledger, self._goal, self.settings)

    def _check_python(self) -> None:
        """Python code is not stored, so a study that used some must be given it again."""
        names = self.space.fact_names if self.settings.facts else []
        if missing := [name for name in self.settings.facts if name not in names]:
            raise InputError(
                f"This study searches with the facts {missing}, which this space lacks. "
                "Resume it from Python, on the space with those facts."
            )
        if self.settings.has_predicates and not self._predicates:
            raise InputError(
                "This study searches under a Python predicate. Resume it from Python, "
                "with that predicate in limits."
            )
