"""Clearing out the checkpoints of a training that will not go on from them."""

import contextlib
import re
from pathlib import Path

from archsift.runners.folder import OWN_FILES

# A smaller file fills no disk, and is kept unless its name says that it is a checkpoint.
_SMALL_BYTES = 2**16
_CHECKPOINT = re.compile(
    r"ckpt|check_?point|state|\.(pt|pth|bin|safetensors|pkl|npz|h5|keras)$", re.IGNORECASE
)
_RECORD = re.compile(r"^log\.txt$|tfevents|\.(log|csv|jsonl|png|svg|html)$")


def discard_checkpoints(folder: Path) -> None:
    """Delete the large files, and those that are named like a checkpoint.

    Logs, tables and pictures stay. A link is removed or kept, and never followed.

    Args:
        folder: The trial's folder.
    """
    for file in sorted(folder.rglob("*"), reverse=True):  # a folder comes after its files
        name = str(file.relative_to(folder))
        with contextlib.suppress(OSError):
            if file.is_dir() and not file.is_symlink():
                if _CHECKPOINT.search(name):
                    file.rmdir()
            elif name not in OWN_FILES and not _RECORD.search(name):
                is_large = file.lstat().st_size > _SMALL_BYTES
                if is_large or _CHECKPOINT.search(name):
                    file.unlink()
