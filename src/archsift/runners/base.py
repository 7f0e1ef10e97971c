"""What a runner is."""

from abc import ABC, abstractmethod

from archsift.runners.trial import Outcome, Trial


class Runner(ABC):
    """Gets trials their scores. A failed training is an outcome; an exception stops the search."""

    workers = 1
    """How many threads may call `run` at once."""
    source: str | None = None
    """Where the scores come from. A study refuses to mix sources."""

    @abstractmethod
    def run(self, trial: Trial) -> Outcome: ...

    def stop(self) -> None:  # noqa: B027  (most runners have nothing to stop)
        """End whatever is still running, and make every `run` return or raise soon."""
