"""Where confirmations go, and what is said of the winner."""

import collections
import json
import math

import confirming
import numpy as np
import pytest

import archsift
from archsift.search.best_arm import Contest, field


def confirmed(runs, confirm, **settings):
    """A study in which architecture n gives `runs[n]` in turn, and then the last again."""
    space = archsift.ChoiceSpace({"n": list(range(len(runs)))})
    study, done = archsift.Study(space, strategy="random", **settings), collections.Counter()
    for n in range(len(runs)):
        study.enqueue({"n": n})

    def train(trial):
        n = trial.config["n"]
        done[n] += 1
        return runs[n][min(done[n], len(runs[n])) - 1]

    study.optimize(train, len(runs) + confirm, confirm=confirm)
    return study


def repeats(study):
    return [trial.config["n"] for trial in study.trials if trial.origin == "confirming"]


def test_repeats_go_to_close_rivals_and_not_to_the_beaten():
    close = [[0.902, 0.898, 0.901, 0.899, 0.9], [0.901, 0.9, 0.899, 0.902, 0.9]]
    study = confirmed([*close, [0.8], [0.7], [0.6]], 8)
    assert set(repeats(study)) == {0, 1}
    assert study.certainty.is_tie
    assert 0.3 < study.certainty.chance < 0.8


def test_repeats_reach_past_leaders_that_were_lucky():
    lucky = [[0.95, 0.88, 0.89], [0.94, 0.87, 0.88], [0.935, 0.89, 0.88]]
    study = confirmed([*lucky, [0.93, 0.935, 0.925, 0.93], [0.5]], 6)
    assert study.best.config == {"n": 3}


@pytest.mark.parametrize(("sign", "direction"), [(1, "maximize"), (-1, "minimize")])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_clear_lead_is_told_in_the_scores_unit(sign, direction, unit):
    runs = sign * unit * np.array([[90, 91, 89], [80, 81, 79], [50, 50, 50]])
    study = archsift.Study(archsift.ChoiceSpace({"n": [0, 1, 2]}), direction)
    study.add_all([{"n": n} for n in range(3) for _ in range(3)], runs.ravel().tolist())
    sure = study.certainty
    assert (sure.best, sure.runner_up, sure.runs, sure.contenders) == (0, 3, 3, 3)
    assert sure.chance > 0.95
    assert not sure.is_tie
    assert sure.lead == pytest.approx(10 * unit)
    assert 0.5 * unit < sure.noise < 2 * unit


@pytest.mark.parametrize(("second", "chance"), [(0.8999, 1), (0.9, 0.5)])
def test_without_noise_the_scores_are_the_truth(second, chance):
    study = confirmed([[0.9], [second], [0.5]], 4)
    sure = study.certainty
    assert repeats(study) == [0, 1, 0, 1]
    assert (sure.chance, sure.noise, sure.is_tie) == (chance, 0, chance < 1)


def test_nothing_is_claimed_without_repeats_or_without_a_rival():
    assert archsift.Study(archsift.ChoiceSpace({"n": [0, 1]})).certainty is None
    assert confirmed([[0.9], [0.5]], 0).certainty is None
    assert confirmed([[0.9, 0.8], [math.nan]], 2).certainty is None


def test_a_leader_that_fails_or_breaks_a_limit_stops_contending():
    def result(score, ms=1):
        return {"score": score, "ms": ms}

    runs = [[result(0.95), math.nan], [result(0.94), result(0.94, 99)]]
    runs += [[result(0.9), result(0.91)], [result(0.89), result(0.9)]]
    study = confirmed(runs, 6, metric="score", limits=["ms<=5"])
    assert repeats(study).count(0) == repeats(study).count(1) == 1
    assert (study.certainty.best, study.certainty.contenders) == (2, 2)


@pytest.mark.parametrize("diverged", [1e3, 1e300])
def test_one_diverged_run_does_not_blur_the_other_leaders(diverged):
    contest = Contest([[0.10, 0.11, 0.09, 0.10], [0.20, 0.21, 0.19], [0.15, diverged]])
    assert contest.chances()[1][1] > 0.95
    assert contest.noises[0] < 0.05


def test_runs_under_way_send_the_next_elsewhere():
    contest, awaited = Contest([[0.1], [0.11], [0.12], [0.13], [0.9]]), [0] * 5
    for _ in range(6):
        awaited[contest.most_telling(awaited)] += 1
    assert min(awaited[:3]) > 0
    assert awaited[-1] == 0


def test_the_benchmark_replays_what_a_study_does():
    _, draws = confirming.made_up(1, np.random.default_rng(0))
    study = confirmed(draws.tolist(), confirming.CONFIRMATIONS[0], direction="minimize")
    winner, chance, contenders = next(confirming.by_contest(draws))
    sure = study.certainty
    assert (study.best.number, sure.best, sure.contenders) == (winner, winner, len(contenders))
    assert sure.chance == pytest.approx(chance)


def test_stated_chances_come_true_about_as_often():
    rng, claims = np.random.default_rng(0), []
    for noise in [0.1, 0.3, 1, 3] * 50:
        truths, draws = confirming.made_up(noise, rng)
        winner, chance, contenders = next(confirming.by_contest(draws))
        claims.append((chance, truths[winner] == truths[contenders].min()))
    stated, right = np.transpose(claims)
    for part in (stated < 0.5, stated >= 0.5):
        assert right[part].mean() == pytest.approx(stated[part].mean(), abs=0.15)
    assert right[stated > 0.9].mean() > 0.9


@pytest.mark.parametrize(
    ("scores", "words"),
    [
        ([[0.9], [0.8]], "Trial 0 leads on a single run"),
        ([[0.9, 0.906], [0.904, 0.898]], "(2 runs) is tied with trial 2 in score: their means"),
        ([[0.9, 0.901, 0.9], [0.8, 0.801]], "best of 2 leaders is over 90%"),
        ([[0.9, 0.9], [0.8]], "leads trial 2 in score, and every repeat"),
    ],
)
def test_status_says_how_sure_the_winner_is(scores, words, cli):
    study = archsift.Study(archsift.ChoiceSpace({"n": [0, 1]}), path="run")
    for n, own in enumerate(scores):
        study.add_all([{"n": n}] * len(own), own)
    assert words in cli("status run").err
    sure = study.certainty
    assert json.loads(cli("status run --json").out)["certainty"] == (sure and vars(sure))


def test_a_search_ends_by_saying_how_sure_the_winner_is(cli, tmp_path):
    (tmp_path / "s.toml").write_text("[choices]\nn = [1, 2, 3]")
    search, train = "search --space s.toml --out run --metric acc", ["--", "echo", "acc=0.{n}"]
    assert "leads on a single run" in cli(f"{search} --budget 3", *train).err
    run = cli(f"{search} --budget 5 --confirm 2 --json", *train)
    assert "every repeat of a leader gave the very same score" in run.err
    assert json.loads(run.out)[0]["certainty"]["chance"] == 1


def test_a_leader_that_has_fallen_to_the_last_place_stays_in_the_field():
    steady, fallen = [[loss] for loss in range(1, 30)], [0, 99]
    assert field([*steady, fallen]) == [*range(10), 29]
