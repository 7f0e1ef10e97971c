"""What every scheduler must do, on observations that are made by hand or at random."""

import dataclasses

import numpy as np
import pytest

import archsift
from archsift.schedulers import AuditedHalving, Mode, Observations
from archsift.search import History

SCHEDULERS = [AuditedHalving]
SPACE = archsift.ChoiceSpace({"x": archsift.Range(0.0, 1.0)})
RUNGS = np.array([1, 2, 4, 8, 16])
BEST_THREE = np.arange(12) < 3


@pytest.fixture(params=SCHEDULERS)
def scheduler(request):
    return request.param


@dataclasses.dataclass
class Left:
    steps: float

    def fits(self, steps, row=None):
        return steps <= self.steps

    def leaves_room(self, steps, leaders):
        return steps + RUNGS[-1] <= self.steps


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


def observed(curves, is_given_up=False, is_audit=False, **fields):
    history, never = history_of(curves, **fields), np.zeros(len(curves), bool)
    return Observations(
        SPACE,
        history,
        RUNGS,
        curves,
        seen_at=np.zeros_like(curves),
        steps=RUNGS[(~np.isnan(curves)).sum(1) - 1],
        is_audit=never | is_audit,
        is_running=never,
        can_go_on=np.isnan(curves[:, -1]) & ~history.failed & ~(never | is_given_up),
        is_given_up=never | is_given_up,
    )


@pytest.mark.parametrize("mode", Mode)
@pytest.mark.parametrize("seed", range(15))
def test_a_move_is_possible_and_fits_the_budget(scheduler, mode, seed):
    rng = np.random.default_rng(seed)
    count, left = rng.integers(1, 30), Left(rng.integers(0, 60))
    curves = flat_curves(rng.random(count), rng.integers(1, 6, count)) + rng.random((count, 5))
    flags = {name: rng.random(count) < 0.2 for name in ("ruled_out", "is_audit")}
    seen = observed(curves, xs=rng.random(count).round(3).tolist(), **flags)
    move = scheduler(seen, mode).next_move(left)
    assert move is not None or left.steps < RUNGS[-1]
    if move is None:
        return
    assert move.until in RUNGS
    assert (move.row is None) != (move.history is None)
    done = seen.steps[move.row] if move.row is not None and mode is Mode.PAUSE else 0
    assert 0 < move.until - done <= left.steps
    if move.row is not None:
        assert mode is not Mode.STOP
        assert seen.can_go_on[move.row]
        assert not seen.history.ruled_out[move.row]


def test_with_nothing_to_go_by_a_training_goes_on(scheduler):
    unknown, poor = np.full((1, 5), np.nan), flat_curves(99, 2)
    assert scheduler(observed(unknown), Mode.STOP).goes_on(history_of(poor), poor[0])


@pytest.mark.parametrize(
    ("finished", "fourth", "goes_on"),
    [
        ({}, {}, False),
        ({"excesses": BEST_THREE - 0.5}, {"excesses": [-0.5]}, True),
        ({"costs": 1 + BEST_THREE}, {"costs": [1]}, True),
    ],
    ids=["beaten", "the better break a limit", "the better cost more"],
)
def test_late_in_a_training_a_good_place_is_not_enough_without_a_chance_to_win(
    scheduler, finished, fourth, goes_on
):
    judge, curve = (
        scheduler(observed(flat_curves(range(12), 5), **finished), Mode.STOP),
        flat_curves(2.5, 4),
    )
    assert judge.goes_on(history_of(curve, **fourth), curve[0]) == goes_on


@pytest.mark.parametrize(
    ("fields", "first"),
    [
        ({}, 0),
        ({"is_given_up": BEST_THREE}, 3),
        ({"ruled_out": BEST_THREE}, 3),
        ({"excesses": BEST_THREE - 0.5}, 3),
    ],
    ids=["plain", "given up", "ruled out", "past a limit"],
)
def test_the_best_trial_that_may_win_goes_on_first(scheduler, fields, first):
    move = scheduler(observed(flat_curves(range(12), 1), **fields), Mode.PAUSE).next_move(Left(20))
    assert move.row == first


def test_the_cheapest_trial_keeps_a_place_however_poor(scheduler):
    seen = observed(flat_curves(range(12), 1), costs=[2] * 11 + [1])
    assert scheduler(seen, Mode.PAUSE).best_first(np.arange(12))[:3].tolist() == [0, 11, 1]


def test_a_trial_like_those_that_broke_off_is_expected_to_end_badly(scheduler):
    xs = [0.1, 0.15, 0.2, 0.8, 0.85, 0.9, 0.15, 0.85]
    curves = flat_curves([2, 3, 9, 1, 2, 3, 2.1, 2], [5, 5, 5, 2, 2, 2, 2, 2])
    seen = observed(curves, xs=xs, failed=np.isin(range(8), [3, 4, 5]))
    assert scheduler(seen, Mode.PAUSE).best_first(np.array([6, 7])).tolist() == [6, 7]


@pytest.mark.parametrize("mode", Mode)
@pytest.mark.parametrize("misleads", [False, True])
def test_it_trains_in_full_where_early_steps_have_misled(scheduler, mode, misleads):
    curves = flat_curves(range(8), 5)
    curves[:, :-1] *= -1 if misleads else 1
    move = scheduler(observed(curves, is_audit=np.arange(8) < 3), mode).next_move(Left(99))
    assert move.is_audit == misleads


def test_it_keeps_buying_evidence_however_well_early_steps_have_ranked(scheduler):
    curves = np.vstack([flat_curves(range(20), 5), flat_curves(30, 1)])
    move = scheduler(observed(curves), Mode.PAUSE).next_move(Left(99))
    assert (move.is_audit, move.until) == (True, 16)
    assert move.history.complete.tolist() == [True] * 20
