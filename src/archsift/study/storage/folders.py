"""The trials' files. archsift deletes only checkpoints, and moves other files out of the way.

A training works in `trial.checkpoint`. While it does, a copy of what its last pause left there lies
beside that folder, so that a call which is cut short can be undone.
"""

import datetime
import itertools
import shutil
from collections.abc import Iterable
from pathlib import Path

from archsift.errors import InputError
from archsift.runners import Trial
from archsift.runners.local.adoption import evict
from archsift.runners.local.attempt_files import files_of_training, is_in_use
from archsift.runners.trainings import explaining_os_errors

# What archsift writes in a study's folder unasked, beside the database.
_OWN_NAMES = ("trials", "checkpoints", "events.jsonl", "report.html")


def clear_for_new_study(folder: Path) -> None:
    """Move aside what a deleted study left, and refuse a folder with others' files in our way."""
    taken = [folder / name for name in _OWN_NAMES if (folder / name).exists()]
    taken = [path for path in taken if path.is_file() or any(path.iterdir())]
    if taken and not _has_held_a_study(folder):
        raise InputError(
            f"{folder} holds no study, but it holds {taken[0].name}, a name that a study needs for "
            f"its own files. Give the study a folder of its own, such as {folder / 'search'}."
        )
    for trial_folder in folder.glob("trials/*/"):
        evict(trial_folder)
    for path in taken:
        path.rename(f"{path}.{datetime.datetime.now():%Y%m%d-%H%M%S-%f}")


def prepare(trial: Trial, is_afresh: bool) -> None:
    """End what still runs in a trial's folders, and make them ready for a call from `trial.step`.

    With `is_afresh`, the training must find none of its earlier files.
    """
    with explaining_os_errors(trial):
        trial.dir.mkdir(parents=True, exist_ok=True)
        evict(trial.dir)
        if is_afresh:
            _move_aside(trial)
        if trial.step:
            _restore(trial, trial.step)
        else:
            free_checkpoint(trial)
        trial.checkpoint.mkdir(parents=True, exist_ok=True)
        if trial.step and not (copy := _copy_at(trial, trial.step)).exists():
            scratch = copy.with_suffix(".new")
            shutil.rmtree(scratch, ignore_errors=True)
            shutil.copytree(trial.checkpoint, scratch, symlinks=True)
            scratch.rename(copy)


def settle(trial: Trial, began_at: int) -> None:
    """After a call that began at that step: keep what it saved, undo it, or free the checkpoint."""
    with explaining_os_errors(trial):
        if trial.state in ("paused", "complete", "short"):
            _remove(_copies(trial))
            if not has_checkpoint(trial):
                _remove(trial.checkpoint)
        elif trial.state == "stopped" or not began_at:
            free_checkpoint(trial)
        else:
            _restore(trial, began_at)


def can_go_on(trial: Trial, step: int) -> bool:
    """Whether a call from `step`, which was cut short, can be undone.

    It cannot if the training saves elsewhere, where it may have saved a later step since.
    """
    copy = _copy_at(trial, step)
    return _has_files(copy if copy.exists() else trial.checkpoint)


def has_checkpoint(trial: Trial) -> bool:
    return _has_files(trial.checkpoint)


def free_checkpoint(trial: Trial) -> None:
    _remove(_copies(trial))
    _remove(trial.checkpoint)


def leftovers(trial: Trial, with_latest: bool) -> list[Path]:
    """What its attempts that were given up wrote in `trial.dir`, and perhaps its latest one too."""
    earlier = (_aside(trial, count) for count in itertools.count(1))
    latest = files_of_training(trial.dir) if with_latest and not is_in_use(trial.dir) else []
    return [*itertools.takewhile(Path.exists, earlier), *latest]


def size_of(paths: Iterable[Path]) -> int:
    """In bytes. Links are not followed."""
    trees = ([path, *path.rglob("*")] if _is_folder(path) else [path] for path in paths)
    return sum(file.lstat().st_size for tree in trees for file in tree if not _is_folder(file))


def delete(paths: Iterable[Path]) -> None:
    for path in paths:
        if _is_folder(path):
            shutil.rmtree(path)
        else:
            path.unlink()


def _has_held_a_study(folder: Path) -> bool:
    copy = folder / "events.jsonl"
    if not copy.is_file():
        return False
    with copy.open("rb") as file:
        return file.read(5) == b"[0, {"


def _restore(trial: Trial, step: int) -> None:
    """An empty copy stays, as the sign that a call has begun."""
    copy = _copy_at(trial, step)
    if copy.exists():
        _remove(trial.checkpoint)
    if _has_files(copy):
        copy.rename(trial.checkpoint)


def _move_aside(trial: Trial) -> None:
    if files := files_of_training(trial.dir):
        places = (_aside(trial, count) for count in itertools.count(1))
        place = next(itertools.filterfalse(Path.exists, places))
        place.mkdir()
        for file in files:
            file.rename(place / file.name)


def _aside(trial: Trial, count: int) -> Path:
    return trial.dir.with_name(f"{trial.number}.attempt{count}")


def _copies(trial: Trial) -> Path:
    return trial.checkpoint.with_name(f"{trial.number}.before")


def _copy_at(trial: Trial, step: int) -> Path:
    return _copies(trial) / str(step)


def _remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)


def _has_files(folder: Path) -> bool:
    return folder.is_dir() and any(folder.iterdir())


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
