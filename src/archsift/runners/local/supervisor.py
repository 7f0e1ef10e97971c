"""A small process that runs one training, and saves its outcome even if the search has died.

The fork server starts it with the lock of the trial's folder, and with a socket to the search as
its standard streams. It reads an `Order` there, and writes a line end whenever it has saved a
report. At last it writes the outcome too, in case the disk is full. SIGTERM makes it end the
training. Every running trial has one, so it imports little.
"""

import contextlib
import dataclasses
import math
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import IO

import psutil

from archsift.channel import json_line
from archsift.runners.local import fork_server, processes
from archsift.runners.local.attempt_files import CHANNEL_FILE, AttemptFolder, Claim, outcome_in
from archsift.runners.local.job import Launch
from archsift.runners.metrics.readers import ChannelReader, OutputReader
from archsift.runners.metrics.tracking import MetricTracker
from archsift.runners.trial import Cause, Outcome, Report

_CHUNK_BYTES = 2**16  # what a pipe holds
_SHELL_SIGTERM_CODE = 128 + signal.SIGTERM
_LONGEST_WAIT_SECONDS = 3600  # `select` refuses an endless or huge timeout
# The file of `archsift.log` is read again after this share of the time that it has been quiet,
# within the bounds. Shorter waits stop a training sooner, and cost every worker more CPU time.
_POLL_SHARE = 0.05
_SHORTEST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.01, 0.1
_STDIN, _STDOUT = 0, 1


@dataclasses.dataclass(frozen=True)
class Order:
    """What a search asks of a supervisor.

    Attributes:
        launch: The training's process, with its whole environment.
        workdir: The folder that it runs in.
        token: The name of the attempt.
        mark: The training's value of `processes.MARK`.
        log_name: The file in the trial's folder that gets what it prints.
        gpu: Its GPU, noted for a search that adopts it.
        timeout: The seconds after which it is ended, or None for no limit.
        leaves_with_search: Whether to end it once the search's end of the socket is closed.
    """

    launch: Launch
    workdir: str
    token: str
    mark: str
    log_name: str
    gpu: str | None
    timeout: float | None
    leaves_with_search: bool


class _Events:
    """Sleeps until a child ends, the time is up, or we are told to leave."""

    def __init__(self, leaves_with_search: bool) -> None:
        self.must_leave = False
        self._signals, writer = os.pipe()
        self._watched = [self._signals, _STDIN] if leaves_with_search else [self._signals]
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        # Handlers, since the training would inherit an ignored signal.
        for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: None)

    def wait(self, seconds: float) -> None:
        ready, _, _ = select.select(self._watched, [], [], min(seconds, _LONGEST_WAIT_SECONDS))
        numbers = os.read(self._signals, _CHUNK_BYTES) if self._signals in ready else b""
        if _STDIN in ready or signal.SIGTERM in numbers or signal.SIGINT in numbers:
            self.must_leave = True


class _Output:
    """Copies what the training prints to its log, and passes on what it prints or logs."""

    def __init__(self, order: Order, folder: AttemptFolder, search: socket.socket) -> None:
        self._launch, self._folder, self._search = order.launch, folder, search
        self._log = folder.open(order.log_name, "ab")
        self._printed = MetricTracker(self._launch.metric, self._pass_on, self._launch.given)
        self._reader = OutputReader(self._printed)
        self._reading = threading.Lock()
        self.has_ended = threading.Event()

    def pump(self, pipe: IO[bytes]) -> None:
        while chunk := os.read(pipe.fileno(), _CHUNK_BYTES):
            with contextlib.suppress(OSError):
                self._log.write(chunk)
            if not self._launch.returns_outcome:
                with self._reading:
                    self._reader.feed(chunk)

    def tail_channel(self) -> None:
        reader = ChannelReader(MetricTracker(self._launch.metric, self._pass_on))
        offset, last_news = 0, time.monotonic()
        while not self.has_ended.wait(_poll_seconds(time.monotonic() - last_news)):
            if (reached := self._read_channel(reader, offset)) > offset:
                offset, last_news = reached, time.monotonic()
        self._read_channel(reader, offset)
        reader.finish()

    def finish(self, ending: Outcome) -> Outcome:
        with self._reading:
            self._reader.finish(was_cut_short=ending.cause is not None)
            # The file is read afresh, since a script may have written over what the tail saw.
            self._printed.on_report = lambda report: None
            logged = ChannelReader(self._printed)
            self._read_channel(logged, 0)
            logged.finish()
            return self._printed.outcome(ending)

    def _read_channel(self, reader: ChannelReader, offset: int) -> int:
        """Gives the new offset. Opening the file anew shows what other machines have written."""
        with contextlib.suppress(FileNotFoundError), self._folder.open(CHANNEL_FILE, "rb") as file:
            file.seek(offset)
            while chunk := file.read(_CHUNK_BYTES):
                reader.feed(chunk)
                offset += len(chunk)
        return offset

    def _pass_on(self, report: Report) -> None:
        self._folder.add_reports([report])
        # This wakes the search. One that is dead or suspended must not hold up the training.
        with contextlib.suppress(OSError):
            self._search.send(b"\n", socket.MSG_DONTWAIT)


def _poll_seconds(quiet_seconds: float) -> float:
    return min(max(_POLL_SHARE * quiet_seconds, _SHORTEST_POLL_SECONDS), _LONGEST_POLL_SECONDS)


def _train(order: Order, folder: AttemptFolder, search: socket.socket) -> Outcome:
    launch, output = order.launch, _Output(order, folder, search)
    events = _Events(order.leaves_with_search)
    adopts_orphans = processes.adopt_orphans()
    ourselves = processes.identity_of(os.getpid())
    claim = Claim(order.token, folder.identity, order.mark, os.getsid(0), order.gpu, ourselves)
    folder.save_claim(claim)
    outcome_reader, outcome_writer = os.pipe()
    try:
        training = _start(order, [outcome_writer] if launch.returns_outcome else [])
    except (OSError, ValueError) as error:
        return Outcome(cause=Cause.EXIT, message=f"The command could not start: {error}.")
    os.close(outcome_writer)
    returned = bytearray()
    threads = [_in_background(output.pump, training.stdout), _in_background(output.tail_channel)]
    if launch.stdin:
        threads.append(_in_background(_send, training.stdin, launch.stdin))
    if launch.returns_outcome:
        threads.append(_in_background(_receive, outcome_reader, returned))
    has_left_nothing = False
    try:
        folder.save_claim(dataclasses.replace(claim, training=processes.identity_of(training.pid)))
        ending = _wait_for(training.pid, order.timeout, events)
        has_left_nothing = ending.cause is None and adopts_orphans and not _has_children()
    finally:
        if not has_left_nothing:  # this looks at every process of the machine
            processes.end_training(order.mark, claim.session, [psutil.Process()])
    output.has_ended.set()
    for thread in threads:
        thread.join(processes.GRACE_SECONDS)
    return output.finish(outcome_in(bytes(returned)) or ending)


def _start(order: Order, descriptors: list[int]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [*order.launch.arguments, *map(str, descriptors)],
        env=order.launch.environment | {processes.MARK: order.mark},
        stdin=subprocess.PIPE if order.launch.stdin else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=descriptors,
        process_group=0,  # so that a script's `kill 0` spares us
    )


def _wait_for(pid: int, timeout: float | None, events: _Events) -> Outcome:
    """How the training ended, or why it must."""
    lost = Outcome(cause=Cause.LOST, message="Its supervisor was told to end.")
    deadline = time.monotonic() + (timeout or math.inf)
    while (code := _reap(pid)) is None:
        if events.must_leave:
            return lost
        if (left := deadline - time.monotonic()) <= 0:
            message = f"It ran past the timeout of {timeout:g} seconds."
            return Outcome(cause=Cause.TIMEOUT, message=message)
        events.wait(left)
    events.wait(0)
    # A training that catches the signal may well exit with 0, and has still not run to its end.
    may_be_signalled = code < 0 or code == _SHELL_SIGTERM_CODE
    deadline = time.monotonic() + (processes.SIGNAL_LAG_SECONDS if may_be_signalled else 0)
    while not events.must_leave and (left := deadline - time.monotonic()) > 0:
        events.wait(left)
    if events.must_leave:
        return lost
    if code == 0:
        return Outcome()
    if code < 0:
        message = f"It was ended by signal {-code} ({signal.strsignal(-code)})."
        return Outcome(cause=Cause.EXIT, message=message)
    return Outcome(cause=Cause.EXIT, message=f"It exited with code {code}.")


def _reap(pid: int) -> int | None:
    """Collect the children that have ended, adopted ones too. Gives the exit code of `pid`."""
    while True:
        ended_pid, status = os.waitpid(-1, os.WNOHANG)
        if ended_pid == 0:
            return None
        if ended_pid == pid:
            return os.waitstatus_to_exitcode(status)


def _has_children() -> bool:
    with contextlib.suppress(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)
        return True
    return False


def _send(pipe: IO[bytes], data: bytes) -> None:
    with contextlib.suppress(OSError), pipe:
        pipe.write(data)


def _receive(descriptor: int, data: bytearray) -> None:
    while chunk := os.read(descriptor, _CHUNK_BYTES):
        data += chunk


def _in_background(target: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def _supervise(folder_descriptor: int, lock: int) -> None:
    try:
        order: Order = pickle.load(sys.stdin.buffer)
    except EOFError, pickle.UnpicklingError:
        return  # the search died while it sent the order
    os.chdir(order.workdir)
    folder, search = AttemptFolder(folder_descriptor, lock), socket.socket(fileno=os.dup(_STDOUT))
    outcome = _train(order, folder, search)
    folder.save_outcome(order.token, outcome)
    with contextlib.suppress(OSError):
        search.sendall(b"\n" + json_line(outcome))


def main() -> None:
    """Run as the fork server, each of whose children is a supervisor."""
    fork_server.serve(_supervise)
