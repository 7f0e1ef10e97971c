"""Trials as processes on this machine, each under a supervisor. One may be Slurm's `srun`."""

import contextlib
import dataclasses
import logging
import os
import pickle
import secrets
import socket
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from archsift import channel
from archsift.errors import ArchsiftError, InputError, TrialsFailing, check_count
from archsift.runners.base import Assignment, Fingerprint, Runner, Training
from archsift.runners.local import attempt_files, processes, slurm
from archsift.runners.local.adoption import INTERRUPTED, LOST, Dismissal, kill, pass_on, take_over
from archsift.runners.local.attempt_files import CHANNEL_FILE, AttemptFolder, ReportTail, outcome_in
from archsift.runners.local.devices import GpuPool, threads_for_each
from archsift.runners.local.fork_server import ForkServer, socket_pair
from archsift.runners.local.job import Job, Jobs
from archsift.runners.local.supervisor import Order
from archsift.runners.trainings import BackgroundTraining, explaining_os_errors
from archsift.runners.trial import Cause, Outcome, Trial

_CHUNK_BYTES = 2**16
# Reports and stops act at once. This is only how soon a stop that went unheard is repeated, at
# the price of waking one thread for each worker.
_REMINDER_SECONDS = 0.25
# Slurm lets a job that no node can fit wait for ever, so a wait this long is told, with its reason.
_NOTABLE_WAIT_SECONDS = 30
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Terms:
    """The conditions under which a runner's trainings run.

    Attributes:
        timeout: The seconds after which a training is ended, or None for no limit.
        threads: Each training's OMP_NUM_THREADS, unless the user has set it.
        outlives_us: Whether a training goes on when this process dies.
        srun: How to have Slurm run it, or None for this machine.

    Raises:
        InputError: The timeout is not above 0, or this is Windows.
    """

    timeout: float | None = None
    threads: int | None = None
    outlives_us: bool = False
    srun: slurm.Srun | None = None

    def __post_init__(self) -> None:
        if not attempt_files.HAS_SUPERVISORS:
            raise InputError(
                "Trials in processes of their own need Linux or macOS. On Windows, use WSL, ask "
                "and tell, or a function with one worker and no timeout."
            )
        if self.timeout is not None and not self.timeout > 0:
            raise InputError(f"timeout must be a number of seconds above 0, not {self.timeout!r}.")


class LocalRunner(Runner):
    """Gives each trial its own process, folder and log on this machine.

    Args:
        jobs: The command or function to run.
        workers: How many trainings run at once. By default one for each GPU, or else one.
        timeout: The seconds after which a training is ended, and fails.
        gpus: The GPUs, which are divided among the workers. To share one, list it twice.
        outlives_us: Whether trainings go on when this process dies, for the next search to adopt.
        srun: How to have Slurm run each training, or None for this machine.

    Raises:
        InputError: A number is out of range, there are too few GPUs, or this is Windows.
    """

    shares_terminal = False

    def __init__(
        self,
        jobs: Jobs,
        workers: int | None = None,
        timeout: float | None = None,
        gpus: Sequence[int | str] = (),
        *,
        outlives_us: bool = True,
        srun: slurm.Srun | None = None,
    ) -> None:
        default_workers = len(gpus) or 1
        self.workers = check_count("workers", default_workers if workers is None else workers)
        if 0 < len(gpus) < self.workers:
            raise InputError(
                f"Each worker needs a GPU, but {self.workers} workers have {len(gpus)}. "
                "To share a GPU, list it twice."
            )
        self.source, self._jobs, self._gpus = jobs.source, jobs, GpuPool(gpus, self.workers)
        threads = None if srun else threads_for_each(self.workers)  # our cores are not a node's
        self._terms = Terms(timeout, threads, outlives_us, srun)
        self._server, self.reads_until = ForkServer(), jobs.reads_until

    def start(self, assignment: Assignment) -> Training:
        job = None if assignment.only_adopts else self._jobs.job_for(assignment)
        trial, token = assignment.trial, assignment.token
        return LocalTraining(job, trial, token, self._terms, self._gpus, self._server)

    def task(self, study: Path) -> dict[str, Fingerprint]:
        return self._jobs.task(study)

    def close(self) -> None:
        self._server.close()


class LocalTraining(BackgroundTraining):
    """Adopts the training of `token`, or starts a supervisor for it.

    Args:
        job: What to run, or None only to adopt.
        trial: The trial, whose folder is on this machine.
        token: The name of the attempt.
        terms: Its timeout and threads, and whether it outlives this process.
        gpus: Lends it a GPU, if there are any.
        server: Starts its supervisor.

    Raises:
        StoreError: The trial's folder cannot be written.
    """

    def __init__(
        self,
        job: Job | None,
        trial: Trial,
        token: str,
        terms: Terms,
        gpus: GpuPool,
        server: ForkServer,
    ) -> None:
        self._job, self._trial, self._token, self._terms = job, trial, token, terms
        self._gpus, self._server = gpus, server
        self._supervisor: psutil.Process | None = None
        with explaining_os_errors(trial):
            self._workdir = Path.cwd()
            self._folder = AttemptFolder.at(trial.dir)
        # The GPU is taken now, so that no trial that starts next gets an adopted training's.
        claim = self._folder.claim()
        self._gpu = gpus.take(claim.gpu, is_in_use=claim.token == token) if claim else gpus.take()
        self._environment = self._shared_environment()
        super().__init__()

    def stop(self) -> None:
        super().stop()
        Dismissal().press(self._supervisor)  # at once, in case the search is about to exit

    def kill(self) -> None:
        kill(self._trial.dir)

    def _see_through(self) -> Outcome:
        try:
            with explaining_os_errors(self._trial), contextlib.closing(self._folder):
                adopted = take_over(self._folder, self._token, self._add, self._stopping)
                outcome = adopted or (self._train(self._job) if self._job else INTERRUPTED)
        finally:
            self._gpus.give_back(self._gpu)
        if outcome.cause is Cause.LOST and self._stopping.is_set():
            return dataclasses.replace(
                outcome, cause=INTERRUPTED.cause, message=INTERRUPTED.message
            )
        if outcome.message == slurm.REFUSED.message:
            raise TrialsFailing(
                f"Slurm did not start trial {self._trial.number}, and so the search stops. Mend "
                f"the cause and resume: that cost no budget.\n{self._last_lines(5)}"
            )
        return outcome

    def _last_lines(self, count: int) -> str:
        return "\n".join(self._trial.log_tail().splitlines()[-count:])

    def _shared_environment(self) -> dict[str, str]:
        """The variables that the training gets, whatever its job is."""
        # The values of an outer search must not pass for this trial's inactive choices.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("ARCHSIFT_")}
        environment["PYTHONUNBUFFERED"] = "1"
        if self._terms.threads:
            environment.setdefault("OMP_NUM_THREADS", str(self._terms.threads))
        if self._gpu is not None:
            environment["CUDA_VISIBLE_DEVICES"] = self._gpu
        channel_path = self._workdir / self._trial.dir / CHANNEL_FILE
        return environment | channel.environment_for(str(channel_path))

    def _order(self, job: Job) -> Order:
        launch, srun = job.prepare(self._trial), self._terms.srun
        prefix = srun.prefix(self._trial.number) if srun else []
        return Order(
            launch=dataclasses.replace(
                launch,
                arguments=prefix + launch.arguments,
                environment=self._environment | launch.environment,
            ),
            workdir=str(self._workdir),
            token=self._token,
            mark=secrets.token_hex(16),
            log_name=self._trial.log.name,
            gpu=self._gpu,
            timeout=self._terms.timeout,
            leaves_with_search=not self._terms.outlives_us,
            srun=srun,
        )

    def _train(self, job: Job) -> Outcome:
        order = self._order(job)
        ours, theirs = socket_pair()
        with ours:
            with theirs:
                pid = self._server.fork(theirs, self._folder.descriptors)
            if pid is None:
                return LOST
            with contextlib.suppress(psutil.NoSuchProcess):  # killed, and its server too
                self._supervisor = psutil.Process(pid)
            answer = self._converse(ours, order)
        outcome = outcome_in(answer) or self._folder.outcome(self._token)
        if not outcome:
            self._end_orphans(order.mark, session=pid)
        exit_code = self._server.reap(pid) or 0
        if not outcome and exit_code > 0:
            error = answer.decode(errors="replace").lstrip()
            raise ArchsiftError(
                f"Trial {self._trial.number} was cut short: {error}"
                "It runs again when the search resumes."
            )
        return outcome or LOST

    def _end_orphans(self, mark: str, session: int) -> None:
        # Until it is reaped, the dead supervisor shows that its session's number is still ours.
        claim = self._folder.claim()
        if claim and claim.slurm_job:
            slurm.scancel(claim.slurm_job)
        training = processes.find(claim.training) if claim else None
        processes.end_training(mark, session, [p for p in (self._supervisor, training) if p])

    def _converse(self, connection: socket.socket, order: Order) -> bytes:
        """Send the order, and pass on reports until the supervisor has given its answer.

        The connection stays open: its closing tells the supervisor that we have died.
        """
        with contextlib.suppress(ConnectionError):
            connection.sendall(pickle.dumps(order))
        connection.settimeout(_REMINDER_SECONDS)
        answer, tail, dismissal = b"", ReportTail(self._folder), Dismissal()
        notice_at = time.monotonic() + _NOTABLE_WAIT_SECONDS if order.srun else None
        while True:
            if self._stopping.is_set():
                dismissal.press(self._supervisor)
            elif notice_at and time.monotonic() > notice_at:
                notice_at = None
                self._tell_if_queued()
            chunk = _receive(connection)
            pass_on(tail, self._add)
            if chunk == b"":
                return answer
            answer += chunk or b""

    def _tell_if_queued(self) -> None:
        if (claim := self._folder.claim()) and not claim.slurm_job:
            said = [line for line in self._last_lines(2).splitlines() if line.startswith("srun:")]
            _log.warning("\n".join([f"Trial {self._trial.number} waits for Slurm.", *said]))


def _receive(connection: socket.socket) -> bytes | None:
    """None if nothing came in time, and no bytes once the other end is gone."""
    try:
        return connection.recv(_CHUNK_BYTES)
    except TimeoutError:
        return None
    except ConnectionResetError:  # it died with the order unread
        return b""
