"""What every surrogate must do: alone, behind `fit`, and behind a search."""

import numpy as np
import pytest
from scipy import stats
from user_surrogates import Ridge

import archsift
from archsift.surrogates import encoder_for
from archsift.surrogates.predictors import PREDICTORS
from archsift.surrogates.recipes import FOR_SEARCH
from archsift.surrogates.signals import SCORE
from archsift.surrogates.warping import standardize


def score_of(arch):
    return arch.count("a") + 2.0 * arch.startswith("b")


SPACE = archsift.ChainSpace(["a", "b", "c"], 8)
ARCHS = archsift.select(SPACE, 300, method="random")
SCORES = np.array([score_of(arch) for arch in ARCHS])
X, Y = encoder_for(SPACE)(SPACE.parse(ARCHS)), standardize(SCORES)


@pytest.fixture(params=[*PREDICTORS, "ridge"])
def predictor(request, monkeypatch):
    monkeypatch.setitem(PREDICTORS, "ridge", Ridge)
    return request.param


def tuned(predictor):
    surrogate = PREDICTORS[predictor](encoder_for(SPACE), FOR_SEARCH, 0, SCORE)
    surrogate.tune(X[:40], Y[:40], np.ones(40))
    return surrogate


def test_its_answers_agree_with_each_other_in_both_precisions(predictor):
    surrogate = tuned(predictor)
    surrogate.fit(X[:60], Y[:60], np.ones(60))
    mean, variance = surrogate.predict(X.astype(float))
    assert mean.shape == variance.shape == (len(X),)
    assert variance.min() >= 0
    assert surrogate.noise >= 0
    np.testing.assert_allclose(surrogate.mean(X.astype(float)), mean, atol=1e-9)
    np.testing.assert_allclose(surrogate.predict(X), [mean, variance], atol=1e-3)
    distances = surrogate.distances(X[:9], X[:5])
    assert distances.shape == (9, 5)
    assert distances.argmin(0).tolist() == [0, 1, 2, 3, 4]


def test_a_fit_forgets_the_one_before(predictor):
    """Else a resumed search would choose other trials."""
    fresh, used = tuned(predictor), tuned(predictor)
    used.fit(X[60:90], -Y[60:90], np.ones(30))
    for surrogate in (fresh, used):
        surrogate.fit(X[:60], Y[:60], np.ones(60))
    np.testing.assert_array_equal(used.predict(X), fresh.predict(X))


def test_a_noisy_label_counts_for_less(predictor):
    if predictor == "assessor":
        pytest.skip("As published, it counts all labels alike.")
    is_wrong, surrogate, errors = np.arange(80) < 30, tuned(predictor), []
    for noisiness in (np.ones(80), np.where(is_wrong, 100.0, 1)):
        surrogate.fit(X[:80], np.where(is_wrong, -Y[:80], Y[:80]), noisiness)
        errors.append(np.abs(surrogate.mean(X[80:]) - Y[80:]).mean())
    assert errors[1] < errors[0] / 2


def test_it_learns_and_each_prediction_stands_alone_and_repeats(predictor):
    model, again = (archsift.fit(SPACE, ARCHS[:80], SCORES[:80], predictor=predictor) for _ in "12")
    together = model.predict(ARCHS)
    assert stats.spearmanr(together[80:], SCORES[80:]).statistic > 0.9
    assert together[100:110] == pytest.approx([model.predict([a])[0] for a in ARCHS[100:110]])
    assert together.tolist() == again.predict(ARCHS).tolist()
    assert model.predict([]).shape == model.interval([])[0].shape == (0,)


def test_two_labels_or_equal_ones_give_finite_ordered_answers(predictor):
    for archs, scores in ((ARCHS[:2], [0.1, 0.9]), (ARCHS[:1] * 4, [0.5] * 4)):
        model = archsift.fit(SPACE, archs, scores, predictor=predictor)
        (low, high), predicted = model.interval(ARCHS), model.predict(ARCHS)
        assert np.isfinite([low, high]).all()
        assert ((low <= predicted) & (predicted <= high)).all()


def test_it_leads_a_search_past_the_results_that_it_was_given(predictor):
    study = archsift.Study(SPACE, predictor=predictor)
    for arch, score in zip(ARCHS[:40], SCORES[:40], strict=True):
        study.add(arch, score)
    study.optimize(lambda trial: score_of(trial.arch), budget=3)
    assert study.best.value > SCORES[:40].max()
