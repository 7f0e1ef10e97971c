import numpy as np
import pytest
from scipy import optimize, stats

import archsift
from archsift.search.base import draw_new
from archsift.search.design import cover
from archsift.surrogates import encoder_for, gp
from archsift.surrogates.kernel import RUGGED
from archsift.tables import read_results

SPACE = archsift.ChainSpace(["a", "b", "c"], 8)
ARCHS = archsift.select(SPACE, 1500, method="random")
SCORES = np.array([arch.count("a") + 2.0 * arch.startswith("b") for arch in ARCHS])
NOISY = SCORES + np.random.default_rng(0).normal(0, 0.5, len(SCORES))
X = encoder_for(SPACE)(SPACE.parse(ARCHS)).astype(float)
PRIOR = encoder_for(SPACE).kernel_prior()


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (-1e-4, 0), (1e6, -1e9)])
@pytest.mark.parametrize("direction", ["maximize", "minimize"])
def test_predictions_and_intervals_are_in_the_unit_of_the_scores(scale, shift, direction):
    scores = NOISY * scale + shift
    model = archsift.fit(SPACE, ARCHS[:120], scores[:120], direction=direction)
    assert np.abs(model.predict(ARCHS[120:]) - scores[120:]).mean() < 0.6 * abs(scale)
    low, high = model.interval(ARCHS[120:], level=0.9)
    assert 0.83 < np.mean((low <= scores[120:]) & (scores[120:] <= high)) < 0.96


@pytest.mark.parametrize(
    ("archs", "scores"),
    [
        (ARCHS[:2], [0.1, 0.9]),
        (ARCHS[:9], [0.5] * 9),
        (ARCHS[:1] * 9, range(9)),
        (ARCHS[:3] * 20, [1, 2, 3] * 20),
        (ARCHS[:9], [np.finfo(float).max, *range(8)]),
        (ARCHS[:9], [-1e30, *range(8)]),
    ],
)
def test_awkward_labels_give_finite_ordered_answers(archs, scores):
    model = archsift.fit(SPACE, archs, list(scores))
    answers = np.array([*model.interval(ARCHS[:50]), model.predict(ARCHS[:50])])[[0, 2, 1]]
    assert np.isfinite(answers).all()
    assert (np.diff(answers, axis=0) >= 0).all()


def test_collapsed_runs_do_not_spoil_the_ranking():
    scores = np.where(np.arange(80) % 16, NOISY[:80], -1000)
    predicted = archsift.fit(SPACE, ARCHS[:80], scores).predict(ARCHS[80:])
    assert stats.spearmanr(predicted, SCORES[80:]).statistic > 0.85


def test_the_cross_validated_tau_tells_signal_from_noise():
    noise = np.random.default_rng(1).normal(size=60)
    assert archsift.fit(SPACE, ARCHS[:60], NOISY[:60]).cross_validated_tau > 0.55
    assert archsift.fit(SPACE, ARCHS[:60] * 2, np.tile(noise, 2)).cross_validated_tau < 0.2


@pytest.mark.parametrize(
    ("archs", "scores", "message"),
    [
        (ARCHS[:3], [1, 2], "one score for each"),
        (ARCHS[:1], [1], "2 or more"),
        (ARCHS[:2], [1, np.nan], r"scores\[1\] is nan"),
        (ARCHS[0], [1], "a list of architectures"),
    ],
)
def test_bad_labels_are_refused(archs, scores, message):
    with pytest.raises(archsift.InputError, match=message):
        archsift.fit(SPACE, archs, scores)


@pytest.mark.parametrize("is_smooth", [False, True])
def test_the_kernels_gradient_matches_finite_differences(is_smooth):
    prior = encoder_for(SPACE).kernel_prior(RUGGED._replace(is_smooth=is_smooth))
    rng = np.random.default_rng(0)
    z, arguments = rng.normal(size=prior.size) / 2, (X[:30], NOISY[:30], rng.uniform(0.5, 2, 30))
    numerical = optimize.approx_fprime(z, lambda z: prior.loss(z, *arguments)[0], 1e-6)
    np.testing.assert_allclose(prior.loss(z, *arguments)[1], numerical, atol=2e-3)


def test_a_smooth_function_of_reals_is_predicted_to_several_digits():
    space = archsift.ChoiceSpace({"x": archsift.Range(0.0, 1.0), "y": archsift.Range(0.0, 1.0)})
    configs = space.configs(space.sample(240, np.random.default_rng(0)))
    scores = np.array([np.sin(3 * c["x"]) + c["y"] ** 2 for c in configs])
    predicted = archsift.fit(space, configs[:40], scores[:40]).predict(configs[40:])
    assert np.median(np.abs(predicted - scores[40:])) < 1e-3


def test_one_lucky_outlier_does_not_flatten_the_other_scores():
    scores = np.r_[1e9, NOISY[1:80]]
    predicted = archsift.fit(SPACE, ARCHS[:80], scores).predict(ARCHS[80:])
    assert stats.spearmanr(predicted, SCORES[80:]).statistic > 0.7


def test_what_is_learned_of_an_option_holds_wherever_it_is_offered():
    options = list("abcdefgh")
    space = archsift.ChoiceSpace({f"op{i}": options for i in range(6)})
    correlations = []
    for seed in range(5):
        configs = space.configs(space.sample(316, np.random.default_rng(seed)))
        scores = np.array([sum(map(options.index, config.values())) for config in configs])
        predicted = archsift.fit(space, configs[:16], scores[:16]).predict(configs[16:])
        correlations.append(stats.spearmanr(predicted, scores[16:]).statistic)
    assert np.mean(correlations) > 0.85  # about 0.5 where each choice is learned on its own


def plain_covariance(a, b):
    kernel = PRIOR.centre
    r = np.sqrt(3 * ((a[:, None] - b) ** 2 @ kernel.weights))
    products = (a * kernel.weights) @ b.T
    polynomial = 1 + kernel.linear * products + kernel.quadratic * products**2
    return kernel.stationary * (1 + r) * np.exp(-r) + polynomial


def test_the_process_matches_the_textbook_formulas():
    known, new = X[:40], X[40:60]
    noisy = plain_covariance(known, known) + PRIOR.centre.noise * np.eye(40)
    gain = np.linalg.solve(noisy, plain_covariance(known, new)).T
    mean, variance = gp.GaussianProcess(PRIOR.centre, known, NOISY[:40]).belief(new)
    np.testing.assert_allclose(mean, gain @ NOISY[:40], atol=1e-6)
    expected = plain_covariance(new, new) - gain @ plain_covariance(known, new)
    np.testing.assert_allclose(variance, expected.diagonal(), atol=1e-6)


def test_inducing_points_come_close_to_the_exact_process(monkeypatch):
    exact = gp.GaussianProcess(PRIOR.centre, X[:800], SCORES[:800]).belief(X[800:])
    monkeypatch.setattr(gp, "EXACT_LABELS", 100)
    monkeypatch.setattr(gp, "_INDUCING_POINTS", 400)
    approximate = gp.GaussianProcess(PRIOR.centre, X[:800], SCORES[:800]).belief(X[800:])
    assert np.abs(np.subtract(exact, approximate)).mean() < 0.02


def test_coverage_matches_the_plain_greedy_rule():
    pool = draw_new(SPACE, 200, set(), np.random.default_rng(0))
    x = encoder_for(SPACE)(pool).astype(float)
    covariance, chosen = plain_covariance(x, x), []
    for _ in range(10):
        chosen.append(best := np.argmax((covariance**2).sum(0) / (covariance.diagonal() + 0.2)))
        covariance -= np.outer(covariance[best], covariance[best]) / (covariance[best, best] + 0.2)
    assert (cover(SPACE, 10, np.random.default_rng(0), candidates=200) == pool[chosen]).all()


def test_fifty_chosen_labels_rank_nasbench101(nasbench101):
    space, scores = nasbench101.space, nasbench101.numbers("test")
    others, taus = space.format(nasbench101.genes[::50]), []
    for seed in range(4):
        archs = archsift.select(space, 50, seed=seed)
        model = archsift.fit(space, archs, scores[nasbench101.rows_of(space.parse(archs))])
        taus.append(stats.kendalltau(model.predict(others), scores[::50]).statistic)
    assert np.mean(taus) > 0.717


def test_a_cell_with_no_path_is_predicted_last(data):
    table = read_results(data / "nasbench201_cifar10.csv.gz", archsift.load_space("nasbench201"))
    archs = archsift.select(table.space, 39)
    scores = table.numbers("valid")[table.rows_of(table.space.parse(archs))]
    predicted = archsift.fit(table.space, archs, scores).predict(table.sheet.column("arch"))
    valid = table.space.is_valid(table.genes)
    assert predicted[~valid].max() < predicted[valid].min()
    assert stats.kendalltau(predicted, table.numbers("test")).statistic > 0.74
