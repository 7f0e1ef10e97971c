"""The plain records that pass between a study and a runner."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

State = Literal["running", "complete", "failed"]
Origin = Literal["proposed", "enqueued", "added"]


@dataclass(frozen=True)
class Trial:
    """One training, as it stood when it was read."""

    number: int
    arch: str
    config: dict[str, Any]
    seed: int
    """For the training's own randomness."""
    dir: Path
    """A folder for the training's files."""
    state: State = "running"
    value: float | None = None
    """The measured score."""
    metrics: dict[str, float] = field(default_factory=dict)
    reason: str | None = None
    """Why it failed."""
    predicted: float | None = None
    """The score that the search expected, before the training."""
    origin: Origin = "proposed"
    started: float | None = None
    finished: float | None = None


@dataclass(frozen=True)
class Outcome:
    """A number, a dict of metrics, or the reason for a failure."""

    result: Any = None
    failed: str | None = None
