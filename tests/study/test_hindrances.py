"""Viewers of the database, trainings that hang, and timings that vary."""

import contextlib
import random
import sqlite3
import sys
import threading
from pathlib import Path

import pytest
from scripts import is_running, wait_until

import archsift
from archsift.runners.local import processes

SPACE = archsift.ChoiceSpace({"x": archsift.Range(0.0, 1.0)})
HANGING = (
    "import os, sys, time; open(sys.argv[1] + '/pid', 'w').write(str(os.getpid())); time.sleep(600)"
)


def test_a_search_says_that_it_waits_for_a_viewer_and_readers_go_on(tmp_path, caplog):
    study = archsift.Study(SPACE, path=tmp_path)
    search = threading.Thread(target=study.optimize, args=(lambda trial: 1, 2))
    with contextlib.closing(sqlite3.connect(tmp_path / "study.sqlite")) as viewer:
        viewer.execute("BEGIN").execute("SELECT * FROM events").fetchall()
        search.start()
        wait_until(lambda: "If it is a viewer, close it" in caplog.text)
        assert archsift.Study.load(tmp_path).trials == []
    search.join()
    assert study.spent == 2


def test_a_viewer_may_switch_the_database_to_wal(tmp_path):
    archsift.Study(SPACE, path=tmp_path)
    with contextlib.closing(sqlite3.connect(tmp_path / "study.sqlite")) as viewer:
        viewer.execute("PRAGMA journal_mode = WAL")
        viewer.execute("BEGIN").execute("SELECT * FROM events").fetchall()
        for budget in (20, 22):
            archsift.Study.load(tmp_path, strategy="random").optimize(lambda trial: 1, budget)
    assert archsift.Study.load(tmp_path).spent == 22


def test_forgetting_a_trial_that_hangs_ends_it(tmp_path):
    study, pid = archsift.Study(SPACE, path=tmp_path), tmp_path / "trials/0/pid"
    command = [sys.executable, "-S", "-c", HANGING, "{dir}", "{x}"]
    search = threading.Thread(target=study.optimize, args=(command, 1))
    search.start()
    wait_until(lambda: pid.exists() and pid.read_text())
    archsift.Study.load(tmp_path).forget(0)
    search.join()
    assert not is_running(int(pid.read_text()))
    assert [trial.state for trial in study.trials] == ["forgotten"]


def test_a_training_that_ignores_sigterm_is_killed_at_the_deadline():
    """It counts the tenths of a second that it lives after the signal."""
    script = """
import signal, sys, time
def linger(*_):
    while True:
        print(end=".", file=open(sys.argv[1] + "/tenths", "a"))
        time.sleep(0.1)
signal.signal(signal.SIGTERM, linger)
time.sleep(600)
"""
    study = archsift.Study(SPACE)
    study.optimize([sys.executable, "-S", "-c", script, "{dir}", "{x}"], max_time=3)
    (trial,) = study.interrupted
    tenths = Path(trial.dir, "tenths")
    assert not tenths.exists() or len(tenths.read_text()) < 8 * processes.GRACE_SECONDS


def test_spare_gpus_are_divided_among_the_workers():
    script = "import os; print('s=' + os.environ['CUDA_VISIBLE_DEVICES'].replace(',', ''))"
    study = archsift.Study(SPACE, metric="s")
    study.optimize([sys.executable, "-S", "-c", script, "{x}"], 2, workers=2, gpus=[1, 2, 3, 4])
    assert {trial.value for trial in study.trials} <= {12, 34}


def limited_search(seed, noise):
    def train(trial):
        x = trial.config["x"]
        return {"s": x, "ms": (5 + 25 * x) * random.Random(trial.seed).gauss(1, noise)}

    study = archsift.Study(SPACE, seed=seed, metric="s", limits=["ms <= 18"])
    study.optimize(train, budget=40)
    assert study.spent == 40
    return study


def test_winners_meet_a_noisy_limit_in_truth_and_lie_near_it():
    times = sorted(5 + 25 * limited_search(seed, 0.07).best.config["x"] for seed in range(10))
    assert 15 < times[1] <= times[-2] <= 18


def test_a_metric_that_does_not_vary_is_measured_again_only_once():
    study = limited_search(0, 0)
    assert [trial.origin for trial in study.trials].count("remeasuring") == 1
    assert study.best.metrics["ms"] == pytest.approx(18, abs=0.2)
