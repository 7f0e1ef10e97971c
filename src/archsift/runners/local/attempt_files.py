"""What is kept in a trial's folder about its latest attempt, so that anyone can adopt it.

msgspec checks each record against its dataclass on reading. The text is the standard library's
JSON, since msgspec's own has no NaN or infinity, and a training that diverges reports those.
"""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO, Self

import msgspec

from archsift.channel import json_line
from archsift.runners.local.processes import Identity
from archsift.runners.trial import Cause, Outcome, Report

HAS_SUPERVISORS = os.name == "posix"
"""Windows has no `fork` or `flock`, and cannot hold a folder open."""
LOCK_FILE = ".lock"
CLAIM_FILE = ".attempt.json"
REPORTS_FILE = ".reports.jsonl"
CHANNEL_FILE = ".logged.jsonl"
"""Where the training's `archsift.log` writes."""
OUTCOME_FILE = "outcome.json"
CONFIG_FILE = "config.json"
LOG_FILE = "log.txt"
# A training may write under our plain names too. Its files then stay, and we use these.
_OWN_OUTCOME, _OWN_CONFIG = f".{OUTCOME_FILE}", f".{CONFIG_FILE}"
_OWN_FILES = (LOCK_FILE, CLAIM_FILE, REPORTS_FILE, CHANNEL_FILE, _OWN_OUTCOME, _OWN_CONFIG)
_FILE_MODE = 0o666  # what `open` uses, before the umask


@dataclasses.dataclass(frozen=True)
class Claim:
    """Which processes run an attempt.

    Attributes:
        token: The name of the attempt.
        folder: The folder's identity, which a move keeps and a copy does not.
        mark: The training's value of `processes.MARK`.
        session: The id of the session that the supervisor leads.
        gpu: The training's GPU, if it was given one.
        supervisor: The supervisor's process.
        training: The training's first process, once it has started.
        slurm_job: The id of its Slurm job or step, while that runs.
    """

    token: str
    folder: str
    mark: str
    session: int
    gpu: str | None
    supervisor: Identity
    training: Identity | None = None
    slurm_job: str | None = None


@dataclasses.dataclass(frozen=True)
class _Signature:
    """What a saved outcome holds beside the fields of `Outcome`."""

    token: str


class AttemptFolder:
    """A trial's folder, held open so that it may be moved meanwhile.

    Whoever trains in it holds its lock. The system releases the lock when the holder dies.
    """

    def __init__(self, descriptor: int, lock: int) -> None:
        self.descriptors = (descriptor, lock)
        self._descriptor, self._lock = descriptor, lock

    @classmethod
    def at(cls, path: Path) -> Self:
        """Open a folder, without locking it.

        Raises:
            OSError: It cannot be made or written.
        """
        path.mkdir(parents=True, exist_ok=True)
        lock = os.open(path / LOCK_FILE, os.O_RDWR | os.O_CREAT, _FILE_MODE)
        return cls(os.open(path, os.O_RDONLY), lock)

    def close(self) -> None:
        """Let go of the folder, and of this process's share of its lock."""
        for descriptor in self.descriptors:
            os.close(descriptor)

    @property
    def identity(self) -> str:
        """Its device and inode."""
        status = os.fstat(self._descriptor)
        return f"{status.st_dev}:{status.st_ino}"

    def try_lock(self) -> bool:
        """Take the lock. A process that is given `descriptors` shares it, so it passes with no gap.

        Returns:
            False if another process holds it.
        """
        import fcntl  # Windows lacks it, and can still run tables and inline functions

        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def open(self, name: str, mode: str) -> BinaryIO:
        """One of the folder's files, unbuffered."""

        def opener(name: str, flags: int) -> int:
            return os.open(name, flags, _FILE_MODE, dir_fd=self._descriptor)

        return open(name, mode, buffering=0, opener=opener)  # type: ignore[return-value]

    def reset(self) -> None:
        """Forget the attempt before. The log and the training's own files stay."""
        for name in (self._outcome_file(), CLAIM_FILE, REPORTS_FILE, CHANNEL_FILE):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(name, dir_fd=self._descriptor)
        # The channel too: NFS would go on saying that it is missing after another machine made it.
        for name in (REPORTS_FILE, CHANNEL_FILE):
            self.open(name, "wb").close()

    def claim(self) -> Claim | None:
        """The claim made in this very folder, if any. One in a copy is the original's."""
        claim = _decoded(self._read(CLAIM_FILE), Claim)
        return claim if claim and claim.folder == self.identity else None

    def save_claim(self, claim: Claim) -> None:
        """Note who runs the attempt. It is not synced, since a power cut ends the processes too."""
        self._save(CLAIM_FILE, claim, is_synced=False)

    def outcome(self, token: str) -> Outcome | None:
        """The saved outcome, or None if it is missing, damaged or another attempt's."""
        saved = self._read(self._outcome_file())
        is_wanted = _decoded(saved, _Signature) == _Signature(token)
        return _decoded(saved, Outcome) if is_wanted else None

    def save_outcome(self, token: str, outcome: Outcome) -> None:
        """Save how an attempt ended, unless it was cut short: the same token then trains again."""
        if outcome.cause not in (Cause.INTERRUPTED, Cause.LOST):
            self._save(self._outcome_file(), {"token": token} | vars(outcome), is_synced=True)

    def add_reports(self, reports: Iterable[Report]) -> None:
        """Append reports, as far as the disk has room."""
        with contextlib.suppress(OSError), self.open(REPORTS_FILE, "ab") as file:
            file.write(b"".join(map(json_line, reports)))

    def discard_outcome(self) -> None:
        """Leave nothing to adopt, but the reports."""
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._outcome_file(), dir_fd=self._descriptor)

    def _outcome_file(self) -> str:
        saved = self._read(OUTCOME_FILE)
        return _OWN_OUTCOME if saved and not _decoded(saved, _Signature) else OUTCOME_FILE

    def _read(self, name: str) -> bytes:
        with contextlib.suppress(OSError), self.open(name, "rb") as file:
            return file.read()
        return b""

    def _save(self, name: str, record: object, *, is_synced: bool) -> None:
        """Whole or not at all. A full disk is no reason to give up a training or its outcome."""
        data, scratch, here = json_line(record), f"{name}.new", self._descriptor
        with contextlib.suppress(OSError), self.open(scratch, "wb") as file:
            if file.write(data) == len(data):
                if is_synced:
                    os.fsync(file.fileno())
                os.replace(scratch, name, src_dir_fd=here, dst_dir_fd=here)


class ReportTail:
    """Reads a folder's reports from the first, as they are appended."""

    def __init__(self, folder: AttemptFolder) -> None:
        self._folder, self._offset = folder, 0

    def news(self) -> list[Report]:
        """The reports since the last call. A line that a full disk has torn is left out."""
        data = b""
        with contextlib.suppress(FileNotFoundError), self._folder.open(REPORTS_FILE, "rb") as file:
            file.seek(self._offset)
            data = file.read()
        whole_lines = data[: data.rfind(b"\n") + 1]
        self._offset += len(whole_lines)
        return [report for line in whole_lines.splitlines() if (report := _decoded(line, Report))]


def write_config(folder: Path, config: dict[str, Any]) -> Path:
    """Give a command its config as a file, and say where that is."""
    content, plain = json.dumps(config, indent=2).encode(), folder / CONFIG_FILE
    if not plain.exists():
        plain.write_bytes(content)
    # A model that is saved to the folder brings a config.json of its own.
    (folder / _OWN_CONFIG).write_bytes(content)
    return plain if plain.read_bytes() == content else folder / _OWN_CONFIG


def files_of_training(folder: Path) -> list[Path]:
    """All in a trial's folder that archsift did not put there."""

    def is_ours(path: Path) -> bool:
        if path.name == OUTCOME_FILE and path.is_file():
            return bool(_decoded(path.read_bytes(), _Signature))
        if path.name == CONFIG_FILE and (folder / _OWN_CONFIG).is_file():
            return path.read_bytes() == (folder / _OWN_CONFIG).read_bytes()
        return path.name in (*_OWN_FILES, LOG_FILE)

    return [path for path in sorted(folder.glob("*")) if not is_ours(path)]


def was_supervised(folder: Path) -> bool:
    """Whether a supervisor may have left something to adopt or to end in a trial's folder."""
    return HAS_SUPERVISORS and (folder / LOCK_FILE).exists()


def is_in_use(folder: Path) -> bool:
    """Whether a training's supervisor still holds a trial's folder."""
    if not was_supervised(folder):
        return False
    with contextlib.closing(AttemptFolder.at(folder)) as opened:
        return not opened.try_lock()


def outcome_in(output: bytes) -> Outcome | None:
    """The outcome on the last line of what a process wrote, or None if it did not get that far."""
    last_line = output.rstrip().rpartition(b"\n")[2]
    return _decoded(last_line, Outcome)


def outcome_from(fields: dict[str, Any]) -> Outcome:
    """The outcome that a file holds.

    Raises:
        ValueError: A field has the wrong type.
    """
    return msgspec.convert(fields, Outcome)


def _decoded[Record](data: bytes, kind: type[Record]) -> Record | None:
    with contextlib.suppress(ValueError):  # torn, or not of that kind
        return msgspec.convert(json.loads(data), kind)
    return None
