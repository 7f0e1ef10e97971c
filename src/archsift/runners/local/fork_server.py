"""A process that has a supervisor's modules loaded, and forks a supervisor for each training.

A fresh Python for each would cost a tenth of a second and over 10 MB, where a fork costs a few
milliseconds and shares its memory. The search itself cannot fork: it has threads, and is large.
Nor would `multiprocessing` do, since its fork server runs the user's main script again.

No training depends on the server. It may die at any time, and the next request starts another.
"""

import contextlib
import gc
import os
import socket
import struct
import subprocess
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Sequence
from typing import NoReturn

from archsift.errors import ArchsiftError

_COMMAND = ("-P", "-c", "from archsift.runners.local.supervisor import main; main()")
# Every request and every reply is one number. A request is `_FORK`, or the pid of a child to reap.
_NUMBER = struct.Struct("q")
_FORK = 0
_MAX_DESCRIPTORS = 3  # the connection, the trial's folder and its lock
_STDIN, _STDOUT, _STDERR = 0, 1, 2


class ForkServer:
    """The search's handle on the server, which starts on first use. Any thread may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._shut_down: Callable[[], object] = lambda: None

    def fork(self, connection: socket.socket, descriptors: Sequence[int]) -> int | None:
        """Start a supervisor in a session of its own.

        Args:
            connection: Becomes its standard input, output and error.
            descriptors: Those of a locked `AttemptFolder`, whose lock it then shares.

        Returns:
            Its pid, or None if the server was killed just now.

        Raises:
            ArchsiftError: The server cannot start.
            OSError: The system has no room for another process.
        """
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._start()
            reply = self._request(_FORK, [connection.fileno(), *descriptors])
        if reply is not None and reply < 0:
            raise OSError(-reply, os.strerror(-reply))
        return reply

    def reap(self, pid: int) -> int | None:
        """Collect a supervisor that has closed its connection. Until then, its pid stays taken.

        Returns:
            Its exit code, which is negative for a signal. It is 0 or None if its server has died.
        """
        with self._lock:
            return self._request(pid, [])

    def close(self) -> None:
        """End the server. Its supervisors go on."""
        with self._lock:
            self._shut_down()
            self._process = None

    def _start(self) -> None:
        self._shut_down()
        self._control, theirs = socket_pair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, *_COMMAND],
                stdin=theirs.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # out of the terminal's reach
            )
        # It also runs when nobody has this handle any more, and when Python exits.
        self._shut_down = weakref.finalize(self, _shut_down, self._process, self._control)
        assert self._process.stdout
        with self._process.stdout as output:
            printed = output.read().decode(errors="replace")  # it is closed once imports are done
        is_ready = self._reply() is not None
        if not is_ready and self._process.wait() > 0:
            raise ArchsiftError(f"No training can start, since its supervisor cannot: {printed}")

    def _request(self, number: int, descriptors: Sequence[int]) -> int | None:
        with contextlib.suppress(ConnectionError):
            if self._process:
                socket.send_fds(self._control, [_NUMBER.pack(number)], descriptors)
                return self._reply()
        return None

    def _reply(self) -> int | None:
        reply = self._control.recv(_NUMBER.size, socket.MSG_WAITALL)
        return _NUMBER.unpack(reply)[0] if reply else None


def socket_pair() -> tuple[socket.socket, socket.socket]:
    """Two connected sockets that block, whatever default timeout the user's program has set."""
    one, other = socket.socketpair()
    one.setblocking(True)
    other.setblocking(True)
    return one, other


def _shut_down(process: subprocess.Popen[bytes], control: socket.socket) -> None:
    control.close()
    process.kill()  # a child that the search has forked may still hold the socket open
    process.wait()


def serve(supervise: Callable[..., None]) -> None:
    """Be the server: answer the requests on standard input until the search is gone."""
    control = socket.socket(fileno=os.dup(_STDIN))
    with open(os.devnull, "r+b") as nowhere:  # noqa: PTH123
        _become_standard_streams(nowhere.fileno())
    os.chdir("/")  # so that it keeps no disk from being unmounted
    gc.freeze()  # a child's collector would write to every shared object, and so copy its page
    with contextlib.suppress(ConnectionError):
        control.sendall(_NUMBER.pack(0))  # ready
        while True:
            request, descriptors, _, _ = socket.recv_fds(control, _NUMBER.size, _MAX_DESCRIPTORS)
            if not request:
                return
            (number,) = _NUMBER.unpack(request)
            reply = _fork(supervise, control, descriptors) if number == _FORK else _reap(number)
            control.sendall(_NUMBER.pack(reply))


def _fork(supervise: Callable[..., None], control: socket.socket, descriptors: list[int]) -> int:
    """The child's pid, or the negated number of the error."""
    try:
        if (pid := os.fork()) == 0:
            control.close()
            _run_child(supervise, *descriptors)
    except OSError as error:
        pid = -(error.errno or 1)
    for descriptor in descriptors:
        os.close(descriptor)
    return pid


def _run_child(supervise: Callable[..., None], connection: int, *descriptors: int) -> NoReturn:
    exit_code = 1
    try:
        os.setsid()
        _become_standard_streams(connection)
        os.close(connection)
        supervise(*descriptors)
        exit_code = 0
    except OSError as error:
        print(error, file=sys.stderr, flush=True)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(exit_code)  # never back into the server's loop


def _reap(pid: int) -> int:
    with contextlib.suppress(ChildProcessError):  # the child of an earlier server
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return 0


def _become_standard_streams(descriptor: int) -> None:
    for stream in (_STDIN, _STDOUT, _STDERR):
        os.dup2(descriptor, stream)
