"""What the page says of a failed trial.

Reports get passed around, and a failure's message or log may quote a token. So by default the page
has only words of our own, an exit status and an exception's type.
"""

import collections
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from archsift.report import shared_traits
from archsift.runners import Cause, Trial
from archsift.spaces.flat import traits
from archsift.study.snapshot import Snapshot

_LOG_BYTES, _MESSAGE_LETTERS = 3000, 1000
_CAUSES = {
    Cause.EXIT: "could not run to its end",
    Cause.EXCEPTION: "raised an exception",
    Cause.TIMEOUT: "ran past the timeout",
    Cause.MEMORY: "ran out of memory",
    Cause.TOLD: "was reported as failed",
    Cause.NOT_FINITE: "gave NaN or infinity",
    Cause.UNREPORTED: "did not report a metric that the study needs",
    Cause.LOST: "lost its supervisor or its machine",
    Cause.STEPS: "reported other steps than it was asked to train",
}
# The parts of the runners' messages that cannot hold anything that a training printed.
_SAFE_PARTS = [
    (Cause.EXIT, r"It exited with code (\d+)\.", "exited with code {}"),
    (Cause.EXIT, r"It was ended by signal (\d+) ", "was ended by signal {}"),
    (Cause.EXIT, r"The command could not start", "could not start"),
    (Cause.EXCEPTION, r"(\w+): ", "raised {}"),
]
# Colours and cursor moves, titles and links, other escapes, and the remaining control characters.
_TERMINAL_CODES = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]"
)
_REST_OF_A_CODE = re.compile(r"^\[?[0-9;]*m")


class Group(NamedTuple):
    """The trials that failed of one cause."""

    cause: str
    trials: list[Trial]
    shared: str
    """What their architectures have in common, as a sentence."""


def groups(snapshot: Snapshot) -> list[Group]:
    """The largest comes first."""
    by_cause = collections.defaultdict(list)
    for trial in snapshot.in_state("failed"):
        by_cause[cause_of(trial)].append(trial)
    if not by_cause:
        return []
    states = ("complete", "paused", "stopped", "short")
    worked = _traits(snapshot, [trial for trial in snapshot.trials if trial.state in states])
    return [
        Group(cause, trials, shared_traits.describe(_traits(snapshot, trials), worked))
        for cause, trials in sorted(by_cause.items(), key=lambda item: -len(item[1]))
    ]


def _traits(snapshot: Snapshot, trials: Sequence[Trial]) -> list[shared_traits.Traits]:
    """The choices and facts of each architecture, once: a repeat is no further evidence."""
    numbers = list({snapshot.keys[trial.number]: trial.number for trial in trials}.values())
    rows = traits(snapshot.goal.cover, snapshot.genes[numbers]) if numbers else []
    return [
        row | {name: value for name, value in snapshot.known[n].facts.items() if name not in row}
        for n, row in zip(numbers, rows, strict=True)
    ]


def cause_of(trial: Trial) -> str:
    """Why a trial failed, as words that follow "it"."""
    for cause, pattern, words in _SAFE_PARTS:
        if trial.cause == cause and (match := re.match(pattern, trial.reason or "")):
            return words.format(*match.groups())
    return _CAUSES.get(trial.cause or Cause.TOLD, "failed")


def log_link(trial: Trial, folder: Path | None) -> str | None:
    """The address of a trial's log, from a page in `folder`. None without either."""
    if folder is None or not trial.log.is_file():
        return None
    return quote(os.fsencode(os.path.relpath(trial.log, folder)))


def excerpt(trial: Trial) -> str:
    """A failure's message and the end of its log, as plain text that says where it is cut."""
    message, log = _plain(trial.reason or ""), _plain(trial.log_tail(_LOG_BYTES))
    if (more := len(message) - _MESSAGE_LETTERS) > 0:
        message = f"{message[:_MESSAGE_LETTERS]} [cut: {more:,} more characters]"
    if log and (earlier := trial.log.stat().st_size - _LOG_BYTES) > 0:
        log = f"[cut: the first {earlier:,} bytes of the log]\n{_REST_OF_A_CODE.sub('', log)}"
    return f"{message}\n\n{log}".strip()


def _plain(text: str) -> str:
    # A progress bar redraws its line after a carriage return, and only the last drawing counts.
    lines = _TERMINAL_CODES.sub("", text).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
