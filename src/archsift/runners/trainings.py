"""Two kinds of handle that runners share."""

import contextlib
import threading
from abc import abstractmethod
from collections.abc import Iterator, Sequence

from archsift.errors import StoreError
from archsift.runners.base import Listener, Training
from archsift.runners.trial import Outcome, Report, Trial


class Finished(Training):
    """A training whose outcome is known at once."""

    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome

    def follow(self, listener: Listener) -> Outcome:
        return self._outcome

    def stop(self) -> None:
        """There is nothing left to stop."""


class BackgroundTraining(Training):
    """A training that a thread of its own sees through, whether or not anyone follows it.

    So a slow listener holds nothing up, and a `follow` that was interrupted can be called again.
    """

    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._changed = threading.Condition()
        self._reports: list[Report] = []
        self._ending: Outcome | BaseException | None = None
        threading.Thread(target=self._watch, daemon=True).start()

    @abstractmethod
    def _see_through(self) -> Outcome:
        """Run the training, give its reports to `_add`, and end it once `_stopping` is set."""

    def follow(self, listener: Listener) -> Outcome:
        seen, outcome = 0, None
        while outcome is None:
            reports, outcome = self.news(seen)
            seen += len(reports)
            if reports:
                listener(reports)
        return outcome

    def stop(self) -> None:
        self._stopping.set()

    def news(self, seen: int, timeout: float | None = None) -> tuple[list[Report], Outcome | None]:
        """Wait for new reports, or for the outcome. An error of the watching thread is raised here.

        Args:
            seen: How many reports the caller has had.
            timeout: The most seconds to wait, or None for no limit.

        Returns:
            The reports after those, and the outcome if the training has ended.
        """
        with self._changed:
            self._changed.wait_for(lambda: self._ending or len(self._reports) > seen, timeout)
            if isinstance(self._ending, BaseException):
                raise self._ending
            return self._reports[seen:], self._ending

    def _add(self, reports: Sequence[Report]) -> None:
        with self._changed:
            self._reports += reports
            self._changed.notify_all()

    def _watch(self) -> None:
        ending: Outcome | BaseException
        try:
            ending = self._see_through()
        except BaseException as error:
            ending = error
        with self._changed:
            self._ending = ending
            self._changed.notify_all()


@contextlib.contextmanager
def explaining_os_errors(trial: Trial) -> Iterator[None]:
    """Meanwhile, say which trial an `OSError` befell, and what to check.

    Raises:
        StoreError: In place of the `OSError`.
    """
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"Cannot run trial {trial.number} in {trial.dir}: {error}. "
            "Check that the disk has room, and that the folder may be written."
        ) from error
