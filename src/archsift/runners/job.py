"""A trial as a process to start."""

from dataclasses import dataclass, field
from typing import Protocol

from archsift.runners.base import Assignment
from archsift.runners.trial import Metrics, Trial


@dataclass(frozen=True)
class Launch:
    """How to start a training's process, and how to understand it."""

    arguments: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    stdin: bytes = b""
    returns_outcome: bool = False
    """Whether it writes its outcome to a pipe, whose descriptor is added as a last argument.
    Otherwise it prints its metrics."""
    metric: str | None = None
    """A printed or logged line that holds this metric is a report."""
    given: Metrics = field(default_factory=dict)
    """The numbers that it was given. A script that prints them back does not mean metrics."""


class Job(Protocol):
    """One training, as data that can be sent to another machine."""

    def prepare(self, trial: Trial) -> Launch:
        """Called on the machine that will run it, where the trial's folder may be another."""


class Jobs(Protocol):
    """A user's command or function."""

    @property
    def source(self) -> str | None: ...

    def job_for(self, assignment: Assignment) -> Job: ...

    def scripts(self) -> dict[str, str]: ...
