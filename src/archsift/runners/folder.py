"""What is kept in a trial's folder about its latest attempt, so that anyone can adopt it."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO, Self

from archsift.runners.processes import Identity
from archsift.runners.trial import Cause, Outcome, Report

LOCK_FILE = ".lock"
CLAIM_FILE = ".attempt.json"
REPORTS_FILE = ".reports.jsonl"
CHANNEL_FILE = ".logged.jsonl"
"""Where the training's `archsift.log` writes."""
OUTCOME_FILE = "outcome.json"
OWN_FILES = (LOCK_FILE, CLAIM_FILE, REPORTS_FILE, CHANNEL_FILE, OUTCOME_FILE)
_FILE_MODE = 0o666  # what `open` uses, before the umask


@dataclasses.dataclass(frozen=True)
class Claim:
    """Which processes run an attempt."""

    token: str
    folder: str
    """The folder's identity, which a move keeps and a copy does not."""
    mark: str
    session: int
    gpu: str | None
    supervisor: Identity
    training: Identity | None = None


class AttemptFolder:
    """A trial's folder, held open so that it may be moved meanwhile.

    Whoever trains in it holds its lock. The system releases the lock when the holder dies.
    """

    def __init__(self, descriptor: int, lock: int) -> None:
        self.descriptors = (descriptor, lock)
        self._descriptor, self._lock = descriptor, lock

    @classmethod
    def at(cls, path: Path) -> Self:
        path.mkdir(parents=True, exist_ok=True)
        lock = os.open(path / LOCK_FILE, os.O_RDWR | os.O_CREAT, _FILE_MODE)
        return cls(os.open(path, os.O_RDONLY), lock)

    def close(self) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)

    @property
    def identity(self) -> str:
        status = os.fstat(self._descriptor)
        return f"{status.st_dev}:{status.st_ino}"

    def try_lock(self) -> bool:
        """A process that inherits `descriptors` shares the lock, so it passes with no gap."""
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
        for name in (OUTCOME_FILE, CLAIM_FILE, REPORTS_FILE, CHANNEL_FILE):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(name, dir_fd=self._descriptor)
        self.open(REPORTS_FILE, "wb").close()

    def claim(self) -> Claim | None:
        """The claim made in this very folder. One that came with a copy is the original's."""
        with contextlib.suppress(OSError, ValueError, TypeError):
            claim = Claim(**self._load(CLAIM_FILE))
            return claim if claim.folder == self.identity else None
        return None

    def save_claim(self, claim: Claim) -> None:
        # Not synced: a power cut ends the processes too.
        self._save(CLAIM_FILE, dataclasses.asdict(claim), is_synced=False)

    def outcome(self, token: str) -> Outcome | None:
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
            saved = self._load(OUTCOME_FILE)
            return outcome_from(saved) if saved["token"] == token else None
        return None

    def save_outcome(self, token: str, outcome: Outcome) -> None:
        """A training that was cut short is not saved, so that the same token trains again."""
        if outcome.cause not in (Cause.STOPPED, Cause.LOST):
            self._save(OUTCOME_FILE, {"token": token} | dataclasses.asdict(outcome), is_synced=True)

    def add_reports(self, reports: Iterable[Report]) -> None:
        lines = "".join(json.dumps(vars(report)) + "\n" for report in reports)
        with contextlib.suppress(OSError), self.open(REPORTS_FILE, "ab") as file:
            file.write(lines.encode())

    def _load(self, name: str) -> Any:
        with self.open(name, "rb") as file:
            return json.load(file)

    def _save(self, name: str, content: object, *, is_synced: bool) -> None:
        """Whole or not at all. A full disk is no reason to give up a training or its outcome."""
        data, scratch, here = json.dumps(content).encode(), f"{name}.new", self._descriptor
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
        data = b""
        with contextlib.suppress(FileNotFoundError), self._folder.open(REPORTS_FILE, "rb") as file:
            file.seek(self._offset)
            data = file.read()
        whole_lines = data[: data.rfind(b"\n") + 1]
        self._offset += len(whole_lines)
        reports = []
        for line in whole_lines.splitlines():
            with contextlib.suppress(ValueError, TypeError):  # a full disk tears lines
                reports.append(Report(**json.loads(line)))
        return reports


def outcome_line(outcome: Outcome) -> bytes:
    return json.dumps(dataclasses.asdict(outcome)).encode() + b"\n"


def outcome_in(output: bytes) -> Outcome | None:
    """The outcome on the last line of what a process wrote, if it got that far."""
    with contextlib.suppress(ValueError, TypeError, LookupError):
        return outcome_from(json.loads(output.splitlines()[-1]))
    return None


def outcome_from(fields: dict[str, Any]) -> Outcome:
    cause = Cause(fields["cause"]) if fields["cause"] else None
    details = {name: fields.get(name, {}) for name in ("unreadable", "lowest", "highest")}
    return Outcome(fields["metrics"], cause, fields["message"], **details)
