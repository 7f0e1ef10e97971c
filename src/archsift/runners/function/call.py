"""One call of a user's training function.

Run as a program, it reads the trial and the function from standard input. That happens for every
trial that has a process of its own, so it imports little.
"""

import contextlib
import dataclasses
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from typing import Any

from archsift import channel
from archsift.errors import InputError, Stopped, check_count, quoted
from archsift.runners.trial import UNNAMED, Cause, Outcome, Trial, metrics_in

Train = Callable[[Trial], Any]
"""A user's training: it gets a trial, and returns a score or a dict of metrics."""


def with_reporter(trial: Trial, metric: str | None, send: Callable[[bytes], None]) -> Trial:
    """A copy of a trial whose `report` goes the way of `archsift.log`."""

    def report(result: Any, step: int | None) -> None:
        if not (metrics := metrics_in(result)):
            raise InputError(f"A report is a number or a dict of numbers, not {quoted(result)}.")
        record = {name or metric or UNNAMED: value for name, value in metrics.items()}
        if step is not None:
            record[channel.STEP] = check_count("step", step, 0)
        send(channel.json_line(record))

    return dataclasses.replace(trial, reporter=report)


def call(train: Train, trial: Trial) -> Outcome:
    """Train, and add any traceback to the trial's log.

    Returns:
        The metrics that it returned, or the cause `PRUNED` or `EXCEPTION` if it raised.
    """
    token = channel.steps_of_function.set(trial.steps)
    try:
        return Outcome(metrics_in(train(trial)))
    except Stopped:
        return Outcome(cause=Cause.PRUNED)
    except Exception as error:
        with contextlib.suppress(OSError):  # the outcome matters more than its traceback
            trial.dir.mkdir(parents=True, exist_ok=True)
            with trial.log.open("a", encoding="utf-8", errors="backslashreplace") as log:
                traceback.print_exception(error, file=log)
        return Outcome(cause=Cause.EXCEPTION, message=f"{type(error).__name__}: {error}")
    finally:
        channel.steps_of_function.reset(token)


def _call_from_stdin() -> None:
    # The descriptor is taken out, since the function may parse the arguments.
    with os.fdopen(int(sys.argv.pop()), "wb") as pipe:
        trial, metric = pickle.load(sys.stdin.buffer)
        train = pickle.load(sys.stdin.buffer)
        if trial.steps:
            signal.signal(signal.SIGTERM, _raise_stopped)  # so that its `finally` blocks run
        outcome = call(train, with_reporter(trial, metric, channel.send))
        was_stopped = signal.getsignal(signal.SIGTERM) == signal.SIG_IGN
        if not was_stopped:
            pipe.write(channel.json_line(outcome))
            return
    sys.exit(128 + signal.SIGTERM)


def _raise_stopped(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise Stopped("The training is stopped.")


if __name__ == "__main__":
    _call_from_stdin()
