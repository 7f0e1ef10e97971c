"""A stand-in for a user's training script, and ways to run and watch real processes."""

import subprocess
import sys
import time
from pathlib import Path

import psutil

SPACE = "[choices]\ndepth = { low = 1, high = 50 }\nwidth = { low = 1, high = 50 }\n"
TRAIN = """
import os, subprocess, sys, time
depth, width, seconds = map(float, sys.argv[1:])
parent = os.getppid()
def note(event):
    with open("events", "a") as file:
        print(event, os.environ["ARCHSIFT_NUMBER"], os.getpid(), time.time(), parent, file=file)
note("start")
time.sleep(seconds)
print("accuracy=%s" % (width - (depth - 5) ** 2))
note("end")
"""


def search_command(folder, options, seconds):
    (folder / "space.toml").write_text(SPACE)
    (folder / "train.py").write_text(TRAIN)
    search = f"-m archsift search --space space.toml --metric accuracy --out run {options}"
    train = [sys.executable, "-S", "train.py", "{depth}", "{width}", str(seconds)]
    return [sys.executable, *search.split(), "--", *train]


def start(command, folder, **options):
    pipe = subprocess.PIPE
    return subprocess.Popen(command, cwd=folder, stdout=pipe, stderr=pipe, text=True, **options)


def events(folder, kind, parent=None):
    """(trial number, process id, time) for each start or end of a training."""
    file = Path(folder, "events")
    lines = [line.split() for line in file.read_text().splitlines()] if file.exists() else []
    return [
        (int(number), int(pid), float(moment))
        for event, number, pid, moment, own_parent in lines
        if event == kind and parent in (None, int(own_parent))
    ]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
