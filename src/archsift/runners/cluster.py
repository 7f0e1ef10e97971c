"""Trials on an existing Ray cluster. No shared disk is needed."""

import contextlib
import dataclasses
import logging
import math
import shutil
import socket
import tempfile
import threading
from pathlib import Path
from typing import Any

from archsift.errors import ArchsiftError, InputError, check_count, import_extra
from archsift.runners.base import Runner
from archsift.runners.job import Jobs
from archsift.runners.local import LocalRunner
from archsift.runners.trial import Outcome, Trial

MAX_RETURNED_BYTES = 2**28
_LOG_BYTES = 2**24
_LOST_NODES = 5
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Ray:
    """A cluster's address, and what each trial takes of it."""

    address: str
    cpus: float = 1
    gpus: float = 0


class RayRunner(Runner):
    """By default it has as many workers as fit on the cluster."""

    def __init__(
        self, jobs: Jobs, cluster: Ray, workers: int | None = None, timeout: float | None = None
    ) -> None:
        if not cluster.cpus > 0 or not cluster.gpus >= 0 or cluster.address in ("", "local"):
            raise InputError(f"Give a running cluster's address and CPUs above 0, not {cluster}.")
        self.source, self._jobs, self._timeout = jobs.source, jobs, timeout
        self._ray = import_extra("ray", "ray", "Running on a cluster")
        self._stopped = threading.Event()
        try:
            if not self._ray.is_initialized():
                self._ray.init(cluster.address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise ArchsiftError(f"Cannot reach Ray at {cluster.address}: {error}") from None
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        room = sum(_trials_that_fit(node, cluster) for node in nodes)
        if not room and workers is None:
            raise InputError(
                f"No node has {cluster.cpus:g} CPUs and {cluster.gpus:g} GPUs. Ask for less, "
                "or set the number of workers to wait for nodes that do."
            )
        self.workers = check_count("workers", room if workers is None else workers)
        self._task = self._ray.remote(
            num_cpus=cluster.cpus, num_gpus=cluster.gpus, max_retries=_LOST_NODES
        )(_run_on_node)

    def run(self, trial: Trial) -> Outcome:
        task = self._task.remote(self._jobs, trial, self._timeout, str(Path.cwd()))
        try:
            while not self._ray.wait([task], timeout=0.2)[0]:
                if self._stopped.is_set():
                    raise ArchsiftError("The runner was stopped.")
            outcome, files, left_behind = self._ray.get(task)
        except self._ray.exceptions.RayError as error:
            raise ArchsiftError(
                f"Ray could not run trial {trial.number}. Is archsift on every node? {error}"
            ) from None
        finally:
            self._ray.cancel(task, force=True)
        for name, content in files.items():
            (trial.dir / name).parent.mkdir(parents=True, exist_ok=True)
            (trial.dir / name).write_bytes(content)
        if left_behind:
            _log.warning(
                "Trial %d wrote too much to bring back: see %s.", trial.number, left_behind
            )
        return outcome

    def stop(self) -> None:
        self._stopped.set()


def _trials_that_fit(node: dict[str, Any], cluster: Ray) -> int:
    by_gpus = node.get("GPU", 0) / cluster.gpus if cluster.gpus else math.inf
    return int(min(node.get("CPU", 0) / cluster.cpus, by_gpus))


def _run_on_node(
    jobs: Jobs, trial: Trial, timeout: float | None, workdir: str
) -> tuple[Outcome, dict[str, bytes], str | None]:
    """The outcome, the trial's files, and where they stay if some were too large to send."""
    trial = dataclasses.replace(trial, dir=Path(tempfile.mkdtemp(prefix="archsift-")))
    with contextlib.chdir(workdir if Path(workdir).is_dir() else Path.cwd()):
        outcome = LocalRunner(jobs, timeout=timeout, outlives_us=False).run(trial)
    files, room = {trial.log.name: trial.log_tail(_LOG_BYTES).encode()}, MAX_RETURNED_BYTES
    for file in sorted(filter(Path.is_file, trial.dir.rglob("*")), key=lambda f: f.stat().st_size):
        if (room := room - file.stat().st_size) < 0:
            return outcome, files, f"{socket.gethostname()}:{trial.dir}"
        files[str(file.relative_to(trial.dir))] = file.read_bytes()
    shutil.rmtree(trial.dir)
    return outcome, files, None
