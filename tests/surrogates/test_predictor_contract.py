"""What every predictor must do."""

import numpy as np
import pytest
from scipy import stats

import archsift
from archsift.surrogates.model import PREDICTORS

SPACE = archsift.ChainSpace(["a", "b", "c"], 8)
ARCHS = archsift.select(SPACE, 300, method="random")
SCORES = np.array([arch.count("a") + 2.0 * arch.startswith("b") for arch in ARCHS])
pytestmark = pytest.mark.parametrize("predictor", PREDICTORS)


def test_it_learns_and_each_prediction_stands_alone_and_repeats(predictor):
    model, again = (archsift.fit(SPACE, ARCHS[:80], SCORES[:80], predictor=predictor) for _ in "12")
    together = model.predict(ARCHS)
    assert stats.spearmanr(together[80:], SCORES[80:]).statistic > 0.9
    assert together[100:110] == pytest.approx([model.predict([a])[0] for a in ARCHS[100:110]])
    assert together.tolist() == again.predict(ARCHS).tolist()
    assert model.predict([]).shape == (0,)


def test_two_labels_or_equal_ones_give_finite_ordered_answers(predictor):
    for archs, scores in ((ARCHS[:2], [0.1, 0.9]), (ARCHS[:1] * 4, [0.5] * 4)):
        model = archsift.fit(SPACE, archs, scores, predictor=predictor)
        (low, high), predicted = model.interval(ARCHS), model.predict(ARCHS)
        assert np.isfinite([low, high]).all()
        assert ((low <= predicted) & (predicted <= high)).all()
