"""The plain records that pass between a study and a runner."""

import enum
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from archsift.channel import as_number as as_number
from archsift.errors import InputError, quoted

State = Literal[
    "waiting", "running", "paused", "stopped", "short", "complete", "failed", "forgotten"
]
Origin = Literal[
    "proposed",
    "enqueued",
    "confirming",
    "remeasuring",
    "control",
    "revived",
    "promoted",
    "added",
    "baseline",
]
Metrics = dict[str, float]

UNNAMED = ""
"""The name under which a bare number is reported. It stands for the study's score."""

_MOST_METRICS_SHOWN = 4  # more would not fit the one line of a trial's repr


class Cause(enum.StrEnum):
    """Why a training gave no score.

    Attributes:
        EXIT: Its process could not start, exited with a code other than 0, or got a fatal signal.
        EXCEPTION: Its function raised.
        TIMEOUT: It ran past the timeout.
        MEMORY: The cluster ended it for lack of memory.
        TOLD: The user said that it failed, or a table has no score for it.
        NOT_FINITE: Its score was NaN or infinite.
        UNREPORTED: It ended well, but without a metric that the study needs.
        LOST: Its supervisor or its machine died. That says nothing about the architecture.
        INTERRUPTED: It was interrupted, and runs again.
        PRUNED: It was ended early, because of what it reported.
        STEPS: It reported other steps than it was asked to train.
    """

    EXIT = "exit"
    EXCEPTION = "exception"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    TOLD = "told"
    NOT_FINITE = "not_finite"
    UNREPORTED = "unreported"
    LOST = "lost"
    INTERRUPTED = "stopped"  # as it is stored
    PRUNED = "pruned"
    STEPS = "steps"


@dataclass(frozen=True)
class Trial:
    """One architecture's training, as it stood when it was read.

    A training function gets one as its argument, and `study.trials` lists them all.

    Attributes:
        number: Its place in the study, from 0. It keeps it when it pauses or runs again.
        arch: The architecture's text form.
        config: The architecture as data. This copy is yours to edit.
        seed: A seed for the training's own randomness.
        dir: A folder for the training's files. archsift never deletes them unasked.
        state: "waiting", "running", "paused", "stopped" (ended early), "short" (a whole schedule
            of fewer steps than a full one), "complete", "failed" or "forgotten".
        value: The measured score, or None while it has none.
        metrics: Every number that it reported or returned, by name.
        reason: Why it failed, in words.
        cause: Why it failed, for programs, one of "exit", "exception", "timeout", "memory",
            "told", "not_finite", "unreported", "steps" and "lost".
        predicted: The final score that the search expected before the training, if it could tell.
        origin: Why it is in the study: "proposed" by the search, "enqueued" or "added" by you,
            your "baseline", "confirming" a leader, "remeasuring" one that is near a measured limit,
            "revived" to train a stopped architecture in full, "promoted" after a short training, or
            a "control" that tests whether failures come from outside the search.
        started: When its last attempt began, in seconds since 1970.
        finished: When it ended, in seconds since 1970.
        ruled_out: Whether it is outside the space, or breaks a limit that is known before training.
        runs: How often it was trained. It is above 1 only for a leader that was confirmed, whose
            `value` and `metrics` are then means.
        step: The steps already done. A training that resumes goes on from here.
        until: The step at which this call of the training is to end. None if the study has no
            `steps`.
        steps: The steps that a learning-rate schedule should span: those of a full training,
            unless this is a short one.
        curve: The steps that were reported, each with its score. A short training's ends with its
            result.
        reporter: What `report` calls.
    """

    number: int
    arch: str
    config: dict[str, Any]
    seed: int
    dir: Path
    state: State = "running"
    value: float | None = None
    metrics: Metrics = field(default_factory=dict)
    reason: str | None = None
    cause: Cause | None = None
    predicted: float | None = None
    origin: Origin = "proposed"
    started: float | None = None
    finished: float | None = None
    ruled_out: bool = False
    runs: int = 1
    step: int = 0
    until: int | None = None
    steps: int | None = None
    curve: tuple[tuple[int, float], ...] = ()
    reporter: Callable[[Any, int | None], None] | None = field(
        default=None, compare=False, repr=False
    )

    def report(self, result: Any, step: int | None = None) -> None:
        """Say how the training stands. In a study with `steps`, this may end it.

        Args:
            result: The score so far, or a dict of metrics that holds it.
            step: The steps that are done, counted from 1. By default, one more than before.

        Raises:
            Stopped: The training cannot win. Let this pass: `optimize` expects it.
            InputError: The result holds no number, or the trial is not one that `optimize` or `ask`
                has handed out.

        Example:
            def train(trial):
                for step in range(trial.step + 1, trial.until + 1):
                    accuracy = 1 - 0.5 / step  # train for one epoch here
                    trial.report(accuracy, step)
                return accuracy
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
            if len(shown) > _MOST_METRICS_SHOWN:
                shown[_MOST_METRICS_SHOWN:] = ["..."]
            parts.append(f"metrics={{{', '.join(shown)}}}")
        if self.reason:
            parts.append(f"reason={quoted(self.reason, 80)}")
        return f"Trial({', '.join(parts)})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"reporter": None}  # it belongs to this process

    def copy(self) -> Trial:
        """The same trial with a config and metrics of its own, which can be edited freely."""
        return replace(self, config=deepcopy(self.config), metrics=dict(self.metrics))

    @property
    def checkpoint(self) -> Path:
        """The folder to load from if `step` is above 0, and to save to at `until`.

        It holds what it held at the last pause, whatever was interrupted since, and is empty at
        step 0. It is deleted once the trial is stopped.
        """
        return self.dir.parent.parent / "checkpoints" / self.dir.name

    @property
    def log(self) -> Path:
        """The file that holds what the training printed."""
        return self.dir / "log.txt"

    def log_tail(self, size: int = 2000) -> str:
        """Read the end of what the training printed.

        Args:
            size: How many bytes to read, at most.

        Returns:
            The text, which is empty if there is no log.
        """
        if not self.log.is_file():
            return ""
        with self.log.open("rb") as file:
            file.seek(max(0, self.log.stat().st_size - size))
            return file.read(size).decode(errors="replace")


class Form(enum.IntEnum):
    """The ways to report a number, from the least explicit to the most.

    Attributes:
        COLON: Printed as `name: value`.
        EQUALS: Printed as `name=value`, or in a dict.
        CHANNEL: Written by `archsift.log`.
    """

    COLON = 0
    EQUALS = 1
    CHANNEL = 2


@dataclass(frozen=True)
class Report:
    """What a training measured along the way.

    Attributes:
        metrics: The numbers of one line or one call, by name.
        step: The step that the training named, if it did.
        form: A `Form`. Reports are passed on as they come, and only those of the run's highest
            form count.
    """

    metrics: Metrics
    step: int | None = None
    form: int = 0


@dataclass(frozen=True)
class Outcome:
    """How a training ended. Whether its metrics make a score is for the study to judge.

    Attributes:
        metrics: The last value of each, NaN and infinity included.
        cause: Why it failed or was ended. None if it ran to its end.
        message: The cause in words.
        unreadable: The line, for each name whose last mention cannot be read. Such a name has no
            metric.
        lowest: The lowest finite value of each metric, where it is not the last.
        highest: The highest finite value of each metric, where it is not the last.
    """

    metrics: Metrics = field(default_factory=dict)
    cause: Cause | None = None
    message: str | None = None
    unreadable: dict[str, str] = field(default_factory=dict)
    lowest: Metrics = field(default_factory=dict)
    highest: Metrics = field(default_factory=dict)


def metrics_in(result: Any) -> Metrics:
    """The numbers in what a training returned, by name.

    Args:
        result: A number, which gets the name `UNNAMED`, or a dict with some among its values.
    """
    named = result if isinstance(result, Mapping) else {UNNAMED: result}
    numbers = {str(name): as_number(value) for name, value in named.items()}
    return {name: number for name, number in numbers.items() if number is not None}
