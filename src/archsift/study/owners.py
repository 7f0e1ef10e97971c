"""Which search runs a trial. Each holds a file lock, which the system frees when it dies."""

import contextlib
import uuid
from collections.abc import Iterator
from pathlib import Path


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


def is_alive(folder: Path, owner: str) -> bool:
    file = _lock_file(folder, owner)
    if not file.exists():
        return False
    from filelock import FileLock, Timeout

    try:
        with FileLock(file, blocking=False):
            return False
    except Timeout:
        return True


def _lock_file(folder: Path, owner: str) -> Path:
    return folder / "locks" / owner
