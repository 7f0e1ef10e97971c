"""The signals that an earlier study gives."""

import numpy as np

import archsift
from archsift.search.base import Prior
from archsift.search.transfer import signals_from
from archsift.surrogates import encoder_for
from archsift.surrogates.signals import limit_name, loss_name


def test_signals_rise_with_the_merit_of_a_score_and_with_the_excess_over_a_limit():
    space, xs = archsift.ChoiceSpace({"x": archsift.Range(0.0, 1.0)}), np.linspace(0, 1, 9)
    genes = space.parse([{"x": x} for x in xs.tolist()])
    prior = Prior(genes, objectives=xs[:, None], excesses=xs[:, None] - 0.5, noisiness=np.ones(9))
    plain = encoder_for(space)
    encoder = plain.with_signals(signals_from([prior], plain))
    changes = np.diff(encoder(genes), axis=0)
    assert changes[:, encoder.signal_columns(loss_name(0))].max() < 0
    assert changes[:, encoder.signal_columns(limit_name(0))].min() > 0
