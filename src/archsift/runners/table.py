"""Scores looked up in a table."""

import math
from concurrent.futures import Future

from archsift.runners.base import Runner, finished
from archsift.runners.trial import Outcome, Trial
from archsift.tables import Results


class TableRunner(Runner):
    """Reports every number in an architecture's row. `metric` must be one of the columns."""

    def __init__(self, table: Results, metric: str) -> None:
        self._table = table
        required = {metric: table.numbers(metric)}
        others = {k: v for k, v in table.metrics.items() if k != table.sheet.find(metric)}
        self._columns = required | others

    def submit(self, trial: Trial) -> Future[Outcome]:
        row = self._table.rows_of(self._table.space.parse([trial.arch]))[0]
        values = {name: float(column[row]) for name, column in self._columns.items()}
        return finished(Outcome({k: v for k, v in values.items() if not math.isnan(v)}))
