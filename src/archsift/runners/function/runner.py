"""Scores from a Python function: in this process, or in one of its own for each trial."""

import contextlib
import os
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

import cloudpickle

from archsift import channel
from archsift.errors import InputError, Stopped
from archsift.runners.base import Assignment, Fingerprint, Listener, Runner, Training
from archsift.runners.fingerprints.functions import FunctionFingerprints
from archsift.runners.function.call import Train, call, with_reporter
from archsift.runners.local.adoption import INTERRUPTED, take_over
from archsift.runners.local.attempt_files import AttemptFolder
from archsift.runners.local.job import Job, Launch
from archsift.runners.metrics.readers import ChannelReader
from archsift.runners.metrics.tracking import MetricTracker
from archsift.runners.trainings import explaining_os_errors
from archsift.runners.trial import Outcome, Report, Trial


def _source_of(train: Train) -> str:
    """The built-in trainer names its data and recipe."""
    source = getattr(train, "source", None)
    return source if isinstance(source, str) else "a Python function"


class InlineRunner(Runner):
    """Calls the function in the thread that follows it."""

    def __init__(self, train: Train) -> None:
        self._train, self.source, self._reach = (
            train,
            _source_of(train),
            FunctionFingerprints(train),
        )
        self.reads_until = "until" in self._reach.names

    def task(self, study: Path) -> dict[str, Fingerprint]:
        return self._reach.parts(study)

    def start(self, assignment: Assignment) -> Training:
        return _InlineTraining(self._train, assignment)


class _InlineTraining(Training):
    """It stops at its next report, which raises `Stopped`."""

    def __init__(self, train: Train, assignment: Assignment) -> None:
        self._train, self._trial, self._token = train, assignment.trial, assignment.token
        self._metric, self._only_adopts = assignment.metric, assignment.only_adopts
        self._stopping = threading.Event()
        self._outcome: Outcome | None = None

    def follow(self, listener: Listener) -> Outcome:
        if not self._outcome:
            # Should this call be interrupted, a later one must not train again.
            self._outcome = INTERRUPTED
            if self._only_adopts:
                self._outcome = self._adopt(listener) or INTERRUPTED
            elif not self._stopping.is_set():
                self._outcome = self._run(listener)
        return self._outcome

    def stop(self) -> None:
        self._stopping.set()

    def _run(self, listener: Listener) -> Outcome:
        listener_errors: list[Exception] = []
        was_stopped = False

        def pass_on(report: Report) -> None:
            try:
                listener([report])
            except Exception as error:
                listener_errors.append(error)
                raise

        scores = MetricTracker(self._metric, pass_on)
        reader = ChannelReader(scores)

        def receive(line: bytes) -> None:
            nonlocal was_stopped
            if not was_stopped:
                reader.feed(line)
            if self._stopping.is_set():
                was_stopped = True
                raise Stopped(f"Trial {self._trial.number} is stopped.")

        with channel.redirected(receive):
            ending = call(self._train, with_reporter(self._trial, self._metric, receive))
        # A function that caught `Stopped` and returned has still not run to its end.
        ending = INTERRUPTED if was_stopped else ending
        # Such an error passes through the function, but it is the search's and not the trial's.
        if listener_errors:
            raise listener_errors[0]
        return scores.outcome(ending)

    def _adopt(self, listener: Listener) -> Outcome | None:
        """The search that began this trial may have given it a process of its own."""
        with explaining_os_errors(self._trial):
            folder = AttemptFolder.at(self._trial.dir)
        with contextlib.closing(folder):
            return take_over(folder, self._token, listener, self._stopping)


class FunctionJobs:
    """Sends the function down a pipe, so that notebooks and unguarded scripts work.

    Raises:
        InputError: It refers to something that cannot be pickled, such as an open file.
    """

    def __init__(self, train: Train) -> None:
        self.source, self._reach = _source_of(train), FunctionFingerprints(train)
        self.reads_until = "until" in self._reach.names
        try:
            pickled = cloudpickle.dumps(train)
        except Exception as error:
            raise InputError(
                f"The training function cannot be sent to a process of its own: {error}. "
                "Create that object inside the function, or use one worker and no timeout."
            ) from error
        import_path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)  # noqa: PTH100
        self._pickled, self._import_path = pickled, import_path

    def job_for(self, assignment: Assignment) -> Job:
        """A call of the function."""
        return _FunctionJob(self._pickled, self._import_path, assignment.metric)

    def task(self, study: Path) -> dict[str, Fingerprint]:
        return self._reach.parts(study)


@dataclass(frozen=True)
class _FunctionJob:
    pickled: bytes
    import_path: str
    metric: str | None

    def prepare(self, trial: Trial) -> Launch:
        return Launch(
            [sys.executable, "-P", "-m", "archsift.runners.function.call"],
            {"PYTHONPATH": self.import_path},
            stdin=cloudpickle.dumps((trial, self.metric)) + self.pickled,
            returns_outcome=True,
            metric=self.metric,
        )
