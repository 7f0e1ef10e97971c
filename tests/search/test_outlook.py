"""Who competes with whom for further steps."""

import numpy as np
import pytest

import archsift
from archsift.search import History
from archsift.study.scheduling.stopping import Curves, Outlook

SPACE = archsift.ChoiceSpace({"x": archsift.Range(0.0, 1.0)})
RUNGS = np.array([1, 2, 4, 8, 16])
BEST_THREE = np.arange(12) < 3


def flat_curves(losses, rungs_reached):
    is_reached = np.arange(len(RUNGS)) < np.reshape(rungs_reached, (-1, 1))
    return np.where(is_reached, np.reshape(losses, (-1, 1)), np.nan)


def history_of(curves, xs=None, costs=(), excesses=(), ruled_out=False, failed=False):
    """`costs` are a second objective, and `excesses` those over one limit."""
    count = len(curves)
    return History(
        SPACE.parse([{"x": x} for x in xs or [0.5] * count]),
        np.column_stack([curves[:, -1], np.reshape(costs, (count, -1))]),
        np.reshape(excesses, (count, -1)).astype(float),
        ruled_out=np.broadcast_to(ruled_out, count),
        failed=np.broadcast_to(failed, count),
        taken=set(),
        added=0,
        planned=100,
    )


def outlook_on(curves, is_given_up=False, **fields):
    seen_at = np.zeros_like(curves)
    return Outlook(SPACE, history_of(curves, **fields), Curves(RUNGS, curves, seen_at, is_given_up))


@pytest.mark.parametrize(
    ("finished", "own", "goes_on"),
    [
        ({}, {}, False),
        ({"excesses": BEST_THREE - 0.5}, {"excesses": [-0.5]}, True),
        ({"costs": 1 + BEST_THREE}, {"costs": [1]}, True),
    ],
    ids=["beaten", "the better break a limit", "the better cost more"],
)
def test_late_in_a_training_a_good_place_is_not_enough_without_a_chance_to_win(
    finished, own, goes_on
):
    outlook, fourth = outlook_on(flat_curves(range(12), 5), **finished), flat_curves(2.5, 4)
    assert outlook.goes_on(history_of(fourth, **own), fourth[0]) == goes_on


@pytest.mark.parametrize(
    ("fields", "paused", "resumed"),
    [
        ({}, range(12), [0, 1, 2, 3]),
        ({"is_given_up": BEST_THREE}, range(3, 12), [3, 4, 5, 6]),
        ({"ruled_out": BEST_THREE}, range(3, 12), [3, 4, 5]),
        ({"excesses": BEST_THREE - 0.5}, range(12), [3, 4, 5, 6]),
        ({"costs": [2] * 11 + [1]}, range(12), [0, 11, 1, 2]),
    ],
    ids=["plain", "given up", "ruled out", "past a limit", "the worst is the cheapest"],
)
def test_the_best_third_of_a_rung_goes_on(fields, paused, resumed):
    outlook = outlook_on(flat_curves(range(12), 1), **fields)
    assert outlook.to_resume(np.array(paused)).tolist() == resumed


def test_a_trial_like_those_that_broke_off_is_expected_to_end_badly():
    xs = [0.1, 0.15, 0.2, 0.8, 0.85, 0.9, 0.15, 0.85]
    curves = flat_curves([2, 3, 9, 1, 2, 3, 2.1, 2], [5, 5, 5, 2, 2, 2, 2, 2])
    outlook = outlook_on(curves, xs=xs, failed=np.isin(range(8), [3, 4, 5]))
    assert outlook.best_first(np.array([6, 7])).tolist() == [6, 7]
