"""A training's files, as they travel between machines that share no disk."""

import contextlib
import dataclasses
from collections.abc import Iterable
from pathlib import Path

from archsift.runners.local.attempt_files import files_of_training
from archsift.runners.trial import Trial

MAX_BYTES = 2**28
"""A trial's files pass through the memory of the node and of the search, which this spares."""


@dataclasses.dataclass(frozen=True)
class Parcel:
    """Files in memory.

    Attributes:
        files: Their contents, by their paths, which begin with "dir" or "checkpoint".
        is_whole: False if some did not fit.
    """

    files: dict[str, bytes] = dataclasses.field(default_factory=dict)
    is_whole: bool = True

    @property
    def room(self) -> int:
        """The bytes that would still fit."""
        return MAX_BYTES - sum(map(len, self.files.values()))


def pack(trial: Trial) -> Parcel:
    """As many of the training's own files as fit, smallest first. The log is not among them."""
    found = {"checkpoint": [trial.checkpoint], "dir": files_of_training(trial.dir)}
    names = {
        file: f"{place}/{file.relative_to(getattr(trial, place))}"
        for place, tops in found.items()
        for top in tops
        for file in (top, *top.rglob("*"))
        if file.is_file()
    }
    sizes = {file: file.stat().st_size for file in names}
    files: dict[str, bytes] = {}
    room = MAX_BYTES
    for file in sorted(sizes, key=sizes.__getitem__):
        room -= sizes[file]
        if room < 0:
            return Parcel(files, is_whole=False)
        files[names[file]] = file.read_bytes()
    return Parcel(files)


def unpack(parcel: Parcel, trial: Trial, replaced: Iterable[str] = ()) -> None:
    """Write each file whole or not at all.

    Args:
        parcel: The files.
        trial: The trial, with its folders on this machine.
        replaced: The paths of the files that were sent out before. Those that did not come back
            are deleted.
    """
    for name, content in parcel.files.items():
        folder, path = _located(name, trial)
        scratch = folder / f"{path}.arriving"
        scratch.parent.mkdir(parents=True, exist_ok=True)
        scratch.write_bytes(content)
        scratch.replace(folder / path)
    for name in set(replaced) - set(parcel.files):
        folder, path = _located(name, trial)
        (folder / path).unlink(missing_ok=True)
        # An empty folder could pass for a checkpoint.
        with contextlib.suppress(OSError):
            for parent in path.parents[:-1]:
                (folder / parent).rmdir()


def _located(name: str, trial: Trial) -> tuple[Path, Path]:
    place, _, path = name.partition("/")
    return trial.dir if place == "dir" else trial.checkpoint, Path(path)
