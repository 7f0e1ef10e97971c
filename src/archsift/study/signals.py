"""Signals as exceptions. By default they end Python at once, and leave the trainings running."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator, Sequence

# Not SIGHUP: a lost terminal ends the search at once, and its trainings go on to be adopted.
_ENDING = [signal.SIGTERM]


@contextlib.contextmanager
def raising_on_signals(
    error: Callable[[int], BaseException], also: Sequence[int] = ()
) -> Iterator[None]:
    """Raise `error(exit code)`. What is handled or ignored already stays so."""
    is_main = threading.current_thread() is threading.main_thread()
    unhandled = [number for number in _ENDING if signal.getsignal(number) == signal.SIG_DFL]
    caught = [*unhandled, *also] if is_main else []

    def stop(number: int, _: object) -> None:
        for other in caught:
            signal.signal(other, signal.SIG_IGN)  # let the cleanup finish
        raise error(128 + number)

    before = {number: signal.signal(number, stop) for number in caught}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
