"""The progress bar on a pseudo-terminal, read through a terminal emulator."""

import contextlib
import os
import pty
import select
import signal
import subprocess
import sys
import termios

import pyte
import pytest
from scripts import search_command, wait_until

ROWS, COLUMNS = 12, 70
PRELUDE = """
import logging, os, subprocess, sys, time, archsift
study = archsift.Study(archsift.ChoiceSpace({"depth": list(range(9))}), strategy="random")
def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.02)
"""
SECOND_WAITS = "study.optimize(lambda t: (t.number and wait_for('go')) or 0.5, budget=2)"


class Terminal:
    def __init__(self, command, folder, term="xterm", **streams):
        self.ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (ROWS, COLUMNS))
        self.screen, self.raw = pyte.HistoryScreen(COLUMNS, ROWS, history=1000), b""
        self._stream = pyte.ByteStream(self.screen)
        streams = {"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs} | streams
        environment = os.environ | {"TERM": term, "PYTHONIOENCODING": "utf-8"}
        self.process = subprocess.Popen(command, cwd=folder, env=environment, **streams)
        os.close(theirs)

    def read(self):
        """Takes in what has been written. True once every writer has gone."""
        while select.select([self.ours], [], [], 0)[0]:
            chunk = b""
            with contextlib.suppress(OSError):
                chunk = os.read(self.ours, 65536)
            if not chunk:
                return True
            self.raw += chunk
            self._stream.feed(chunk)
        return False

    @property
    def lines(self):
        above = ["".join(row[x].data for x in range(COLUMNS)) for row in self.screen.history.top]
        return [line.rstrip() for line in [*above, *self.screen.display] if line.strip()]

    def wait_for(self, text):
        wait_until(lambda: self.read() or any(text in line for line in self.lines))
        assert any(text in line for line in self.lines), self.lines

    def finish(self):
        wait_until(self.read)
        self.process.wait()
        assert self.screen.margins in (None, (0, self.screen.lines - 1))
        assert not self.screen.cursor.hidden
        return self.lines


@pytest.fixture
def terminal(tmp_path):
    started = []

    def start(code, **options):
        command = [sys.executable, "-c", PRELUDE + code] if isinstance(code, str) else code
        started.append(Terminal(command, tmp_path, **options))
        return started[-1]

    yield start
    for own in started:
        own.process.kill()
        own.process.wait()
        os.close(own.ours)


def test_whatever_a_training_writes_stays_whole_above_the_bar(terminal, tmp_path):
    shown = terminal("""
from tqdm import tqdm
logging.basicConfig(format="%(message)s")
def train(trial):
    n = trial.number
    for epoch in tqdm(range(2), bar_format=f"tqdm {n}: {{n}}/{{total}}", mininterval=0):
        if (n, epoch) == (3, 1):
            wait_for("go")
    print("print", n, end="", flush=True)
    if n == 4:
        wait_for("on")
    print(" ended")
    logging.warning(f"logging {n}")
    os.write(1, b"native %d\\n" % n)
    subprocess.run(["echo", "child", str(n)])
    return n / 10
study.optimize(train, budget=5)
""")
    shown.wait_for("Running 3")
    shown.wait_for("tqdm 3: 1/2")
    assert "3 of 5 trained" in shown.lines[-3]
    assert shown.lines[-2].startswith("Best: value 0.2 (trial 2)")
    (tmp_path / "go").touch()
    shown.wait_for("Running 4")
    (tmp_path / "on").touch()
    *printed, bar, best = shown.finish()
    forms = ["tqdm {}: 2/2", "print {} ended", "logging {}", "native {}", "child {}"]
    assert printed == [form.format(n) for n in range(5) for form in forms]
    assert bar.startswith("█" * 20 + " 5 of 5 trained, done in")
    assert best.startswith("Best: value 0.4 (trial 4)")


def test_redirected_output_gets_the_prints_and_no_bar(terminal, tmp_path):
    with (tmp_path / "out").open("w") as out:
        shown = terminal("study.optimize(lambda t: print(t.number) or 1, budget=2)", stdout=out)
    assert "2 of 2 trained" in shown.finish()[0]
    assert (tmp_path / "out").read_text() == "0\n1\n"


@pytest.mark.parametrize(
    ("before", "arguments", "options"),
    [
        ("", "progress=False", {}),
        ("", "", {"stderr": subprocess.PIPE}),
        ("", "", {"term": "dumb"}),
        ("logging.getLogger('archsift').setLevel(logging.ERROR)", "", {}),
    ],
)
def test_no_bar_shows_where_none_is_wanted(terminal, before, arguments, options):
    shown = terminal(f"{before}\nstudy.optimize(lambda t: 1, budget=2, {arguments})", **options)
    shown.finish()
    assert (shown.process.returncode, shown.raw) == (0, b"")
    assert not shown.process.communicate()[1]


def test_an_interrupt_leaves_the_bar_once_and_the_search_can_go_on(terminal):
    shown = terminal(f"""
try:
    {SECOND_WAITS}
except KeyboardInterrupt:
    study.optimize(lambda t: 0.7, budget=2)
""")
    shown.wait_for("Running 1")
    shown.process.send_signal(signal.SIGINT)
    stopped, _, done, best = shown.finish()
    assert "1 of 2 trained, stopped after" in stopped
    assert "2 of 2 trained, done in" in done
    assert "0.7" in best


def test_a_killed_search_gives_the_terminal_its_rows_back(terminal):
    shown = terminal(SECOND_WAITS)
    shown.wait_for("Running 1")
    shown.process.kill()
    assert shown.finish() == []


def test_a_search_within_a_search_draws_nothing_and_names_stay_text(terminal):
    shown = terminal("""
def train(trial):
    archsift.Study(study.space).optimize(lambda t: 1, budget=1)
    print("unfinished", end="", flush=True)
    return 1
study.optimize(train, budget=1, metric="a\\x1b[2J[b]")
""")
    printed, _, best = shown.finish()
    assert printed == "unfinished"
    assert best.startswith("Best: a [2J[b] 1")


def test_the_command_shows_the_same_bar_below_its_lines(terminal, tmp_path):
    shown = terminal(search_command(tmp_path, "--budget 2 --workers 2", seconds=0))
    lines = shown.finish()
    assert b"0 of 2 trained" in shown.raw
    assert sorted(line[:7] for line in lines[:2]) == ["Trial 0", "Trial 1"]
    assert "2 of 2 trained, done in" in lines[2]


def test_a_live_display_such_as_the_benchmarks_keeps_the_terminal_to_itself(terminal):
    shown = terminal("""
from rich.live import Live
with Live("theirs"):
    study.optimize(lambda t: 1, budget=2)
""")
    assert shown.finish() == ["theirs"]
