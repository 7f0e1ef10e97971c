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
    """One attempt at a trial.

    Attributes:
        trial: What to train, and for how long.
        space: The space that holds the trial's config.
        token: Names the attempt. Starting the same token again adopts its training, running or
            ended.
        metric: The name of the score.
    """

    trial: Trial
    space: "Space"
    token: str
    metric: str | None = None


class Training(ABC):
    """A handle on one training."""

    @abstractmethod
    def follow(self, listener: Listener) -> Outcome:
        """Pass on every report from the first, as they come, until the training ends.

        An exception stops the search. After `stop`, this may be called again, to wait for the end.

        Args:
            listener: Gets each batch of new reports, in the thread that called this.

        Returns:
            How the training ended. A failure is an outcome too.
        """

    @abstractmethod
    def stop(self) -> None:
        """Ask the training to end, without waiting. Any thread may call it, and so may `listener`.

        `follow` then soon returns with the cause `STOPPED`, unless the training had finished.
        """


class Runner(ABC):
    """Starts trainings.

    Attributes:
        workers: How many may run at once. With one, `follow` is called in the thread of `optimize`.
        source: Where the scores come from, in words. A study refuses to mix sources.
    """

    workers = 1
    source: str | None = None

    @abstractmethod
    def start(self, assignment: Assignment) -> Training:
        """Start or adopt a training, without waiting for it.

        Args:
            assignment: The trial, and the token of this attempt.

        Returns:
            A handle to follow or stop it.
        """

    def scripts(self) -> dict[str, str]:
        """A fingerprint of each file of training code as it is now, by the file's name."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Release what it keeps between trainings. It can still start more afterwards."""
