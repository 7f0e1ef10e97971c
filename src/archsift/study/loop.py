"""The one search loop: keep every worker busy, and record each report and outcome as it comes."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from concurrent import futures

from archsift.errors import BudgetSpent, InputError, SpaceExhausted, TrialsFailing
from archsift.runners import Assignment, Cause, Runner, Training, Trial
from archsift.runners.trial import Report
from archsift.spaces.flat import columns_of
from archsift.strategies.base import BROKEN_AFTER
from archsift.study import changes, outages, owners
from archsift.study.handle import Handle
from archsift.study.planning import Request
from archsift.study.record import Event, ended, event
from archsift.study.signals import raising_on_signals
from archsift.study.snapshot import Snapshot

_log = logging.getLogger(__name__)


class Loop:
    """One call of `Study.optimize`."""

    def __init__(
        self, handle: Handle, runner: Runner, same_task: bool, callback: Callable[[Trial], object]
    ) -> None:
        self._handle, self._runner = handle, runner
        self._same_task, self._callback = same_task, callback
        self._columns = columns_of(handle.read().goal.space)
        self._scripts: dict[str, str] | None = None
        self._running: dict[futures.Future[Trial], Training] = {}
        self._ended: list[Trial] = []
        self._refusal: InputError | TrialsFailing | None = None
        self._why_done: BudgetSpent | SpaceExhausted | None = None

    def run(self, budget: int, confirm: int) -> None:
        with (
            owners.new_owner(self._handle.last.folder) as owner,
            futures.ThreadPoolExecutor(self._runner.workers) as pool,
            raising_on_signals(SystemExit),
        ):
            try:
                while self._fill(pool, Request(budget, owner, confirm)):
                    for future in futures.wait(self._running, None, futures.FIRST_COMPLETED).done:
                        del self._running[future]
                        self._announce(future.result())
            except BaseException:
                for training in self._running.values():
                    training.stop()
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

    def _fill(self, pool: futures.Executor, request: Request) -> bool:
        """Start trials on the free workers. False when none is under way even then."""
        try:
            while not self._refusal and len(self._running) < self._runner.workers:
                self._check(self._handle.read())
                started = self._handle.start_next(request._replace(is_idle=not self._running))
                if started is None:
                    break
                self._launch(pool, *started)
        except (BudgetSpent, SpaceExhausted) as end:
            self._why_done = end
        except (InputError, TrialsFailing) as refusal:
            self._refusal = refusal  # trainings under way are worth finishing first
        return bool(self._running)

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
        if control := outages.failed_control(snapshot):
            raise TrialsFailing(
                f"After {len(outages.streak(snapshot)) - 1} failures in a row, {control.arch} "
                "failed too, though it had worked. Something outside the search has broken. Mend "
                f"it and resume: those trials run again, and cost no budget.\n{explain(control)}"
            )
        if self._ended and all(trial.state == "failed" for trial in self._ended):
            _check_first_failures(snapshot, self._ended)

    def _launch(self, pool: futures.Executor, snapshot: Snapshot, number: int) -> None:
        token = snapshot.record.entries[number].token or ""
        trial, space = snapshot.trials[number].copy(), snapshot.goal.space
        training = self._runner.start(Assignment(trial, space, token, snapshot.settings.metric))
        if self._runner.workers > 1:
            self._running[pool.submit(self._follow, training, number, token)] = training
            return
        # One worker runs in this thread, where a user's function expects to be.
        future: futures.Future[Trial] = futures.Future()
        self._running[future] = training
        future.set_result(self._follow(training, number, token))

    def _follow(self, training: Training, number: int, token: str) -> Trial:
        def record(new: Event) -> Snapshot:
            def decide(snapshot: Snapshot) -> list[Event]:
                entry = snapshot.record.entries[number]
                # Meanwhile the trial may have been told from outside.
                return [new] if entry.is_running and entry.token == token else []

            return self._handle.write(decide)

        def listen(reports: Sequence[Report]) -> None:
            record(event("reported", number, reports=[(r.step, r.metrics) for r in reports]))

        outcome = training.follow(listen)
        # A training that we stopped stays with its search, and so shows as interrupted.
        is_over = outcome.cause != Cause.STOPPED
        return (record(ended(number, outcome)) if is_over else self._handle.read()).trials[number]

    def _announce(self, trial: Trial) -> None:
        if trial.state in ("waiting", "running"):
            _log.warning("Trial %d was cut short, and runs again at no cost.", trial.number)
            return
        self._ended.append(trial)
        if trial.state == "failed":
            log = f" See {trial.log}" if trial.log.exists() else ""
            _log.warning("Trial %d (%s) failed. %s%s", trial.number, trial.arch, trial.reason, log)
        self._callback(trial.copy())


def explain(failure: Trial) -> str:
    """A failed trial's reason, and the end of its log."""
    tail = "\n".join(failure.log_tail().splitlines()[-20:])
    log = f"\nThe end of {failure.log}:\n{tail}" if tail else ""
    return f"Trial {failure.number}: {failure.reason}{log}"


def _check_first_failures(snapshot: Snapshot, failures: list[Trial]) -> None:
    """Raise if the failures of a run with no result yet blame the script or the settings."""
    goal, last = snapshot.goal, failures[-1]
    scoreless = [trial for trial in failures if trial.cause == Cause.UNREPORTED]
    if scoreless and scoreless[0].metrics and snapshot.settings.metric is None:
        raise InputError(f"{scoreless[0].reason} The result is kept, and counts once you do.")
    if any(not goal.lacking(trial) for trial in snapshot.trained):
        return  # the script has worked, so a control can tell
    if scoreless and snapshot.spent < (snapshot.settings.budget or 0):
        raise TrialsFailing(
            "A training ended well, but its result cannot be read, and so the search stops. "
            "Correct the metric's name or `amend` the trial, and it counts without training "
            f"again.\n{explain(scoreless[0])}"
        )
    if len(failures) >= BROKEN_AFTER:
        raise TrialsFailing(
            f"The first {len(failures)} trials all failed. Once the cause is mended, `retry` gives "
            f"their budget back.\n{explain(last)}"
        )
