"""Which trainings are stopped, taken up again or given up, and what their steps cost."""

import math

import numpy as np
import pytest

import archsift
from archsift.runners import Cause

SPACE = archsift.ChoiceSpace({"x": archsift.Range(0.0, 1.0)})
STEPS = 16


def study_of(space=SPACE, steps=STEPS, **settings):
    return archsift.Study(space, strategy="random", steps=steps, **settings)


def rising(trial):
    """The score rises a little with each step, and ends at x."""
    for step in range(trial.step + 1, trial.until + 1):
        trial.report(score := trial.config["x"] - (STEPS - step) / 1000, step)
    return score


def after_good_results(**settings):
    """A study whose results few architectures can match."""
    study = study_of(**settings)
    for x in (1.0, 0.999, 0.998):
        study.enqueue({"x": x})
    study.optimize(rising, budget=3)
    return study


def first_resumed(study):
    """Pause trials, each with its x as the score, until one is handed out again."""
    while not (trial := study.ask()).step:
        (trial.checkpoint / "weights").touch()
        study.tell(trial, trial.config["x"])
    return trial


def test_a_running_trial_holds_all_its_steps_and_a_failed_one_pays_for_those_it_took():
    study = study_of()
    trial = study.ask()
    trial.report(0.5, 4)
    assert study.spent == 1
    study.tell(trial, failed="out of memory")
    assert study.spent == 4 / STEPS


def test_a_retry_gives_back_only_the_steps_since_the_last_pause():
    study = study_of(resumable=True)
    trial = first_resumed(study)
    study.tell(trial, failed="out of memory")
    study.retry()
    others = sum(other.step for other in study.trials if other.number != trial.number)
    assert study.spent * STEPS == others + trial.step


def test_a_retry_after_a_nan_does_not_find_the_spoiled_checkpoint():
    study = study_of(resumable=True)
    trial = first_resumed(study)
    (trial.dir / "weights.pt").touch()
    study.tell(trial, math.nan)
    study.retry()
    again = study.ask()
    assert (again.number, again.step) == (trial.number, 0)
    assert not (again.dir / "weights.pt").exists()


def test_the_best_score_may_be_an_early_report():
    study = study_of(score="best")
    trial = study.ask()
    trial.report(0.9, 3)
    assert study.tell(trial, 0.7).value == 0.9


def test_the_score_of_an_earlier_pause_does_not_stand_in_for_a_missing_one():
    study = study_of(resumable=True, metric="score")
    trial = first_resumed(study)
    study.retry(trial)  # so that `optimize` takes it up
    study.optimize(lambda trial: {"loss": 1}, budget=9, callback=lambda trial: study.stop())
    assert study.trials[trial.number].cause == Cause.UNREPORTED


def test_a_cost_that_is_measured_before_the_first_pause_counts_at_the_end():
    def train(trial):
        return {"score": rising(trial)} | ({} if trial.step else {"ms": 3})

    study = study_of(resumable=True, metric="score", limits=["ms<=5"])
    study.optimize(train, budget=4)
    resumed = [trial for trial in study.trials[1:] if trial.step == STEPS]
    assert {(trial.state, trial.metrics.get("ms")) for trial in resumed} == {("complete", 3)}


def test_a_training_is_stopped_as_soon_as_it_reports_a_cost_past_the_limit():
    def train(trial):
        for step in range(1, STEPS + 1):
            trial.report(result := {"score": trial.config["x"], "ms": trial.config["x"]}, step)
        return result

    def next_trial(limit):
        study = study_of(metric="score", limits=[limit])
        for x in (0.01, 0.02, 0.03):
            study.enqueue({"x": x})
        study.optimize(train, budget=9, callback=lambda trial: trial.number == 3 and study.stop())
        return study.trials[3].state, study.trials[3].step

    assert next_trial("ms<=1") == ("complete", STEPS)
    assert next_trial("ms<=0.03") == ("stopped", 1)


@pytest.mark.parametrize("more", [1, 4])
def test_a_paused_trial_is_not_taken_up_past_a_new_limit(tmp_path, more):
    study = study_of(resumable=True, path=tmp_path)
    for _ in range(STEPS):
        trial = study.ask()
        study.tell(trial, trial.config["x"])
    study, trained = archsift.Study.load(tmp_path, limits=["x<=0.5"]), []
    study.optimize(lambda t: trained.append(t.config["x"]) or rising(t), int(study.spent) + more)
    assert max(trained) <= 0.5


def test_the_last_steps_are_kept_for_a_leader_that_is_still_running():
    study = study_of(resumable=True)
    leader = first_resumed(study)
    while study.spent % 1:
        study.tell(study.ask(), -1)
    budget = int(study.spent) + 1
    with pytest.raises(archsift.BudgetSpent):
        study.ask(budget)
    study.tell(leader, leader.config["x"])
    last = study.ask(budget)
    assert (last.number, last.until) == (leader.number, STEPS)


@pytest.mark.parametrize(("budget", "state"), [(5, "stopped"), (4, "complete")])
def test_a_training_is_stopped_only_if_that_leaves_room_for_another(budget, state):
    study = after_good_results()
    study.optimize(rising, budget)
    assert study.trials[3].state == state


def test_an_enqueued_architecture_is_never_stopped():
    study = after_good_results()
    study.enqueue({"x": 0.0})
    study.optimize(rising, budget=9, callback=lambda trial: study.stop())
    assert (study.trials[3].state, study.trials[3].value) == ("complete", 0)


def test_in_a_space_that_is_used_up_the_best_stopped_trials_train_again_first():
    study = after_good_results(
        space=archsift.ChoiceSpace({"x": [0.1, 0.3, 0.5, 0.998, 0.999, 1.0]})
    )
    study.optimize(rising, budget=9)
    assert [t.config["x"] for t in study.trials if t.origin == "revived"] == [0.5, 0.3, 0.1]


def test_the_paused_trials_that_are_given_up_are_the_worst():
    study = study_of(steps=50, resumable=True)
    for _ in range(70):
        trial = study.ask()
        study.tell(trial, trial.config["x"])
    stopped, paused = (
        [trial.config["x"] for trial in study.trials if trial.state == state]
        for state in ("stopped", "paused")
    )
    assert max(stopped) < np.median(paused)
