"""One search's trainings on a table of curves. It alone counts the steps, for every method."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from archsift.benchmarks.curve_table import CurveTable
from archsift.benchmarks.summaries import Row


@dataclass
class Training:
    row: int
    reached: int = 0
    """The furthest step that has been paid for."""


class Ledger(NamedTuple):
    """What a run did. Its clock is the number of steps that were trained before."""

    starts: list[int]
    """When each training began."""
    finishes: list[tuple[int, int]]
    """When a training reached the last step with a score, and its row."""
    spent: int

    def standing(self, table: CurveTable, budget: int) -> Row:
        """Where the run stood after `budget` trainings' worth of steps. Later ones do not count."""
        allowed = budget * table.steps
        finished = [row for clock, row in self.finishes if clock <= allowed]
        return {
            "log_rank": min(table.log_ranks[finished], default=np.log10(table.rows)),
            "started": sum(clock < allowed for clock in self.starts),
            "finished": len(finished),
        }


class Replay:
    """Stands in for the trainings of one run.

    Args:
        table: The curves.
        budget: How many full trainings' worth of steps the run may use.
    """

    def __init__(self, table: CurveTable, budget: int) -> None:
        self.table, self.budget = table, budget
        self._is_taken = np.zeros(table.rows, bool)
        self._starts: list[int] = []
        self._finishes: list[tuple[int, int]] = []
        self._spent = 0

    @property
    def is_spent(self) -> bool:
        return self._spent >= self.budget * self.table.steps

    @property
    def ledger(self) -> Ledger:
        return Ledger(self._starts, self._finishes, self._spent)

    def start(self, config: Mapping[str, float]) -> Training:
        """Give a config the nearest row that this run has not had. After the last, all are new."""
        if self._is_taken.all():
            self._is_taken[:] = False
        row = int(np.where(self._is_taken, np.inf, self.table.distances(config)).argmin())
        self._is_taken[row] = True
        self._starts.append(self._spent)
        return Training(row)

    def train(
        self, training: Training, done: int = 0, until: int | None = None
    ) -> Iterator[tuple[int, float]]:
        """Yield each step with its score. A step is paid for when it is drawn, and each time.

        Args:
            training: What `start` returned.
            done: The step of the checkpoint to go on from.
            until: The step to end at. By default the last.
        """
        if done > training.reached:
            raise RuntimeError(f"Resumed at step {done}, after only {training.reached} steps.")
        for step in range(done + 1, (until or self.table.steps) + 1):
            score = float(self.table.scores[training.row, step - 1])
            self._spent += 1
            training.reached = max(training.reached, step)
            if step == self.table.steps and not np.isnan(score):
                self._finishes.append((self._spent, training.row))
            yield step, score

    def final_score(self, training: Training, done: int = 0, until: int | None = None) -> float:
        """As `train`, for a method that looks only at the end."""
        *_, (_, score) = self.train(training, done, until)
        return score
