"""What it costs to look at a study: `status`, `trials`, and one refresh of `status --watch`.

    python benchmarks/looking.py [TRIALS...]

A study has 20 steps. Every third trial is complete, and the others were stopped at step 5.
Figures are seconds of CPU time, the least of three runs.
"""

import contextlib
import io
import os
import pty
import resource
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from rich.console import Console

import archsift
from archsift.cli.watching import screen_lines, standings_of
from archsift.runners import Cause, Outcome, Report
from archsift.study.storage.events import Created, Ended, Reported, Started
from archsift.study.storage.sqlite import Store

STEPS, STOPPED_AT, REPEATS = 20, 5, 3
SPACE = archsift.ChoiceSpace({f"c{index}": list("abcde") for index in range(6)})


def append(folder, events):
    store = Store(folder)
    with store.transaction():
        store.append(len(store.read(0)), events)


def new_study(folder, trials):
    """Its events are written at once, since a search would take minutes."""
    archsift.Study(SPACE, path=folder, metric="accuracy", steps=STEPS)
    rng, events = np.random.default_rng(0), []
    for number, config in enumerate(SPACE.configs(SPACE.sample(trials, rng))):
        quality, steps = rng.random(), STOPPED_AT if number % 3 else STEPS
        events += [Created(number, config, 0, "proposed"), Started(number, None, None, [], True)]
        for step in range(1, steps + 1):
            metrics = {"accuracy": quality * step / (step + 9), "loss": 1 / step}
            events.append(Reported(number, [Report(metrics, step, 2)]))
        ending = Outcome(metrics) if steps == STEPS else Outcome(cause=Cause.PRUNED)
        events.append(Ended(number, ending, None if ending.cause else steps))
        (folder / f"trials/{number}").mkdir(parents=True)
        (folder / f"trials/{number}/log.txt").touch()
    events += [Created(trials, config, 0, "proposed"), Started(trials, None, None, [], True)]
    append(folder, events)


def drain(descriptor):
    with contextlib.suppress(OSError):
        while os.read(descriptor, 65536):
            pass


def command_seconds(words, on_terminal):
    ours, theirs = pty.openpty() if on_terminal else os.pipe()
    threading.Thread(target=drain, args=[ours], daemon=True).start()
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command, environment = [sys.executable, "-m", "archsift", *words], {"COLUMNS": "120"}
    subprocess.run(command, stdout=theirs, stderr=theirs, env=os.environ | environment, check=True)
    os.close(theirs)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def refresh_seconds(folder):
    """After a further report of the running trial."""
    study, seconds = archsift.Study.load(folder), []
    for step in range(1, REPEATS + 1):
        append(folder, [Reported(len(study.trials) - 1, [Report({"accuracy": 0.1}, step, 2)])])
        before = time.process_time()
        Console(file=io.StringIO()).print(*screen_lines(standings_of({str(folder): study})))
        seconds.append(time.process_time() - before)
    return min(seconds)


if __name__ == "__main__":
    for trials in map(int, sys.argv[1:] or [200, 2000]):
        with tempfile.TemporaryDirectory() as scratch:
            new_study(folder := Path(scratch, "run"), trials)
            for name in ("status", "trials"):
                for place, on_terminal in [("in a pipe", False), ("on a terminal", True)]:
                    runs = (command_seconds([name, folder], on_terminal) for _ in range(REPEATS))
                    print(f"{trials} trials: {name} {place}: {min(runs):.2f}")
            print(f"{trials} trials: a refresh: {refresh_seconds(folder):.3f}")
