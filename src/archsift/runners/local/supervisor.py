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
from archsift.runners.local import fork_server, processes, slurm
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
        srun: How Slurm was asked, if `launch` goes through it.
    """

    launch: Launch
    workdir: str
    token: str
    mark: str
    log_name: str
    gpu: str | None
    timeout: float | None
    leaves_with_search: bool
    srun: slurm.Srun | None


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

    def wait(self, seconds: float, *pipes: int) -> bool:
        """Also wakes when one of the pipes can be read, and says whether it can."""
        watched = [*self._watched, *pipes]
        ready, _, _ = select.select(watched, [], [], min(seconds, _LONGEST_WAIT_SECONDS))
        numbers = os.read(self._signals, _CHUNK_BYTES) if self._signals in ready else b""
        if _STDIN in ready or signal.SIGTERM in numbers or signal.SIGINT in numbers:
            self.must_leave = True
        return any(pipe in ready for pipe in pipes)


class _Output:
    """Copies what the training prints to its log, and passes on what it prints or logs."""

    def __init__(self, order: Order, folder: AttemptFolder, search: socket.socket) -> None:
        self._launch, self._folder, self._search = order.launch, folder, search
        self._is_srun = bool(order.srun)
        self._log = folder.open(order.log_name, "ab")
        self._printed = MetricTracker(self._launch.metric, self._pass_on, self._launch.given)
        self._reader = OutputReader(self._printed)
        self._reading = threading.Lock()
        self.has_ended = threading.Event()
        self.last_words = b""

    def pump(self, pipe: IO[bytes]) -> None:
        while chunk := os.read(pipe.fileno(), _CHUNK_BYTES):
            with contextlib.suppress(OSError):
                self._log.write(chunk)
            self.last_words = (self.last_words + chunk)[-_CHUNK_BYTES:]
            if not self._launch.returns_outcome:
                with self._reading:
                    self._reader.feed(slurm.without_messages(chunk) if self._is_srun else chunk)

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
    launch, srun, output = order.launch, order.srun, _Output(order, folder, search)
    events = _Events(order.leaves_with_search)
    adopts_orphans = processes.adopt_orphans()
    ourselves = processes.identity_of(os.getpid())
    claim = Claim(order.token, folder.identity, order.mark, os.getsid(0), order.gpu, ourselves)
    folder.save_claim(claim)
    outcome_reader, outcome_writer = os.pipe()
    try:
        training, printed = _start(order, outcome_writer)
    except (OSError, ValueError) as error:
        return Outcome(cause=Cause.EXIT, message=f"The command could not start: {error}.")
    os.close(outcome_writer)
    returned = bytearray()
    threads = [_in_background(output.pump, printed), _in_background(output.tail_channel)]
    if launch.stdin:
        threads.append(_in_background(_send, training.stdin, launch.stdin))
    step, job, has_left_nothing = None, None, False
    try:
        claim = dataclasses.replace(claim, training=processes.identity_of(training.pid))
        folder.save_claim(claim)
        if srun and (step := _wait_in_queue(outcome_reader, returned, events)):
            job = srun.job_of(step)
            folder.save_claim(dataclasses.replace(claim, slurm_job=job))
        if launch.returns_outcome or srun:
            threads.append(_in_background(_receive, outcome_reader, returned))
        ending = _wait_for(training.pid, order.timeout, events, is_srun=bool(srun))
        if job and ending.cause in (Cause.LOST, Cause.TIMEOUT):
            _end_job(job, training.pid, events)
        has_left_nothing = ending.cause is None and adopts_orphans and not _has_children()
    finally:
        if not has_left_nothing:  # this looks at every process of the machine
            processes.end_training(order.mark, claim.session, [psutil.Process()])
    if job:
        folder.save_claim(claim)  # Slurm may give the id to another job one day
    output.has_ended.set()
    for thread in threads:
        thread.join(processes.GRACE_SECONDS)
    by_slurm = None
    if srun and ending.cause in (None, Cause.EXIT):
        by_slurm = srun.ending_in(output.last_words, step) if step else slurm.REFUSED
    return output.finish(by_slurm or outcome_in(bytes(returned)) or ending)


def _start(order: Order, outcome_writer: int) -> tuple[subprocess.Popen[bytes], IO[bytes] | None]:
    """The training's first process, and the pipe that has what it prints."""
    launch = order.launch
    descriptor = slurm.OUTCOME_DESCRIPTOR if order.srun else outcome_writer
    training = subprocess.Popen(
        [*launch.arguments, str(descriptor)] if launch.returns_outcome else launch.arguments,
        env=launch.environment | {processes.MARK: order.mark},
        stdin=subprocess.PIPE if launch.stdin else subprocess.DEVNULL,
        stdout=outcome_writer if order.srun else subprocess.PIPE,
        stderr=subprocess.PIPE if order.srun else subprocess.STDOUT,
        pass_fds=[outcome_writer] if launch.returns_outcome else [],
        process_group=0,  # so that a script's `kill 0` spares us
    )
    return training, training.stdout or training.stderr


def _wait_in_queue(pipe: int, received: bytearray, events: _Events) -> str | None:
    """The id of Slurm's job step once it runs. None if `srun` gives up first, or we must."""
    while not (step := slurm.step_in(bytes(received))) and not events.must_leave:
        if events.wait(math.inf, pipe):
            if not (chunk := os.read(pipe, _CHUNK_BYTES)):
                break
            received += chunk
    return step


def _end_job(job: str, srun_pid: int, events: _Events) -> None:
    """`srun` would answer SIGTERM by killing the training, with no time to clean up."""
    slurm.scancel(job, "--signal=TERM")
    deadline = time.monotonic() + processes.GRACE_SECONDS
    with contextlib.suppress(ChildProcessError):  # it has been reaped
        while not os.waitpid(srun_pid, os.WNOHANG)[0] and (left := deadline - time.monotonic()) > 0:
            events.wait(left)
    slurm.scancel(job)


def _wait_for(pid: int, timeout: float | None, events: _Events, is_srun: bool) -> Outcome:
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
    if code < 0 and is_srun:  # a signal to the training shows as a code above 128
        return Outcome(cause=Cause.LOST, message="Its srun was killed.")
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
