"""What a runner is."""

from abc import ABC, abstractmethod
from concurrent.futures import Future

from archsift.runners.trial import Outcome, Trial


class Runner(ABC):
    """Gets trials their scores. A failed training is an outcome; an exception stops the search."""

    workers = 1
    """How many trials it takes at once."""

    @abstractmethod
    def submit(self, trial: Trial) -> Future[Outcome]: ...


def finished(outcome: Outcome) -> Future[Outcome]:
    future: Future[Outcome] = Future()
    future.set_result(outcome)
    return future
