"""Our search on a grid, under a budget of trainings or of simulated seconds."""

import math
import time
from collections.abc import Sequence
from typing import Any
from unittest import mock

import numpy as np

from archsift.benchmarks.grid_table import Grid
from archsift.benchmarks.runs import quiet_on_one_thread
from archsift.benchmarks.summaries import Row
from archsift.runners import Trial
from archsift.study import Study


def new_study(grid: Grid, seed: int, **settings: Any) -> Study:
    """An empty study of the grid's space. `settings` are further keywords of `Study`."""
    direction = "minimize" if grid.minimize else "maximize"
    return Study(grid.own_space, direction, seed, limits=grid.limits, **settings)


def search(grid: Grid, study: Study, trainings: int) -> Row:
    """Ask and tell until so many distinct rows are trained, and return `Oracle.record`'s run.

    The study is told no budget, so the run's start is what a shorter run would have been.
    """
    oracle = grid.oracle(trainings, seed=0)  # a grid has one score a row, so nothing is drawn

    def ask_and_tell() -> None:
        while not oracle.is_spent:
            trial = study.ask()
            signal = oracle(grid.genes_of(trial.config))
            study.tell(trial, -signal if grid.minimize else signal)

    with quiet_on_one_thread():
        return oracle.record(ask_and_tell)


def timed_search(grid: Grid, study: Study, max_time: float) -> list[int]:
    """Run `study.optimize` on a clock that only trainings advance. A row met again takes no time.

    Returns:
        The rows whose trainings ended by the deadline.
    """
    seconds, start, elapsed = grid.seconds, time.time(), 0.0
    assert seconds is not None
    ends: dict[int, float] = {}

    def now() -> float:
        return start + elapsed

    def train(trial: Trial) -> float:
        nonlocal elapsed
        row = int(grid.rows_of(grid.genes_of(trial.config))[0])
        if row not in ends:
            ends[row] = elapsed = elapsed + float(seconds[row])
        if elapsed > max_time:
            study.stop()  # in place of the deadline's timer, which runs on the real clock
        return float(grid.scores[row])

    with quiet_on_one_thread(), mock.patch("time.time", now):
        study.optimize(train, max_time=max_time)
    return [row for row, end in ends.items() if end <= max_time]


def best_log_rank(grid: Grid, rows: Sequence[int]) -> float:
    """With no row, that of the table's last place."""
    return float(np.min(grid.log_ranks[list(rows)], initial=math.log10(len(grid.scores))))


def first_reaching(costs: Sequence[float], results: Sequence[float], target: float) -> float | None:
    """The cost at which falling `results` first reach `target`, interpolated along a line.

    It is the first cost if that reaches the target already, and None if none does.
    """
    index = next((i for i, result in enumerate(results) if result <= target), None)
    if index is None:
        return None
    if index == 0:
        return costs[0]
    pair = [index, index - 1]
    return float(np.interp(target, [results[i] for i in pair], [costs[i] for i in pair]))
