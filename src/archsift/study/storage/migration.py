"""Format 1, which kept one mutable row a trial, as the events that would have led to it."""

import contextlib
import dataclasses
import hashlib
import json
import re
import sqlite3
from collections.abc import Collection
from pathlib import Path
from typing import Any

from archsift.runners import Cause, Outcome
from archsift.runners.trial import UNNAMED, Metrics, metrics_in
from archsift.spaces import Config, Space, space_from_description
from archsift.spaces.flat import flatten
from archsift.study.goal import Goal, Known
from archsift.study.metric_names import respelled
from archsift.study.settings import Settings
from archsift.study.storage.events import (
    Assessed,
    Configured,
    Created,
    Ended,
    Event,
    Queued,
    Started,
)

Row = dict[str, Any]
TABLES = ("settings", "trials", "queue")

# The reasons that format 1 gave in a search. Any other was told by the user.
_TRAINER = "the trainer on "
_UNREPORTED = "No number was reported for "
_NOT_FINITE = r".+ was (nan|-?inf)\.$"
_CAUSES = {
    _NOT_FINITE: Cause.NOT_FINITE,
    "It ran past the timeout": Cause.TIMEOUT,
    "It exited with code|It was ended by signal|The command could not start": Cause.EXIT,
    "A result must be a number": Cause.UNREPORTED,
    r"\w+: ": Cause.EXCEPTION,
}


def obstacle(folder: Path) -> str | None:
    """Why a study of format 1 cannot be converted just now, if so. Ask under the write lock."""
    from filelock import FileLock, Timeout  # slow to import

    for file in (*folder.glob("locks/*"), *folder.glob("trials/*/.lock")):
        try:
            # Another user's lock file may be closed to us, and then it tells nothing.
            with contextlib.suppress(PermissionError), FileLock(file, blocking=False):
                pass
        except Timeout:
            return (
                "a search or a training of an earlier archsift still runs on it. Let that end, or "
                "stop it, and open the study again."
            )
    return None


def read_events(database: sqlite3.Connection, folder: Path) -> list[Event]:
    settings, trials, queue = (
        [dict(row) for row in database.execute(f"SELECT * FROM {table} ORDER BY rowid")]
        for table in TABLES
    )
    stored = {row["name"]: json.loads(row["value"]) for row in settings}
    return events_of(stored, trials, queue, folder) if stored or trials else []


def events_of(stored: Row, trials: list[Row], queue: list[Row], folder: Path) -> list[Event]:
    space = space_from_description(stored["space"])
    if (stored.get("source") or "").startswith(_TRAINER) and "parameters" in stored["facts"]:
        stored, trials = _with_params(stored, trials, space)
    settings = dataclasses.replace(Settings(**stored), space=space.describe())
    goal = Goal(space, space, settings, ())
    all_known = goal.known(space.parse(row["arch"] for row in trials), [True] * len(trials))
    events = [
        event
        for row, known in zip(trials, all_known, strict=True)
        for event in _trial_events(row, known, goal, settings, folder / f"trials/{row['number']}")
    ]
    # Endings come last and by their time, since their order tells a streak of failures.
    events.sort(key=lambda event: (event.time or 0) if isinstance(event, Ended) else -1)
    configs = space.configs(space.parse(row["arch"] for row in queue))
    for row, config in zip(queue, configs, strict=True):
        events.append(Queued(config, bool(row["repeat"])))
    return [Configured(vars(settings), time=events[0].time if trials else 0), *events]


def _with_params(stored: Row, trials: list[Row], space: Space) -> tuple[Row, list[Row]]:
    """The built-in trainer's count was called `parameters`, beside the benchmark's `params`."""

    def renamed(text: str) -> str:
        return re.sub(r"\bparameters\b", "params", text)

    names = ("metric", "other_objectives", "limits", "facts")
    settings = stored | {name: json.loads(renamed(json.dumps(stored[name]))) for name in names}
    settings["facts"] = list(dict.fromkeys(settings["facts"]))
    settings["redefined_facts"] = [name for name in space.fact_names if name == "params"]
    return settings, [row | {"metrics": renamed(row["metrics"])} for row in trials]


def saved_outcome(
    content: Row, space: Space, config: Config, seed: int, wanted: Collection[str]
) -> Outcome:
    """What a supervisor of format 1 saved. `wanted` are the metrics that the goal names."""
    (saved,) = (v for name, v in content.items() if name != "arguments")
    # A script that prints its arguments does not mean them as metrics.
    given = {"seed": seed} | flatten(space, space.parse([config]))[0]
    metrics = {
        name: value
        for name, value in metrics_in(saved.get("result")).items()
        if name in wanted or given.get(name) != value
    }
    return _outcome(metrics, saved.get("failed"), is_searched=True)


def _trial_events(
    row: Row, known: Known, goal: Goal, settings: Settings, folder: Path
) -> list[Event]:
    number, score = row["number"], settings.metric or UNNAMED
    facts, reported = _facts_and_reports(row, known, goal, settings)
    began = row["started"] or row["finished"]
    events: list[Event] = [
        Created(number, known.config, row["seed"], row["origin"], row["predicted"], time=began)
    ]
    if facts or settings.has_predicates:
        allowed = not (settings.has_predicates and row["ruled_out"])
        events.append(Assessed(number, facts, allowed, time=began))
    if row["origin"] != "added":
        # A complete trial lacks only those metrics that the goal came to need later.
        required = [n for n in goal.measured if row["state"] != "complete" or n in reported]
        events.append(Started(number, None, row["owner"], required, time=began))
    if row["state"] != "running":
        if row["state"] == "complete" and reported.get(score) != row["value"]:
            reported[UNNAMED] = row["value"]
        outcome = _outcome(reported, row["reason"], is_searched=bool(row["owner"]))
        return [*events, Ended(number, outcome, time=row["finished"])]
    file = folder / "outcome.json"
    with contextlib.suppress(OSError, ValueError):
        saved = json.loads(file.read_bytes())
        if row["owner"] and _is_of_attempt(saved, file, row["started"]):
            wanted = [score, *goal.measured]
            outcome = saved_outcome(saved, goal.space, known.config, row["seed"], wanted)
            events.append(Ended(number, outcome, time=file.stat().st_mtime))
    return events


def _facts_and_reports(
    row: Row, known: Known, goal: Goal, settings: Settings
) -> tuple[Metrics, Metrics]:
    """Format 1 kept both in one column: what Python code said before a training, and its report."""
    score = settings.metric or UNNAMED
    metrics = respelled(json.loads(row["metrics"]), [score, *goal.measured])
    facts = {
        name: value
        for name, value in metrics.items()
        if name in goal.known_names
        and name not in known.facts
        # A value past a limit would have ruled the trial out, had it been known beforehand.
        and (row["ruled_out"] or not goal.breaks_a_limit({name: value}))
    }
    from_trainer = (settings.source or "").startswith(_TRAINER) and row["owner"]
    reported = {}
    for name, value in metrics.items():
        is_own_count = from_trainer and name.rpartition(".")[2] == "params"
        is_result = row["state"] == "complete" and (name == score or is_own_count)
        if is_result or (known.facts | facts).get(name) != value:
            reported[name] = value
    return facts, reported


def _outcome(metrics: Metrics, reason: str | None, is_searched: bool) -> Outcome:
    if reason is None or (is_searched and reason.startswith(_UNREPORTED)):
        return Outcome(metrics)  # it ended well, and the present goal judges its metrics
    patterns = _CAUSES if is_searched else [_NOT_FINITE]
    causes = (_CAUSES[pattern] for pattern in patterns if re.match(pattern, reason))
    return Outcome(metrics, next(causes, Cause.TOLD), reason)


def _is_of_attempt(saved: Row, file: Path, started: float) -> bool:
    """Another study, or an earlier command, may have left its outcome in the trial's folder."""
    order = json.loads(file.with_name("process.json").read_bytes())
    token = hashlib.sha256(f"{file.parent.resolve()} {started}".encode()).hexdigest()[:32]
    # The token holds the folder's path, so after a move only the file's age can tell.
    is_recent = token in saved or file.stat().st_mtime >= started
    return is_recent and saved.get("arguments") == order.get("arguments")
