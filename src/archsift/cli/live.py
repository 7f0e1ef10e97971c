"""What a search shows while it runs: a live view on a terminal, and a line for each result."""

import contextlib
import datetime
import logging
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from archsift.cli.output import readable
from archsift.runners import Trial
from archsift.study import Study

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def watch(study: Study, budget: int, lines: bool) -> Iterator[Callable[[Trial], None]]:
    """Yields the callback for finished trials."""

    def announce(trial: Trial) -> None:
        if lines and trial.state == "complete":
            named = [study.settings.metric, *study.required_metrics]
            shown = [f"{name} {readable(v)}" for name, v in trial.metrics.items() if name in named]
            verdict = "" if study.meets_limits(trial) else ", past a limit"
            _log.info("Trial %d (%s): %s%s", trial.number, trial.arch, ", ".join(shown), verdict)

    if not sys.stderr.isatty():
        yield announce
        return
    console = Console(stderr=True)
    with Live(
        get_renderable=lambda: _view(study, budget),
        console=console,
        refresh_per_second=2,
        transient=True,
    ):
        yield announce


def _view(study: Study, budget: int) -> Group:
    trials, best = study.snapshot().trials, study.best
    running = [trial for trial in trials if trial.state == "running"]
    done = study.spent - len(running)
    heading = Table.grid(padding=(0, 1))
    left = _time_left(trials, budget - done, max(len(running), 1))
    heading.add_row(ProgressBar(budget, done, width=30), f"{done}/{budget} trained, {left} left")
    lines = [f"Best: {study.settings.metric} {readable(best.value)}  {best.arch}"] if best else []
    for trial in running[:16]:
        expected = "" if trial.predicted is None else f", predicted {trial.predicted:.4g}"
        elapsed = _clock(time.time() - (trial.started or 0))
        lines.append(f"Running {trial.number} ({elapsed}{expected})  {trial.arch}")
    return Group(heading, *(Text(line, no_wrap=True, overflow="ellipsis") for line in lines))


def _time_left(trials: Sequence[Trial], remaining: int, workers: int) -> str:
    durations = [t.finished - t.started for t in trials if t.started and t.finished]
    return _clock(statistics.median(durations[-50:]) * remaining / workers) if durations else "?"


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(max(seconds, 0))))
