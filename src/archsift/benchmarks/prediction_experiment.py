"""How well a predictor ranks the rows that it has no label for."""

import itertools
import time
from collections.abc import Sequence

import numpy as np
from scipy import stats

from archsift.benchmarks.summaries import Progress, Row, over_seeds
from archsift.errors import check_option
from archsift.search.design import select_genes
from archsift.surrogates.model import PREDICTORS, Model
from archsift.tables import Results

_ROWS_FOR_INTERVALS = 3000


def prediction_experiment(
    table: Results,
    signal: str,
    judge: str,
    counts: Sequence[int],
    method: str,
    predictor: str,
    seeds: int,
    progress: Progress,
) -> list[Row]:
    """Kendall's tau against `judge`, and the share of signals inside the 90% intervals."""
    check_option("predictor", predictor, PREDICTORS)
    space, signals, truth = table.space, table.numbers(signal), table.numbers(judge)
    rows: list[Row] = []
    for count, seed in itertools.product(counts, range(seeds)):
        genes, _ = select_genes(space, count, seed, method)
        labelled = table.rows_of(genes)
        start = time.perf_counter()
        model = Model(space, genes, signals[labelled], PREDICTORS[predictor], seed=seed)
        seconds = time.perf_counter() - start
        rest = np.delete(np.arange(len(truth)), labelled)
        tau = stats.kendalltau(model.predict_genes(table.genes[rest]), truth[rest]).statistic
        some = np.random.default_rng(seed).permutation(rest)[:_ROWS_FOR_INTERVALS]
        low, high = model.interval(space.format(table.genes[some]))
        covered = np.mean((low <= signals[some]) & (signals[some] <= high))
        measures = {"tau": tau, "covered": covered, "fit_seconds": seconds}
        rows.append({"method": method, "labels": count, **measures})
        progress(len(rows), len(counts) * seeds)
    return over_seeds(rows, by=["method", "labels"])
