"""Search on a table, beside the peers: the best found after each number of trainings."""

from collections.abc import Sequence

import numpy as np

from archsift.benchmarks.harness import Problem, Record, Row, Run
from archsift.benchmarks.oracles.table import TableOracle, noisy_signals
from archsift.benchmarks.peers import TABLE_PEERS
from archsift.runners import Trial
from archsift.search import STRATEGIES
from archsift.study import Study
from archsift.tables import Results


class SearchProblem(Problem):
    """Methods see the column `signal`, or if `noisy` one of its runs, and never `judge`."""

    methods = (STRATEGIES | TABLE_PEERS).keys()
    by = ("method", "trainings")

    def __init__(
        self, table: Results, signal: str, judge: str, budget: int, noisy: bool, workers: int
    ) -> None:
        self._table, self._budget, self._workers = table, budget, workers
        self._signals, self._judged = table.numbers(signal), table.numbers(judge)
        self._runs = noisy_signals(table, signal) if noisy else self._signals[:, None]
        self._name = f"{table.sheet.path.name}-{signal}{'-noisy' * noisy}"

    def budgets(self, method: str) -> Sequence[int]:
        return [self._budget]

    def run(self, run: Run) -> Record:
        oracle = TableOracle(self._table, self._runs, run.budget, run.seed)
        if run.method in TABLE_PEERS:
            return oracle.record(lambda: TABLE_PEERS[run.method](oracle, run.seed))
        study = Study(oracle.space, seed=run.seed, strategy=run.method)
        return oracle.record(lambda: _run_study(study, oracle, self._workers))

    def rows(self, run: Run, record: Record) -> list[Row]:
        return [
            {
                "method": run.method,
                "trainings": trainings,
                "signal": self._signals[leader],
                "judged": self._judged[leader],
                "proposal_ms": record["proposal_ms"],
                "trained": record["trained"],
            }
            for trainings, leader in enumerate(record["leaders"], 1)
        ]

    def kept_name(self, run: Run) -> str | None:
        if run.method not in TABLE_PEERS:
            return None
        return f"{self._name}-{run.method}-{run.budget}-{run.seed}"


def _run_study(study: Study, oracle: TableOracle, workers: int) -> None:
    """With several workers, each result arrives after `workers - 1` further proposals."""

    def score(trial: Trial) -> float:
        return oracle(oracle.space.parse([trial.arch]))

    if workers == 1:
        study.optimize(score, oracle.budget)
        return
    running = [study.ask() for _ in range(workers)]
    for asked in range(workers, oracle.budget + workers):
        study.tell(trial := running.pop(0), score(trial))
        running += [study.ask()] if asked < oracle.budget else []


def savings(curves: Sequence[Row]) -> list[Row]:
    """Each method's row at the shortest budget, and the trainings it needs to match the peers."""
    budget = min({row["method"]: row["trainings"] for row in curves}.values())
    finals = [row for row in curves if row["trainings"] == budget]
    bar = max((row["signal"] for row in finals if row["method"] in TABLE_PEERS), default=np.inf)
    summary = []
    for final in finals:
        curve = [row for row in curves if row["method"] == final["method"]]
        needed = min((row["trainings"] for row in curve if row["signal"] >= bar), default=None)
        halfway = curve[(budget - 1) // 2]["signal"]
        saving = needed and round(budget / needed, 2)
        summary.append(final | {"signal_halfway": halfway, "needed": needed, "saving": saving})
    return summary
