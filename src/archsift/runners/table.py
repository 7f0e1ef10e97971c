"""Scores looked up in a table."""

import math
from collections.abc import Iterable

from archsift.runners.base import Runner
from archsift.runners.trial import Outcome, Trial
from archsift.tables import Results


class TableRunner(Runner):
    """Reports every number in an architecture's row. The `required` columns must be there."""

    def __init__(self, table: Results, required: Iterable[str]) -> None:
        self.source = f"the table {table.sheet.path.name}"
        self._table, self._required = table, list(required)
        self._columns = table.metrics_with(self._required)

    def require(self, columns: Iterable[str]) -> None:
        self._required += columns
        self._columns = self._table.metrics_with(self._required)

    def run(self, trial: Trial) -> Outcome:
        row = self._table.rows_of(self._table.space.parse([trial.arch]))[0]
        values = {name: float(column[row]) for name, column in self._columns.items()}
        return Outcome({name: value for name, value in values.items() if not math.isnan(value)})
