"""archsift deletes or overwrites only what it owns, and no training finds a wrong checkpoint."""

import contextlib
import json
import random
import sys
from pathlib import Path

import pytest

import archsift

SPACE = archsift.ChoiceSpace({"x": archsift.Range(0.0, 1.0)})
FILES = ("preds.npy", "plot.pdf", "last.ckpt", "config.json", "outcome.json")
WRITING = f"""
import json, pathlib, sys
x, folder = json.load(open(sys.argv[1]))["x"], pathlib.Path(sys.argv[2])
for name in {FILES}:
    (folder / name).write_text("x" * 100_000)
for step in range(int(sys.argv[3]) + 1, int(sys.argv[4]) + 1):
    print(f"accuracy={{x + step / 100}}")
"""


def test_a_trainings_files_stay_until_they_are_cleaned_on_request(cli):
    Path("s.toml").write_text("[choices]\nx = { low = 0.0, high = 1.0 }")
    Path("train.py").write_text(WRITING)
    search = "search --space s.toml --metric accuracy --steps 4 --resumable --budget 3 --out run --"
    train = f"{sys.executable} -S train.py {{config}} {{dir}} {{step}} {{until}}"
    assert cli(f"{search} {train}").code == 0
    study = archsift.Study.load("run")
    paused = next(trial for trial in study.trials if trial.state == "paused")
    assert all((t.dir / name).stat().st_size == 100_000 for t in study.trials for name in FILES)
    assert "needs its files" in cli(f"clean run {paused.number}").err

    assert "Freed" in cli(f"clean run {study.best.number}").err
    assert sorted(file.name for file in study.best.dir.glob("[!.]*")) == ["log.txt"]
    assert (paused.dir / "last.ckpt").exists()


def test_status_says_what_stopped_trials_take_and_clean_frees_it(cli):
    def train(trial):
        (trial.dir / "model.pt").write_bytes(bytes(1000))
        for step in range(1, 9):
            trial.report(trial.config["x"] + step / 100, step)

    study = archsift.Study(SPACE, steps=8, path="run", metric="score", strategy="random")
    study.optimize(train, budget=5)
    stopped = [trial for trial in study.trials if trial.state == "stopped"]
    assert json.loads(cli("status run --json").out)["freeable_bytes"] == 1000 * len(stopped) > 0
    assert "archsift clean run" in cli("status run").err
    assert len(cli("clean run --dry-run").out.split()) == len(stopped)
    assert all((trial.dir / "model.pt").exists() for trial in study.trials)
    cli("clean run")
    assert {t.state for t in study.trials if (t.dir / "model.pt").exists()} == {"complete"}


def test_a_folder_with_the_users_own_trials_is_refused(tmp_path):
    (recording := tmp_path / "trials/2/recording.edf").parent.mkdir(parents=True)
    recording.write_text("data")
    with pytest.raises(archsift.InputError, match="holds trials"):
        archsift.Study(SPACE, path=tmp_path)
    assert recording.read_text() == "data"


def test_a_new_study_does_not_find_the_files_of_a_deleted_one(tmp_path):
    def train(trial):
        found = [*trial.dir.iterdir(), *trial.checkpoint.iterdir()]
        (trial.dir / "ckpt").touch(), (trial.checkpoint / "ckpt").touch()
        return len(found)

    for _ in range(2):
        study = archsift.Study(SPACE, path=tmp_path)
        study.optimize(train, budget=2)
        assert [trial.value for trial in study.trials] == [0, 0]
        (tmp_path / "study.sqlite").unlink()
    assert len(list(tmp_path.rglob("ckpt"))) == 8


def test_an_export_leaves_the_users_model_beside_it_alone(cli):
    archsift.Study(SPACE, path="run").optimize(lambda trial: 1, budget=1)
    cli("export run --out out")
    Path("out/model.py").write_text("mine")
    assert cli("export run --out out").code == 0
    assert Path("out/model.py").read_text() == "mine"


class Counting:
    """A training whose checkpoint counts its epochs. It is interrupted or fails at random."""

    def __init__(self, place, seed, risk):
        self.place, self.rng, self.risk = place, random.Random(seed), risk

    def mishap(self):
        if self.rng.random() < self.risk:
            raise self.rng.choice([KeyboardInterrupt, KeyboardInterrupt, RuntimeError])

    def __call__(self, trial):
        file = self.place(trial)
        epochs = int(file.read_text()) if trial.step else 0
        for _ in range(trial.step, trial.until):
            self.mishap()
            file.write_text(str(epochs := epochs + 1))
            self.mishap()
            trial.report(epochs + trial.config["x"])
        self.mishap()
        return epochs + trial.config["x"]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("where", ["checkpoint", "dir", "elsewhere"])
def test_no_interruption_makes_a_training_go_on_from_another_step(tmp_path, where, seed):
    def place(trial):
        return getattr(trial, where, tmp_path) / f"{trial.number}.ckpt"

    train = Counting(place, seed, risk=0.04)
    while True:
        study = archsift.Study(
            SPACE, steps=8, resumable=True, strategy="random", path=tmp_path / "a"
        )
        study.retry()
        with contextlib.suppress(KeyboardInterrupt, archsift.TrialsFailing):
            study.optimize(train, budget=5)
            if not study.retry():
                break
    assert study.best.step == 8
    assert study.spent * 8 == sum(trial.step for trial in study.trials) <= 40
    for trial in study.trials:
        assert trial.curve == tuple((n, n + trial.config["x"]) for n in range(1, trial.step + 1))
        assert (
            trial.state == "waiting"
            or not trial.step
            or place(trial).read_text() == str(trial.step)
        )


def test_a_call_that_fails_leaves_the_checkpoint_as_it_was_at_the_pause():
    study = archsift.Study(SPACE, steps=8, resumable=True)
    while not (trial := study.ask()).step:
        assert not any(trial.checkpoint.iterdir())
        (trial.checkpoint / "weights").write_text("at the pause")
        study.tell(trial, trial.config["x"])
    (trial.checkpoint / "weights").write_text("later")
    (trial.checkpoint / "more").touch()
    study.tell(trial, failed="out of memory")
    assert [file.read_text() for file in trial.checkpoint.iterdir()] == ["at the pause"]
