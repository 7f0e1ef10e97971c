"""Past the count of labels that the process takes exactly."""

import numpy as np

import archsift


def test_intervals_from_held_out_labels_cover_as_they_should():
    space = archsift.ChoiceSpace({name: list(range(12)) for name in "abcd"})
    rng = np.random.default_rng(0)
    genes = space.distinct(space.sample(9000, rng))[:6200]
    configs, scores = space.configs(genes), genes.sum(1) + rng.normal(size=len(genes))
    model = archsift.fit(space, configs[:5200], scores[:5200])
    low, high = model.interval(configs[5200:], level=0.8)
    # With about 500 held out and 1,000 tested, the share has a standard error of 0.022.
    assert 0.72 < np.mean((low < scores[5200:]) & (scores[5200:] < high)) < 0.88
    assert 0.85 < model.cross_validated_tau < 0.94  # the noise allows about 0.91
