"""Trials on an existing Ray cluster. No shared disk is needed."""

import contextlib
import dataclasses
import logging
import math
from pathlib import Path
from types import ModuleType
from typing import Any

from archsift.errors import ArchsiftError, InputError, check_count, import_extra
from archsift.runners.base import Assignment, Fingerprint, Runner, Training
from archsift.runners.local.adoption import INTERRUPTED, take_over
from archsift.runners.local.attempt_files import AttemptFolder
from archsift.runners.local.job import Job, Jobs
from archsift.runners.local.runner import Terms
from archsift.runners.ray.node import Files, NodeTraining
from archsift.runners.ray.parcels import MAX_BYTES, Parcel, pack, unpack
from archsift.runners.trainings import BackgroundTraining, explaining_os_errors
from archsift.runners.trial import Cause, Outcome

# How often a trial that waits for a place checks whether it was stopped. Each check is a call to
# the cluster.
_QUEUE_POLL_SECONDS = 0.1
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Ray:
    """A Ray cluster, and what each trial takes of it. Give it to `Study.optimize` as `ray`.

    Args:
        address: The running cluster's HOST:PORT, "auto", or a ray:// address.
        cpus: The CPUs of each trial, which also set its number of threads.
        gpus: The GPUs of each trial. A fraction shares one.

    Example:
        cluster = archsift.Ray("auto", cpus=4, gpus=0.5)
    """

    address: str
    cpus: float = 1
    gpus: float = 0


class RayRunner(Runner):
    """Runs each trial in an actor of a Ray cluster.

    Args:
        jobs: The command or function to run.
        cluster: The cluster, and what each trial takes of it.
        workers: How many trainings run at once. By default, as many as fit on the cluster.
        timeout: The seconds after which a training is ended, and fails.

    Raises:
        InputError: No node has room for a trial, or a number is out of range.
        MissingExtra: Ray is not installed.
        ArchsiftError: The cluster cannot be reached.
    """

    shares_terminal = False

    def __init__(
        self, jobs: Jobs, cluster: Ray, workers: int | None = None, timeout: float | None = None
    ) -> None:
        if not cluster.cpus > 0 or not cluster.gpus >= 0 or cluster.address in ("", "local"):
            raise InputError(f"Give a running cluster's address and CPUs above 0, not {cluster}.")
        self.source, self.reads_until, self._jobs = jobs.source, jobs.reads_until, jobs
        self._terms = Terms(timeout, threads=max(1, int(cluster.cpus)))
        self._ray = _connect(cluster.address)
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        room = sum(_trials_that_fit(node, cluster) for node in nodes)
        if not room and workers is None:
            raise InputError(
                f"No node has {cluster.cpus:g} CPUs and {cluster.gpus:g} GPUs. Ask for less, "
                "or set the number of workers to wait for nodes that do."
            )
        self.workers = check_count("workers", room if workers is None else workers)
        # An actor, since a task can neither be asked for news nor be stopped gently.
        self._actors = self._ray.remote(num_cpus=cluster.cpus, num_gpus=cluster.gpus)(NodeTraining)

    def start(self, assignment: Assignment) -> Training:
        job = self._jobs.job_for(assignment)
        return _RayTraining(self._ray, self._actors, job, assignment, self._terms)

    def task(self, study: Path) -> dict[str, Fingerprint]:
        return self._jobs.task(study)


class _RayTraining(BackgroundTraining):
    def __init__(
        self, ray: ModuleType, actors: Any, job: Job, assignment: Assignment, terms: Terms
    ) -> None:
        self._ray, self._actors, self._job, self._terms = ray, actors, job, terms
        self._trial, self._token = assignment.trial, assignment.token
        self._workdir, self._only_adopts = str(Path.cwd()), assignment.only_adopts
        self._is_killed = False
        super().__init__()

    def _see_through(self) -> Outcome:
        with (
            explaining_os_errors(self._trial),
            contextlib.closing(AttemptFolder.at(self._trial.dir)) as folder,
        ):
            adopted = take_over(folder, self._token, self._add, self._stopping)
            return adopted or (INTERRUPTED if self._only_adopts else self._train(folder))

    def kill(self) -> None:
        self._is_killed = True  # its supervisor ends it once the actor is gone

    def _train(self, folder: AttemptFolder) -> Outcome:
        actor = self._actors.remote()
        try:
            if not self._wait_for_place(actor):
                return INTERRUPTED
            outcome = self._run_with_files(actor, folder)
        except self._ray.exceptions.RayError as error:
            outcome = self._outcome_of(error)
        finally:
            self._ray.kill(actor)
        folder.save_outcome(self._token, outcome)
        return outcome

    def _wait_for_place(self, actor: Any) -> bool:
        ready = actor.ready.remote()
        while not self._ray.wait([ready], timeout=_QUEUE_POLL_SECONDS)[0]:
            if self._stopping.is_set():
                return False
        self._ray.get(ready)
        return True

    def _run_with_files(self, actor: Any, folder: AttemptFolder) -> Outcome:
        """A pause counts only once all its files are here, since any node may take it up."""
        trial = self._trial
        sent = pack(trial) if trial.step else Parcel()
        if not sent.is_whole:
            return _too_large(str(trial.dir))
        outcome = self._run(actor, folder, sent)
        if self._is_killed:
            return outcome
        has_paused = outcome.cause is None and trial.until != trial.steps
        try:
            files: Files = self._ray.get(actor.files.remote())
            with trial.log.open("ab") as log:
                log.write(files.log)
            unpack(files.others, trial, replaced=sent.files)
        except (OSError, self._ray.exceptions.RayError) as error:
            if has_paused:
                raise
            # A finished training keeps its outcome, even if its files cannot be had.
            _log.warning("The files of trial %d could not be brought back: %s", trial.number, error)
            return outcome
        if files.left_at and has_paused and not files.others.is_whole:
            return _too_large(files.left_at)
        if files.left_at:
            _log.warning(
                "Trial %d wrote too much to bring back: see %s.", trial.number, files.left_at
            )
        return outcome

    def _run(self, actor: Any, folder: AttemptFolder, sent: Parcel) -> Outcome:
        order = (self._job, self._trial, self._token, self._terms, self._workdir, sent)
        self._ray.get(actor.start.remote(*order))
        seen, outcome = 0, None
        while outcome is None and not self._is_killed:
            reports, outcome = self._ray.get(actor.news.remote(seen, self._stopping.is_set()))
            if reports:
                seen += len(reports)
                folder.add_reports(reports)
                self._add(reports)
        return outcome or INTERRUPTED

    def _outcome_of(self, error: Exception) -> Outcome:
        """What befell one training is its outcome. What would befall every one stops the search."""
        kinds = self._ray.exceptions
        if isinstance(error, kinds.OutOfMemoryError):
            return Outcome(cause=Cause.MEMORY, message="Ray ended it: its node ran out of memory.")
        losses = (
            kinds.RayActorError,
            kinds.WorkerCrashedError,
            kinds.NodeDiedError,
            kinds.LocalRayletDiedError,
            kinds.ObjectLostError,
        )
        if isinstance(error, losses) and not getattr(error, "actor_init_failed", False):
            return Outcome(cause=Cause.LOST, message="Its Ray worker or node died.")
        raise ArchsiftError(
            f"Ray could not run trial {self._trial.number}. "
            f"Is this version of archsift on every node? {error}"
        ) from None


def _too_large(place: str) -> Outcome:
    message = (
        f"A paused trial's files travel between nodes, and its own are over the limit of "
        f"{MAX_BYTES >> 20} MiB. They are kept in {place}. Save less, "
        "or search without pausing (resumable=False)."
    )
    return Outcome(cause=Cause.EXCEPTION, message=message)


def _connect(address: str) -> ModuleType:
    ray = import_extra("ray", "ray", "Running on a cluster")
    if ray.is_initialized():
        return ray
    if address.startswith("ray://"):
        import_extra("grpc", "ray", "A ray:// address goes through ray[client], and that")
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise ArchsiftError(f"Cannot reach Ray at {address}: {error}") from None
    return ray


def _trials_that_fit(node: dict[str, Any], cluster: Ray) -> int:
    by_gpus = node.get("GPU", 0) / cluster.gpus if cluster.gpus else math.inf
    return int(min(node.get("CPU", 0) / cluster.cpus, by_gpus))
