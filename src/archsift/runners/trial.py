"""The plain records that pass between a study and a runner."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

State = Literal["running", "complete", "failed"]
Origin = Literal["proposed", "enqueued", "confirming", "added"]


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
    ruled_out: bool = False
    """Whether it breaks a limit that is known before training."""
    runs: int = 1
    """Above 1 only for a leader that was trained again: `value` and `metrics` are then means."""

    @property
    def log(self) -> Path:
        return self.dir / "log.txt"

    def log_tail(self, size: int = 2000) -> str:
        """The last `size` bytes that the training printed."""
        if not self.log.is_file():
            return ""
        with self.log.open("rb") as file:
            file.seek(max(0, self.log.stat().st_size - size))
            return file.read(size).decode(errors="replace")


@dataclass(frozen=True)
class Outcome:
    """A number, a dict of metrics, or the reason for a failure."""

    result: Any = None
    failed: str | None = None


def as_number(value: Any) -> float | None:
    """Python and NumPy numbers, and tensors that hold one."""
    try:
        return None if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return None


def numbers_in(result: Mapping[Any, Any]) -> dict[str, float]:
    return {str(k): number for k, v in result.items() if (number := as_number(v)) is not None}
