import os
import secrets
import socket
import sys
import tempfile

import psutil
import pytest
from scripts import events, is_running, search_command, start, wait_until

import archsift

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
def cluster(monkeypatch):
    """A head and a second node, each with one CPU."""
    for name, value in LOOPBACK.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    port, nodes = free_port(), []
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
                nodes.append(
                    start([*ray, *role], folder, env=os.environ | {"PYTHONUNBUFFERED": "1"})
                )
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
