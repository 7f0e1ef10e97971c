"""Intervals must hold for the predictions that a user acts on: the best ones."""

import numpy as np
import pytest

import archsift

SPACE = archsift.ChoiceSpace({name: list(range(6)) for name in "abcde"})
GENES = SPACE.list_all(10_000)
CONFIGS = np.array(SPACE.configs(GENES))
SUMS = GENES @ np.array([1, 0.8, 0.6, 0.4, 0.2]) / 15
# The best ten are alike, so over these seeds their share has a standard error of about 0.07.
LEAST = 0.75


def coverages(truths, labels, seeds, sign=1):
    """The mean share inside the 90% intervals, and their width: of any 10, and of the best 10."""
    inside, widths = [], []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        scores = sign * (truths + rng.normal(0, 0.02, len(truths)))
        known, rest = np.split(rng.permutation(len(scores)), [labels])
        direction = "maximize" if sign > 0 else "minimize"
        model = archsift.fit(SPACE, CONFIGS[known], scores[known], direction=direction)
        best = rest[np.argsort(-sign * model.predict_genes(GENES[rest]))[:10]]
        rows = np.r_[rest[:10], best]
        low, high = model.interval(CONFIGS[rows])
        inside.append((low <= scores[rows]) & (scores[rows] <= high))
        widths.append(high - low)
    return [np.reshape(values, (seeds, 2, 10)).mean((0, 2)) for values in (inside, widths)]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("labels", [10, 20])
def test_intervals_from_few_labels_reach_the_scores_beyond_them(labels, sign):
    inside, widths = coverages(SUMS, labels, 30, sign)
    assert (inside > LEAST).all()
    assert (widths < 0.5 * np.ptp(SUMS)).all()


def test_intervals_of_the_best_hold_where_scores_level_off():
    inside, widths = coverages(np.minimum(SUMS, 0.8), 100, 15)
    assert (inside > LEAST).all()
    assert (widths < 0.25 * np.ptp(SUMS)).all()
