"""A search on a grid, under a budget of trainings or of simulated seconds."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from grid_table import Grid, open_grid
from piped_peer import ask_tell_command, piped_search

from archsift.benchmarks.harness import Problem, Record, Run
from archsift.benchmarks.peers import TABLE_PEERS
from archsift.runners import Trial
from archsift.study import Study
from archsift.surrogates.threads import one_thread

OURS = "archsift"
PEERS = (*TABLE_PEERS, "cqr", "smac", "hebo")
PEER_BUDGET = 100


@dataclass
class GridProblem(Problem):
    """Ours gets `trainings` and the `settings` of `Study`. A piped peer runs under `python`."""

    table: Path
    trainings: int
    settings: dict[str, Any]
    python: str

    methods = (OURS, *PEERS)

    def budgets(self, method: str) -> Sequence[int]:
        return [self.trainings if method == OURS else PEER_BUDGET]

    def run(self, run: Run) -> Record:
        grid = open_grid(self.table)
        if run.method == OURS:
            return search(grid, new_study(grid, run.seed, **self.settings), run.budget)
        oracle = grid.oracle(run.budget, run.seed)
        if run.method in TABLE_PEERS:
            with one_thread():
                return oracle.record(lambda: TABLE_PEERS[run.method](oracle, run.seed))
        command = ask_tell_command(self.python, run.method)
        return oracle.record(lambda: piped_search(command, grid, oracle, run.seed))

    def kept_name(self, run: Run) -> str | None:
        return None if run.method == OURS else peer_run_name(self.table, run.method, run.seed)


@dataclass
class TimedGridProblem(Problem):
    """A run is one search for each of the `shares` of the `seconds` that a peer's budget took."""

    table: Path
    seconds: float
    shares: Sequence[float]
    settings: dict[str, Any]

    methods = (OURS,)

    def budgets(self, method: str) -> Sequence[int]:
        return [PEER_BUDGET]

    def run(self, run: Run) -> Record:
        grid, log_ranks = open_grid(self.table), []
        for share in self.shares:
            study = new_study(grid, run.seed, **self.settings)
            log_ranks.append(best_log_rank(grid, timed_search(grid, study, share * self.seconds)))
        return {"log_ranks": log_ranks}


def name_of(table: Path) -> str:
    return table.name.removesuffix(".csv.gz")


def peer_run_name(table: Path, method: str, seed: int | str) -> str:
    return f"{name_of(table)}-{method}-{PEER_BUDGET}-{seed}"


def new_study(grid: Grid, seed: int, **settings: Any) -> Study:
    """An empty study of the grid's space. `settings` are further keywords of `Study`."""
    direction = "minimize" if grid.minimize else "maximize"
    return Study(grid.user_space, direction, seed, limits=grid.limits, **settings)


def search(grid: Grid, study: Study, trainings: int) -> Record:
    """Ask and tell until so many distinct rows are trained, and return `TableOracle.record`'s run.

    The study is told no budget, so the run's start is what a shorter run would have been.
    """
    oracle = grid.oracle(trainings, seed=0)  # a grid has one score a row, so nothing is drawn

    def ask_and_tell() -> None:
        while not oracle.is_spent:
            trial = study.ask()
            signal = oracle(grid.genes_of(trial.config))
            study.tell(trial, -signal if grid.minimize else signal)

    with one_thread():
        return oracle.record(ask_and_tell)


def timed_search(grid: Grid, study: Study, max_time: float) -> list[int]:
    """Run `study.optimize` on a clock that only trainings advance. A row met again takes no time.

    It returns the rows whose trainings ended by the deadline.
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

    with one_thread(), mock.patch("time.time", now):
        study.optimize(train, max_time=max_time)
    return [row for row, end in ends.items() if end <= max_time]


def best_log_rank(grid: Grid, rows: Sequence[int]) -> float:
    """With no row, that of the table's last place."""
    return float(np.min(grid.log_ranks[list(rows)], initial=math.log10(len(grid.scores))))
