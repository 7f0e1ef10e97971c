"""Which runner suits a user's training and options."""

import shutil
from collections.abc import Sequence

from archsift.errors import InputError, quoted
from archsift.runners.base import Runner
from archsift.runners.cluster import Ray, RayRunner
from archsift.runners.command import CommandJobs
from archsift.runners.function import FunctionJobs, InlineRunner, Train
from archsift.runners.local import LocalRunner
from archsift.spaces import Space


def runner_for(
    train: Train | Sequence[str] | Runner,
    space: Space,
    workers: int | None = None,
    timeout: float | None = None,
    gpus: Sequence[int | str] = (),
    ray: Ray | str | None = None,
    is_stored: bool = True,
) -> Runner:
    """Trainings outlive a killed search only if it `is_stored`, and so can adopt them."""
    if isinstance(train, Runner):
        return train
    if not callable(train) and not isinstance(train, Sequence):
        raise InputError(f"Give a training function or a command, not {quoted(train)}.")
    if callable(train) and workers in (None, 1) and timeout is None and not gpus and not ray:
        return InlineRunner(train)
    jobs = FunctionJobs(train) if callable(train) else CommandJobs(train, space)
    if ray:
        if gpus:
            raise InputError("Ray assigns GPUs itself. Say how many a trial needs, not which.")
        return RayRunner(jobs, Ray(ray) if isinstance(ray, str) else ray, workers, timeout)
    if not callable(train) and not shutil.which(train[0]) and not _is_placeholder(str(train[0])):
        raise InputError(
            f"Cannot run {train[0]!r}: it is not an executable file, nor on the PATH. Give the "
            "program and each argument apart, as in: -- python train.py --depth {depth}"
        )
    return LocalRunner(jobs, workers, timeout, gpus, outlives_us=is_stored)


def _is_placeholder(program: str) -> bool:
    return "{" in program and " " not in program
