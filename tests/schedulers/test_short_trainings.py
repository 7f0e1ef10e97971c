"""Whole trainings of fewer steps: by `shorten`, and after the steps of a study were raised."""

import dataclasses
import json
import sys
from pathlib import Path

import pytest

import archsift

SPACE = archsift.ChoiceSpace({"x": archsift.Range(0.0, 1.0), "y": archsift.Range(0.0, 1.0)})


def result(config, steps):
    return 1 - (config["x"] - 0.3) ** 2 - (config["y"] - 0.6) ** 2 - 1 / steps


def whole_schedule(trial):
    assert (trial.step, trial.until) == (0, trial.steps)
    return result(trial.config, trial.steps)


def each_step(trial):
    for step in range(trial.step + 1, trial.until + 1):
        trial.report(result(trial.config, step), step)
    return result(trial.config, trial.until)


@pytest.mark.parametrize("train", [whole_schedule, each_step])
@pytest.mark.parametrize("strategy", ["guided", "random", "evolution"])
def test_short_trainings_screen_and_only_a_full_one_wins(train, strategy):
    study = archsift.Study(SPACE, steps=20, shorten=True, strategy=strategy)
    study.optimize(train, budget=8)
    assert {(t.state, t.steps) for t in study.trials} == {("short", 4), ("complete", 20)}
    assert 140 < sum(trial.steps for trial in study.trials) == study.spent * 20 <= 160
    assert all(leader.steps == 20 for leader in study.leaders)
    assert study.best.value == result(study.best.config, 20)
    short = {t.arch: t for t in study.trials if t.state == "short"}
    assert all(t.value is None and t.curve[-1] == (4, result(t.config, 4)) for t in short.values())
    promoted = [trial.arch for trial in study.trials if trial.origin == "promoted"]
    assert len(set(promoted)) == len(promoted) > 0
    assert max(short.values(), key=lambda trial: trial.curve[-1]).arch in promoted


def test_a_short_training_that_scores_higher_does_not_win():
    study = archsift.Study(SPACE, steps=20, shorten=True)
    study.optimize(lambda trial: trial.config["x"] - trial.steps, budget=4)
    assert study.best.value <= -19


def test_a_search_of_short_trainings_resumes_as_it_would_have_gone_on(tmp_path):
    whole = archsift.Study(SPACE, steps=20, shorten=True)
    whole.optimize(whole_schedule, budget=7)
    for _ in whole.trials:
        study = archsift.Study(SPACE, steps=20, shorten=True, path=tmp_path)
        study.optimize(whole_schedule, budget=7, callback=lambda _, study=study: study.stop())
    assert [(t.arch, t.steps) for t in study.trials] == [(t.arch, t.steps) for t in whole.trials]


def test_a_command_need_print_only_its_result(cli):
    Path("s.toml").write_text("[choices]\nx = { low = 0.0, high = 1.0 }")
    script = "import sys; x, n = map(float, sys.argv[1:]); print('acc =', x - 1 / n)"
    search = "search --space s.toml --metric acc --steps 10 --shorten --budget 4 --out run --"
    run = cli(search, sys.executable, "-Sc", script, "{x}", "{steps}")
    study = archsift.Study.load("run")
    assert float(run.rows[0]["acc"]) == pytest.approx(study.best.config["x"] - 0.1)
    short = sum(trial.steps == 2 for trial in study.trials)
    assert json.loads(cli("status run --json").out)["short"] == short > 2
    assert f"Shortening {short} trials saved" in run.err
    Path("all.csv").write_text(cli("trials run").out)
    assert cli("import run all.csv").code == cli("report run").code == 0
    assert len(archsift.Study.load("run").trials) == len(study.trials)
    assert json.loads(cli("ask run --budget 99 --json").out)["steps"] in (2, 10)


def test_a_script_that_ignores_the_length_is_found_out():
    def train(trial):
        for _ in range(20):
            trial.report(trial.config["x"])

    with pytest.raises(archsift.TrialsFailing, match="steps 1 to 4"):
        archsift.Study(SPACE, steps=20, shorten=True).optimize(train, budget=5)


@pytest.mark.parametrize(
    "settings",
    [
        {"shorten": True},
        {"warmup": 2},
        {"steps": 9, "shorten": True, "resumable": True},
        {"steps": 9, "warmup": 10},
    ],
)
def test_settings_that_contradict_each_other_are_refused(settings):
    with pytest.raises(archsift.InputError, match=r"shorten|warmup"):
        archsift.Study(SPACE, **settings)


@pytest.mark.parametrize("way", [{}, {"resumable": True}, {"shorten": True}])
def test_raised_steps_train_the_leaders_first_and_no_old_score_wins(tmp_path, way):
    def train(trial):
        lengths.setdefault(trial.number, set()).add(trial.steps)
        return each_step(trial) - trial.steps  # so that every old score is the higher

    lengths = {}
    study = archsift.Study(SPACE, steps=20, path=tmp_path, **way)
    study.optimize(train, budget=6)
    leaders, count, spent = study.leaders, len(study.trials), study.spent

    study = archsift.Study(SPACE, steps=60, path=tmp_path)
    assert (study.best, study.spent) == (None, pytest.approx(spent / 3))
    assert {trial.state for trial in study.trials} <= {"short", "stopped"}
    assert study.trials[leaders[0].number].curve[-1] == (20, leaders[0].value)

    study = archsift.Study(SPACE, steps=60, path=tmp_path)  # and nothing is queued twice
    study.optimize(train, budget=9)
    first = study.trials[count : count + min(len(leaders), 3)]
    assert [(t.arch, t.step) for t in first] == [(t.arch, 60) for t in leaders[:3]]
    assert sum(trial.origin == "enqueued" for trial in study.trials) == len(first)
    assert all(leader.step == 60 for leader in study.leaders)
    assert all(len(steps) == 1 for steps in lengths.values())  # none went on in a longer schedule
    assert 8 < study.spent <= 9


def test_what_was_added_or_running_before_the_steps_were_raised_is_short(tmp_path):
    study = archsift.Study(SPACE, steps=20, path=tmp_path)
    study.add({"x": 0.1, "y": 0.1}, 0.7)
    trial = study.ask()
    study = archsift.Study.load(tmp_path, steps=60)
    study.tell(trial, 0.9)
    study.amend({0: 0.8})
    assert [(t.state, t.curve) for t in study.trials] == [
        ("short", ((20, 0.8),)),
        ("short", ((20, 0.9),)),
    ]
    assert study.best is None


def test_short_trainings_that_end_themselves_early_are_promoted_too():
    def train(trial):
        return each_step(dataclasses.replace(trial, until=trial.steps * 3 // 5))

    study = archsift.Study(SPACE, steps=50, shorten=True)
    study.optimize(train, budget=5)
    best = max((t for t in study.trials if t.state == "short"), key=lambda t: t.curve[-1])
    assert best.arch in [trial.arch for trial in study.leaders]


def test_a_short_training_outlasts_its_warmup():
    study = archsift.Study(SPACE, steps=20, shorten=True, warmup=4)
    study.optimize(whole_schedule, budget=5)
    assert {trial.steps for trial in study.trials} == {8, 20}


def test_short_trainings_that_all_fail_are_no_outage():
    study = archsift.Study(SPACE, steps=20, shorten=True)
    study.optimize(lambda trial: whole_schedule(trial) / (trial.steps == 20), budget=6)
    assert study.best.steps == 20


def test_steps_that_are_raised_again_put_the_present_leader_first(tmp_path):
    archsift.Study(SPACE, steps=10, path=tmp_path).optimize(each_step, budget=5)
    study = archsift.Study.load(tmp_path, steps=30)
    study.optimize(each_step, budget=3)
    leader = study.best
    assert archsift.Study.load(tmp_path, steps=90).ask().arch == leader.arch


def test_after_a_raise_the_command_line_says_what_is_needed_and_claims_no_saving(cli):
    Path("s.toml").write_text("[choices]\nx = { low = 0.0, high = 1.0 }")
    search, script = (
        "search --space s.toml --metric acc --shorten --out run",
        "echo acc={x} #{steps}",
    )
    assert cli(f"{search} --steps 10 --budget 5 -- sh -c", script).code == 0
    assert "Trial 0 is short, with the score 0.25" in cli("amend run 0 acc=0.25").err
    said = cli(f"{search} --steps 30 --budget 2 -- sh -c", script).err
    assert "so pass --budget 5" in said
    assert "saved" not in said
