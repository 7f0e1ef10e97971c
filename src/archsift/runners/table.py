"""Scores looked up in a table."""

import math
from collections.abc import Iterable

from archsift.runners.base import Assignment, Runner, Training
from archsift.runners.trainings import Finished
from archsift.runners.trial import Cause, Outcome
from archsift.tables import Results


class TableRunner(Runner):
    """Trains nothing, and reports every number in an architecture's row.

    Args:
        table: The results to look up.
        required: The columns that must be there. The first is the score by default.

    Raises:
        InputError: The table lacks a required column.
    """

    may_vary = False
    shares_terminal = False

    def __init__(self, table: Results, required: Iterable[str]) -> None:
        self.source = f"the table {table.sheet.path.name}"
        self._table, self._required = table, list(required)
        self._columns = table.metrics_with(self._required)

    def require(self, columns: Iterable[str]) -> None:
        """Report these columns too, under these names.

        Raises:
            InputError: The table lacks one.
        """
        self._required += columns
        columns_now = self._table.metrics_with(self._required)
        # In place, so that a copy with another number of workers has them too.
        self._columns.clear()
        self._columns.update(columns_now)

    def start(self, assignment: Assignment) -> Training:
        row = self._table.rows_of(self._table.space.parse([assignment.trial.arch]))[0]
        values = {name: float(column[row]) for name, column in self._columns.items()}
        metrics = {name: value for name, value in values.items() if not math.isnan(value)}
        score = assignment.metric or next(iter(self._required), None)
        if score in values and score not in metrics:
            return Finished(Outcome(metrics, Cause.TOLD, f"The table has no {score} for it."))
        return Finished(Outcome(metrics))
