"""The one search loop: keep every worker busy, and record each report and outcome as it comes."""

import contextlib
import dataclasses
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from typing import NamedTuple

from archsift.errors import ArchsiftError, BudgetSpent, InputError, SpaceExhausted, TrialsFailing
from archsift.runners import Assignment, Cause, Outcome, Runner, Training, Trial
from archsift.runners.local.adoption import INTERRUPTED, disown
from archsift.runners.local.attempt_files import files_of_training
from archsift.runners.local.processes import GRACE_SECONDS, SIGNAL_LAG_SECONDS
from archsift.runners.trainings import BackgroundTraining
from archsift.runners.trial import Report
from archsift.spaces.flat import columns_of
from archsift.study import edits, owners, task, trial_steps, units
from archsift.study.loop import failures
from archsift.study.loop.dispatch import Dispatcher
from archsift.study.loop.interrupts import noting_termination, raising_on_signals
from archsift.study.scheduling.budget import Request
from archsift.study.snapshot import Snapshot
from archsift.study.storage import folders
from archsift.study.storage.events import Ended, Event, Reported

# How often the search catches up with what other processes have changed.
_CATCH_UP_SECONDS = 1.0
# The trainings get at most this share of `max_time` to clean up before they are killed.
_GRACE_SHARE = 0.05
_log = logging.getLogger(__name__)


class _Call(NamedTuple):
    """One call of a training."""

    assignment: Assignment
    training: Training
    task: task.Fingerprints
    """As it was when the call began."""

    @property
    def number(self) -> int:
        return self.assignment.trial.number

    def is_wanted(self, snapshot: Snapshot) -> bool:
        """Meanwhile the trial may have been told or retried from outside."""
        entry = snapshot.record.entries[self.number]
        return entry.is_running and entry.token == self.assignment.token


class Loop:
    """One call of `Study.optimize`. Setting `stopping` lets no further training start."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        runner: Runner,
        request: Request,
        same_task: bool,
        callback: Callable[[Trial], object],
        stopping: threading.Event,
    ) -> None:
        self._dispatcher, self._connection, self._runner = dispatcher, dispatcher.connection, runner
        self._request, self._same_task, self._callback = request, same_task, callback
        self._stopping = stopping
        self._is_ending_all = self._has_cautioned = False
        self._columns = columns_of(self._connection.read().goal.space)
        self._task: task.Fingerprints | None = None
        self._running: dict[futures.Future[Trial], _Call] = {}
        self._ended: list[Trial] = []
        self._refusal: InputError | TrialsFailing | None = None
        self._why_done: BudgetSpent | SpaceExhausted | None = None

    def run(self) -> None:
        with (
            noting_termination() as self._is_terminated,
            owners.new_owner(self._connection.last.folder) as owner,
            contextlib.closing(self._runner),
            self._watching(),
            futures.ThreadPoolExecutor(self._runner.workers) as pool,
            raising_on_signals(SystemExit),
        ):
            self._request = self._request._replace(owner=owner)
            try:
                while self._fill(pool):
                    for future in self._wait():
                        del self._running[future]
                        self._announce(future.result())
            except BaseException:
                self._leave()
                raise
        if self._refusal:
            if failures.failed_control(self._connection.read()):
                self._connection.write(failures.refund)
            raise self._refusal
        if self._why_done and not self._ended:
            _log.warning("There is nothing to train. %s", self._why_done)

    def _fill(self, pool: futures.Executor) -> bool:
        """Start trials on the free workers. False when none is under way even then."""
        try:
            while len(self._running) < self._runner.workers:
                if self._refusal or self._stopping.is_set():
                    break
                parts = self._check(self._connection.read())
                request = self._request._replace(is_idle=not self._running)
                self._launch(pool, self._dispatcher.start_next(request), parts)
        except (BudgetSpent, SpaceExhausted) as end:
            self._why_done = end
        except (InputError, TrialsFailing) as refusal:
            self._refusal = refusal  # trainings under way are worth finishing first
        return bool(self._running)

    def _wait(self) -> list[futures.Future[Trial]]:
        return list(futures.wait(self._running, return_when="FIRST_COMPLETED").done)

    @contextlib.contextmanager
    def _watching(self) -> Iterator[None]:
        """Meanwhile, end the trainings that nobody wants any more, and all at the deadline."""
        deadline, is_over = self._request.deadline, threading.Event()
        warning = deadline - min(GRACE_SECONDS, _GRACE_SHARE * self._request.max_time)

        def end_unwanted() -> None:
            while not is_over.wait(_CATCH_UP_SECONDS):
                calls = list(self._running.values())
                with contextlib.suppress(ArchsiftError):  # the search itself will meet it too
                    snapshot = self._connection.read()
                    for call in calls:
                        is_forgotten = snapshot.record.entries[call.number].is_forgotten
                        if is_forgotten or not call.is_wanted(snapshot):
                            call.training.stop()

        def keep_deadline() -> None:
            if not is_over.wait(min(warning - time.time(), threading.TIMEOUT_MAX)):
                self._end_all()
            if not is_over.wait(min(deadline - time.time(), threading.TIMEOUT_MAX)):
                for call in list(self._running.values()):
                    call.training.kill()

        for watch in (end_unwanted, keep_deadline):
            threading.Thread(target=watch, daemon=True).start()
        try:
            with self._connection.waiting_until(deadline):
                yield
        finally:
            is_over.set()

    def _end_all(self) -> None:
        self._is_ending_all = True
        self._stopping.set()
        for call in list(self._running.values()):
            call.training.stop()

    def _leave(self) -> None:
        """After an error or a signal, wait for the trainings to end. They show as interrupted."""
        self._end_all()
        with self._connection.waiting_until(0):
            for future, call in self._running.items():
                with contextlib.suppress(Exception):
                    if self._runner.workers > 1:
                        future.result()
                    elif not future.done():
                        self._follow(call)

    def _check(self, snapshot: Snapshot) -> task.Fingerprints:
        """Raise if a further training would be wasted, or would not compare with the others."""
        parts = self._runner.task(snapshot.folder)
        if parts != self._task:
            source = self._runner.source
            self._connection.write(
                lambda latest: task.take_up(latest, source, parts, self._same_task)
            )
            self._task = parts
        if columns_of(snapshot.goal.space) != self._columns:
            raise InputError(
                "Another process has given the study other choices, which this training may not "
                "know. Run the search again on the new space."
            )
        if question := units.doubt(snapshot):
            if not self._same_task:
                raise InputError(question)
            self._connection.configure(trusts_scales=True)
        failures.check(snapshot, self._ended, self._request)
        return parts

    def _launch(
        self, pool: futures.Executor, assignment: Assignment, parts: task.Fingerprints
    ) -> None:
        call = _Call(assignment, self._runner.start(assignment), parts)
        # One worker runs in this thread, where a user's function expects to be.
        is_here = self._runner.workers == 1
        future: futures.Future[Trial] = (
            futures.Future() if is_here else pool.submit(self._follow, call)
        )
        self._running[future] = call
        if self._is_ending_all:
            call.training.stop()  # the deadline came while it started
        if is_here:
            future.set_result(self._follow(call))

    def _follow(self, call: _Call) -> Trial:
        number, is_pruned = call.number, False
        # A call that is followed a second time gives its reports from the first again.
        known = len(self._connection.read().record.entries[number].stretch.reports)

        def listen(reports: Sequence[Report]) -> None:
            nonlocal is_pruned, known
            reports, known = reports[known:], max(known - len(reports), 0)

            def decide(snapshot: Snapshot) -> list[Reported]:
                return [Reported(number, reports)] if reports and call.is_wanted(snapshot) else []

            should_stop = self._dispatcher.take_reports(number, decide, self._request)
            if should_stop and not is_pruned and not self._is_ending_all:
                is_pruned = True
                call.training.stop()

        try:
            outcome = call.training.follow(listen)
        except TrialsFailing as refusal:  # no more can start, but those under way may finish
            self._refusal, outcome = refusal, INTERRUPTED
        if is_pruned and outcome.cause in (Cause.INTERRUPTED, Cause.PRUNED):
            # A function may also raise `Stopped` of its own accord.
            outcome = dataclasses.replace(outcome, cause=Cause.PRUNED, message=None)
        elif self._was_interrupted(call, outcome):
            disown(call.assignment.trial.dir)
            self._learn_of_task(call, is_whole=False)
            trial = self._connection.read().trials[number]
            folders.settle(trial, call.assignment.trial.step)
            if self._is_terminated(0) and not self._is_ending_all:
                raise SystemExit(128 + signal.SIGTERM)
            return trial  # it shows as interrupted
        return self._record(call, outcome)

    def _was_interrupted(self, call: _Call, outcome: Outcome) -> bool:
        """A training that caught the SIGTERM which we got too may well have exited with 0."""
        if outcome.cause in (Cause.INTERRUPTED, Cause.PRUNED):
            return self._is_ending_all
        if outcome.cause:
            return False
        snapshot, until = self._connection.read(), call.assignment.trial.until
        if until and snapshot.trials[call.number].step >= until:
            return False
        reached = edits.end_of(snapshot, call.number, outcome).step
        is_short = until and reached is not None and reached < until
        is_another_process = isinstance(call.training, BackgroundTraining)
        return self._is_terminated(SIGNAL_LAG_SECONDS if is_short and is_another_process else 0)

    def _record(self, call: _Call, outcome: Outcome) -> Trial:
        number, began = call.number, call.assignment.trial
        self._learn_of_task(call, is_whole=not outcome.cause and began.until == began.steps)

        def decide(snapshot: Snapshot) -> list[Event]:
            if not call.is_wanted(snapshot):
                return []
            if not self._same_task and task.was_of_another_task(snapshot, call.task):
                return [Ended(number, INTERRUPTED), edits.retried(snapshot, began, is_spoiled=True)]
            if not outcome.cause and not self._has_paused_as_asked(snapshot, began):
                _log.warning(failures.NO_SIGN_OF_PAUSING, number, began.until)
                never_again = edits.configure(snapshot.record.settings, {"ignores_until": True})
                return [Ended(number, Outcome(cause=Cause.PRUNED), began.steps), *never_again]
            return [edits.end_of(snapshot, number, outcome)]

        snapshot = self._connection.write(decide)
        if snapshot.record.entries[number].token in (None, call.assignment.token):
            folders.settle(snapshot.trials[number], began.step)
        return snapshot.trials[number]

    def _has_paused_as_asked(self, snapshot: Snapshot, began: Trial) -> bool:
        """A script that ignores `until` and only prints its result trains in full each time."""
        if began.until == began.steps or began.step:
            return True
        stretch = snapshot.record.entries[began.number].stretch
        if trial_steps.shows_its_steps(stretch) or folders.has_checkpoint(began):
            return True
        reads_until = self._runner.reads_until
        return bool(files_of_training(began.dir)) if reads_until is None else reads_until

    def _learn_of_task(self, call: _Call, is_whole: bool) -> None:
        after = self._runner.task(self._connection.last.folder)

        def decide(snapshot: Snapshot) -> list[Event]:
            return task.after_training(snapshot, call.task, after, is_whole)

        if any(part.written_at for part in after.values()) and decide(self._connection.last):
            self._connection.write(decide)
            self._task = None  # what was taken for a training's writing may now prove an edit

    def _announce(self, trial: Trial) -> None:
        if trial.state in ("waiting", "running"):
            _log.warning("Trial %d was cut short. It runs again, at no cost.", trial.number)
            return
        self._ended.append(trial)
        if trial.state == "failed":
            log = f" See {trial.log}" if trial.log.exists() else ""
            _log.warning("Trial %d (%s) failed. %s%s", trial.number, trial.arch, trial.reason, log)
        if not self._has_cautioned and (caution := failures.caution(self._connection.last, trial)):
            self._has_cautioned = True
            _log.warning(caution)
        self._callback(trial.copy())
