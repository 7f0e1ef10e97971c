"""The study: what users call."""

import contextlib
import dataclasses
import functools
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from archsift.errors import InputError, Stopped, check_count, check_number, given, quoted
from archsift.runners import Cause, Outcome, Runner, Trial
from archsift.runners.local.adoption import evict
from archsift.spaces import Config, Space
from archsift.spaces.constraints.constraint import Predicate, split_limits
from archsift.study import edits, owners, ranking
from archsift.study.connection import Connection
from archsift.study.display import frame, summary
from archsift.study.display.progress_bar import showing_progress
from archsift.study.gain import Gain, gain_of
from archsift.study.loop.dispatch import Dispatcher
from archsift.study.loop.run import Loop
from archsift.study.priors import inherited
from archsift.study.scheduling.budget import Request
from archsift.study.settings import Settings, objective_settings
from archsift.study.snapshot import Snapshot, as_stored
from archsift.study.storage import folders
from archsift.study.storage.events import Ended, Retried
from archsift.study.trust import Trust, trust_in
from archsift.surrogates.predictors import predictor_named

if TYPE_CHECKING:
    import pandas as pd

    from archsift.runners.ray.runner import Ray

type Earlier = Study | str | os.PathLike[str]
Trials = Trial | int | Iterable[Trial | int]


class Study:
    """A search and its record. Settings that are left out keep their stored values.

    Args:
        space: What may be built. A stored study takes a wider or a narrower one. None stands for
            the stored space.
        direction: "maximize" or "minimize". It is "maximize" by default, and must be given for a
            metric that is named like a loss.
        seed: The same seed gives the same trials. It is 0 by default.
        path: The study's folder. Without one, the study lasts only as long as this object.
        strategy: "guided", which is the default, "published", "evolution", "genetic", "annealing"
            or "random".
        predictor: The model behind the guided search and its forecasts of curves: "gp", which is
            the default, "assessor", or a name that was given to `register_predictor`.
        metric: The name of the score, where a training reports several numbers.
        score: Which report of the metric counts: the "last", which is the default, or the "best".
            With "mean", the `steps` are folds or seeds. Each reports its own score, and a trial is
            judged by their mean so far.
        objectives: Two or three metrics with their directions, in place of `metric` and
            `direction`. The first is the score.
        limits: Rules like "params<=5e6", or functions that tell whether a config is allowed.
        steps: How many steps, such as epochs, a full training has. With it, trainings that cannot
            win are stopped, and the budget counts full trainings' worth of steps. Raising it makes
            the results so far short trainings, and queues the best three at the new length.
        resumable: Whether a training can end at `trial.until`, and later go on from its checkpoint
            in `trial.checkpoint`.
        shorten: Whether to screen architectures by short trainings. Each call is then a whole
            schedule of `trial.steps` steps, from scratch, and need report only its result.
        warmup: The steps within which no training is judged. The search is safe without it.
        prior: Earlier studies, or their folders, that guide the search. Their results never win
            and cost no budget. They are copied into this study once. `[]` drops them.
        baseline: An architecture that you know to be good, as its config or its text form. It is
            trained first and in full, unless the study has its result. The search works outwards
            from it. It may break a limit, and then cannot win. `""` drops it.

    Raises:
        InputError: If a setting is wrong, or would take the meaning from stored results.

    Example:
        study = Study(ChoiceSpace({"depth": [2, 4, 8]}), direction="minimize")
        study.optimize(lambda trial: 1 / trial.config["depth"], budget=3)
        study.best.config
    """

    def __init__(
        self,
        space: Space | None,
        direction: str | None = None,
        seed: int | None = None,
        path: str | os.PathLike[str] | None = None,
        *,
        strategy: str | None = None,
        predictor: str | None = None,
        metric: str | None = None,
        score: str | None = None,
        objectives: Mapping[str, str] | None = None,
        limits: Iterable[str | Predicate] | None = None,
        steps: int | None = None,
        resumable: bool | None = None,
        shorten: bool | None = None,
        warmup: int | None = None,
        prior: Earlier | Iterable[Earlier] | None = None,
        baseline: str | Config | None = None,
    ) -> None:
        self.path = None if path is None else Path(path).absolute()
        self._objectives = objectives
        settings = given(direction=direction, seed=seed, strategy=strategy, metric=metric)
        settings |= given(score=score, steps=steps, resumable=resumable)
        settings |= given(shorten=shorten, warmup=warmup)
        if predictor is not None:
            predictor_named(predictor)  # an unknown name is not stored
            settings["predictor"] = predictor
        settings |= objective_settings(objectives, settings)
        if space is not None or path is None:
            settings["space"] = as_stored(space)
        texts, predicates = split_limits(limits or [])
        if limits is not None:
            settings["limits"] = texts
        if predicates or (limits is not None and not texts):
            settings["has_predicates"] = bool(predicates)
        if prior is not None:
            settings["priors"] = inherited(_sources(prior), self.path)
        self._connection = Connection(self.path, space, predicates, settings, baseline)
        self._dispatcher, self._stopping = Dispatcher(self._connection), threading.Event()

    @classmethod
    def load(cls, path: str | os.PathLike[str], **settings: Any) -> Study:
        """Open a stored study with its own space.

        Args:
            path: The study's folder.
            **settings: Keywords of `Study` to change, such as `limits`.

        Returns:
            The study. If it used Python facts or predicates, it can be read and not searched.

        Raises:
            InputError: If the folder holds no study.
        """
        return cls(None, path=path, **settings)

    def snapshot(self) -> Snapshot:
        """Read the study once, for code that needs many things of one moment.

        Returns:
            The record and all that follows from it. It never changes.
        """
        return self._connection.read()

    @property
    def space(self) -> Space:
        """What may be built."""
        return self._connection.last.goal.space

    @property
    def settings(self) -> Settings:
        """The stored settings, such as `metric`, `direction` and `budget`."""
        return self._connection.last.settings

    @property
    def trials(self) -> list[Trial]:
        """Every trial, by its number."""
        return _copies(self.snapshot().trials)

    @property
    def spent(self) -> float:
        """The budget that is spent, in full trainings. Added results cost none."""
        return self.snapshot().spent

    @property
    def leaders(self) -> list[Trial]:
        """Each architecture within the limits, best first, by the mean of its runs."""
        return _copies(ranking.leaders(self._for_ranking()))

    @property
    def best(self) -> Trial | None:
        """The first leader: with several objectives, the best by the first."""
        return next(iter(_copies(ranking.leaders(self._for_ranking())[:1])), None)

    @property
    def certainty(self) -> ranking.Certainty | None:
        """How sure it is that `best` is the best. None until a leader has been trained again."""
        return ranking.certainty(self._for_ranking())

    @property
    def baseline(self) -> Trial | None:
        """The baseline's trial, by the mean of its runs. None until it has a trial."""
        trial = ranking.baseline(self.snapshot())
        return trial.copy() if trial else None

    @property
    def gain(self) -> Gain | None:
        """What `best` has gained over the baseline. None until both have a result."""
        return gain_of(self._for_ranking())

    @property
    def priors(self) -> list[Trust]:
        """The earlier studies that guide the search, each with how far it is trusted by now."""
        return [trust for trust in self.signals if trust.results is not None]

    @property
    def signals(self) -> list[Trust]:
        """The earlier studies and then the space's signals, each with whether it has helped."""
        return trust_in(self.snapshot())

    @property
    def nearest(self) -> Trial | None:
        """The result that comes nearest to meeting the limits: `best`, if there is one."""
        return next(iter(_copies(ranking.ranked(self._for_ranking())[:1])), None)

    @property
    def front(self) -> list[Trial]:
        """The leaders that no other beats on every objective, best first by the first."""
        snapshot = self.snapshot()
        return _copies(ranking.front(ranking.leaders(snapshot), snapshot.goal))

    @property
    def unmeasured(self) -> dict[int, list[str]]:
        """For each result that the goal cannot judge, the metrics that `amend` should supply."""
        snapshot = self.snapshot()
        ranked = ranking.ranked(snapshot)
        return {trial.number: names for trial in ranked if (names := snapshot.goal.lacking(trial))}

    @property
    def interrupted(self) -> list[Trial]:
        """Running trials whose search has died. `optimize` takes them up."""
        return _copies(owners.interrupted(self.snapshot()))

    @property
    def required_metrics(self) -> list[str]:
        """What each training must report beside its score, for the limits and other objectives."""
        return list(self._connection.last.goal.measured)

    @property
    def allowed_space(self) -> Space | None:
        """The space under the known limits. None if they need Python code that was not given."""
        goal = self._connection.last.goal
        return goal.limited(goal.space) if goal.is_whole else None

    def meets_limits(self, trial: Trial) -> bool | None:
        """Tell whether a trial may win.

        Args:
            trial: A trial of this study.

        Returns:
            Whether it is within the space and the limits, or None if one was not measured.
        """
        goal = self._connection.last.goal
        shortfall = goal.shortfall(trial)
        return None if shortfall == math.inf and goal.lacking(trial) else not shortfall

    def to_dataframe(self) -> "pd.DataFrame":
        """The trials as a pandas data frame: a row a trial, and a column a choice or metric.

        Returns:
            `number`, `state`, `value` and `arch`, then the choices, the metrics, and notes such as
            `meets_limits`. A column whose name is taken gains an underscore.

        Raises:
            MissingExtra: If pandas is not installed.

        Example:
            >>> study.to_dataframe().groupby("depth")["value"].max()
        """
        return frame.as_dataframe(self.snapshot(), self.meets_limits)

    def __repr__(self) -> str:
        return summary.as_line(self.snapshot(), self.path)

    def _repr_html_(self) -> str:
        return summary.as_html(self.snapshot(), self.path)

    def ask(self, budget: int | None = None) -> Trial:
        """Start the next trial, for you to train and `tell`.

        Args:
            budget: The study's total of trainings. Without it there is no limit.

        Returns:
            The trial, which is now running. In a resumable study it may be one that was paused.

        Raises:
            BudgetSpent: If the study has spent `budget`.
            SpaceExhausted: If every architecture has been tried.
        """
        if budget is not None and budget != self.snapshot().settings.budget:
            self._connection.configure(budget=budget)
        trial = self._dispatcher.start_next(Request(budget)).trial
        return dataclasses.replace(trial, reporter=functools.partial(self.report, trial.number))

    def report(self, trial: Trial | int, result: Any, step: int | None = None) -> None:
        """Say how a trial from `ask` stands, as `trial.report` does.

        Args:
            trial: The trial, or its number.
            result: The score so far, or a dict of metrics that holds it.
            step: The steps that are done, counted from 1. By default, one more than before.

        Raises:
            Stopped: The training cannot win. It is recorded as ended, and needs no `tell`.
        """
        number = trial.number if isinstance(trial, Trial) else trial
        request = Request(self.settings.budget)
        if self._dispatcher.take_reports(
            number, lambda latest: edits.report(latest, number, result, step), request
        ):
            snapshot = self._connection.write(
                lambda _: [Ended(number, Outcome(cause=Cause.PRUNED))]
            )
            folders.free_checkpoint(snapshot.trials[number])
            raise Stopped(f"Trial {number} is stopped at step {snapshot.trials[number].step}.")

    def tell(self, trial: Trial | int, result: Any = None, *, failed: str | None = None) -> Trial:
        """Record how a running trial ended.

        Args:
            trial: The trial, or its number.
            result: Its score, or a dict of metrics. NaN or infinity fails it.
            failed: Why it failed, in place of a result.

        Returns:
            The trial as it is now. One that ended at its `until`, before the last step, is paused.

        Raises:
            InputError: If the trial is not running, or the result lacks a metric that is needed.

        Example:
            study = Study(ChoiceSpace({"depth": [2, 4, 8]}), metric="accuracy")
            trial = study.ask()
            study.tell(trial, {"accuracy": 0.93, "seconds": 120})
        """
        snapshot = self._connection.write(lambda latest: edits.tell(latest, trial, result, failed))
        self._connection.warn_of_scales(snapshot)
        number = trial.number if isinstance(trial, Trial) else trial
        if not (entry := snapshot.record.entries[number]).owner:
            folders.settle(snapshot.trials[number], entry.stretch.step)
        return snapshot.trials[number].copy()

    def enqueue(self, arch: str | Config, *, repeat: bool = False) -> None:
        """Try an architecture next. If it has only failed so far, it is retried.

        Args:
            arch: Its text form or its config.
            repeat: Train it even if it has a result.

        Raises:
            InputError: If it is not in the space, or breaks a limit that is known before training
                and is not the baseline.
        """
        self._connection.write(lambda latest: edits.enqueue(latest, arch, repeat))

    def add(self, arch: str | Config, result: Any) -> Trial:
        """Record a result from elsewhere. It costs no budget.

        Args:
            arch: The architecture's text form or its config.
            result: Its score, or a dict of metrics.

        Returns:
            The new trial.

        Raises:
            InputError: If it is not in the space, or the result lacks the score.
        """
        return self.add_all([arch], [result])[0]

    def add_all(self, archs: Iterable[str | Config], results: Iterable[Any]) -> list[Trial]:
        """Record many results from elsewhere. All are recorded, or none.

        Args:
            archs: Each is a text form or a config.
            results: For each, its score or a dict of metrics.

        Returns:
            The new trials.

        Raises:
            InputError: As `add` does, or if the two lists differ in length.
        """
        told = list(results)
        snapshot = self._connection.write(lambda latest: edits.add(latest, archs, told))
        return _copies(snapshot.trials[len(snapshot.trials) - len(told) :])

    def retry(self, trials: Trials | None = None) -> list[int]:
        """Put trials back in line with their numbers and seeds. Their budget comes back.

        Args:
            trials: Failed, forgotten or never told trials, or their numbers. By default, all that
                failed.

        Returns:
            The numbers of the trials that `optimize` or `ask` will now start again.

        Raises:
            InputError: If one has a result, is being trained, or lies outside the limits.
        """
        events: list[Retried] = []

        def decide(latest: Snapshot) -> list[Retried]:
            events.extend(edits.retry(latest, None if trials is None else _listed(trials)))
            return events

        self._connection.write(decide)
        return [event.trial for event in events]

    def forget(self, trials: Trials) -> None:
        """Take trials out of the ranking and the model. They stay in the record and stay spent.

        Args:
            trials: One trial or number, or several. A training that still runs is ended. `amend`
                of a score brings a trial back.

        Raises:
            InputError: If the study has no such trial.
        """
        orphans = owners.interrupted(self.snapshot())
        snapshot = self._connection.write(lambda latest: edits.forget(latest, _listed(trials)))
        for orphan in orphans:  # the others are ended by their searches
            if snapshot.record.entries[orphan.number].is_forgotten:
                evict(orphan.dir)

    def clean(self, trials: Trials | None = None, *, dry_run: bool = False) -> list[Path]:
        """Free the disk of files that trainings wrote. Logs, configs and scores stay.

        Args:
            trials: Those whose files and checkpoints to delete, or their numbers. By default, the
                files of stopped trials, and of attempts that were given up.
            dry_run: Only say what would be deleted.

        Returns:
            The files and folders that were deleted.

        Raises:
            InputError: If a trial that you name is running, waiting or paused.
        """
        paths = edits.deletable(self.snapshot(), None if trials is None else _listed(trials))
        if not dry_run:
            folders.delete(paths)
        return paths

    def amend(self, results: Mapping[int, Any]) -> None:
        """Add or correct metrics of trials that have ended. A score completes a failed one.

        Args:
            results: By trial number, a dict of metrics or a bare score.

        Raises:
            InputError: If a trial has not ended, or would still have no score.
        """
        self._connection.write(lambda latest: edits.amend(latest, results))

    def optimize(
        self,
        train: Callable[[Trial], Any] | Sequence[str] | Runner,
        budget: int | None = None,
        workers: int | None = None,
        *,
        max_time: float | None = None,
        metric: str | None = None,
        confirm: int = 0,
        timeout: float | None = None,
        gpus: Sequence[int | str] = (),
        ray: "Ray | str | None" = None,
        slurm: str | None = None,
        same_task: bool = False,
        callback: Callable[[Trial], object] | None = None,
        progress: bool = True,
    ) -> None:
        """Train until the budget is spent, the time is up, or the space is used up.

        Args:
            train: A function that takes a trial and returns a score or a dict of metrics, or a
                command as a list, with placeholders such as "{depth}".
            budget: The study's total of trainings, those of earlier calls included.
            workers: How many trainings run at once. With several, or with `timeout`, `gpus`,
                `ray` or `slurm`, each call of the function has a process of its own.
            max_time: The seconds that this call may take, alone or with a budget. The search plans
                to finish its leaders by then. What still runs is interrupted, and costs no budget.
            metric: The name of the score.
            confirm: How many of the last trainings repeat leaders with new seeds, each where it is
                likeliest to change the winner. `certainty` then says how sure that is.
            timeout: The seconds after which a training is ended, and fails.
            gpus: The GPUs to divide among the workers, counted among those that are visible.
            ray: A Ray cluster to run on, or its address.
            slurm: The options of Slurm's `srun`, such as "--partition=gpu --gpus=1", or "" for
                none. Each training then starts through it.
            same_task: Go on although the training's code, or a file that it is given, has changed.
            callback: Gets each trial as it finishes, stops or pauses.
            progress: Whether to show a progress bar on a terminal or in a notebook. A pipe or a log
                never gets one.

        Raises:
            TrialsFailing: If the script or something outside the search is broken.
            InputError: If the scores would not compare with the study's.

        Example:
            study = Study(ChoiceSpace({"lr": Range(1e-4, 0.1, log=True)}), direction="minimize")
            study.optimize(lambda trial: abs(trial.config["lr"] - 0.01), budget=10, confirm=2)
        """
        from archsift.runners.factory import runner_for

        if budget is None and max_time is None:
            raise InputError("Give a budget of trainings, a max_time in seconds, or both.")
        budget = None if budget is None else check_count("budget", budget)
        seconds = math.inf if max_time is None else check_number("max_time", max_time, 1e-3, 1e9)
        deadline = time.time() + seconds
        confirm = check_count("confirm", confirm, 0, budget and budget - 1)
        runner = runner_for(train, self.space, workers, timeout, gpus, ray, bool(self.path), slurm)
        settings = given(budget=budget, metric=metric)
        objective_settings(self._objectives, settings)  # refuses another metric than the first
        self._connection.configure(**settings)
        request = Request(budget, None, confirm, deadline, seconds, runner.workers)
        request = request._replace(may_vary=runner.may_vary, reads_until=bool(runner.reads_until))
        self._stopping.clear()
        announce = callback or (lambda _: None)
        bar = showing_progress(self._connection, request, runner)
        with bar if progress else contextlib.nullcontext():
            Loop(self._dispatcher, runner, request, same_task, announce, self._stopping).run()

    def stop(self) -> None:
        """Make `optimize` return once its running trainings have ended or paused.

        Call it from a callback, from a training function in this process, or from another thread.
        """
        self._stopping.set()

    def _for_ranking(self) -> Snapshot:
        return self._connection.warn_of_scales(self.snapshot())


def _sources(prior: Earlier | Iterable[Earlier]) -> list[Path | Snapshot]:
    is_many = isinstance(prior, Iterable) and not isinstance(prior, str)
    sources: list[Path | Snapshot] = []
    for earlier in cast(Iterable[object], prior if is_many else [prior]):
        if isinstance(earlier, Study):
            sources.append(earlier.path or earlier.snapshot())
        elif isinstance(earlier, str | os.PathLike):
            sources.append(Path(earlier))
        else:
            raise InputError(f"A prior is a study or its folder, not {quoted(earlier)}.")
    return sources


def _copies(trials: Iterable[Trial]) -> list[Trial]:
    return [trial.copy() for trial in trials]


def _listed(trials: Trials) -> Iterable[Trial | int]:
    return trials if isinstance(trials, Iterable) else [trials]
