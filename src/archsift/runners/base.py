"""What a runner is: it starts a training, and gives back a handle on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from archsift.runners.trial import Outcome, Report, Trial

if TYPE_CHECKING:  # each training's supervisor imports this package, and has no use for NumPy
    from archsift.spaces import Space

Listener = Callable[[Sequence[Report]], None]


class Fingerprint(NamedTuple):
    """A piece of code, or a file, that a training is given.

    Attributes:
        digest: A fingerprint of its content.
        written_at: When a file was last written, in nanoseconds. Code has none.
        folder: The name of the folder that the training is given, if the file lies in one.
    """

    digest: str
    written_at: int | None = None
    folder: str | None = None


@dataclass(frozen=True)
class Assignment:
    """One attempt at a trial.

    Attributes:
        trial: What to train, and for how long.
        space: The space that holds the trial's config.
        token: Names the attempt.
        metric: The name of the score.
        only_adopts: Whether that attempt was begun by an earlier search. If nothing is left of it,
            its outcome is `INTERRUPTED`, since only the study knows from where it may train again.
    """

    trial: Trial
    space: Space
    token: str
    metric: str | None = None
    only_adopts: bool = False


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

        `follow` then soon returns with the cause `INTERRUPTED`, unless the training had finished.
        """

    def kill(self) -> None:  # noqa: B027
        """After `stop`, end the training without letting it clean up, if that is possible."""


class Runner(ABC):
    """Starts trainings.

    Attributes:
        workers: How many may run at once. With one, `follow` is called in the thread of `optimize`.
        may_vary: Whether a second run of an architecture may measure something else.
        reads_until: Whether the training's code reads `trial.until`. None if it is given that
            step, and what it does with it cannot be seen.
        shares_terminal: Whether a training may write to this process's terminal, and not to a log.
        source: Where the scores come from, in words. A study refuses to mix sources.
    """

    workers = 1
    may_vary = True
    reads_until: bool | None = True
    shares_terminal = True
    source: str | None = None

    @abstractmethod
    def start(self, assignment: Assignment) -> Training:
        """Start or adopt a training, without waiting for it."""

    def task(self, study: Path) -> dict[str, Fingerprint]:
        """The code and the files that the scores depend on, as they are now, by name.

        Args:
            study: The study's folder, whose files are never among them.
        """
        return {}

    def close(self) -> None:  # noqa: B027
        """Release what it keeps between trainings. It can still start more afterwards."""
