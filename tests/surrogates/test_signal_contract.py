"""What every signal must do, and what a surrogate must make of good and bad ones."""

import numpy as np
import pytest
from scipy import stats

import archsift
from archsift.search.base import Prior
from archsift.search.transfer import signals_from
from archsift.surrogates import encoder_for
from archsift.surrogates.base import tune_and_fit
from archsift.surrogates.gp import GaussianSurrogate
from archsift.surrogates.recipes import FOR_SEARCH
from archsift.surrogates.signals import SCORE, limit_name
from archsift.surrogates.space_signals import SpaceSignals
from archsift.surrogates.warping import standardize

SPACE = archsift.ChainSpace(["a", "b", "c"], 8)
PLAIN = encoder_for(SPACE)
GENES = SPACE.canonical(PLAIN.unlabelled_genes[:600])
SPACES = []
WORTH = np.random.default_rng(0).normal(size=(8, 3))


def truth(genes):
    return WORTH[np.arange(8), genes[:, -8:]].sum(1)


def chance(genes):
    return np.sin(1e4 * truth(genes))


def formula(numbers_of, target=SCORE):
    space = SPACE.with_signals(lambda genes: {"hint": numbers_of(genes)}, batch=True)
    SPACES.append(space)  # an encoder does not keep its space alive
    signal = SpaceSignals(encoder_for(space))
    signal.target = target
    return signal


def earlier_study(scores_of):
    genes = PLAIN.unlabelled_genes[-100:]
    prior = Prior(genes, -scores_of(genes)[:, None], np.empty((100, 0)), np.ones(100))
    return signals_from([prior], PLAIN)[0]


GOOD = {
    "an earlier study": earlier_study(truth),
    "tiny numbers": formula(lambda g: 1e-30 * truth(g)),
    "huge, skewed numbers": formula(lambda g: 1e200 * np.exp(9 * truth(g))),
    "partly missing": formula(lambda g: np.where(chance(g) > 0.8, np.nan, truth(g))),
    "partly infinite": formula(lambda g: np.where(chance(g) > 0.8, np.inf, truth(g))),
}
BAD = {
    "a reversed study": earlier_study(lambda g: -truth(g)),
    "a useless study": earlier_study(chance),
    "reversed": formula(lambda g: -truth(g)),
    "useless": formula(chance),
}
MUTE = {
    "constant": formula(lambda g: np.full(len(g), 735.5)),
    "missing": formula(lambda g: np.full(len(g), np.nan)),
    "infinite": formula(lambda g: np.inf * chance(g)),
    "for another target": formula(truth, limit_name(0)),
}
ALL = GOOD | BAD | MUTE


def fitted(signals, labels, start=0):
    encoder, genes = PLAIN.with_signals(signals), GENES[start : start + labels]
    surrogate = GaussianSurrogate(encoder, FOR_SEARCH)
    tune_and_fit(surrogate, encoder(genes), standardize(truth(genes)), np.ones(labels))
    return surrogate


def predictions(surrogate):
    return surrogate.predict(surrogate.encoder(GENES[300:]).astype(float))


def tau(signals, labels):
    means = [predictions(fitted(signals, labels, start))[0] for start in range(0, 250, 50)]
    return np.mean([stats.kendalltau(mean, truth(GENES[300:])).statistic for mean in means])


@pytest.mark.parametrize("name", ALL)
def test_it_adds_one_finite_column_in_which_each_number_stands_alone(name):
    encoder = PLAIN.with_signals([ALL[name]])
    x = encoder(GENES)
    assert np.isfinite(x).all()
    np.testing.assert_array_equal(x[:, :-1], PLAIN(GENES))
    np.testing.assert_allclose(encoder(GENES[7:9]), x[7:9], atol=1e-3)
    np.testing.assert_allclose(encoder.unlabelled[:600], x, atol=1e-3)


@pytest.mark.parametrize("name", GOOD)
def test_a_good_one_helps_from_the_first_labels(name):
    assert tau([GOOD[name]], 5) > tau([], 5) + 0.2


@pytest.mark.parametrize("name", ALL)
def test_none_does_lasting_harm(name):
    assert tau([ALL[name]], 40) > tau([], 40) - 0.01


@pytest.mark.parametrize("name", MUTE)
def test_one_that_says_nothing_changes_nothing(name):
    with_it, without = (predictions(fitted(signals, 5)) for signals in ([MUTE[name]], []))
    np.testing.assert_allclose(with_it, without, atol=1e-6)


def test_labels_tell_a_good_signal_from_a_reversed_one():
    signals = [GOOD["an earlier study"], BAD["reversed"]]
    good, contrary = fitted(signals, 10).signal_weights()
    assert contrary < 0 < good


def test_a_signal_far_beyond_those_of_the_labels_adds_doubt():
    surrogate = fitted([GOOD["an earlier study"]], 5)
    x = surrogate.encoder(GENES[300:])
    _, usual = surrogate.predict(x)
    x[:, -1] = 30
    assert (surrogate.predict(x)[1] > usual + 5).all()
