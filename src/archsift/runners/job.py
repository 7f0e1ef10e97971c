"""A trial as a process to start."""

from dataclasses import dataclass, field
from typing import Protocol

from archsift.runners.trial import Trial

# Environment variables by which a trial's processes are found.
TRAINING_MARK = "_ARCHSIFT_TRAINING"
SUPERVISOR_MARK = "_ARCHSIFT_SUPERVISOR"


@dataclass(frozen=True)
class Job:
    arguments: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    stdin: bytes = b""
    result_file: str | None = None
    """Where the process leaves its outcome, in the trial's folder. Otherwise it prints metrics."""


class Jobs(Protocol):
    """Makes each trial's job, on the machine that will run it."""

    @property
    def source(self) -> str | None: ...

    def __call__(self, trial: Trial) -> Job: ...
