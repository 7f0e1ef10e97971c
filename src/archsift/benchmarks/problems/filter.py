"""The experiment that the filter's paper proposes: filtered against random labels."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from archsift.benchmarks.harness import Problem, Record, Row, Run
from archsift.search.base import draw_new
from archsift.search.similarity_filter import SimilarityFilter
from archsift.search.top_predicted import evolve_on
from archsift.spaces import Array, Genes
from archsift.surrogates import Model, encoder_for
from archsift.surrogates.predictors import new_assessor
from archsift.surrogates.warping import mid_ranks
from archsift.tables import Results

# To reach a count of labels under a threshold, this many times the count are drawn.
_OVERDRAW = 40


class _Arm(NamedTuple):
    options: Mapping[str, Any] = {}
    """Those of the assessor."""
    threshold: float | None = None
    """Without one, no draw is filtered out."""
    has_equal_draws: bool = False
    """Whether the count is that of the draws, and not that of the labels that the filter keeps."""


class FilterProblem(Problem):
    """Errors and correlations over the unlabelled rows, and what evolution finds on the model.

    A method is an arm of the experiment, and a budget is a count of labels or of draws.
    """

    by = ("count", "arm")

    def __init__(
        self, table: Results, metric: str, counts: Sequence[int], thresholds: Sequence[float]
    ) -> None:
        self._table, self._scores, self._counts = table, table.numbers(metric), counts
        features = encoder_for(table.space)(table.genes)
        self._features = np.array_split(features, len(self._scores) // 4096 + 1)
        self._arms = {
            "random": _Arm(),
            "no graph": _Arm({"graph": False}),
            "no reconstruction": _Arm({"reconstruction": 0}),
        }
        for threshold in thresholds:
            self._arms[f"filter {threshold}, equal draws"] = _Arm({}, threshold, True)
            self._arms[f"filter {threshold}, equal labels"] = _Arm({}, threshold)
        self.methods = list(self._arms)
        # All arms share one stream of draws, and a seed's filter is trained once.
        self._drawn = functools.cache(self._draw)
        self._kept = functools.cache(self._keep)
        self._filter = functools.cache(lambda seed: SimilarityFilter(table.space, seed))

    def budgets(self, method: str) -> Sequence[int]:
        return self._counts

    def run(self, run: Run) -> Record:
        table, space, scores = self._table, self._table.space, self._scores
        arm = self._arms[run.method]
        genes, draws = self._labels(arm, run.budget, run.seed)
        labelled = table.rows_of(genes)
        assessor = functools.partial(new_assessor, **arm.options)
        model = Model(space, genes, scores[labelled], assessor, seed=run.seed)
        predicted = np.delete(model.predict_features(self._features), labelled)
        truth = np.delete(scores, labelled)
        found = evolve_on(model, space, np.random.default_rng(run.seed))[:1]
        ranks = mid_ranks(predicted), mid_ranks(truth)
        return {
            "draws": draws,
            "labels": len(genes),
            "mse": np.mean((predicted - truth) ** 2),
            "rank_mse": np.mean((ranks[0] - ranks[1]) ** 2),
            "pearson": np.corrcoef(predicted, truth)[0, 1],
            "spearman": np.corrcoef(*ranks)[0, 1],
            "tau": stats.kendalltau(predicted, truth).statistic,
            "found": scores[table.rows_of(found)[0]],
        }

    def rows(self, run: Run, record: Record) -> list[Row]:
        return [{"count": run.budget, "arm": run.method} | record]

    def _labels(self, arm: _Arm, count: int, seed: int) -> tuple[Genes, int]:
        """What an arm labels, and how many draws that took."""
        drawn = self._drawn(count, seed)
        if arm.threshold is None:
            return drawn[:count], count
        kept = self._kept(count, seed, arm.threshold)
        if arm.has_equal_draws:
            return drawn[kept[kept < count]], count
        return drawn[kept], int(kept[-1]) + 1

    def _draw(self, count: int, seed: int) -> Genes:
        rng = np.random.default_rng([seed, count])
        return draw_new(self._table.space, _OVERDRAW * count, set(), rng)

    def _keep(self, count: int, seed: int, threshold: float) -> Array:
        return self._filter(seed).by_threshold(self._drawn(count, seed), threshold)[:count]
