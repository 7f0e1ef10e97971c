"""Which runner suits a user's training and options."""

import copy
import shutil
from collections.abc import Sequence

from archsift.errors import InputError, check_count, given, quoted
from archsift.runners.base import Runner
from archsift.runners.command.job import CommandJobs
from archsift.runners.function.call import Train
from archsift.runners.function.runner import FunctionJobs, InlineRunner
from archsift.runners.local.runner import LocalRunner
from archsift.runners.local.slurm import Srun
from archsift.runners.ray.runner import Ray, RayRunner
from archsift.runners.table import TableRunner
from archsift.spaces import Space


def runner_for(
    train: Train | Sequence[str] | Runner,
    space: Space,
    workers: int | None = None,
    timeout: float | None = None,
    gpus: Sequence[int | str] = (),
    ray: Ray | str | None = None,
    is_stored: bool = True,
    slurm: str | None = None,
) -> Runner:
    """The runner that trains as the options say.

    Args:
        train: A function of a trial, a command as a list, or a runner.
        space: The space whose choices a command's placeholders may name.
        workers: How many trainings run at once.
        timeout: The seconds after which a training is ended, and fails.
        gpus: This machine's GPUs, to divide among the workers.
        ray: A cluster to train on, or its address.
        is_stored: Whether the study can be resumed. Only then do trainings outlive a killed search.
        slurm: The options of `srun`, to start each training through it.

    Returns:
        An inline runner for a function that needs no process, and else a local or a Ray runner.

    Raises:
        InputError: The options contradict each other, or the command cannot be run.
    """
    if isinstance(train, Runner):
        refused = given(timeout=timeout, gpus=gpus or None, ray=ray or None, slurm=slurm)
        return _with_options(train, workers, list(refused))
    if not callable(train) and not isinstance(train, Sequence):
        raise InputError(f"Give a training function or a command, not {quoted(train)}.")
    if ray and gpus:
        raise InputError("Ray assigns GPUs itself. Say how many a trial needs, not which.")
    if slurm is not None and (ray or gpus):
        raise InputError(
            f"Slurm chooses the nodes and the GPUs, so leave out {'ray' if ray else 'gpus'}. "
            'Say what a trial needs in its options, as in "--gpus=1".'
        )
    if slurm is not None and not is_stored:
        raise InputError("Trials on Slurm need Study(path=...), on a disk that the nodes share.")
    srun = None if slurm is None else Srun.parse(slurm)
    if (device := worker_device(gpus, ray, slurm)) and hasattr(train, "use_device"):
        train.use_device(device)
    needs_a_process = workers not in (None, 1) or timeout is not None or gpus or ray or srun
    if callable(train) and not needs_a_process:
        return InlineRunner(train)
    jobs = FunctionJobs(train) if callable(train) else CommandJobs(train, space)
    if ray:
        return RayRunner(jobs, Ray(ray) if isinstance(ray, str) else ray, workers, timeout)
    if srun:  # whose nodes may have programs that this machine lacks
        return LocalRunner(jobs, workers, timeout, srun=srun)
    if not callable(train) and not shutil.which(train[0]) and not _is_placeholder(str(train[0])):
        raise InputError(
            f"Cannot run {train[0]!r}: it is not an executable file, nor on the PATH. Give the "
            "program and each argument apart, as in: -- python train.py --depth {depth}"
        )
    return LocalRunner(jobs, workers, timeout, gpus, outlives_us=is_stored)


def worker_device(
    gpus: Sequence[int | str], ray: Ray | str | None, slurm: str | None = None
) -> str | None:
    """What the options give each worker.

    Returns:
        "gpu", "cpu", or None for whatever this machine has.
    """
    if ray:
        return "gpu" if isinstance(ray, Ray) and ray.gpus else "cpu"
    return "gpu" if gpus or (slurm and Srun.parse(slurm).asks_for_gpus) else None


def _with_options(runner: Runner, workers: int | None, refused: list[str]) -> Runner:
    """A runner is already set up. Only a table can still take more workers."""
    is_table = isinstance(runner, TableRunner)
    if workers is not None and check_count("workers", workers) != runner.workers:
        if is_table:
            runner = copy.copy(runner)
            runner.workers = workers
        else:
            refused = ["workers", *refused]
    if refused and is_table:
        raise InputError(f"A table trains nothing, so leave out {' and '.join(refused)}.")
    if refused:
        raise InputError(
            f"A {type(runner).__name__} is already set up, so it cannot take "
            f"{' or '.join(refused)}. Set that where the runner is made, or give the function "
            "or the command itself."
        )
    return runner


def _is_placeholder(program: str) -> bool:
    return "{" in program and " " not in program
