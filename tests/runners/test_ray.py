import dataclasses
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import types
from pathlib import Path
from unittest import mock

import psutil
import pytest
from scripts import events, is_running, search_command, start, wait_until

import archsift
from archsift.runners import Assignment, Cause, Trial
from archsift.runners.factory import runner_for
from archsift.runners.ray import parcels
from archsift.runners.trial import Outcome

LOOPBACK = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Without this, Ray swaps 127.0.0.1 for the machine's outward address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}

# That setting also keeps a second node from joining, so this lets it, on the same address.
RAY_ON_LOOPBACK = """
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.node_ip_address_from_perspective = lambda *_: "127.0.0.1"
main()
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def kill_node(node):
    for process in [*psutil.Process(node.pid).children(recursive=True), psutil.Process(node.pid)]:
        if is_running(process.pid):
            process.kill()
    node.wait()


@pytest.fixture
def cluster(monkeypatch, tmp_path):
    """A head and a second node, each with one CPU."""
    for name, value in LOOPBACK.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    port, nodes = free_port(), []
    # A package that a test puts in this folder hides the installed one from the nodes.
    (tmp_path / "shadow").mkdir()
    environment = os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONPATH": str(tmp_path / "shadow")}
    environment.pop("OMP_NUM_THREADS")
    ray = [sys.executable, "-c", RAY_ON_LOOPBACK, "start", "--block", "--num-cpus=1"]
    ray += [
        "--node-ip-address=127.0.0.1",
        "--disable-usage-stats",
        "--object-store-memory=80000000",
    ]
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        head = ["--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={folder}"]
        try:
            for role in (head, [f"--address=127.0.0.1:{port}"]):
                nodes.append(start([*ray, *role], folder, env=environment))
                assert any("Ray runtime started" in line for line in nodes[-1].stdout), nodes[
                    -1
                ].stderr.read()
            yield f"127.0.0.1:{port}", nodes[1]
        finally:
            for node in nodes:
                if node.poll() is None:
                    kill_node(node)


def test_a_search_survives_the_death_of_a_node_and_brings_its_logs_back(cluster, tmp_path):
    address, node = cluster
    search = start(search_command(tmp_path, f"--budget 4 --ray {address}", seconds=2), tmp_path)

    def on_the_node():
        assert search.poll() is None, search.communicate()
        own = {process.pid for process in psutil.Process(node.pid).children(recursive=True)}
        return [number for number, pid, _ in events(tmp_path, "start") if pid in own]

    wait_until(on_the_node)
    (lost,) = on_the_node()
    kill_node(node)
    _, messages = search.communicate(timeout=150)
    assert search.returncode == 0, messages
    trials = archsift.Study.load(tmp_path / "run").trials
    assert [trial.log.read_text() for trial in trials] == [f"accuracy={t.value}\n" for t in trials]
    assert sorted(number for number, _, _ in events(tmp_path, "start")) == sorted(
        [0, 1, 2, 3, lost]
    )


SPACE = archsift.ChoiceSpace({"n": [1, 2]})
TRAINING = """
import os, signal, sys, time
def save(*_):
    sys.exit(open(sys.argv[1] + "/checkpoint", "w").write("saved") and 0)
signal.signal(signal.SIGTERM, save)
print("score=1 pid=%d threads=%s" % (os.getpid(), os.environ["OMP_NUM_THREADS"]))
while not os.path.exists("go"):
    time.sleep(0.02)
"""
DRIVER = """
import sys
sys.path[:0] = sys.argv[1], f"{sys.argv[1]}/.."
import test_ray
getattr(test_ray, sys.argv[2])(sys.argv[3])
"""


def assign(number):
    return Assignment(Trial(number, "n=1", {"n": 1}, 0, Path(str(number))), SPACE, "a", "score")


def runner_on(address, **options):
    command = [sys.executable, "-c", TRAINING, "{dir}", "{n}"]
    return runner_for(command, SPACE, ray=address, **options)


def drive(steps, address, folder):
    """Connects from a process of its own, since Ray takes over the one that it is started in."""
    arguments = [sys.executable, "-c", DRIVER, str(Path(__file__).parent), steps.__name__, address]
    return subprocess.run(arguments, cwd=folder, capture_output=True, text=True, timeout=240)


PAUSING = """
import os, shutil, sys, time, archsift
os.chdir(sys.argv[1])
step, until = map(int, sys.argv[2:4])
total = int(open(f"state-{step}/total").read()) if step else 0
for done in range(step + 1, until + 1):
    total += done
    archsift.log(score=total if done < 4 else float("nan"), step=done)
time.sleep(600 * (until == 5))
shutil.rmtree(f"state-{step}", ignore_errors=True)
os.mkdir(f"state-{until}")
with open(f"state-{until}/total", "w") as file:
    file.write(str(total))
    file.truncate(int(sys.argv[4]) or None)
"""


def pause_resume_and_stop(address):
    def run(step, until, size=0):
        command = [sys.executable, "-c", PAUSING, "{dir}", "{step}", "{until}", size, "{n}"]
        trial = dataclasses.replace(assign(9).trial, step=step, until=until, steps=5)
        runner = runner_for(command, SPACE, ray=address)
        training = runner.start(Assignment(trial, SPACE, f"{step}-{size}", "score"))

        def listen(news):
            curve.extend((report.step, str(report.metrics["score"])) for report in news)
            if curve[-1][0] == 5:
                training.stop()

        return training.follow(listen)

    curve = []
    assert run(0, 1).cause is run(1, 3).cause is None
    assert [folder.name for folder in Path("9").glob("state*")] == ["state-3"]
    assert run(3, 5).cause is Cause.INTERRUPTED
    assert curve == [(1, "1.0"), (2, "3.0"), (3, "6.0"), (4, "nan"), (5, "nan")]

    too_large = run(3, 4, size=parcels.MAX_BYTES + 1)
    assert too_large.cause is Cause.EXCEPTION
    kept = Path(re.search(r"kept in [^:]+:(\S+)\. ", too_large.message)[1])
    shutil.move(kept / "state-4", "9")
    shutil.rmtree(kept)
    assert "over the limit of 256 MiB. They are kept in 9." in run(4, 5).message
    shutil.rmtree("9")


def stop_lose_and_finish(address):
    pause_resume_and_stop(address)  # here, since a cluster and a driver are slow to start
    runner, reports = runner_on(address), []
    training = runner.start(assign(0))
    outcome = training.follow(lambda news: (reports.extend(news), training.stop()))
    assert (outcome.cause, reports[0].metrics["threads"]) == (Cause.INTERRUPTED, 1)
    assert Path("0/checkpoint").read_text() == "saved"

    queued = runner_on(archsift.Ray(address, cpus=64), workers=1).start(assign(1))
    queued.stop()
    assert queued.follow(print).cause is Cause.INTERRUPTED

    def kill_the_worker(news):
        reports.extend(news)
        parents = psutil.Process(int(news[0].metrics["pid"])).parents()
        next(parent for parent in parents if parent.cmdline()[0].startswith("ray::")).kill()

    assert runner.start(assign(0)).follow(kill_the_worker).cause is Cause.LOST
    wait_until(lambda: not is_running(int(reports[-1].metrics["pid"])))

    Path("go").touch()
    first, replayed = runner.start(assign(0)).follow(print), []
    assert runner.start(assign(0)).follow(replayed.extend) == first
    assert [report.metrics for report in replayed] == [first.metrics]
    assert Path("0/log.txt").read_text().count("score=1") == 2
    Path("go").unlink()

    def die(news):
        print(int(news[0].metrics["pid"]), flush=True)
        os._exit(0)

    runner.start(assign(2)).follow(die)


def test_a_training_reports_pauses_stops_is_lost_and_ends_with_the_search(cluster, tmp_path):
    ended = drive(stop_lose_and_finish, cluster[0], tmp_path)
    assert ended.returncode == 0, ended.stderr
    wait_until(lambda: not is_running(int(ended.stdout.split()[-1])), 30)


def train_once(address):
    runner_on(address).start(assign(0)).follow(print)


def test_a_node_without_archsift_is_a_clear_error(cluster, tmp_path):
    (tmp_path / "shadow" / "archsift.py").write_text("raise ModuleNotFoundError('no archsift')")
    assert "archsift on every node?" in drive(train_once, cluster[0], tmp_path).stderr


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("OutOfMemoryError", ["full"], Cause.MEMORY),
        ("WorkerCrashedError", [], Cause.LOST),
        ("NodeDiedError", ["gone"], Cause.LOST),
    ],
)
def test_what_befalls_one_worker_is_its_trials_outcome(
    name, arguments, cause, monkeypatch, tmp_path
):
    from ray import exceptions

    ray = mock.MagicMock(exceptions=exceptions, nodes=list)
    ray.get.side_effect = getattr(exceptions, name)(*arguments)
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.chdir(tmp_path)
    assert runner_on("auto", workers=1).start(assign(0)).follow(print).cause is cause


@pytest.mark.parametrize(("until", "cause"), [(1, Cause.LOST), (2, None)])
def test_a_pause_whose_files_are_lost_runs_again_and_an_end_counts(
    until, cause, monkeypatch, tmp_path
):
    from ray import exceptions

    ray = mock.MagicMock(exceptions=exceptions, nodes=list)
    ray.get.side_effect = [None, None, ([], Outcome({"score": 1})), exceptions.NodeDiedError("")]
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.chdir(tmp_path)
    trial = dataclasses.replace(assign(0).trial, until=until, steps=2)
    training = runner_on("auto", workers=1).start(Assignment(trial, SPACE, "a", "score"))
    assert training.follow(print).cause is cause


def test_a_client_address_without_the_client_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", types.SimpleNamespace(is_initialized=lambda: False))
    monkeypatch.setitem(sys.modules, "grpc", None)
    with pytest.raises(archsift.ArchsiftError, match=r"ray\[client\].*pip install"):
        runner_on("ray://127.0.0.1:10001")
