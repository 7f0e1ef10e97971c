import contextlib
import itertools
import json
import os
import random
import resource
import signal
import subprocess
import sys
import time

import psutil
import pytest
from scripts import events, is_running, search_command, start, wait_until

import archsift


def history(folder):
    return [(t.arch, t.seed, t.state, t.value) for t in archsift.Study.load(folder / "run").trials]


def supervisors(folder):
    """Between its fork and its exec, a training has its supervisor's command line too."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, ProcessLookupError):
            is_named_so = "archsift.runners.local.supervisor" in " ".join(process.cmdline())
            leads_a_session = os.getsid(process.pid) == process.pid
            if is_named_so and leads_a_session and process.cwd() == str(folder):
                found.append(process)
    return found


def kill_at_random(folder, command, kills, rng):
    """Returns how often a supervisor was killed, and the trainings that were its children."""
    search, killed, orphans = None, 0, set()
    for victim in itertools.islice(itertools.cycle(["search", "supervisor", "terminal"]), kills):
        if search is None:
            is_new = not (folder / "run").exists()
            search = start(command, folder, start_new_session=True)
            # After its first message, such as "Resuming", the imports are done.
            wait_until((folder / "run").exists) if is_new else search.stderr.readline()
        time.sleep(rng.uniform(0, 0.6))
        assert search.poll() is None, search.communicate()
        if victim == "supervisor":
            wait_until(lambda: supervisors(folder))
            with contextlib.suppress(psutil.NoSuchProcess, IndexError):
                supervisor = rng.choice(supervisors(folder))
                supervisor.suspend()
                orphans |= {child.pid for child in supervisor.children()}
                orphans |= {pid for _, pid, _ in events(folder, "start", supervisor.pid)}
                supervisor.kill()
                killed += 1
            continue
        number = signal.SIGKILL if victim == "search" else signal.SIGHUP
        search.stdout.close(), search.stderr.close()
        os.killpg(search.pid, number)
        assert search.wait() == -number
        search = None
    if search:
        search.kill()
        search.communicate()
    return killed, orphans


@pytest.mark.parametrize("workers", [1, 4])
def test_kills_at_random_moments_lose_and_repeat_nothing(tmp_path, request, workers):
    kills, rng = request.config.getoption("kills"), random.Random(workers)
    options = f"--workers {workers} --budget"
    endless = search_command(tmp_path, f"{options} {40 * kills}", seconds=0.15)
    killed, orphans = kill_at_random(tmp_path, endless, kills, rng)
    budget = len(history(tmp_path)) + 2
    last = search_command(tmp_path, f"{options} {budget}", seconds=0.15)
    subprocess.run(last, cwd=tmp_path, check=True, capture_output=True)

    starts = events(tmp_path, "start")
    assert not any(is_running(pid) for _, pid, _ in starts)
    assert [state for _, _, state, _ in history(tmp_path)] == ["complete"] * budget
    # A training runs again only after the death of its own supervisor.
    last_runs = {number: pid for number, pid, _ in starts}
    repeated = {pid for _, pid, _ in starts} - set(last_runs.values())
    assert sorted(last_runs) == list(range(budget))
    assert repeated <= orphans
    print(f"{kills} kills, {killed} of supervisors; {budget} trials, {len(repeated)} trained again")
    if workers == 1:
        whole = archsift.Study(archsift.load_space(tmp_path / "space.toml"))
        whole.optimize(lambda t: t.config["width"] - (t.config["depth"] - 5) ** 2, budget)
        assert history(tmp_path) == [(t.arch, t.seed, "complete", t.value) for t in whole.trials]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGHUP])
def test_a_search_that_dies_while_a_training_starts_does_not_fail_it(tmp_path, number):
    search = start(search_command(tmp_path, "--budget 1", 0.3), tmp_path, start_new_session=True)
    claim = tmp_path / "run" / "trials" / "0" / ".attempt.json"
    while not claim.exists():  # written just before the training's process is forked
        assert search.poll() is None, search.communicate()
        time.sleep(0.0005)
    os.killpg(search.pid, number)
    search.communicate()
    subprocess.run(search_command(tmp_path, "--budget 1", 0.3), cwd=tmp_path, check=True)
    assert [state for _, _, state, _ in history(tmp_path)] == ["complete"]
    assert len(events(tmp_path, "start")) == 1


def test_the_kills_never_take_a_training_that_starts_for_its_supervisor(tmp_path):
    """This training stays as each is for a moment: with the supervisor's name and folder."""
    script = (
        "import time; open('started', 'w'); time.sleep(600)  # archsift.runners.local.supervisor"
    )
    command = search_command(tmp_path, "--budget 1", seconds=0)
    search = start([*command[: command.index("--") + 2], "-c", script], tmp_path)
    try:
        wait_until((tmp_path / "started").exists)
        claim = json.loads((tmp_path / "run" / "trials" / "0" / ".attempt.json").read_text())
        assert [process.pid for process in supervisors(tmp_path)] == [claim["supervisor"][0]]
    finally:
        search.terminate()
        search.communicate()


def test_saved_outcomes_are_adopted_after_the_folder_has_moved(tmp_path):
    (before := tmp_path / "before").mkdir()
    search = start(search_command(before, "--budget 2 --workers 2", seconds=1.5), before)
    wait_until(lambda: len(events(before, "start")) == 2)
    search.kill()
    search.communicate()
    wait_until(lambda: not supervisors(before))
    after = before.rename(tmp_path / "after")
    subprocess.run(search_command(after, "--budget 2", seconds=1.5), cwd=after, check=True)
    assert [state for _, _, state, _ in history(after)] == ["complete"] * 2
    assert len(events(after, "start")) == 2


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
