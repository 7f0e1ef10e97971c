"""Which search runs a trial. Each holds a file lock, which the system frees when it dies."""

import contextlib
import uuid
from collections.abc import Iterator
from pathlib import Path

from archsift.runners import Trial
from archsift.runners.local.adoption import can_adopt
from archsift.study.snapshot import Snapshot


@contextlib.contextmanager
def new_owner(folder: Path) -> Iterator[str]:
    from filelock import FileLock  # slow to import, and `status` seldom needs it

    owner = uuid.uuid4().hex
    file = _lock_file(folder, owner)
    try:
        with FileLock(file):
            yield owner
    finally:
        file.unlink(missing_ok=True)


def interrupted(snapshot: Snapshot) -> list[Trial]:
    """The running trials whose search has died."""
    entries, running = snapshot.record.entries, snapshot.in_state("running")
    owners = {entries[trial.number].owner for trial in running}
    dead = {owner for owner in owners if owner and not is_alive(snapshot.folder, owner)}
    return [trial for trial in running if entries[trial.number].owner in dead]


def is_being_trained(snapshot: Snapshot, trial: Trial) -> bool:
    """Whether a running trial's search is alive, or its training has gone on without it."""
    entry = snapshot.record.entries[trial.number]
    if not entry.owner:
        return False
    return is_alive(snapshot.folder, entry.owner) or can_adopt(trial.dir, entry.token or "")


def has_a_search(folder: Path) -> bool:
    """Whether any search runs on that study, be it between two trials."""
    return any(is_alive(folder, file.name) for file in _lock_file(folder, "").glob("*"))


def is_alive(folder: Path, owner: str) -> bool:
    file = _lock_file(folder, owner)
    if not file.exists():
        return False
    from filelock import FileLock, Timeout

    try:
        with FileLock(file, blocking=False):
            return False
    except Timeout, PermissionError:  # a reader who may not write cannot tell
        return True


def _lock_file(folder: Path, owner: str) -> Path:
    return folder / "locks" / owner
