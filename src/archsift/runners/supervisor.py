"""A small process that runs one training, and saves its outcome even if the search has died.

It inherits the lock of the trial's folder, reads an `Order` from standard input, and at the end
prints the outcome too, in case the disk is full. SIGTERM makes it end the training. It starts once
for every trial, so it imports little.
"""

import contextlib
import dataclasses
import os
import pickle
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import IO

import psutil

from archsift import channel
from archsift.runners import processes
from archsift.runners.folder import CHANNEL_FILE, AttemptFolder, Claim, outcome_in, outcome_line
from archsift.runners.job import Launch
from archsift.runners.reports import ChannelReader, OutputReader
from archsift.runners.scores import Scores
from archsift.runners.trial import Cause, Outcome, Report

_CHUNK_BYTES = 2**16
# A scheduler that ends a whole job signals its processes one by one. Ours may come a little later.
_SIGNAL_LAG_SECONDS = 0.5
_SHELL_SIGTERM_CODE = 128 + signal.SIGTERM
_LONGEST_WAIT_SECONDS = 3600  # `select` refuses an endless or huge timeout
_CHANNEL_POLL_SECONDS = 0.01
_STDIN = 0


@dataclasses.dataclass(frozen=True)
class Order:
    launch: Launch
    token: str
    mark: str
    log_name: str
    channel_path: str
    descriptors: tuple[int, int]
    """Those of the locked `AttemptFolder`."""
    gpu: str | None
    timeout: float | None
    leaves_with_parent: bool
    """Whether to end the training once standard input is closed."""
    hides_from_parent: bool
    """Whether the parent may kill its children when it ends, as a Ray worker does."""


class _Events:
    """Sleeps until a child ends, the time is up, or we are told to leave."""

    def __init__(self, leaves_with_parent: bool) -> None:
        self.must_leave = False
        self._signals, writer = os.pipe()
        self._watched = [self._signals, _STDIN] if leaves_with_parent else [self._signals]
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

    def __init__(self, order: Order, folder: AttemptFolder) -> None:
        self._launch, self._folder = order.launch, folder
        self._log = folder.open(order.log_name, "ab")
        self._printed = Scores(self._launch.metric, self._pass_on, self._launch.given)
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
        reader, offset = ChannelReader(Scores(self._launch.metric, self._pass_on)), 0
        while not self.has_ended.wait(_CHANNEL_POLL_SECONDS):
            offset = self._read_channel(reader, offset)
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


def _train(order: Order, folder: AttemptFolder, events: _Events) -> Outcome:
    launch, output = order.launch, _Output(order, folder)
    ourselves = processes.identity_of(os.getpid())
    claim = Claim(order.token, folder.identity, order.mark, os.getsid(0), order.gpu, ourselves)
    folder.save_claim(claim)
    outcome_reader, outcome_writer = os.pipe()
    passed = [outcome_writer] if launch.returns_outcome else []
    own_variables = channel.environment_for(order.channel_path) | {processes.MARK: order.mark}
    try:
        training = subprocess.Popen(
            [*launch.arguments, *map(str, passed)],
            env=os.environ | launch.environment | own_variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=passed,
            process_group=0,  # so that a script's `kill 0` spares us
        )
    except (OSError, ValueError) as error:
        return Outcome(cause=Cause.EXIT, message=f"The command could not start: {error}.")
    os.close(outcome_writer)
    returned = bytearray()
    threads = [
        _in_background(_send, training.stdin, launch.stdin),
        _in_background(output.pump, training.stdout),
        _in_background(output.tail_channel),
        _in_background(_receive, outcome_reader, returned),
    ]
    try:
        folder.save_claim(dataclasses.replace(claim, training=processes.identity_of(training.pid)))
        ending = _wait_for(training.pid, order.timeout, events)
    finally:
        processes.end_training(order.mark, claim.session, [psutil.Process()])
    output.has_ended.set()
    for thread in threads:
        thread.join(processes.GRACE_SECONDS)
    return output.finish(outcome_in(bytes(returned)) or ending)


def _wait_for(pid: int, timeout: float | None, events: _Events) -> Outcome:
    """How the training ended, or why it must."""
    lost = Outcome(cause=Cause.LOST, message="Its supervisor was told to end.")
    deadline = time.monotonic() + (timeout or float("inf"))
    while (code := _reap(pid)) is None:
        if events.must_leave:
            return lost
        if (left := deadline - time.monotonic()) <= 0:
            message = f"It ran past the timeout of {timeout:g} seconds."
            return Outcome(cause=Cause.TIMEOUT, message=message)
        events.wait(left)
    if code == 0:
        return Outcome()
    may_be_signalled = code < 0 or code == _SHELL_SIGTERM_CODE
    deadline = time.monotonic() + (_SIGNAL_LAG_SECONDS if may_be_signalled else 0)
    while not events.must_leave and (left := deadline - time.monotonic()) > 0:
        events.wait(left)
    if events.must_leave:
        return lost
    if code < 0:
        message = f"It was ended by signal {-code} ({signal.strsignal(-code)})."
        return Outcome(cause=Cause.EXIT, message=message)
    return Outcome(cause=Cause.EXIT, message=f"It exited with code {code}.")


def _reap(pid: int) -> int | None:
    """Collect the children that have ended, adopted ones too. Gives the exit code of `pid`."""
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == pid:
            return os.waitstatus_to_exitcode(ended[1])
    return None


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


def _continue_as_grandchild() -> None:
    """Leave a stand-in to be killed in our place, so that we live to end the training."""
    if child := os.fork():
        signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os._exit(max(code, 0))


def main() -> None:
    try:
        order: Order = pickle.load(sys.stdin.buffer)
    except (EOFError, pickle.UnpicklingError):
        return  # the search died while it sent the order
    if order.hides_from_parent:
        _continue_as_grandchild()
    processes.adopt_orphans()
    folder = AttemptFolder(*order.descriptors)
    try:
        outcome = _train(order, folder, _Events(order.leaves_with_parent))
    except OSError as error:
        sys.exit(str(error))
    folder.save_outcome(order.token, outcome)
    _send(sys.stdout.buffer, b"\n" + outcome_line(outcome))
