"""In whole searches, a callback's score is that of the weights that the training ends with."""

import json
import sys

import final_weights
import pytest
from final_weights import STEPS, TRAININGS

import archsift

# Lightning advises on workers and loggers.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def function(name):
    def train(trial):
        final_weights.train(name, trial.seed, trial.dir, trial.checkpoint, trial.step, trial.until)

    return train


def search(name, train, folder, budget, **options):
    """Checks each trial against what it measured itself. Gives each trial's number of calls."""
    space, metric = archsift.BitSpace(4), TRAININGS[name][1]
    study = archsift.Study(space, "minimize", 0, folder, metric=metric, steps=STEPS, **options)
    study.optimize(train, budget=budget)
    assert study.best.step == STEPS
    calls = []
    for trial in study.trials:
        lines = (trial.dir / "truth.jsonl").read_text().splitlines()
        steps_done, loss = json.loads(lines[-1])
        assert trial.state in ("complete", "paused", "stopped")
        assert trial.step == trial.curve[-1][0] == steps_done
        score = trial.value if trial.state == "complete" else trial.metrics[metric]
        assert score == pytest.approx(loss, rel=1e-5)
        calls.append(len(lines))
    return calls


@pytest.mark.parametrize("name", TRAININGS)
def test_a_training_that_runs_through(name, tmp_path):
    assert search(name, function(name), tmp_path, budget=1) == [1]


@pytest.mark.parametrize("name", TRAININGS)
def test_a_function_that_pauses(name, tmp_path):
    assert max(search(name, function(name), tmp_path, budget=3, resumable=True)) > 1


def test_a_command_that_pauses(tmp_path):
    name = "huggingface_restoring"
    command = [sys.executable, final_weights.__file__, name]
    assert max(search(name, command, tmp_path, budget=2, resumable=True)) > 1
