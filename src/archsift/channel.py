"""`archsift.log`: how a training declares its scores, so that nothing has to be guessed.

Every training script imports this, so it imports next to nothing.
"""

import contextlib
import functools
import json
import os
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

FILE_VARIABLE = "_ARCHSIFT_LOG"
"""Names the file to append to. A choice's variable never begins with an underscore."""
STEP = "step"
_INHERITED_VARIABLE = "_ARCHSIFT_RANKS"
# Each launcher's variable for the rank, and others that tell one launch from another.
_LAUNCHERS = {
    "RANK": ("TORCHELASTIC_RUN_ID", "WORLD_SIZE"),  # torchrun, Accelerate, DeepSpeed
    "LOCAL_RANK": ("WORLD_SIZE",),  # Lightning sets these two, and no RANK
    "NODE_RANK": ("WORLD_SIZE",),
    "SLURM_PROCID": ("SLURM_JOB_ID", "SLURM_STEP_ID"),
    "OMPI_COMM_WORLD_RANK": ("PMIX_NAMESPACE",),
    "PMIX_RANK": ("PMIX_NAMESPACE",),
    "PMI_RANK": ("PMI_SIZE",),
}
# A training that runs inside the search's process: that process's id, and what takes its lines.
_inline: ContextVar[tuple[int, Callable[[bytes], None]] | None] = ContextVar("inline", default=None)
steps_of_function: ContextVar[int | None] = ContextVar("steps", default=None)
"""For callbacks: `trial.steps` of the training function that is running."""


def log(metrics: Mapping[str, Any] | None = None, /, *, step: Any = None, **named: Any) -> None:
    """Report what the training has measured. Outside a search, nothing is written.

    Under distributed training every process may call it, and only the first rank's reports count.

    Args:
        metrics: Numbers by name, for names that are no keywords, such as `{"val/acc": 0.93}`.
        step: How far the training has come, such as the epoch: a whole number, 0 or more.
        **named: Numbers by name. NumPy numbers and tensors that hold one number count too.

    Raises:
        InputError: A value is not one number. This is checked outside a search too, so that the
            mistake shows when the script is first tried.
        Stopped: In a function that runs in the search's own process, when it is stopped early.

    Example:
        archsift.log(accuracy=0.93, step=3)
    """
    send(json_line(_record(metrics, step, named)))


def send(line: bytes) -> None:
    """Pass a report to the search, if there is one.

    Raises:
        Stopped: The training runs in the search's own process, and is stopped early.
    """
    if inline := _inline.get():
        process, receive = inline
        if process == os.getpid():  # a forked child must not write to its parent's study
            receive(line)
    elif (path := os.environ.get(FILE_VARIABLE)) and _is_first_rank():
        # One append, so that the lines of several processes do not mix.
        os.write(_opened(path), line)
        os.close(os.dup(_opened(path)))  # NFS holds a write back from other machines until a close


def json_line(record: object) -> bytes:
    """One line of JSON, which keeps NaN and infinity."""
    return json.dumps(record, default=vars).encode() + b"\n"


def as_number(value: Any) -> float | None:
    """A value as a float, or None if it is not one number."""
    try:
        # `float` warns of a tensor that has a gradient, and `item` does not.
        plain = value.item() if hasattr(value, "item") else value
        return None if isinstance(plain, str | bytes) else float(plain)
    except TypeError, ValueError, OverflowError, RuntimeError:
        return None


def as_step(value: Any) -> int | None:
    """A value as a step, or None if it is not a whole number, 0 or more."""
    number = as_number(value)
    return int(number) if number is not None and number >= 0 and number.is_integer() else None


def destination() -> Hashable:
    """Where `log` sends its lines now, if anywhere. Each trial has its own."""
    return _inline.get() or os.environ.get(FILE_VARIABLE)


def environment_for(path: str) -> dict[str, str]:
    """The variables that make a training that this process starts log to a file."""
    return {FILE_VARIABLE: path, _INHERITED_VARIABLE: json.dumps(_launches())}


@contextlib.contextmanager
def redirected(receive: Callable[[bytes], None]) -> Iterator[None]:
    """Meanwhile, hand over the lines that this thread logs."""
    token = _inline.set((os.getpid(), receive))
    try:
        yield
    finally:
        _inline.reset(token)


def _record(metrics: Any, step: Any, named: dict[str, Any]) -> dict[str, float]:
    if metrics is not None and not isinstance(metrics, Mapping):
        raise _refusal("needs a name for each number, as in log(accuracy=0.93)", metrics)
    values = {**(metrics or {}), **named}
    step_among_values = values.pop(STEP, None)
    step = step_among_values if step is None else step
    record: dict[str, float] = {}
    for name, value in values.items():
        if not isinstance(name, str) or not name:
            raise _refusal("needs text as a metric's name", name)
        if (number := as_number(value)) is None:
            raise _refusal(f"needs one number for {name!r}", value)
        record[name] = number
    if step is not None:
        if (whole := as_step(step)) is None:
            raise _refusal("needs a whole number, 0 or more, as its step", step)
        record[STEP] = whole
    return record


def _refusal(rule: str, value: Any) -> Exception:
    from archsift.errors import InputError, quoted

    return InputError(f"archsift.log {rule}, not {quoted(value)}.")


@functools.cache
def _opened(path: str) -> int:
    """The file stays open, so that the study's folder may be moved while the training runs."""
    return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)


def _launches() -> dict[str, list[str | None]]:
    """For each rank variable that is set: the rank, and then what identifies its launch."""
    return {
        rank: [os.environ.get(name) for name in (rank, *others)]
        for rank, others in _LAUNCHERS.items()
        if os.environ.get(rank, "").isdigit()
    }


def _is_first_rank() -> bool:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank() == 0
    # The search may itself be some job's third task. A rank that came from it is not ours.
    inherited = json.loads(os.environ.get(_INHERITED_VARIABLE, "{}"))
    ranks = {
        name: int(os.environ[name])
        for name, launch in _launches().items()
        if launch != inherited.get(name)
    }
    # RANK counts across nodes, so it overrules the launcher that started torchrun on each.
    return ranks["RANK"] == 0 if "RANK" in ranks else not any(ranks.values())
