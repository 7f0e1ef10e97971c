"""The one search loop: keep every worker busy, and record each report and outcome as it comes."""

import contextlib
import dataclasses
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures

from archsift.errors import BudgetSpent, InputError, SpaceExhausted, TrialsFailing
from archsift.runners import Assignment, Cause, Runner, Training, Trial
from archsift.runners.checkpoints import discard_checkpoints
from archsift.runners.trial import Report
from archsift.spaces.flat import columns_of
from archsift.study import changes, outages, owners, symptoms
from archsift.study.allowance import Request
from archsift.study.dispatching import Dispatcher
from archsift.study.record import Event, ended, reported
from archsift.study.signals import raising_on_signals
from archsift.study.snapshot import Snapshot

# How often the model that stops trainings catches up while several of them run.
_REFIT_SECONDS = 1.0
_log = logging.getLogger(__name__)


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
        self._dispatcher, self._handle, self._runner = dispatcher, dispatcher.handle, runner
        self._request, self._same_task, self._callback = request, same_task, callback
        self._stopping = stopping
        self._is_ending_all = False
        self._columns = columns_of(self._handle.read().goal.space)
        self._scripts: dict[str, str] | None = None
        self._running: dict[futures.Future[Trial], Training] = {}
        self._ended: list[Trial] = []
        self._refusal: InputError | TrialsFailing | None = None
        self._why_done: BudgetSpent | SpaceExhausted | None = None

    def run(self) -> None:
        with (
            owners.new_owner(self._handle.last.folder) as owner,
            contextlib.closing(self._runner),
            futures.ThreadPoolExecutor(self._runner.workers) as pool,
            raising_on_signals(SystemExit),
            self._ending_all_at_deadline(),
        ):
            self._request = self._request._replace(owner=owner)
            try:
                while self._fill(pool):
                    for future in self._wait():
                        del self._running[future]
                        self._announce(future.result())
            except BaseException:
                self._end_all()
                for training in self._running.values():
                    with contextlib.suppress(Exception):
                        training.follow(lambda _: None)  # until it has ended
                raise
        if self._refusal:
            if outages.failed_control(self._handle.read()):
                self._handle.write(outages.refund)
            raise self._refusal
        if self._why_done and not self._ended:
            _log.warning("There is nothing to train. %s", self._why_done)

    def _fill(self, pool: futures.Executor) -> bool:
        """Start trials on the free workers. False when none is under way even then."""
        try:
            while len(self._running) < self._runner.workers:
                if self._refusal or self._stopping.is_set():
                    break
                self._check(self._handle.read())
                request = self._request._replace(is_idle=not self._running)
                self._launch(pool, *self._dispatcher.start_next(request))
        except (BudgetSpent, SpaceExhausted) as end:
            self._why_done = end
        except (InputError, TrialsFailing) as refusal:
            self._refusal = refusal  # trainings under way are worth finishing first
        return bool(self._running)

    def _wait(self) -> list[futures.Future[Trial]]:
        while not (done := futures.wait(self._running, _REFIT_SECONDS, "FIRST_COMPLETED").done):
            self._dispatcher.refresh_forecasts()
        return list(done)

    @contextlib.contextmanager
    def _ending_all_at_deadline(self) -> Iterator[None]:
        seconds = min(self._request.deadline - time.time(), threading.TIMEOUT_MAX)
        timer = threading.Timer(seconds, self._end_all)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _end_all(self) -> None:
        self._is_ending_all = True
        self._stopping.set()
        for training in list(self._running.values()):
            training.stop()

    def _check(self, snapshot: Snapshot) -> None:
        """Raise if a further training would be wasted, or would not compare with the others."""
        if (scripts := self._runner.scripts()) != self._scripts:
            task = self._runner.source, scripts, self._same_task
            self._handle.write(lambda latest: changes.set_task(latest, *task))
            self._scripts = scripts
        if columns_of(snapshot.goal.space) != self._columns:
            raise InputError(
                "Another process has given the study other choices, which this training may not "
                "know. Run the search again on the new space."
            )
        if self._same_task and snapshot.off_scale:
            self._handle.configure(trusts_scales=True)
        self._handle.warn_of_scales(self._handle.last)
        symptoms.check(snapshot, self._ended, self._request)

    def _launch(self, pool: futures.Executor, trial: Trial, token: str) -> None:
        snapshot = self._handle.last
        assignment = Assignment(trial, snapshot.goal.space, token, snapshot.settings.metric)
        training = self._runner.start(assignment)
        # One worker runs in this thread, where a user's function expects to be.
        is_here = self._runner.workers == 1
        follow = self._follow, training, trial.number, token
        future: futures.Future[Trial] = futures.Future() if is_here else pool.submit(*follow)
        self._running[future] = training
        if self._is_ending_all:
            training.stop()  # the deadline came while it started
        if is_here:
            future.set_result(self._follow(training, trial.number, token))

    def _follow(self, training: Training, number: int, token: str) -> Trial:
        is_pruned = False

        def if_still_ours(new: Event) -> Callable[[Snapshot], list[Event]]:
            def decide(snapshot: Snapshot) -> list[Event]:
                entry = snapshot.record.entries[number]
                # Meanwhile the trial may have been told from outside.
                return [new] if entry.is_running and entry.token == token else []

            return decide

        def listen(reports: Sequence[Report]) -> None:
            nonlocal is_pruned
            decide = if_still_ours(reported(number, reports))
            if self._dispatcher.take_reports(number, decide, self._request) and not is_pruned:
                is_pruned = True
                training.stop()

        outcome = training.follow(listen)
        if outcome.cause in (Cause.STOPPED, Cause.PRUNED):
            if self._is_ending_all and not is_pruned:
                return self._handle.read().trials[number]  # it shows as interrupted
            # A function may also raise `Stopped` of its own accord.
            if is_pruned:
                outcome = dataclasses.replace(outcome, cause=Cause.PRUNED, message=None)
        trial = self._handle.write(if_still_ours(ended(number, outcome))).trials[number]
        if trial.state == "stopped":
            discard_checkpoints(trial.dir)
        return trial

    def _announce(self, trial: Trial) -> None:
        if trial.state in ("waiting", "running"):
            _log.warning("Trial %d was cut short. It runs again, at no cost.", trial.number)
            return
        self._ended.append(trial)
        if trial.state == "failed":
            log = f" See {trial.log}" if trial.log.exists() else ""
            _log.warning("Trial %d (%s) failed. %s%s", trial.number, trial.arch, trial.reason, log)
        self._callback(trial.copy())
