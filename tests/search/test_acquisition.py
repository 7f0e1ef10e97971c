"""What the guided search makes of each kind of trial in its history."""

import dataclasses

import numpy as np
import pytest

import archsift
from archsift.search import History
from archsift.search.acquisition import Acquisition
from archsift.search.beliefs import Beliefs, lowest_and_spread
from archsift.search.refinement import refined
from archsift.surrogates import encoder_for

SPACE = archsift.ChoiceSpace({"x": archsift.Range(0.0, 1.0)})
ENCODER = encoder_for(SPACE)
XS = np.linspace(0.1, 0.9, 9)


def genes_at(xs):
    return SPACE.parse([{"x": float(x)} for x in xs])


def history_of(xs, *objectives, **fields):
    nobody = np.zeros(len(xs), bool)
    plain = History(
        genes_at(xs),
        np.column_stack(objectives),
        excesses=np.empty((len(xs), 0)),
        ruled_out=nobody,
        failed=nobody,
        taken=set(),
        added=0,
        planned=100,
    )
    return dataclasses.replace(plain, **fields)


def merits(history, xs):
    """These are logarithms: a difference of 1 is a factor of e."""
    return Acquisition(Beliefs(ENCODER), history)(ENCODER(genes_at(xs)), float)


def belief(history, xs):
    model, _ = Beliefs(ENCODER).about_objective(0, ENCODER(history.genes), history)
    return model.predict(ENCODER(genes_at(xs)).astype(float))


def test_a_running_trial_takes_the_doubt_from_its_place_and_leaves_the_mean():
    xs, losses = [0.0, 0.1, 0.2, 0.3], [1.0, 3.0, 2.0, 4.0]
    mean, variance = belief(history_of(xs, losses), [0.9])
    new_mean, new_variance = belief(history_of([*xs, 0.9], [*losses, np.nan]), [0.9])
    assert new_mean == pytest.approx(mean, abs=1e-4)
    assert new_variance < variance / 2


def test_the_twin_of_a_paused_trial_is_worth_next_to_nothing():
    barely_a_forecast = np.where(XS == 0.5, 1.001, 1)
    finished = history_of(XS, np.abs(XS - 0.5))
    paused = dataclasses.replace(finished, noisiness=barely_a_forecast)
    twin, distant = merits(paused, [0.501, 0.7]) - merits(finished, [0.501, 0.7])
    assert twin < -5
    assert distant == pytest.approx(0, abs=0.1)


def test_an_uncertain_forecast_teaches_less_than_a_result():
    is_odd_one = XS == 0.5
    measured = history_of(XS, np.where(is_odd_one, 0, XS + 1))
    forecast = dataclasses.replace(measured, noisiness=np.where(is_odd_one, 100.0, 1))
    assert belief(forecast, [0.5])[0] < belief(measured, [0.5])[0] - 0.3


@pytest.mark.parametrize("objectives", [1, 2])
def test_results_that_are_ruled_out_set_no_bar_for_the_others(objectives):
    allowed = history_of(XS, *[XS] * objectives)
    best_ruled_out = dataclasses.replace(allowed, ruled_out=XS < 0.65)
    assert merits(best_ruled_out, [0.55]) > merits(allowed, [0.55]) + 1


def test_until_a_result_meets_a_measured_limit_only_the_limit_counts():
    rising, falling = (history_of(XS, losses, excesses=XS[:, None]) for losses in (XS, -XS))
    assert merits(falling, XS) == pytest.approx(merits(rising, XS))
    assert merits(falling, XS).argmax() == 0


def test_failures_before_the_script_first_worked_are_not_blamed_on_their_architectures():
    losses = np.where(XS < 0.55, np.nan, XS)
    at_the_start = history_of(XS, losses, failed=np.isnan(losses))
    after_results = history_of(XS[::-1], losses[::-1], failed=np.isnan(losses[::-1]))
    assert merits(at_the_start, [0.25]) > merits(after_results, [0.25]) + 5


def test_a_training_that_would_miss_the_deadline_is_worth_next_to_nothing():
    unhurried = history_of(XS, -XS, seconds=1000**XS, seconds_left=1e6)
    hurried = dataclasses.replace(unhurried, seconds_left=30)
    quick, slow = merits(hurried, [0.15, 0.85]) - merits(unhurried, [0.15, 0.85])
    assert quick == pytest.approx(0, abs=0.1)
    assert slow < -5


def test_refinement_moves_a_real_to_the_peak_of_the_acquisition():
    history, grid = history_of(XS, (XS - 0.43) ** 2), np.linspace(0.3, 0.6, 601)
    finer = refined(genes_at([0.35]), ENCODER, Acquisition(Beliefs(ENCODER), history))
    peak = grid[merits(history, grid).argmax()]
    assert SPACE.configs(finer)[0]["x"] == pytest.approx(peak, abs=0.002)


def test_of_too_many_results_the_best_are_all_kept_and_the_others_are_thinned():
    losses = np.r_[np.nan, np.arange(101.0)[::-1]]
    assert losses[lowest_and_spread(losses, 10)].tolist() == [0, 1, 2, 3, 4, 5, 28, 52, 76, 100]
