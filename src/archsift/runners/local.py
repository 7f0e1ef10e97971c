"""Trials as processes on this machine, each under a supervisor."""

import contextlib
import dataclasses
import os
import pickle
import secrets
import selectors
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import psutil

from archsift.errors import ArchsiftError, InputError, check_count
from archsift.runners import processes
from archsift.runners.adoption import LOST, POLL_SECONDS, STOPPED, Dismissal, pass_on, take_over
from archsift.runners.base import Assignment, Runner, Training
from archsift.runners.devices import GpuPool, threads_for_each
from archsift.runners.folder import CHANNEL_FILE, AttemptFolder, ReportTail, outcome_in
from archsift.runners.handles import Watched, explaining_os_errors
from archsift.runners.job import Job, Jobs
from archsift.runners.supervisor import Order
from archsift.runners.trial import Cause, Outcome, Trial

# Not `-m`, under which the supervisor's module would be loaded again to read its order.
_SUPERVISOR = ("-P", "-c", "from archsift.runners.supervisor import main; main()")
_CHUNK_BYTES = 2**16


@dataclasses.dataclass(frozen=True)
class Terms:
    """The conditions under which a runner's trainings run."""

    timeout: float | None = None
    threads: int | None = None
    """For OMP_NUM_THREADS, unless the user has set it."""
    outlives_us: bool = False
    is_in_ray_worker: bool = False

    def __post_init__(self) -> None:
        if self.timeout is not None and not self.timeout > 0:
            raise InputError(f"timeout must be a number of seconds above 0, not {self.timeout!r}.")


class LocalRunner(Runner):
    """Each trial has its own process, folder and log, and one of `gpus` if any are given."""

    def __init__(
        self,
        jobs: Jobs,
        workers: int | None = None,
        timeout: float | None = None,
        gpus: Sequence[int | str] = (),
        *,
        outlives_us: bool = True,
    ) -> None:
        if os.name != "posix":
            raise InputError(
                "Trials in processes of their own need Linux or macOS. On Windows, use WSL, "
                "or a function with one worker and no timeout."
            )
        self.workers = check_count("workers", len(gpus) or 1 if workers is None else workers)
        if 0 < len(gpus) < self.workers:
            raise InputError(
                f"Each worker needs a GPU, but {self.workers} workers have {len(gpus)}. "
                "To share a GPU, list it twice."
            )
        self.source, self._jobs, self._gpus = jobs.source, jobs, GpuPool(gpus)
        self._terms = Terms(timeout, threads_for_each(self.workers), outlives_us)

    def start(self, assignment: Assignment) -> Training:
        job = self._jobs.job_for(assignment)
        return LocalTraining(job, assignment.trial, assignment.token, self._terms, self._gpus)

    def scripts(self) -> dict[str, str]:
        return self._jobs.scripts()


class LocalTraining(Watched):
    """Adopts the training of `token`, or starts a supervisor for it."""

    def __init__(self, job: Job, trial: Trial, token: str, terms: Terms, gpus: GpuPool) -> None:
        self._job, self._trial, self._token, self._terms = job, trial, token, terms
        self._supervisor: psutil.Process | None = None
        with explaining_os_errors(trial):
            self._workdir = Path.cwd()
            self._folder = AttemptFolder.at(trial.dir)
        # The GPU is taken now, so that no trial that starts next gets an adopted training's.
        claim, self._gpus = self._folder.claim(), gpus
        self._gpu = gpus.take(claim.gpu, is_in_use=claim.token == token) if claim else gpus.take()
        # The values of an outer search must not pass for this trial's inactive choices.
        self._environment = {k: v for k, v in os.environ.items() if not k.startswith("ARCHSIFT_")}
        super().__init__()

    def stop(self) -> None:
        super().stop()
        Dismissal().press(self._supervisor)  # at once, in case the search is about to exit

    def _see_through(self) -> Outcome:
        try:
            with explaining_os_errors(self._trial), contextlib.closing(self._folder):
                adopted = take_over(self._folder, self._token, self._add, self._stopping)
                return adopted or self._train()
        finally:
            self._gpus.give_back(self._gpu)

    def _order(self) -> Order:
        launch, terms = self._job.prepare(self._trial), self._terms
        settings = {"PYTHONUNBUFFERED": "1"}
        if terms.threads and "OMP_NUM_THREADS" not in self._environment:
            settings["OMP_NUM_THREADS"] = str(terms.threads)
        if self._gpu is not None:
            settings["CUDA_VISIBLE_DEVICES"] = self._gpu
        return Order(
            launch=dataclasses.replace(launch, environment=settings | launch.environment),
            token=self._token,
            mark=secrets.token_hex(16),
            log_name=self._trial.log.name,
            channel_path=str(self._workdir / self._trial.dir / CHANNEL_FILE),
            descriptors=self._folder.descriptors,
            gpu=self._gpu,
            timeout=terms.timeout,
            leaves_with_parent=not terms.outlives_us,
            hides_from_parent=terms.is_in_ray_worker,
        )

    def _train(self) -> Outcome:
        order = self._order()
        with subprocess.Popen(
            [sys.executable, *_SUPERVISOR],
            bufsize=0,
            cwd=self._workdir,
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=order.descriptors,
            start_new_session=True,  # out of the terminal's reach
        ) as supervisor:
            self._supervisor = psutil.Process(supervisor.pid)
            answer = self._converse(supervisor, order)
            outcome = outcome_in(answer) or self._folder.outcome(self._token)
            if not outcome:
                # Until it is waited for, the dead supervisor keeps its session's number ours.
                processes.end_training(order.mark, supervisor.pid, [self._supervisor])
        if not outcome and supervisor.returncode > 0:
            raise ArchsiftError(
                f"Trial {self._trial.number} was cut short: {answer.decode(errors='replace')}"
                "It runs again when the search resumes."
            )
        outcome = outcome or LOST
        if outcome.cause is Cause.LOST and self._stopping.is_set():
            return dataclasses.replace(outcome, cause=STOPPED.cause, message=STOPPED.message)
        return outcome

    def _converse(self, supervisor: subprocess.Popen[bytes], order: Order) -> bytes:
        """Send the order, and pass on reports until the supervisor has given its answer.

        Its standard input stays open: the closing tells it that we have died.
        """
        assert supervisor.stdin
        assert supervisor.stdout
        unsent = memoryview(pickle.dumps(order))
        with contextlib.suppress(BrokenPipeError):
            while unsent:
                unsent = unsent[supervisor.stdin.write(unsent) :]
        answer, tail, dismissal = b"", ReportTail(self._folder), Dismissal()
        with selectors.DefaultSelector() as selector:
            selector.register(supervisor.stdout, selectors.EVENT_READ)
            while True:
                chunk = None
                if selector.select(POLL_SECONDS):
                    chunk = supervisor.stdout.read(_CHUNK_BYTES)
                pass_on(tail, self._add)
                if chunk == b"":
                    return answer
                answer += chunk or b""
                if self._stopping.is_set():
                    dismissal.press(self._supervisor)
                    if order.hides_from_parent:
                        supervisor.stdin.close()  # reaches it even if its stand-in has died
