"""How well a predictor ranks the rows that it has no label for."""

import time
from collections.abc import Sequence

import numpy as np
from scipy import stats

from archsift.benchmarks.harness import Problem, Record, Run
from archsift.search.design import METHODS, select_genes
from archsift.surrogates.model import Model
from archsift.surrogates.predictors import predictor_named
from archsift.tables import Results

_ROWS_FOR_INTERVALS = 3000


class PredictionProblem(Problem):
    """Kendall's tau against `judge`, and the share of signals inside the 90% intervals.

    A method is a way to choose the labels, and a budget is their count.
    """

    methods = METHODS
    by = ("method", "labels")

    def __init__(
        self, table: Results, signal: str, judge: str, counts: Sequence[int], predictor: str
    ) -> None:
        self._table, self._counts, self._predictor = table, counts, predictor_named(predictor)
        self._signals, self._judged = table.numbers(signal), table.numbers(judge)

    def budgets(self, method: str) -> Sequence[int]:
        return self._counts

    def run(self, run: Run) -> Record:
        table, space, signals = self._table, self._table.space, self._signals
        genes, _ = select_genes(space, run.budget, run.seed, run.method)
        labelled = table.rows_of(genes)
        start = time.perf_counter()
        model = Model(space, genes, signals[labelled], self._predictor, seed=run.seed)
        seconds = time.perf_counter() - start
        rest = np.delete(np.arange(len(signals)), labelled)
        tau = stats.kendalltau(model.predict_genes(table.genes[rest]), self._judged[rest]).statistic
        some = np.random.default_rng(run.seed).permutation(rest)[:_ROWS_FOR_INTERVALS]
        low, high = model.interval(space.format(table.genes[some]))
        covered = np.mean((low <= signals[some]) & (signals[some] <= high))
        return {"labels": run.budget, "tau": tau, "covered": covered, "fit_seconds": seconds}
