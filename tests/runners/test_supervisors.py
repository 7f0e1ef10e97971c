"""The processes behind a training, and the files that they leave for the next search."""

import contextlib
import json
import math
import os
import pickle
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from scripts import is_running, wait_until
from test_runners import GATED, SPACE, assign, command, finish, scratch, starts  # noqa: F401

import archsift
from archsift.runners import Cause, Outcome
from archsift.runners.factory import runner_for
from archsift.runners.local.attempt_files import AttemptFolder
from archsift.runners.local.fork_server import ForkServer, socket_pair


def server_of(training_pid):
    return psutil.Process(training_pid).parent().parent()


def kill(process):
    process.kill()
    wait_until(lambda: not is_running(process.pid))


def test_supervisors_come_from_one_server_and_do_not_depend_on_it():
    runner = command(GATED, workers=3)
    trainings = [runner.start(assign(folder=f"run/{n}")) for n in range(2)]
    (server,) = set(map(server_of, starts(2)))
    kill(server)
    trainings.append(runner.start(assign(folder="run/2")))
    starts(3)
    Path("go").touch()
    assert [finish(training)[1] for training in trainings] == [[1, 2]] * 3


def test_a_training_is_ended_when_its_supervisor_and_the_server_are_killed():
    training = runner_for(["env", "-i", sys.executable, "-c", GATED], SPACE).start(assign())
    (pid,) = starts(1)
    wait_until(lambda: json.loads(Path("run/0/.attempt.json").read_text())["training"])
    kill(server_of(pid))
    psutil.Process(pid).parent().kill()
    assert finish(training)[0].cause is Cause.LOST
    assert not is_running(pid)


def test_a_closed_runner_leaves_no_process_and_serves_again():
    runner = command(GATED)
    training = runner.start(assign())
    server = server_of(starts(1)[0])
    Path("go").touch()
    finish(training)
    assert server.children() == []
    runner.close()
    assert not server.is_running()
    assert finish(runner.start(assign("b")))[1] == [1, 2]


def test_each_training_gets_the_folder_and_the_variables_of_its_own_start(monkeypatch):
    runner = runner_for(["sh", "-c", 'echo score=$SCORE size=$(ls | wc -l | tr -d " ")'], SPACE)
    for score in (1, 2):
        monkeypatch.setenv("SCORE", str(score))
        Path(f"{score}").mkdir()
        with contextlib.chdir(f"{score}"):
            for extra in range(1, score):
                Path(f"{extra}.txt").touch()
            assert finish(runner.start(assign()))[0].metrics == {"score": score, "size": score}


def test_what_a_training_leaves_running_is_ended_though_it_went_well():
    script = "(env -i sleep 600 >/dev/null 2>&1 & echo $! >> starts); echo score=1"
    assert finish(runner_for(["sh", "-c", script], SPACE).start(assign()))[0].cause is None
    assert not is_running(starts(1)[0])


def test_a_default_timeout_of_sockets_changes_nothing():
    socket.setdefaulttimeout(1e-6)
    try:
        assert finish(command("print('score=1')").start(assign()))[1] == [1]
    finally:
        socket.setdefaulttimeout(None)


@pytest.mark.parametrize("sent", [0, 1, 5000])
def test_a_supervisor_with_half_an_order_leaves_quietly(sent):
    server, folder, (ours, theirs) = ForkServer(), AttemptFolder.at(Path("run")), socket_pair()
    with ours, contextlib.closing(server), contextlib.closing(folder):
        with theirs:
            pid = server.fork(theirs, folder.descriptors)
        ours.sendall(pickle.dumps(b"x" * 10_000)[:sent])
        ours.shutdown(socket.SHUT_WR)
        assert (ours.recv(1), server.reap(pid)) == (b"", 0)


def test_a_supervisor_that_cannot_start_or_write_stops_the_search(monkeypatch):
    Path("run/0/log.txt").mkdir(parents=True)
    with pytest.raises(archsift.ArchsiftError, match=r"cut short: .*directory.*log\.txt"):
        finish(command(GATED).start(assign()))
    Path("psutil.py").write_text("raise ImportError('it is broken')")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()), prepend=os.pathsep)
    with pytest.raises(archsift.ArchsiftError, match="it is broken"):
        finish(command(GATED).start(assign(folder="run/1")))


def test_a_suspended_search_does_not_hold_up_a_training_that_reports_much():
    train = "import os, signal, sys\nos.kill(int(sys.argv[1]), signal.SIGSTOP)\n"
    train += "for i in range(10_000): print('score=%d' % i)"
    code = (
        f"import sys; sys.path[:0] = {sys.path}; from test_runners import *\n"
        f"print(len(finish(command({train!r}, str(os.getpid())).start(assign()))[1]))"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as search:
        try:
            wait_until(Path("run/0/outcome.json").exists)
        finally:
            search.send_signal(signal.SIGCONT)
        assert search.communicate()[0] == b"10000\n"


def test_a_saved_outcome_keeps_numbers_that_are_not_finite_and_text_that_is_not_unicode():
    def train(trial):
        archsift.log(score=math.inf, loss=math.nan)
        raise ValueError(os.fsdecode(b"\xff"))

    finish(runner_for(train, SPACE, 2).start(assign()))
    outcome, scores = finish(command("print('score=9')").start(assign()))
    assert (outcome.message, scores) == ("ValueError: \udcff", [math.inf])
    assert math.isnan(outcome.metrics["loss"])


@pytest.mark.parametrize("damage", [{"metrics": {"score": "1"}}, {"metrics": []}, {"cause": 3}])
def test_a_saved_outcome_of_the_wrong_types_is_trained_again(damage):
    finish(command("print('score=1')").start(assign()))
    file = Path("run/0/outcome.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | damage))
    assert finish(command("print('score=9')").start(assign()))[0] == Outcome({"score": 9})


@pytest.mark.parametrize(
    "code", ["import archsift; archsift.log(a=1)", "import archsift.runners.function.call"]
)
def test_a_trainings_own_process_imports_no_library_for_us(code):
    heavy = {"numpy", "msgspec", "psutil"}
    check = f"{code}; import sys; sys.exit(bool({heavy} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_windows_is_refused_processes_and_resumes_a_study_that_had_them(monkeypatch):
    study = archsift.Study(SPACE, path="study", metric="score")
    study.optimize(["sh", "-c", "exit {depth}"], 1)
    monkeypatch.setattr("archsift.runners.local.attempt_files.HAS_SUPERVISORS", False)
    for module in ("fcntl", "ray"):
        monkeypatch.setitem(sys.modules, module, None)
    for options in ({"workers": 2}, {"ray": "auto"}):
        with pytest.raises(archsift.InputError, match="On Windows, use WSL"):
            study.optimize(lambda trial: 1, 1, **options)
    study.retry([0])
    study.optimize(lambda trial: 1, 1, same_task=True)
    assert [trial.state for trial in study.trials] == ["complete"]
