"""What runs on a node of a Ray cluster: one training, in a scratch folder."""

import contextlib
import dataclasses
import shutil
import socket
import tempfile
from pathlib import Path

from archsift.runners.devices import GpuPool
from archsift.runners.folder import OWN_FILES
from archsift.runners.job import Job
from archsift.runners.local import LocalTraining, Terms
from archsift.runners.trial import Outcome, Report, Trial

MAX_RETURNED_BYTES = 2**28
"""A trial's files pass through the memory of the node and of the search."""
_LOG_BYTES = 2**24
# The longest that `news` waits, and so the longest that a stop waits its turn behind it.
_NEWS_SECONDS = 0.2


@dataclasses.dataclass(frozen=True)
class Files:
    """What a training left in its folder."""

    log: bytes
    others: dict[str, bytes]
    left_at: str | None
    """Where they stay, if some were too large to send."""


class NodeTraining:
    """The body of a Ray actor. Ray has already chosen its GPUs."""

    def ready(self) -> None:
        """Returns once the cluster has found it a place."""

    def start(self, job: Job, trial: Trial, token: str, terms: Terms, workdir: str) -> None:
        self._trial = dataclasses.replace(trial, dir=Path(tempfile.mkdtemp(prefix="archsift-")))
        with contextlib.chdir(workdir if Path(workdir).is_dir() else Path.cwd()):
            self._training = LocalTraining(job, self._trial, token, terms, GpuPool(()))

    def news(self, seen: int, is_stopping: bool) -> tuple[list[Report], Outcome | None]:
        if is_stopping:
            self._training.stop()
        return self._training.news(seen, _NEWS_SECONDS)

    def files(self) -> Files:
        """The end of the log, and as many other files as fit, smallest first."""
        trial, room = self._trial, MAX_RETURNED_BYTES
        log = trial.log_tail(_LOG_BYTES).encode()
        others: dict[str, bytes] = {}
        sizes = {file: file.stat().st_size for file in trial.dir.rglob("*") if file.is_file()}
        for file in sorted(sizes, key=sizes.__getitem__):
            if (room := room - sizes[file]) < 0:
                return Files(log, others, f"{socket.gethostname()}:{trial.dir}")
            if file == trial.log:
                log = file.read_bytes()
            elif (name := str(file.relative_to(trial.dir))) not in OWN_FILES:
                others[name] = file.read_bytes()
        shutil.rmtree(trial.dir, ignore_errors=True)
        return Files(log, others, None)
