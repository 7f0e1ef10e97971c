import csv
import functools
import http.server
import io
import itertools
import math
import os
import threading
from dataclasses import dataclass
from pathlib import Path

# Two test processes share the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest

import archsift
from archsift.cli import main
from archsift.tables import read_results

DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=6, help="how often to kill the search")


@pytest.fixture(autouse=True)
def start_ups_are_free(request, monkeypatch):
    """On a loaded machine they would change what is trained. A simulated clock tests them."""
    if "clock" not in request.fixturenames:
        monkeypatch.setattr("archsift.study.scheduling.budget._NOTICEABLE_SECONDS", math.inf)


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("the benchmark tables are not in ../shared/data")
    return DATA


@pytest.fixture(scope="session")
def nasbench101(data):
    return read_results(data / "nasbench101.csv.gz", archsift.load_space("nasbench101"))


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.code == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out)))


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs the command line in a scratch folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(words, *more):
        arguments = [str(word) for word in itertools.chain(words.split(), more)]
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        return Run(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder, and its address on loopback. Downloads go to a scratch cache."""
    folder = tmp_path / "served"
    folder.mkdir()
    monkeypatch.setenv("ARCHSIFT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
