"""A score belongs to the code and the files that gave it."""

import functools
import subprocess
import sys
from pathlib import Path

import pytest

import archsift

SPACE = archsift.ChoiceSpace({"x": archsift.Range(0.0, 1.0), "model": ["a", "b"]})
SCRIPT = (
    "import sys\nfor name in sys.argv[2:]: print(sys.argv[1], file=open(name, 'a'))\nprint('s=1')"
)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def search(train, budget, **options):
    study = archsift.Study(SPACE, path="run", metric="s", strategy="random")
    study.optimize(train, budget, **options)
    return study


@pytest.mark.parametrize(
    ("argument", "file"),
    [
        *((name, name) for name in ("c.json", "c.ini", "metrics.yaml", "data.csv")),
        ("--out=results.csv", "results.csv"),
        ("data", "data/train.csv"),
        ("{model}.yaml", "b.yaml"),
    ],
)
def test_an_edit_of_a_file_that_a_command_is_given_is_refused(argument, file):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text("1")
    command = [sys.executable, "-S", "-c", "print('s=1')", "{arch}", argument]
    search(command, 1)
    Path(file).write_text("1")
    search(command, 2)
    Path(file).write_text("2")
    with pytest.raises(archsift.InputError, match=f"{file} changed.*--same-task"):
        search(command, 3)
    search(command, 3, same_task=True)
    assert search(command, 4).spent == 4


@pytest.mark.parametrize("workers", [1, 2])
def test_what_the_trainings_write_is_no_change(workers):
    Path("old.yaml").write_text("from an earlier run")
    command = [sys.executable, "-S", "-c", SCRIPT, "{arch}", "old.yaml", "new.yaml"]
    for budget in (1, 5):
        search(command, budget, workers=workers)
    Path("old.yaml").write_text("tidied"), Path("new.yaml").write_text("tidied")
    assert search(command, 6, workers=workers).spent == 6


@pytest.mark.parametrize("during", [0, 2])
def test_an_edit_during_a_training_stops_the_search_and_lets_no_later_score_compete(during):
    Path("c.json").write_text("1")
    editor = functools.partial(Path("c" + ".json").write_text, "2")

    def train(trial):
        score = float(Path("c.json").read_text())
        if trial.number == during:
            editor()
        return score

    with pytest.raises(archsift.InputError, match=r"c\.json changed"):
        search(train, 9)
    assert [t.value for t in archsift.Study.load("run").leaders] == [1] * (during + 1)


PROGRAM = """
import sys, archsift, helpers
EPOCHS = 3
CONFIG = {"lr": 0.1}
calls = []

class Model:
    def score(self):
        return 1

def beside(x):
    return x + 2

def train(trial, scale=5):
    calls.append(trial.number)
    size = len(open("data.csv").read())
    return beside(EPOCHS) + CONFIG["lr"] + Model().score() + helpers.bonus() + size * scale

def unused():
    return 7

space = archsift.ChoiceSpace({"x": archsift.Range(0.0, 1.0)})
study = archsift.Study(space, path="run", strategy="random")
study.optimize(lambda trial: train(trial) + 8, budget=1)
"""


def test_a_function_counts_with_all_that_it_uses_and_nothing_else():
    def run(file="search.py", old="", new=""):
        files = {"search.py": PROGRAM, "helpers.py": "def bonus(): return 4", "data.csv": "1"}
        for name, text in files.items():
            Path(name).write_text(text.replace(old, new) if name == file else text)
        return subprocess.run([sys.executable, "-B", "search.py"], capture_output=True, text=True)

    assert run().returncode == 0
    harmless = [("budget=1", "budget=2"), ("return 7", "return 9"), ("=5):", '=5):\n    "Train."')]
    for old, new in harmless:
        assert (ended := run("search.py", old, new)).returncode == 0, ended.stderr
    for old in ("= 3", "0.1}", "return 1", "x + 2", "scale=5", "+ 8"):
        assert (
            "same_task=True"
            in run("search.py", old, old[:-1] + "6" + old[-1].strip("0123456789")).stderr
        ), old
    assert "helpers.py changed" in run("helpers.py", "4", "5").stderr
    assert "data.csv changed" in run("data.csv", "1", "2").stderr


def test_a_function_of_a_notebook_counts_with_its_constants():
    cell = {}
    exec("EPOCHS = 3\ndef train(trial): return EPOCHS", cell)
    search(cell["train"], 1), search(cell["train"], 2)
    cell["EPOCHS"] = 4
    with pytest.raises(archsift.InputError, match="the training function"):
        search(cell["train"], 3)
