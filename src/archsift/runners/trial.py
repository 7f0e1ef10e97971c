"""The plain records that pass between a study and a runner."""

import enum
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from archsift.channel import as_number as as_number
from archsift.errors import InputError, quoted

State = Literal["waiting", "running", "paused", "stopped", "complete", "failed", "forgotten"]
Origin = Literal["proposed", "enqueued", "confirming", "control", "revived", "added"]
Metrics = dict[str, float]

UNNAMED = ""
"""The name under which a bare number is reported. It stands for the study's score."""

_MOST_METRICS_SHOWN = 4


class Cause(enum.StrEnum):
    """Why a training gave no score."""

    EXIT = "exit"
    """Its process could not start, exited with a code other than 0, or was ended by a signal."""
    EXCEPTION = "exception"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    """The cluster ended it for lack of memory."""
    TOLD = "told"
    """The user said that it failed, or a table has no score for it."""
    NOT_FINITE = "not_finite"
    """Its score was NaN or infinite."""
    UNREPORTED = "unreported"
    """It ended well, but without a metric that the study needs."""
    LOST = "lost"
    """Its supervisor or its machine died. That says nothing about the architecture."""
    STOPPED = "stopped"
    """It was interrupted, and runs again."""
    PRUNED = "pruned"
    """It was ended early, because of what it reported."""
    STEPS = "steps"
    """It reported other steps than it was asked to train."""


@dataclass(frozen=True)
class Trial:
    """One architecture's training, as it stood when it was read."""

    number: int
    """Its place in the study. It keeps it when it runs again."""
    arch: str
    """The architecture's text form."""
    config: dict[str, Any]
    """The architecture as data. This copy is yours to edit."""
    seed: int
    """For the training's own randomness."""
    dir: Path
    """A folder for the training's files."""
    state: State = "running"
    value: float | None = None
    """The measured score."""
    metrics: Metrics = field(default_factory=dict)
    reason: str | None = None
    """Why it failed, in words."""
    cause: Cause | None = None
    """Why it failed, for programs."""
    predicted: float | None = None
    """The score that the search expected, before the training."""
    origin: Origin = "proposed"
    started: float | None = None
    """When its last attempt began, in seconds since 1970."""
    finished: float | None = None
    ruled_out: bool = False
    """Whether it is outside the space, or breaks a limit that is known before training."""
    runs: int = 1
    """Above 1 only for a leader that was trained again: `value` and `metrics` are then means."""
    step: int = 0
    """The steps already done."""
    until: int | None = None
    """The step at which this call of the training is to end. None if the study has no `steps`."""
    steps: int | None = None
    """The steps of a full training, which a learning-rate schedule should span."""
    curve: tuple[tuple[int, float], ...] = ()
    """The steps that were reported, each with its score."""
    reporter: Callable[[Any, int | None], None] | None = field(
        default=None, compare=False, repr=False
    )
    """What `report` calls."""

    def report(self, result: Any, step: int | None = None) -> None:
        """Say how the training stands. In a study with `steps`, this may end it.

        Args:
            result: The score so far, or a dict of metrics that holds it.
            step: The steps that are done, counted from 1. By default, one more than before.

        Raises:
            Stopped: The training cannot win. Let this pass: `optimize` expects it.
        """
        if self.reporter is None:
            raise InputError("Only a trial that `optimize` or `ask` has handed out can report.")
        self.reporter(result, step)

    def __repr__(self) -> str:
        """What tells this trial from others, on about one line."""
        parts = [f"number={self.number}", f"state={self.state!r}"]
        if self.value is not None:
            parts.append(f"value={self.value:.6g}")
        if self.runs > 1:
            parts.append(f"runs={self.runs}")
        if self.steps:
            parts.append(f"step={self.step}")
        parts.append(f"arch={quoted(self.arch, 120)}")
        if self.metrics:
            shown = [f"{name!r}: {value:.6g}" for name, value in self.metrics.items()]
            shown[_MOST_METRICS_SHOWN:] = ["..."] if len(shown) > _MOST_METRICS_SHOWN else []
            parts.append(f"metrics={{{', '.join(shown)}}}")
        if self.reason:
            parts.append(f"reason={quoted(self.reason, 80)}")
        return f"Trial({', '.join(parts)})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"reporter": None}  # it belongs to this process

    def copy(self) -> "Trial":
        """With a config and metrics of its own, so that editing them changes nothing else."""
        return replace(self, config=deepcopy(self.config), metrics=dict(self.metrics))

    @property
    def log(self) -> Path:
        """The file that holds what the training printed."""
        return self.dir / "log.txt"

    def log_tail(self, size: int = 2000) -> str:
        """The last `size` bytes that the training printed."""
        if not self.log.is_file():
            return ""
        with self.log.open("rb") as file:
            file.seek(max(0, self.log.stat().st_size - size))
            return file.read(size).decode(errors="replace")


class Form(enum.IntEnum):
    """The ways to report a number, from the least explicit to the most."""

    COLON = 0
    """Printed as `name: value`."""
    EQUALS = 1
    """Printed as `name=value`, or in a dict."""
    CHANNEL = 2
    """Written by `archsift.log`."""


@dataclass(frozen=True)
class Report:
    """What a training measured along the way."""

    metrics: Metrics
    step: int | None = None
    form: int = 0
    """A `Form`. Reports are passed on as they come, and only those of the run's highest count."""


@dataclass(frozen=True)
class Outcome:
    """How a training ended. Whether its metrics make a score is for the study to judge."""

    metrics: Metrics = field(default_factory=dict)
    """The last value of each, NaN and infinity included."""
    cause: Cause | None = None
    """None if it ran to its end."""
    message: str | None = None
    unreadable: dict[str, str] = field(default_factory=dict)
    """The line, for each name whose last mention cannot be read. Such a name has no metric."""
    lowest: Metrics = field(default_factory=dict)
    """The lowest finite value of each metric, where it is not the last."""
    highest: Metrics = field(default_factory=dict)
    """The highest finite value of each metric, where it is not the last."""


def metrics_in(result: Any) -> Metrics:
    """The numbers in what a training returned: a number, or a dict with some among its values."""
    named = result if isinstance(result, Mapping) else {UNNAMED: result}
    return {str(k): number for k, v in named.items() if (number := as_number(v)) is not None}
