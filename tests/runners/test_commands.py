import json
import os
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import archsift

SPACE = archsift.ChoiceSpace({"depth": list(range(8)), "act": ["relu", "gelu"]})


def run(code, *arguments, space=SPACE, budget=1, **options):
    study = archsift.Study(space, metric="accuracy", strategy="random")
    study.optimize([sys.executable, "-c", code, *arguments], budget, **options)
    return study


def test_a_command_gets_its_values_as_plain_arguments_and_variables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    text = "a b; $(touch hacked) `touch hacked` {seed}"
    code = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]), 'accuracy=1')"
    space = archsift.ChoiceSpace({"my.text": [text]})
    study = run(code, "{my.text}", "{arch}", "{seed}", "{dir}", "{config}", space=space, gpus=[3])
    trial = study.best
    arguments, variables = json.loads(trial.log.read_text().removesuffix("accuracy=1\n"))
    assert arguments[:4] == [text, trial.arch, str(trial.seed), str(trial.dir)]
    assert json.loads(Path(arguments[4]).read_text()) == {"my.text": text}
    assert (variables["ARCHSIFT_MY_TEXT"], variables["CUDA_VISIBLE_DEVICES"]) == (text, "3")
    assert not Path("hacked").exists()


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("print('accuracy=1'); exit(3)", "exited with code 3"),
        ("print('done')", "No number was reported for 'accuracy'"),
        ("print('acuracy=1')", "It gave 'acuracy'"),
        ("print('accuracy=nan')", "accuracy was nan"),
        ("print('accuracy=inf')", "accuracy was inf"),
        ("import os; os.kill(os.getpid(), 9)", "signal 9"),
    ],
)
def test_a_failure_is_recorded_with_its_reason(code, reason):
    study = run(code)
    assert (study.best, study.trials[0].state) == (None, "failed")
    assert reason in study.trials[0].reason


def test_a_broken_script_stops_the_search_and_shows_its_log():
    with pytest.raises(archsift.TrialsFailing, match=r"(?s)first 5 trials.*No module named 'nope'"):
        run("import nope", budget=16)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["python train.py --depth {depth}"], "not an executable"),
        ([sys.executable, "{dept}"], "Did you mean 'depth'"),
    ],
)
def test_a_bad_command_is_refused_before_any_trial(command, message):
    study = archsift.Study(SPACE, metric="accuracy")
    with pytest.raises(archsift.InputError, match=message):
        study.optimize(command, 3)
    assert study.trials == []


def test_a_free_worker_does_not_wait_for_a_slow_one_and_keeps_its_gpu(tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def train(trial):
        import time

        (tmp_path / str(trial.number)).touch()
        while trial.number == 0 and not (tmp_path / "4").exists():
            time.sleep(0.02)
        print("hello from", trial.number)
        return {"pid": os.getpid(), "gpu": int(os.environ["CUDA_VISIBLE_DEVICES"])}

    study = archsift.Study(SPACE)
    study.optimize(train, budget=5, gpus=[5, 7], timeout=60, metric="pid")
    slow, *quick = (trial.metrics["gpu"] for trial in study.trials)
    assert set(quick[:3]) == {5, 7} - {slow}
    assert len({trial.value for trial in study.trials} - {os.getpid()}) == 5
    assert study.trials[3].log.read_text() == "hello from 3\n"


def test_a_function_that_raises_or_crashes_fails_only_its_trial():
    def train(trial):
        return os._exit(9) if trial.number == 1 else np.float32(1 / trial.number)

    study = archsift.Study(SPACE)
    study.optimize(train, budget=3, workers=2)
    assert [trial.value for trial in study.trials] == [None, None, 0.5]
    assert "ZeroDivisionError" in study.trials[0].reason
    assert "Traceback" in study.trials[0].log.read_text()


def test_a_function_that_cannot_be_sent_is_refused():
    lock = threading.Lock()
    with pytest.raises(archsift.InputError, match="cannot be sent"):
        archsift.Study(SPACE).optimize(lambda trial: lock.locked(), budget=3, workers=2)
