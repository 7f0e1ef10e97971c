"""What runs on a node of a Ray cluster: one training, in a scratch folder."""

import contextlib
import dataclasses
import shutil
import socket
import tempfile
from pathlib import Path

from archsift.runners.local.devices import GpuPool
from archsift.runners.local.fork_server import ForkServer
from archsift.runners.local.job import Job
from archsift.runners.local.runner import LocalTraining, Terms
from archsift.runners.ray.parcels import Parcel, pack, unpack
from archsift.runners.trial import Outcome, Report, Trial

_LOG_BYTES = 2**24  # the end of a log that does not fit: more is more to hold in memory
# The longest that `news` waits, and so the longest that a stop waits its turn behind it.
# Less makes more calls to the cluster.
_NEWS_SECONDS = 0.2


@dataclasses.dataclass(frozen=True)
class Files:
    """What a training left in its folder.

    Attributes:
        log: What it printed, or the end of that.
        others: Its own files.
        left_at: The host and folder where they stay, if some were too large to send.
    """

    log: bytes
    others: Parcel
    left_at: str | None


class NodeTraining:
    """The body of a Ray actor. Ray has already chosen its GPUs."""

    def ready(self) -> None:
        """Returns once the cluster has found it a place."""

    def start(
        self, job: Job, trial: Trial, token: str, terms: Terms, workdir: str, parcel: Parcel
    ) -> None:
        """Start the training, without waiting for it.

        Args:
            job: What to run.
            trial: The trial, which gets a scratch folder here.
            token: The name of the attempt.
            terms: Its timeout and threads.
            workdir: The folder to run it in, if this node has it.
            parcel: The files with which a paused training goes on.
        """
        self._scratch = Path(tempfile.mkdtemp(prefix="archsift-"))
        self._trial = dataclasses.replace(trial, dir=self._scratch / "trials" / trial.dir.name)
        self._trial.checkpoint.mkdir(parents=True)
        unpack(parcel, self._trial)
        # Ray kills a worker's children when it ends. The supervisor is a grandchild, and so
        # lives to end the training.
        with contextlib.chdir(workdir if Path(workdir).is_dir() else Path.cwd()):
            self._training = LocalTraining(
                job, self._trial, token, terms, GpuPool(()), ForkServer()
            )

    def news(self, seen: int, is_stopping: bool) -> tuple[list[Report], Outcome | None]:
        """Wait a moment for new reports, or for the outcome.

        Returns:
            The reports after those, and the outcome if the training has ended.
        """
        if is_stopping:
            self._training.stop()
        return self._training.news(seen, _NEWS_SECONDS)

    def files(self) -> Files:
        """As many files as fit, and the log, or its end if it does not fit beside them."""
        trial = self._trial
        others = pack(trial)
        log_bytes = trial.log.stat().st_size if trial.log.exists() else 0
        log_fits = 0 < log_bytes <= others.room
        log = trial.log.read_bytes() if log_fits else trial.log_tail(_LOG_BYTES).encode()
        if not others.is_whole or log_bytes > others.room:
            return Files(log, others, f"{socket.gethostname()}:{trial.dir}")
        shutil.rmtree(self._scratch, ignore_errors=True)
        return Files(log, others, None)
