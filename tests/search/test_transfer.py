"""The hints that an earlier study gives."""

import numpy as np

import archsift
from archsift.search.base import Prior
from archsift.search.beliefs import limit_name, loss_name
from archsift.search.transfer import with_hints
from archsift.surrogates import encoder_for


def test_hints_rise_with_the_merit_of_a_score_and_with_the_excess_over_a_limit():
    space, xs = archsift.ChoiceSpace({"x": archsift.Range(0.0, 1.0)}), np.linspace(0, 1, 9)
    genes = space.parse([{"x": x} for x in xs.tolist()])
    prior = Prior(genes, objectives=xs[:, None], excesses=xs[:, None] - 0.5, noisiness=np.ones(9))
    encoder = with_hints(encoder_for(space), [prior])
    changes = np.diff(encoder(genes), axis=0)
    assert changes[:, encoder.hints_at(loss_name(0))].max() < 0
    assert changes[:, encoder.hints_at(limit_name(0))].min() > 0
