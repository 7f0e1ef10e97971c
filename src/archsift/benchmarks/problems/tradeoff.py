"""Search for a high score at a low cost: under a limit, or along the whole front."""

from collections.abc import Sequence

import numpy as np

from archsift.benchmarks.harness import Problem, Record, Row, Run
from archsift.benchmarks.oracles.table import Cost, TableOracle
from archsift.benchmarks.peers import TABLE_PEERS
from archsift.runners import Trial
from archsift.search.pareto import hypervolume
from archsift.spaces import Array
from archsift.study import Study
from archsift.tables import Results

_OURS = "guided"
_OUR_BUDGET, _PEER_BUDGET = 50, 100


class TradeoffProblem(Problem):
    """Under a limit, the result is the best signal that meets it.

    Otherwise it is the share of the table's hypervolume, from its worst signal and cost. A cost
    that is a fact of the space is known before training; any other is measured.
    """

    by = ("method", "trainings")

    def __init__(self, table: Results, signal: str, column: str, limit: float | None) -> None:
        self._table, self._column, self._signals = table, column, table.numbers(signal)
        is_known = limit is not None and column in table.space.fact_names
        self._cost = Cost(table.numbers(column), limit, is_known)
        self._points = np.column_stack([-self._signals, self._cost.values])
        self._worst = self._points.max(0)
        self._whole_volume = hypervolume(self._points, self._worst)
        self._name = f"{table.sheet.path.name}-{signal}-{column}-{limit}"
        # Only evolution keeps within a known limit, and only Optuna is told a measured cost.
        family = "evolution" if is_known else "optuna"
        self.methods = [_OURS, *(name for name in TABLE_PEERS if name.startswith(family))]

    def budgets(self, method: str) -> Sequence[int]:
        return [_OUR_BUDGET if method == _OURS else _PEER_BUDGET]

    def run(self, run: Run) -> Record:
        oracle = TableOracle(self._table, self._signals[:, None], run.budget, run.seed, self._cost)
        search = self._our_search if run.method == _OURS else TABLE_PEERS[run.method]
        return oracle.record(lambda: search(oracle, run.seed))

    def rows(self, run: Run, record: Record) -> list[Row]:
        trained, limit = np.array(record["rows"]), self._cost.limit
        return [
            {
                "method": run.method,
                "trainings": run.budget,
                "result": self._result(trained),
                "over_limit": 0 if limit is None else np.sum(self._cost.values[trained] > limit),
                "trained": record["trained"],
                "proposal_ms": record["proposal_ms"],
            }
        ]

    def kept_name(self, run: Run) -> str | None:
        return None if run.method == _OURS else f"{self._name}-{run.method}-{run.seed}"

    def _result(self, trained: Array) -> float:
        if self._cost.limit is None:
            return hypervolume(self._points[trained], self._worst) / self._whole_volume
        within = trained[self._cost.values[trained] <= self._cost.limit]
        return self._signals[within].max(initial=self._signals.min())

    def _our_search(self, oracle: TableOracle, seed: int) -> None:
        column, limit = self._column, self._cost.limit

        def train(trial: Trial) -> dict[str, float]:
            genes = oracle.space.parse([trial.arch])
            return {"signal": oracle(genes), column: oracle.cost_of(genes)}

        objectives = {"signal": "maximize"} | ({column: "minimize"} if limit is None else {})
        limits = [] if limit is None else [f"{column}<={limit}"]
        study = Study(oracle.space, seed=seed, objectives=objectives, limits=limits)
        study.optimize(train, oracle.budget)
