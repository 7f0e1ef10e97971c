"""Scores from a Python function."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from archsift.runners.base import Runner, finished
from archsift.runners.trial import Outcome, Trial


class InlineRunner(Runner):
    """Calls the function in this process, one trial at a time."""

    def __init__(self, train: Callable[[Trial], Any]) -> None:
        self._train = train

    def submit(self, trial: Trial) -> Future[Outcome]:
        try:
            return finished(Outcome(self._train(trial)))
        except Exception as error:
            return finished(Outcome(failed=f"{type(error).__name__}: {error}"))
