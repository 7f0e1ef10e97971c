"""Which results count for an architecture, and who wins by them."""

import math

import pytest

import archsift
from archsift.runners import Cause

SPACE = archsift.ChoiceSpace({"n": list(range(6))})


def train(study, n, result):
    """Train architecture `n` once more, so that it gives `result`."""
    study.enqueue({"n": n}, repeat=True)
    study.optimize(lambda trial: result, study.spent + 1, same_task=True)
    return study.trials[-1]


@pytest.fixture
def dethroned():
    """A study whose leader fell at its one confirmation."""
    study = archsift.Study(SPACE, strategy="random")
    for n, score in enumerate([0.9, 0.8, 0.3]):
        train(study, n, score)
    study.optimize(lambda trial: 0.1, budget=4, confirm=1, same_task=True)
    assert study.trials[3].config == {"n": 0}
    return study


def test_the_second_before_the_confirmations_is_a_finalist_without_a_repeat(dethroned):
    assert (dethroned.best.number, dethroned.best.runs) == (1, 1)


def test_a_result_that_comes_after_the_confirmations_can_win(dethroned):
    assert train(dethroned, 4, 0.95) == dethroned.best


@pytest.mark.parametrize(
    ("repeat", "cause", "winner"),
    [({"loss": 1}, Cause.UNREPORTED, 0), (math.nan, Cause.NOT_FINITE, 1)],
)
def test_a_failed_repeat_counts_only_if_the_architecture_may_be_at_fault(repeat, cause, winner):
    study = archsift.Study(SPACE, metric="score")
    train(study, 0, 0.9)
    train(study, 1, 0.8)
    assert train(study, 0, repeat).cause == cause
    assert study.best.number == winner


def test_a_score_that_is_added_for_a_failed_training_can_win():
    study = archsift.Study(SPACE)
    train(study, 1, 0.8)
    train(study, 0, math.nan)
    study.add({"n": 0}, 0.9)
    assert study.best.value == 0.9


def test_a_limit_is_judged_by_the_mean_of_an_architectures_runs():
    study = archsift.Study(SPACE, metric="score", limits=["ms<=5"])
    study.add_all([{"n": 0}] * 2, [{"score": 0.9, "ms": ms} for ms in (9, 3)])
    study.add_all([{"n": 1}] * 2, [{"score": 0.8, "ms": ms} for ms in (2, 6)])
    assert [trial.metrics for trial in study.leaders] == [{"score": 0.8, "ms": 4}]


def test_every_limit_counts_for_the_winner_and_for_the_nearest():
    study = archsift.Study(SPACE, metric="score", limits=["ms<=5", "watts<=5"])
    costs = [(9, 1), (1, 9), (8, 8)]
    for n, (ms, watts) in enumerate(costs):
        study.add({"n": n}, {"score": n, "ms": ms, "watts": watts})
    assert study.best is None
    assert study.nearest.number == 1
    study.add({"n": 3}, {"score": -1, "ms": 5, "watts": 5})
    assert study.best.number == 3


@pytest.mark.parametrize("ms", [math.nan, -math.inf])
def test_a_limited_metric_that_is_not_finite_fails_its_trial(ms):
    study = archsift.Study(SPACE, metric="score", limits=["ms<=5"])
    trial = study.tell(study.ask(), {"score": 0.9, "ms": ms})
    assert (trial.state, trial.cause, study.best) == ("failed", Cause.NOT_FINITE, None)


def test_the_runner_up_is_the_likeliest_to_be_better_and_not_the_second_by_its_mean():
    study = archsift.Study(SPACE)
    for n, runs in enumerate([[0.9, 0.91, 0.89] * 5, [0.89, 0.9, 0.88] * 5, [0.889]]):
        study.add_all([{"n": n}] * len(runs), runs)
    assert [trial.config["n"] for trial in study.leaders] == [0, 1, 2]
    assert study.certainty.runner_up == study.leaders[2].number
