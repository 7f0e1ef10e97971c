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

ROWS, COLUMNS = 12, 80
PRELUDE = """
import logging, os, subprocess, sys, time, archsift
study = archsift.Study(archsift.ChoiceSpace({"depth": list(range(9))}), strategy="random")
def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.02)
"""
SECOND_WAITS = "study.optimize(lambda t: (t.number and wait_for('go')) or 0.5, budget=2)"


class Terminal:
    def __init__(self, command, folder, term="xterm", encoding="utf-8", **streams):
        self.ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (ROWS, COLUMNS))
        self.screen, self.raw = pyte.HistoryScreen(COLUMNS, ROWS, history=1000), b""
        self._stream = pyte.ByteStream(self.screen)
        streams = {"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs} | streams
        environment = os.environ | {"TERM": term, "PYTHONIOENCODING": encoding}
        environment |= {"COLUMNS": str(COLUMNS), "LINES": str(ROWS)}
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
    for shown in started:
        shown.process.kill()
        shown.process.wait()
        os.close(shown.ours)


def is_bar(line):
    return line.startswith(("█", "░"))


def test_what_a_training_prints_stays_whole_above_the_bar(terminal, tmp_path):
    shown = terminal("""
logging.basicConfig(format="%(message)s")
def train(trial):
    n = trial.number
    print(f"[/b] print [red]{n}", end="", flush=True)
    print(" ended")
    logging.warning(f"logging {n}")
    if n == 3:
        wait_for("go")
    return n / 10
study.optimize(train, budget=5)
""")
    shown.wait_for("best 0.2")
    assert "3 of 5 trained" in shown.lines[-1]
    (tmp_path / "go").touch()
    *printed, bar, best = shown.finish()
    forms = ["[/b] print [red]{} ended", "logging {}"]
    assert [line for line in printed if not is_bar(line)] == [
        form.format(n) for n in range(5) for form in forms
    ]
    assert bar.startswith("█" * 20 + " 5 of 5 trained, done in")
    assert best.startswith("Best: value 0.4 (trial 4)")


def test_lines_of_c_libraries_and_subprocesses_stay_whole(terminal, tmp_path):
    shown = terminal("""
def train(trial):
    wait_for(f"go{trial.number}")
    os.write(1, b"native %d\\n" % trial.number)
    subprocess.run(["echo", "child", str(trial.number)])
    return trial.number
study.optimize(train, budget=3)
""")
    for n in range(3):
        shown.wait_for(f"{n} of 3 trained")
        (tmp_path / f"go{n}").touch()
    *printed, _ = [line for line in shown.finish() if not is_bar(line)]
    assert printed == [f"{writer} {n}" for n in range(3) for writer in ("native", "child")]


def test_the_bar_waits_for_a_tqdm_bar_and_is_printed_after_it(terminal, tmp_path):
    shown = terminal("""
from tqdm import tqdm
def train(trial):
    while not os.path.exists("go"):
        for epoch in tqdm(range(2), bar_format="tqdm: {n}/{total}", mininterval=0):
            time.sleep(0.1)
    return 1
study.optimize(train, budget=1)
""")

    def is_printed():
        shown.read()
        return any(map(is_bar, shown.lines[:-1]))

    wait_until(is_printed)
    (tmp_path / "go").touch()
    *printed, _, _ = shown.finish()
    assert {line for line in printed if not is_bar(line)} == {"tqdm: 2/2"}
    assert sum(map(is_bar, printed)) == 1


def test_trainings_in_other_processes_get_a_line_each_and_erase_no_log(terminal, tmp_path):
    shown = terminal("""
logging.basicConfig(format="%(message)s")
def train(trial, folder=os.getcwd()):
    wait_for(f"{folder}/go{trial.number}")
    return 0.5
study.optimize(train, 3, workers=2, callback=lambda t: logging.warning(f"logging {t.number}"))
""")
    for n in range(2):
        shown.wait_for(f"Running {n + 1}")
        assert [line[:9] for line in shown.lines[-2:]] == [f"Running {n}", f"Running {n + 1}"]
        (tmp_path / f"go{n}").touch()
        shown.wait_for(f"logging {n}")
    shown.wait_for("Best: value 0.5")
    (tmp_path / "go2").touch()
    *printed, _, _ = shown.finish()
    assert [line for line in printed if not is_bar(line)] == [f"logging {n}" for n in range(3)]


def test_a_terminal_without_unicode_gets_a_plain_bar(terminal):
    shown = terminal("study.optimize(lambda t: 1, budget=1)", encoding="ascii")
    assert shown.finish()[0].startswith("#" * 20 + " 1 of 1 trained")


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
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
try:
    {SECOND_WAITS}
except KeyboardInterrupt:
    study.optimize(lambda t: 0.7, budget=2, same_task=True)
""")
    shown.wait_for("1 of 2 trained")
    shown.process.send_signal(signal.SIGINT)
    stopped, _, done, best = shown.finish()
    assert "1 of 2 trained, stopped after" in stopped
    assert "2 of 2 trained, done in" in done
    assert "0.7" in best


def test_a_killed_search_leaves_the_cursor_shown_and_every_row_scrolling(terminal):
    shown = terminal(SECOND_WAITS)
    shown.wait_for("1 of 2 trained")
    shown.process.kill()
    (bar,) = shown.finish()
    assert "1 of 2 trained" in bar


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


def test_status_watches_a_search_until_it_dies(terminal, tmp_path, cli):
    search = terminal("""
study = archsift.Study(study.space, path="run", steps=4)
def train(trial):
    trial.report(0.25, 1)
    wait_for("go")
    trial.report(0.5, 2)
    wait_for("never")
study.optimize(train, budget=2)
""")
    search.wait_for("step 1 of 4")
    shown = terminal([sys.executable, "-m", "archsift", "status", "run", "--watch"])
    shown.wait_for("Running 0 (step 1 of 4, now 0.25)")
    (tmp_path / "go").touch()
    shown.wait_for("Running 0 (step 2 of 4, now 0.5)")
    assert len(shown.lines) == 3
    search.process.kill()
    lines = shown.finish()
    assert lines[0] == "No winner yet."
    assert lines[1].startswith("The search was interrupted")
    assert "1 interrupted" in lines[1]
    assert [row["state"] for row in cli("trials run").rows] == ["interrupted"]
