"""The study: ask and tell over a store."""

import contextlib
import copy
import dataclasses
import math
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
from archsift.study.results import AlreadyTold, amended_metrics, finished_row
from archsift.study.settings import Settings, objective_settings, settings_after, stored_settings
from archsift.study.store import Store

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
        self.space, self.path = space, None if path is None else Path(path).absolute()
        parsed, self._predicates = split_limits(limits or [])
        self._objectives = objectives
        chosen = given(direction=direction, seed=seed, strategy=strategy, metric=metric)
        chosen |= {"space": space.describe()} | objective_settings(objectives, chosen)
        chosen |= {} if limits is None else {"limits": [limit.text for limit in parsed]}
        if self._predicates or limits == []:
            chosen["has_predicates"] = bool(self._predicates)
        self.settings = Settings(**stored_settings(self.path) | chosen)
        self._goal = Goal(space, self.settings, self._predicates)
        if limits is not None or objectives:
            self._goal.check(self.settings.facts)  # before anything is written
        folder = self.path or Path(tempfile.mkdtemp(prefix="archsift-"))
        if not self.path:
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._store = Store(self.path)
        self._ledger = Ledger(self._store, space, folder, self._goal.measured)
        self._dispatcher: Dispatcher | None = None
        self._required_at_start: dict[int, list[str]] = {}
        is_new_goal = bool(limits is not None or objectives or metric)
        with self._store.transaction() if is_new_goal else contextlib.nullcontext():
            self._configure(**chosen)
            if is_new_goal:
                rejudge(self._store, self._ledger, self._goal, self.settings.metric)

    @classmethod
    def load(cls, path: str | os.PathLike[str], **settings: Any) -> "Study":
        """Open a stored study with its own space."""
        if not (stored := stored_settings(Path(path))):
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
    def unmeasured(self) -> dict[int, list[str]]:
        """For each result that the goal cannot judge, the metrics that `amend` should supply."""
        return {t.number: names for t in self._ranked() if (names := self._goal.lacking(t))}

    @property
    def interrupted(self) -> list[Trial]:
        """Running trials whose search has died. `optimize` takes them up."""
        return self._ledger.interrupted()

    @property
    def required_metrics(self) -> list[str]:
        """What each training must report beside its score, for the limits and other objectives."""
        return self._goal.measured

    @property
    def allowed_space(self) -> Space | None:
        """The space under the known limits. None if they need Python code that was not given."""
        return (self._goal.allowed or self.space) if self._goal.is_whole else None

    def meets_limits(self, trial: Trial) -> bool | None:
        """None where a limited metric was not measured."""
        shortfall = self._goal.shortfall(trial)
        return None if shortfall == math.inf and self._goal.lacking(trial) else not shortfall

    def ask(self, budget: int | None = None) -> Trial:
        """The next trial to train. Raises `BudgetSpent` if the study has `budget` of them."""
        if budget is not None:
            self._configure(budget=budget)
        with self._dispatching() as dispatcher:
            number = dispatcher.start(budget, self.settings.budget)
        return self._handed_out(number)

    def tell(self, trial: Trial | int, result: Any = None, *, failed: str | None = None) -> Trial:
        """Record a running trial's score, as a number or a dict of metrics, or why it failed."""
        number = check_count("A trial", trial.number if isinstance(trial, Trial) else trial, 0)
        with self._store.transaction():
            self._configure()
            trials = self._ledger.refresh()
            if number >= len(trials) or trials[number].state != "running":
                state = trials[number].state if number < len(trials) else "not in this study"
                running = [trial.number for trial in trials if trial.state == "running"]
                raise AlreadyTold(
                    f"Trial {number} is {state}. The running ones: {quoted(running)}."
                )
            # A limit that came while it trained does not fail it.
            at_start = self._required_at_start.get(number, self._goal.measured)
            required = [name for name in self._goal.measured if name in at_start]
            row = finished_row(
                result, failed, self.settings.metric, trials[number].metrics, required
            )
            self._store.update(number, **row)
        return self._ledger.refresh()[number]

    def amend(self, metrics: Mapping[int, Mapping[str, Any]]) -> None:
        """Add or correct metrics of complete trials, by trial number. The score stays as it is."""
        with self._store.transaction():
            self._configure()
            complete = {t.number: t for t in self._ledger.refresh() if t.state == "complete"}
            for number, own in metrics.items():
                if number not in complete:
                    raise InputError(f"Trial {quoted(number)} is not a complete trial's number.")
                amended = amended_metrics(complete[number], own, self.settings.metric)
                self._store.update(number, metrics=amended)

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
        genes, reports = self.space.parse(archs), list(results)
        if len(reports) != len(genes):
            raise InputError(f"Got {len(reports)} results for {len(genes)} architectures.")
        texts = self.space.format(genes)
        with self._store.transaction():
            self._configure()
            self._goal.check_predicate()
            rows = [
                known | finished_row(report, None, self.settings.metric, known["metrics"])
                for report, known in zip(reports, self._goal.before_training(genes), strict=True)
            ]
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
        objective_settings(self._objectives, changes)  # refuses another metric than the first
        self._configure(same_task, **changes)
        with owners.new_owner(self._ledger.folder) as owner:

            def next_trial(is_idle: bool) -> Trial | None:
                with self._dispatching() as dispatcher:
                    number = dispatcher.next_for_loop(owner, budget, confirm, is_idle)
                return None if number is None else self._handed_out(number)

            run_trials(self, runner, next_trial, callback, same_task)

    def _ranked(self) -> list[Trial]:
        with self._store.lock:
            self._configure()
            return standings.ranked(self._ledger.refresh(), self._ledger.keys, self._goal)

    def _configure(self, same_task: bool = False, **changes: Any) -> None:
        """Store changes, unless they make earlier results wrong, and take up others' changes."""
        with self._store.lock:
            before = self.settings
            self.settings = settings_after(changes, self._store, self.space, same_task)
            if self.settings.course != before.course:
                self._goal = Goal(self.space, self.settings, self._predicates)
                self._ledger = Ledger(
                    self._store, self.space, self._ledger.folder, self._goal.measured
                )
                self._dispatcher = None

    @contextlib.contextmanager
    def _dispatching(self) -> Iterator[Dispatcher]:
        """In one transaction, so that no trial starts under a goal that was just replaced."""
        with self._store.transaction():
            self._configure()
            if not self._dispatcher:
                self._goal.check_python(self.settings.facts)
                parts = self._store, self._ledger, self._goal, self.settings
                self._dispatcher = Dispatcher(self.space, *parts)
            if self.settings.facts != self._dispatcher.facts:
                self._configure(facts=self._dispatcher.facts)
            yield self._dispatcher

    def _handed_out(self, number: int) -> Trial:
        """With a config of its own, since trainings often edit theirs."""
        trial = self._ledger.refresh()[number]
        self._required_at_start[number] = self._goal.measured
        return dataclasses.replace(trial, config=copy.deepcopy(trial.config))
