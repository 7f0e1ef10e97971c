"""The experiment that the filter's paper proposes: filtered against random labels."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import stats

from archsift.benchmarks.summaries import Progress, Row, over_seeds
from archsift.search.base import draw_new
from archsift.search.similarity_filter import SimilarityFilter
from archsift.search.top_predicted import evolve_on
from archsift.spaces import Genes, Space
from archsift.surrogates import Model, encoder_for
from archsift.surrogates.model import fit_assessor
from archsift.surrogates.warping import mid_ranks
from archsift.tables import Results

# To reach a count of labels under a threshold, this many times the count are drawn.
_OVERDRAW = 40
_RANDOM_ARMS: dict[str, dict[str, Any]] = {
    "random": {},
    "no graph": {"graph": False},
    "no reconstruction": {"reconstruction": 0},
}


def filter_experiment(
    table: Results,
    metric: str,
    counts: Sequence[int],
    thresholds: Sequence[float],
    seeds: int,
    progress: Progress,
) -> list[Row]:
    """For each arm: errors and correlations over the unlabelled rows, and what evolution finds."""
    space, scores = table.space, table.numbers(metric)
    features = np.array_split(encoder_for(space)(table.genes), len(scores) // 4096 + 1)
    total = seeds * len(counts) * (len(_RANDOM_ARMS) + 2 * len(thresholds))
    rows: list[Row] = []
    for seed, count in itertools.product(range(seeds), counts):
        for arm, genes, draws, options in _arms(space, count, thresholds, seed):
            labelled = table.rows_of(genes)
            fitter = functools.partial(fit_assessor, **options)
            model = Model(space, genes, scores[labelled], fitter, seed=seed)
            predicted = np.delete(model.predict_features(features), labelled)
            truth = np.delete(scores, labelled)
            found = evolve_on(model, space, np.random.default_rng(seed))[:1]
            ranks = mid_ranks(predicted), mid_ranks(truth)
            rows.append(
                {
                    "count": count,
                    "arm": arm,
                    "draws": draws,
                    "labels": len(genes),
                    "mse": np.mean((predicted - truth) ** 2),
                    "rank_mse": np.mean((ranks[0] - ranks[1]) ** 2),
                    "pearson": np.corrcoef(predicted, truth)[0, 1],
                    "spearman": np.corrcoef(*ranks)[0, 1],
                    "tau": stats.kendalltau(predicted, truth).statistic,
                    "found": scores[table.rows_of(found)[0]],
                }
            )
            progress(len(rows), total)
    return over_seeds(rows, by=["count", "arm"])


def _arms(
    space: Space, count: int, thresholds: Sequence[float], seed: int
) -> Iterator[tuple[str, Genes, int, dict[str, Any]]]:
    """Name, labels, draws and the assessor's options. All arms share one stream of draws."""
    drawn = draw_new(space, _OVERDRAW * count, set(), np.random.default_rng([seed, count]))
    for arm, options in _RANDOM_ARMS.items():
        yield arm, drawn[:count], count, options
    similar = SimilarityFilter(space, seed)
    for threshold in thresholds:
        kept = similar.by_threshold(drawn, threshold)[:count]
        yield f"filter {threshold}, equal draws", drawn[kept[kept < count]], count, {}
        yield f"filter {threshold}, equal labels", drawn[kept], int(kept[-1]) + 1, {}
