"""A training's files, as they travel between machines that share no disk."""

import contextlib
import dataclasses
from collections.abc import Iterable
from pathlib import Path

from archsift.runners.folder import OWN_FILES
from archsift.runners.trial import Trial

MAX_BYTES = 2**28
"""A trial's files pass through the memory of the node and of the search, which this spares."""


@dataclasses.dataclass(frozen=True)
class Parcel:
    """Files in memory.

    Attributes:
        files: Their contents, by their paths within the trial's folder.
        is_whole: False if some did not fit.
    """

    files: dict[str, bytes] = dataclasses.field(default_factory=dict)
    is_whole: bool = True

    @property
    def room(self) -> int:
        """The bytes that would still fit."""
        return MAX_BYTES - sum(map(len, self.files.values()))


def pack(trial: Trial) -> Parcel:
    """As many of the training's own files as fit, smallest first. The log is not among them.

    Args:
        trial: The trial whose folder is read.
    """
    left_out = {trial.log, *(trial.dir / name for name in OWN_FILES)}
    found = [file for file in trial.dir.rglob("*") if file.is_file() and file not in left_out]
    sizes = {file: file.stat().st_size for file in found}
    files: dict[str, bytes] = {}
    room = MAX_BYTES
    for file in sorted(sizes, key=sizes.__getitem__):
        room -= sizes[file]
        if room < 0:
            return Parcel(files, is_whole=False)
        files[str(file.relative_to(trial.dir))] = file.read_bytes()
    return Parcel(files)


def unpack(parcel: Parcel, folder: Path, replaced: Iterable[str] = ()) -> None:
    """Write each file whole or not at all.

    Args:
        parcel: The files.
        folder: The trial's folder on this machine.
        replaced: The paths of the files that were sent out before. Those that did not come back
            are deleted.
    """
    for name, content in parcel.files.items():
        scratch = folder / f"{name}.arriving"
        scratch.parent.mkdir(parents=True, exist_ok=True)
        scratch.write_bytes(content)
        scratch.replace(folder / name)
    for name in set(replaced) - set(parcel.files):
        (folder / name).unlink(missing_ok=True)
        # An empty folder could pass for a checkpoint.
        with contextlib.suppress(OSError):
            for parent in Path(name).parents[:-1]:
                (folder / parent).rmdir()
