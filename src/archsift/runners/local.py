"""Trials as processes on this machine."""

import contextlib
import hashlib
import json
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import Any

from archsift.errors import ArchsiftError, InputError, check_count
from archsift.runners.base import Runner
from archsift.runners.job import SUPERVISOR_MARK, TRAINING_MARK, Jobs
from archsift.runners.processes import end_marked
from archsift.runners.supervisor import ORDER_FILE
from archsift.runners.trial import Outcome, Trial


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
        self.workers = check_count("workers", len(gpus) or 1 if workers is None else workers)
        if 0 < len(gpus) < self.workers:
            raise InputError(
                f"Each worker needs a GPU, but {self.workers} workers have {len(gpus)}. "
                "To share a GPU, list it twice."
            )
        if timeout is not None and not timeout > 0:
            raise InputError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
        self.source, self._jobs, self._timeout = jobs.source, jobs, timeout
        self._outlives_us = outlives_us
        self._free_gpus = [str(gpu) for gpu in gpus]
        self._running: set[str] = set()
        self._stopped = False
        self._lock = threading.Lock()

    def run(self, trial: Trial) -> Outcome:
        trial.dir.mkdir(parents=True, exist_ok=True)
        job, earlier = self._jobs(trial), _earlier_order(trial)
        gpu = self._take_gpu(earlier.get("gpu"))
        # Files that another study left in the folder must not pass for this trial's.
        token = hashlib.sha256(f"{trial.dir.resolve()} {trial.started}".encode()).hexdigest()[:32]
        if earlier.get("arguments", job.arguments) != job.arguments:
            end_marked(SUPERVISOR_MARK, [token], grace=8)  # it runs another command
        order = {
            "arguments": job.arguments,
            "environment": self._defaults(gpu) | job.environment,
            "result_file": job.result_file,
            "stdin_size": len(job.stdin),
            "folder": str(trial.dir),
            "log": str(trial.log),
            "token": token,
            "gpu": gpu,
            "timeout": self._timeout,
            "leaves_with_parent": not self._outlives_us,
        }
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("ARCHSIFT_")}
        with self._lock:
            if self._stopped:
                raise ArchsiftError("The runner was stopped.")
            self._running.add(token)
            supervisor = subprocess.Popen(
                [sys.executable, "-P", "-m", "archsift.runners.supervisor"],
                env=inherited | {SUPERVISOR_MARK: token},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        answer = _converse(supervisor, json.dumps(order).encode() + b"\n" + job.stdin)
        if supervisor.returncode:
            raise ArchsiftError(
                f"Trial {trial.number} was cut short: {answer or 'its supervisor was ended'}. "
                "It runs again when the search resumes."
            )
        with self._lock:
            self._running.discard(token)
            self._free_gpus += [] if gpu is None else [gpu]
        return Outcome(**json.loads(answer.rpartition("\n")[2]))

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
        if tokens := set(self._running):
            end_marked(SUPERVISOR_MARK, tokens, grace=8)
            end_marked(TRAINING_MARK, tokens)

    def _take_gpu(self, earlier: str | None) -> str | None:
        """A training that we adopt is still on the GPU that it had."""
        with self._lock:
            free = self._free_gpus
            return (
                free.pop(free.index(earlier) if earlier and earlier in free else 0)
                if free
                else None
            )

    def _defaults(self, gpu: str | None) -> dict[str, str]:
        defaults = {"PYTHONUNBUFFERED": "1"}
        if self.workers > 1 and "OMP_NUM_THREADS" not in os.environ:
            defaults["OMP_NUM_THREADS"] = str(max(1, (os.cpu_count() or 1) // self.workers))
        return defaults | ({} if gpu is None else {"CUDA_VISIBLE_DEVICES": gpu})


def _earlier_order(trial: Trial) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError):
        return dict(json.loads((trial.dir / ORDER_FILE).read_text()))
    return {}


def _converse(supervisor: subprocess.Popen[bytes], order: bytes) -> str:
    """Unlike `communicate`, keeps the pipe open: its closing tells the supervisor that we died."""
    assert supervisor.stdin
    assert supervisor.stdout
    answer = b""
    with contextlib.suppress(BrokenPipeError), supervisor.stdin, supervisor.stdout:
        supervisor.stdin.write(order)
        supervisor.stdin.flush()
        answer = supervisor.stdout.read()
    supervisor.wait()
    return answer.decode(errors="replace").strip()
