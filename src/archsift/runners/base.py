"""What a runner is: it starts a training, and gives back a handle on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from archsift.runners.trial import Outcome, Report, Trial

if TYPE_CHECKING:  # each training's supervisor imports this package, and has no use for NumPy
    from archsift.spaces import Space

Listener = Callable[[Sequence[Report]], None]


@dataclass(frozen=True)
class Assignment:
    """One attempt at a trial."""

    trial: Trial
    space: "Space"
    """The space that holds the trial's config."""
    token: str
    """Names the attempt. Starting the same token again adopts its training, running or ended."""
    metric: str | None = None
    """The name of the score."""


class Training(ABC):
    """A handle on one training."""

    @abstractmethod
    def follow(self, listener: Listener) -> Outcome:
        """Pass on every report from the first, as they come, and return once the training ends.

        A failed training is an outcome. An exception stops the search. After `stop`, this may be
        called again, to wait for the end.
        """

    @abstractmethod
    def stop(self) -> None:
        """Ask the training to end, without waiting. Any thread may call it, and so may `listener`.

        `follow` then soon returns with the cause `STOPPED`, unless the training had finished.
        """


class Runner(ABC):
    """Starts trainings."""

    workers = 1
    """How many may run at once. With one, `follow` is called in the thread of `optimize`."""
    source: str | None = None
    """Where the scores come from. A study refuses to mix sources."""

    @abstractmethod
    def start(self, assignment: Assignment) -> Training:
        """Start or adopt a training, without waiting for it."""

    def scripts(self) -> dict[str, str]:
        """A fingerprint of each file of training code as it is now, by the file's name."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Release what it keeps between trainings. It can still start more afterwards."""
