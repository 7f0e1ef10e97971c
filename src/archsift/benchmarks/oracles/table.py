"""A table as a search sees it: the signal column only, with each distinct row paid for once."""

import re
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from archsift.benchmarks.harness import Record
from archsift.errors import InputError
from archsift.spaces import Array, Genes
from archsift.tables import Results


def signal_column(table: Results) -> str:
    return "valid" if table.sheet.find("valid") else "test"


def noisy_signals(table: Results, signal: str) -> Array:
    """(rows, runs): the single runs that the column `signal` is the mean of."""
    runs = [name for name in table.metrics if re.fullmatch(rf"{re.escape(signal)}_run\d+", name)]
    if not runs:
        raise InputError(f"Noisy search needs columns such as {signal}_run1 in {table.sheet.path}.")
    return np.column_stack([table.metrics[name] for name in runs])


class Cost(NamedTuple):
    """A column to keep low."""

    values: Array
    limit: float | None
    """Without one, the cost is a second objective."""
    is_known: bool
    """Whether it can be told before training."""


class TableOracle:
    """Each training draws one of a row's `runs`, of shape (rows, runs). Higher is better."""

    def __init__(
        self, table: Results, runs: Array, budget: int, seed: int, cost: Cost | None = None
    ) -> None:
        self.cost = cost
        self.table, self.space, self.budget = table, table.space, budget
        self._runs, self._rng = runs, np.random.default_rng([seed, 7])
        self.signals: dict[int, float] = {}
        """By row, in the order of training."""
        self.asked = 0

    @property
    def is_spent(self) -> bool:
        return len(self.signals) >= self.budget

    def __call__(self, genes: Genes) -> float:
        self.asked += 1
        row = int(self.table.rows_of(genes)[0])
        if row not in self.signals:
            runs = self._runs[row][~np.isnan(self._runs[row])]
            self.signals[row] = float(self._rng.choice(runs))
        return self.signals[row]

    def allows(self, genes: Genes) -> bool:
        """Whether an architecture is valid, and within a limit that is known before training."""
        limit = self.cost.limit if self.cost and self.cost.is_known else None
        return self.space.is_valid(genes)[0] and (limit is None or self.cost_of(genes) <= limit)

    def cost_of(self, genes: Genes) -> float:
        assert self.cost
        return float(self.cost.values[self.table.rows_of(genes)[0]])

    def record(self, search: Callable[[], None]) -> Record:
        """Run a search. Its `leaders` are the best row after each training, to the budget's end."""
        start = time.perf_counter()
        search()
        milliseconds = 1000 * (time.perf_counter() - start) / self.asked
        rows, signals = list(self.signals), np.array(list(self.signals.values()))
        leaders = [rows[signals[:n].argmax()] for n in range(1, self.budget + 1)]
        return {"rows": rows, "leaders": leaders, "trained": len(rows), "proposal_ms": milliseconds}
