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
    assert 0.74 < np.mean((low < scores[5200:]) & (scores[5200:] < high)) < 0.86
    assert 0.85 < model.cross_validated_tau < 0.94  # the noise allows about 0.91
