"""The parts of the predictors, each against a plain version or a property that it must have."""

import numpy as np
import pytest
from scipy import stats

import archsift
from archsift.surrogates import encoder_for
from archsift.surrogates.curves import CurveModel
from archsift.surrogates.gp import GaussianProcess, GaussianSurrogate
from archsift.surrogates.kernel import Kernel
from archsift.surrogates.warping import Warp

KERNEL = Kernel(np.array([0.5, 0.1, 2.0]), stationary=1.0, linear=0.3, noise=0.1, quadratic=0.2)
RNG = np.random.default_rng(0)
KNOWN, NEW = RNG.normal(size=(12, 3)), RNG.normal(size=(5, 3))
Y, NOISINESS = RNG.normal(size=12), RNG.uniform(0.2, 5, 12)
PROCESS = GaussianProcess(KERNEL, KNOWN, Y, NOISINESS)


def covariance(a, b):
    return KERNEL.between(KERNEL.scale(a), KERNEL.scale(b))


def posterior(covariance, known, new):
    """The mean and the covariance at `new`, by the textbook."""
    noisy = covariance(known, known) + np.diag(KERNEL.noise * NOISINESS)
    gain = np.linalg.solve(noisy, covariance(known, new)).T
    return gain @ Y, covariance(new, new) - gain @ covariance(known, new)


def test_each_label_has_its_own_noise():
    mean, spread = posterior(covariance, KNOWN, NEW)
    np.testing.assert_allclose(PROCESS.belief(NEW), [mean, spread.diagonal()], atol=1e-5)


def test_draws_have_the_mean_and_the_covariance_of_the_posterior():
    mean, spread = posterior(covariance, KNOWN, NEW)
    draws = PROCESS.draws(NEW, 40_000, np.random.default_rng(0))
    whitened = np.linalg.solve(np.linalg.cholesky(spread), draws - mean[:, None])
    np.testing.assert_allclose(whitened.mean(1), 0, atol=0.03)
    np.testing.assert_allclose(np.cov(whitened), np.eye(len(NEW)), atol=0.03)


def test_leave_one_out_errors_are_those_of_fitting_without_each_label():
    predicted = [
        GaussianProcess(KERNEL, KNOWN[~out], Y[~out], NOISINESS[~out]).mean(KNOWN[out])[0]
        for out in np.eye(len(Y), dtype=bool)
    ]
    np.testing.assert_allclose(PROCESS.leave_one_out_errors(), Y - predicted, atol=1e-5)


def test_the_evidence_is_the_ratio_of_two_normal_densities():
    noisy = covariance(KNOWN, KNOWN) + np.diag(KERNEL.noise * NOISINESS)
    expected = stats.multivariate_normal(cov=noisy).logpdf(Y) - stats.norm.logpdf(Y).sum()
    assert PROCESS.log_evidence(Y) == pytest.approx(expected, abs=1e-4)


def test_distances_are_weighted_means_over_the_features():
    expected = np.average((NEW[:, None] - KNOWN) ** 2, axis=2, weights=KERNEL.weights)
    np.testing.assert_allclose(KERNEL.mean_square_distances(NEW, KNOWN, float), expected)


def test_a_column_past_the_features_adds_a_linear_term():
    def with_term(a, b):
        return covariance(a[:, :3], b[:, :3]) + np.outer(a[:, 3], b[:, 3])

    known, new = np.column_stack([KNOWN, Y]), np.column_stack([NEW, np.arange(5)])
    mean, spread = posterior(with_term, known, new)
    process = GaussianProcess(KERNEL, known, Y, NOISINESS)
    np.testing.assert_allclose(process.belief(new), [mean, spread.diagonal()], atol=1e-5)


@pytest.mark.parametrize("sign", [1, -1])
def test_past_the_labels_scores_stay_in_order_and_keep_their_sign(sign):
    scores = sign * np.array([0.01, 0.3, 0.5, 0.6, 0.9])
    warp = Warp(scores, focus=0.7, width=0.7)
    mapped = warp.to_scores(np.linspace(-20, 20, 81))
    assert warp.to_scores(warp.targets) == pytest.approx(scores)
    assert (np.diff(mapped) > 0).all()
    assert (np.sign(mapped) == sign).all()


@pytest.mark.parametrize("width", [0.4, 30])
def test_a_warps_jacobian_is_the_product_of_its_slopes(width):
    scores = np.linspace(1, 50, 2000)
    warp = Warp(scores, focus=0.9, width=width)
    slopes = np.gradient(warp.targets, scores)
    assert warp.log_jacobian == pytest.approx(np.log(slopes).sum(), abs=0.1)


def test_a_forecast_is_the_less_certain_the_more_steps_are_to_come():
    rungs, losses = 2 ** np.arange(5), np.full((2, 5), np.nan)
    losses[:, 0] = [1, 2]
    encoder = encoder_for(space := archsift.ChoiceSpace({"on": [False, True]}))
    x = encoder(space.parse(["on=false", "on=true"]))
    model = CurveModel(rungs, x, losses, encoder, GaussianSurrogate)
    curves = np.where(np.tri(5), 1.5, np.nan)
    variances = [model.forecast(x[0], curve).variance[0] for curve in curves]
    assert (np.diff(variances) < 0).all()
    assert variances[-1] == 0


def test_a_size_that_spans_orders_of_magnitude_counts_by_its_logarithm():
    plain = archsift.ChoiceSpace({"a": [1, 2, 3, 4], "b": [1, 2, 3, 4]})
    space = plain.with_facts(lambda config: {"size": 10.0 ** (config["a"] + config["b"])})
    encoder = encoder_for(space)
    genes = space.parse([{"a": n, "b": n} for n in (1, 2, 3, 4)])
    first, *others = np.diff(encoder(genes)[:, encoder.groups == "facts"].ravel())
    assert others == pytest.approx([first] * 2, rel=1e-4)
