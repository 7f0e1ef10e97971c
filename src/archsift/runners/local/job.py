"""A trial as a process to start."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from archsift.runners.base import Assignment, Fingerprint
from archsift.runners.trial import Metrics, Trial


@dataclass(frozen=True)
class Launch:
    """How to start a training's process, and how to understand it.

    Attributes:
        arguments: The program and its arguments.
        environment: The variables to set for it.
        stdin: What it gets on standard input.
        returns_outcome: Whether it writes its outcome to a pipe, whose descriptor is added as a
            last argument. Otherwise it prints its metrics.
        metric: A printed or logged line that holds this metric is a report.
        given: The numbers that it was given. A script that prints them back does not mean metrics.
    """

    arguments: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    stdin: bytes = b""
    returns_outcome: bool = False
    metric: str | None = None
    given: Metrics = field(default_factory=dict)


class Job(Protocol):
    """One training, as data that can be sent to another machine."""

    def prepare(self, trial: Trial) -> Launch:
        """Write the files that the training needs, on the machine that will run it."""


class Jobs(Protocol):
    """A user's command or function."""

    @property
    def source(self) -> str | None:
        """Where the scores come from, as for `Runner.source`."""

    @property
    def reads_until(self) -> bool | None:
        """As `Runner.reads_until`."""

    def job_for(self, assignment: Assignment) -> Job:
        """The job of one attempt.

        Raises:
            InputError: The command needs something that the study lacks, such as steps.
        """

    def task(self, study: Path) -> dict[str, Fingerprint]:
        """As `Runner.task`."""
