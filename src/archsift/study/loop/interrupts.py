"""Signals as exceptions. By default they end Python at once, and leave the trainings running."""

import contextlib
import select
import signal
import socket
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


@contextlib.contextmanager
def noting_termination() -> Iterator[Callable[[float], bool]]:
    """Gives a function that waits so many seconds for SIGTERM, and says whether it has come.

    It also sees one that a training function in this process catches for itself.
    """
    if threading.current_thread() is not threading.main_thread():
        yield lambda _: False
        return
    reader, writer = socket.socketpair()
    with reader, writer:
        writer.setblocking(False)

        def has_come(seconds: float) -> bool:
            is_ready = select.select([reader], [], [], seconds)[0]
            return bool(is_ready) and signal.SIGTERM in reader.recv(2**16, socket.MSG_PEEK)

        before = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
        if before != -1:  # an event loop needs it
            signal.set_wakeup_fd(before)
        try:
            yield has_come
        finally:
            signal.set_wakeup_fd(before)
