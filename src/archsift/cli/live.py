"""What a search shows while it runs: a live view on a terminal, and a line for each result."""

import contextlib
import datetime
import logging
import math
import sys
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from archsift.cli.output import readable
from archsift.cli.rows import share_of, what_stopping_saved
from archsift.runners import Trial
from archsift.study import Study

_MOST_SHOWN = 16
_log = logging.getLogger(__name__)


@contextlib.contextmanager
def watch(
    study: Study, budget: int | None, deadline: float | None, lines: bool
) -> Iterator[Callable[[Trial], None]]:
    """Yields the callback for trials that finish, stop or pause."""

    def announce(trial: Trial) -> None:
        if not lines or trial.state == "failed":
            return
        named = [study.settings.metric, *study.required_metrics]
        shown = [f"{name} {readable(v)}" for name, v in trial.metrics.items() if name in named]
        if trial.state != "complete":
            shown.append(f"{trial.state} at step {trial.step}")
        elif not study.meets_limits(trial):
            shown.append("past a limit")
        _log.info("Trial %d (%s): %s", trial.number, trial.arch, ", ".join(shown))

    if not sys.stderr.isatty():
        yield announce
        return
    start = _Start(time.time(), _trained(study))
    with Live(
        get_renderable=lambda: _view(study, budget, deadline, start),
        console=Console(stderr=True),
        refresh_per_second=2,
        transient=True,
    ):
        yield announce


class _Start(NamedTuple):
    time: float
    trained: float


def _view(study: Study, budget: int | None, deadline: float | None, start: _Start) -> Group:
    trained, elapsed, best = _trained(study), time.time() - start.time, study.best
    left = math.inf if deadline is None else deadline - time.time()
    if budget and trained > start.trained:
        left = min(left, elapsed * (budget - trained) / (trained - start.trained))
    total, done = (budget, trained) if budget else (elapsed + left, elapsed)
    clock = _clock(left) if left < math.inf else "?"
    heading = Table.grid(padding=(0, 1))
    bar = ProgressBar(total, done, width=30)
    heading.add_row(bar, f"{share_of(trained, budget)} trained, {clock} left")
    lines = [f"Best: {study.settings.metric} {readable(best.value)}  {best.arch}"] if best else []
    lines += filter(None, [what_stopping_saved(study)])
    lines += map(_running_line, study.snapshot().in_state("running")[:_MOST_SHOWN])
    return Group(heading, *(Text(line, no_wrap=True, overflow="ellipsis") for line in lines))


def _running_line(trial: Trial) -> str:
    notes = [_clock(time.time() - (trial.started or 0))]
    if trial.steps:
        notes = [
            f"step {trial.step} of {trial.steps}",
            *(f"now {v:.4g}" for _, v in trial.curve[-1:]),
        ]
    if trial.predicted is not None:
        notes.append(f"predicted {trial.predicted:.4g}")
    return f"Running {trial.number} ({', '.join(notes)})  {trial.arch}"


def _trained(study: Study) -> float:
    """What is spent, less the steps that running trials only hold."""
    snapshot = study.snapshot()
    held = sum((trial.until or 1) - trial.step for trial in snapshot.in_state("running"))
    return (snapshot.spent_steps - held) / snapshot.full


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(max(seconds, 0))))
