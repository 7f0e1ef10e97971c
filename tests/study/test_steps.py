"""The record holds the steps that were really trained, and no correct script is turned away."""

import os
import signal
import sys
from pathlib import Path

import psutil
import pytest
from scripts import start, wait_until

import archsift
from archsift.study.scheduling.budget import trainings_saved

SPACE = archsift.ChoiceSpace({"x": archsift.Range(0.0, 1.0)})
both_ways = pytest.mark.parametrize("resumable", [False, True])


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(script, *arguments):
    Path("train.py").write_text(f"import os, signal, sys, time\nx = float(sys.argv[1])\n{script}")
    return [sys.executable, "-S", "train.py", "{x}", *arguments]


def study_of(steps, space=SPACE, **settings):
    return archsift.Study(space, steps=steps, metric="s", strategy="random", **settings)


def true_curve(trial):
    return tuple((step, trial.config["x"] + step) for step in range(1, trial.step + 1))


@both_ways
@pytest.mark.parametrize("last", [4, 8, 9])
@pytest.mark.parametrize("is_numbered", [False, True])
def test_a_training_that_ends_itself_is_complete_and_pays_what_it_trained(
    resumable, last, is_numbered
):
    epochs = []

    def train(trial):
        for step in range(trial.step + 1, min(trial.until, last) + 1):
            epochs.append(step)
            trial.report(trial.config["x"] + step, step if is_numbered else None)
        return trial.config["x"] + min(trial.until, last)

    study = study_of(16, resumable=resumable)
    study.optimize(train, budget=4)
    assert {trial.step for trial in study.trials if trial.state == "complete"} == {last}
    assert all(trial.curve == true_curve(trial) for trial in study.trials)
    assert 48 < study.spent * 16 == len(epochs) <= 64


def test_a_choice_of_epochs_is_charged_what_it_trains():
    script = "for e in range(1, int(x) + 1): print(f's={x + e}')\nprint(f'final s={x + e}')"
    study = study_of(40, archsift.ChoiceSpace({"x": [4, 40]}))
    study.enqueue({"x": 40}), study.enqueue({"x": 4})
    study.optimize(command(script), budget=2)
    assert [trial.curve for trial in study.trials] == list(map(true_curve, study.trials))
    assert study.spent * 40 == 44


@both_ways
@pytest.mark.parametrize("offset", [0, 1])
def test_a_training_that_reports_seldom_or_counts_from_zero_has_not_ended_itself(resumable, offset):
    def train(trial):
        for step in range(trial.step + 1, trial.until + 1):
            if offset or step % 3 == 0:
                trial.report(trial.config["x"] + step, step - offset)
        return trial.config["x"] + trial.until

    study = study_of(20, resumable=resumable)
    study.optimize(train, budget=4)
    assert {trial.step for trial in study.trials if trial.state == "complete"} == {20}


def test_a_training_may_pause_at_its_next_validation():
    def train(trial):
        for step in range(trial.step + 2, trial.steps + 1, 2):
            trial.report(trial.config["x"] + step, step)
            if step >= trial.until:
                return

    study = study_of(18, resumable=True)
    study.optimize(train, budget=4)
    assert {trial.state for trial in study.trials} == {"paused", "complete"}
    assert all(trial.curve == true_curve(trial)[1::2] for trial in study.trials)


def test_a_level_score_is_no_fault():
    study = study_of(8, resumable=True)
    study.optimize(
        command("for e in range(*map(int, sys.argv[2:])): print(f's={x}')", "{step}", "{until}"), 4
    )
    assert study.best.step == 8
    assert len(study.trials) > 8


@pytest.mark.parametrize("arguments", [[], ["{until}"]])
def test_a_script_that_ignores_until_cannot_overspend(arguments, caplog):
    script = "import random\nprint(20, file=open('epochs', 'a'))\nprint(f's={x + random.random()}')"
    study = study_of(20, resumable=True)
    study.optimize(command(script, *arguments), budget=5)
    assert sum(map(int, Path("epochs").read_text().split())) == 100 == study.spent * 20
    assert not any(trial.state == "paused" for trial in study.trials)
    assert trainings_saved(study.snapshot()) == 0
    assert "Nothing shows that trial 0 ended at step" in caplog.text


def test_a_score_that_comes_only_at_the_end_stops_no_training():
    def train(trial):
        for _fold in range(3):
            for step in range(1, 7):
                archsift.log(acc=trial.config["x"], step=step)
        archsift.log(s=trial.config["x"])

    study = study_of(6)
    study.optimize(train, budget=10)
    assert [(t.state, t.curve) for t in study.trials] == [
        ("complete", ((6, t.config["x"]),)) for t in study.trials[:10]
    ]


PREEMPTED = """
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
done = int(open(sys.argv[2]).read()) if os.path.exists(sys.argv[2]) else 0
for epoch in range(done + 1, 11):
    print(f"s={x + epoch}")
    open(sys.argv[2], "w").write(str(epoch))
    if epoch == 3:
        open("waiting", "w").write(str(os.getpid()))
        time.sleep(600)
"""


@pytest.mark.parametrize("victims", ["script", "search", "script and search"])
@pytest.mark.parametrize("checkpoint", ["{dir}/ckpt", "ckpt{number}"])
def test_a_script_that_exits_well_on_sigterm_has_its_true_steps(victims, checkpoint, tmp_path):
    Path("s.toml").write_text("[choices]\nx = [0.5]")
    options = "-m archsift search --space s.toml --metric s --steps 10 --budget 1 --out run --"
    line = [sys.executable, *options.split(), *command(PREEMPTED, checkpoint)]
    search = start(line, tmp_path)
    wait_until(lambda: Path("waiting").exists() and Path("waiting").read_text())
    if "script" in victims:
        psutil.Process(search.pid).suspend()  # so that a loaded machine cannot part the two signals
        os.kill(int(Path("waiting").read_text()), signal.SIGTERM)
    if "search" in victims:
        search.terminate()
    psutil.Process(search.pid).resume()
    search.communicate()
    if "search" in victims:
        assert len(archsift.Study.load("run").interrupted) == 1
        start(line, tmp_path).communicate()
    (trial,) = archsift.Study.load("run").trials
    assert (trial.state, trial.step) == ("complete", 10 if "search" in victims else 3)
    assert trial.curve == true_curve(trial)


def test_a_function_that_catches_our_sigterm_is_interrupted():
    def train(trial):
        before = signal.signal(signal.SIGTERM, lambda *_: None)
        trial.report(0.5, 1)
        signal.raise_signal(signal.SIGTERM)
        signal.signal(signal.SIGTERM, before)
        return 0.5

    study = study_of(10)
    with pytest.raises(SystemExit):
        study.optimize(train, budget=3)
    assert (len(study.interrupted), study.best) == (1, None)
