"""Which trial starts next, where there are several workers, or little budget or time."""

import threading
import time

import pytest

import archsift
from archsift.runners import Outcome, Runner
from archsift.runners.trainings import Finished
from archsift.search import STRATEGIES

SPACE = archsift.ChoiceSpace({"n": list(range(50))})


class Threads(Runner):
    """Three workers that call a function in this process."""

    workers = 3

    def __init__(self, train):
        self.train = train

    def start(self, assignment):
        return Called(lambda: Outcome({"score": self.train(assignment.trial)}))


class Called(Finished):
    def __init__(self, call):
        self.call = call

    def follow(self, listener):
        return self.call()


@pytest.fixture
def clock(monkeypatch):
    """Time passes only when a training says so."""
    now = [time.time()]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


def test_confirmations_wait_for_the_last_result_of_the_search():
    has_begun_confirming, overlaps = threading.Event(), []

    def train(trial):
        if trial.origin == "confirming":
            has_begun_confirming.set()
        elif trial.number == 3:
            overlaps.append(has_begun_confirming.wait(0.5))
        return trial.number

    study = archsift.Study(SPACE, metric="score", strategy="random")
    study.optimize(Threads(train), budget=5, confirm=1)
    assert (overlaps, study.trials[4].origin) == ([False], "confirming")


def test_confirmations_that_run_at_once_go_to_different_leaders():
    all_running = threading.Barrier(3)

    def train(trial):
        if trial.origin == "confirming":
            all_running.wait(60)
        return trial.number / 100

    study = archsift.Study(SPACE, metric="score", strategy="random")
    study.optimize(Threads(train), budget=7, confirm=3)
    assert [trial.origin for trial in study.trials[4:]] == ["confirming"] * 3
    assert len({trial.arch for trial in study.trials[4:]}) > 1


def test_a_proposal_that_another_process_has_started_meanwhile_is_not_trained_twice(
    tmp_path, monkeypatch
):
    ours, theirs = (archsift.Study(SPACE, path=tmp_path, strategy="random") for _ in range(2))
    propose = STRATEGIES["random"].propose

    def propose_while_they_ask(*arguments):
        monkeypatch.undo()
        theirs.ask()  # with the same seed and history, they come to the same architecture
        return propose(*arguments)

    monkeypatch.setattr(STRATEGIES["random"], "propose", propose_while_they_ask)
    ours.ask()
    assert len({trial.arch for trial in ours.trials}) == 2


def test_a_retried_trial_waits_until_the_budget_has_room_for_it():
    study = archsift.Study(SPACE)
    study.tell(study.ask(), failed="out of memory")
    study.tell(study.ask(), 0.5)
    study.retry()
    with pytest.raises(archsift.BudgetSpent):
        study.ask(budget=1)
    assert study.ask(budget=2).number == 0


def test_time_is_kept_for_the_confirmations(clock):
    def train(trial):
        clock[0] += 100
        return trial.config["n"]

    study = archsift.Study(SPACE, strategy="random")
    study.optimize(train, max_time=1050, confirm=3)
    assert [trial.origin for trial in study.trials] == ["proposed"] * 7 + ["confirming"] * 3


def test_a_leader_that_is_too_slow_to_end_in_time_is_left_paused(clock):
    def train(trial):
        clock[0] += (100 if trial.number == 0 else 10) * (trial.until - trial.step)
        (trial.checkpoint / "weights").touch()
        return float(trial.number == 0)

    study = archsift.Study(SPACE, strategy="random", steps=16, resumable=True)
    study.optimize(train, max_time=900)
    assert study.trials[0].state == "paused"
    assert study.best is not None
    assert not study.interrupted
