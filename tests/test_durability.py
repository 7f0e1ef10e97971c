import contextlib
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from scripts import events, is_running, search_command, start, wait_until

import archsift


def history(folder):
    return [(t.arch, t.seed, t.state, t.value) for t in archsift.Study.load(folder / "run").trials]


def test_killing_the_search_at_random_moments_loses_and_repeats_nothing(tmp_path, request):
    kills, rng = request.config.getoption("kills"), random.Random(0)
    budget = min(64, 6 + kills)
    command = search_command(tmp_path, f"--budget {budget}", seconds=0.15)
    for _ in range(kills):
        search = start(command, tmp_path)
        if (tmp_path / "run").exists():
            search.stderr.readline()  # "Resuming": the imports are done
        else:
            wait_until((tmp_path / "run").exists)
        time.sleep(rng.uniform(0, 0.45))
        search.kill()
        search.communicate()
        assert search.returncode == -signal.SIGKILL
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert [number for number, _, _ in events(tmp_path, "start")] == list(range(budget))
    assert not any(is_running(pid) for _, pid, _ in events(tmp_path, "start"))
    whole = archsift.Study(archsift.load_space(tmp_path / "space.toml"))
    whole.optimize(lambda t: t.config["width"] - (t.config["depth"] - 5) ** 2, budget)
    assert history(tmp_path) == [(t.arch, t.seed, "complete", t.value) for t in whole.trials]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_trainings_and_they_run_again_for_free(tmp_path, number):
    search = start(search_command(tmp_path, "--budget 3 --workers 2", seconds=600), tmp_path)
    wait_until(lambda: len(events(tmp_path, "start")) == 2)
    search.send_signal(number)
    assert "run the same command to resume" in search.communicate()[1]
    assert search.returncode == 128 + number
    assert not any(is_running(pid) for _, pid, _ in events(tmp_path, "start"))
    assert len(archsift.Study.load(tmp_path / "run").interrupted) == 2
    subprocess.run(search_command(tmp_path, "--budget 3", seconds=0), cwd=tmp_path, check=True)
    assert [state for _, _, state, _ in history(tmp_path)] == ["complete"] * 3


def test_a_training_whose_supervisor_died_too_is_ended_on_resume(tmp_path):
    search = start(search_command(tmp_path, "--budget 1", seconds=600), tmp_path)
    wait_until(lambda: events(tmp_path, "start"))
    training = psutil.Process(events(tmp_path, "start")[0][1])
    search.kill()
    search.communicate()
    training.parent().kill()
    subprocess.run(search_command(tmp_path, "--budget 1", seconds=0), cwd=tmp_path, check=True)
    assert not is_running(training.pid)
    assert history(tmp_path)[0][2] == "complete"


def test_a_full_disk_is_a_clear_error_and_the_study_goes_on_afterwards(tmp_path):
    study = archsift.Study(archsift.ChainSpace(["a" * 99, "b" * 99], 9), path=tmp_path / "run")
    study.optimize(lambda trial: 1.0, budget=2)
    size = (tmp_path / "run" / "study.sqlite").stat().st_size
    command = [sys.executable, "-m", "archsift", "ask", "run", "--budget", "99"]

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    asks = (start(command, tmp_path, preexec_fn=fill_the_disk) for _ in range(20))
    message = next(error for ask in asks if (error := ask.communicate()[1]))
    assert "Check that the disk has room" in message
    assert "Traceback" not in message
    asked = len(history(tmp_path))
    assert study.ask().number == asked


WORKER = """
import archsift
space = archsift.EdgeCellSpace(["none", "a", "b"], zero="none")
study = archsift.Study(space, path="run")
try:
    while True:
        trial = study.ask(budget=80)
        study.tell(trial, trial.arch.count("a"))
except archsift.BudgetSpent:
    pass
"""


def test_eight_processes_share_one_study(tmp_path):
    workers = [start([sys.executable, "-c", WORKER], tmp_path) for _ in range(8)]
    assert [worker.communicate()[1] for worker in workers] == [""] * 8
    study = archsift.Study.load(tmp_path / "run")
    assert len({study.space.key(trial.arch) for trial in study.trials}) == len(study.trials) == 80
    assert all(trial.value == trial.arch.count("a") for trial in study.trials)


def test_a_study_of_format_1_opens_whole_and_goes_on(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "study.sqlite")) as database:
        database.executescript((Path(__file__).parent / "stored" / "format1.sql").read_text())
    study = archsift.Study.load(tmp_path)
    assert [(t.state, t.origin, t.value) for t in study.trials] == [
        ("complete", "added", 0.5),
        ("complete", "enqueued", 0.25),
        ("failed", "proposed", None),
        ("running", "proposed", None),
    ]
    assert study.best.config == {"depth": 4, "lr": 0.001}
    assert study.best.metrics == {"loss": 0.25, "seconds": 12.0}
    assert study.trials[2].reason == "out of memory"
    assert study.ask().arch == "depth=8|lr=0.01"
    assert study.ask().number == 5


def test_a_newer_or_damaged_store_is_refused_untouched(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "study.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(archsift.ArchsiftError, match=r"format 99.*Upgrade"):
        archsift.Study.load(tmp_path)
    (tmp_path / "study.sqlite").write_text("notes " * 100)
    with pytest.raises(archsift.ArchsiftError, match="is an archsift study"):
        archsift.Study.load(tmp_path)
    assert (tmp_path / "study.sqlite").read_text() == "notes " * 100
