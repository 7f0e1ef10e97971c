"""A second copy of a study's events, as lines of text, and all else that survives damage."""

import contextlib
import datetime
import itertools
import json
import os
import shutil
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from archsift.runners.local.attempt_files import CLAIM_FILE, OUTCOME_FILE, outcome_from
from archsift.spaces import Space, space_from_description
from archsift.study.storage import migration
from archsift.study.storage.events import (
    Configured,
    Created,
    Ended,
    Event,
    Forgotten,
    Started,
    decode,
)
from archsift.study.storage.record import Record, trial_seed

FILE_NAME = "events.jsonl"
GARBLED = (ValueError, TypeError, LookupError)
"""What reading damaged data raises."""
# No row is smaller, so the size of a database bounds the numbers of its rows.
_LEAST_ROW_BYTES = 16


def write(folder: Path, texts: Sequence[bytes]) -> None:
    replace(folder / FILE_NAME, _lines(0, texts))


def append(folder: Path, start: int, previous: bytes, texts: Sequence[bytes]) -> bool:
    """Add events after the first `start`, unless the copy does not end with `previous`."""
    last_line = _lines(start - 1, [previous])
    with (folder / FILE_NAME).open("a+b") as file:
        file.seek(max(0, file.tell() - len(last_line)))
        if is_in_step := file.read() == last_line:
            file.write(_lines(start, texts))
    return is_in_step


def replace(file: Path, content: bytes) -> None:
    """All or nothing, whenever the process is killed."""
    fresh = Path(f"{file}.new")
    with fresh.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())
    fresh.replace(file)


def keep(file: Path) -> Path:
    """Copy a file, if there is one, to a name of its own."""
    kept = Path(f"{file}.{datetime.datetime.now():%Y%m%d-%H%M%S-%f}")
    return shutil.copyfile(file, kept) if file.exists() else kept


def recover(database: Path, settings: Mapping[str, Any]) -> tuple[list[Event], str]:
    """The events of a damaged database as far as its folder holds them, and an account of them."""
    events = _readable_events(database)
    caveat = "" if events else " Its settings and queue may be incomplete."
    if not (events := events or _readable_format_1(database, settings)):
        return [], (
            "Nothing in its folder tells its space. If it is an archsift study, run its search "
            "again as it was started, or copy it again from its source. Otherwise delete it."
        )
    from_folders = _from_trial_folders(events, database.parent)
    if from_folders:
        first, *others = [*events, *from_folders]
        # A trial's number is its place among the created ones.
        others.sort(key=lambda event: event.trial if isinstance(event, Created) else np.inf)
        events = [first, *others]
    entries = Record().after(events).entries
    lost = sum(isinstance(event, Forgotten) for event in from_folders)
    results = sum(entry.outcome is not None for entry in entries)
    account = f"{len(entries) - lost} trials came back, {results} of them with their outcome."
    if lost:
        account += f" {lost} were lost, and forgotten trials hold their numbers."
    if from_folders or not (database.parent / FILE_NAME).exists():
        account += " The last trials and corrections may be missing."
    return events, account + caveat


def _lines(start: int, texts: Sequence[bytes]) -> bytes:
    return b"".join(b"[%d, %b]\n" % numbered for numbered in enumerate(texts, start))


def _readable_events(database: Path) -> list[Event]:
    """The copy and the database fill each other's gaps. What follows a gap in both is dropped."""
    copy, found = database.with_name(FILE_NAME), {}
    rows = [_lines(row["place"], [row["event"] or b""]) for row in _rows(database, "events")]
    for line in (*rows, *(copy.read_bytes().splitlines() if copy.exists() else ())):
        with contextlib.suppress(*GARBLED):
            place, _ = json.loads(line)
            text = line.rstrip().partition(b", ")[2].removesuffix(b"]")
            (found[place],) = decode([text])
    events = [found[place] for place in itertools.takewhile(found.__contains__, itertools.count())]
    # A trial whose start is lost is better told by its folder.
    return events[:-1] if events and isinstance(events[-1], Created) else events


def _readable_format_1(database: Path, settings: Mapping[str, Any]) -> list[Event]:
    stored = dict(settings)
    for row in _rows(database, "settings"):
        with contextlib.suppress(*GARBLED):
            stored[row["name"].decode()] = json.loads(row["value"])
    if "space" not in stored:
        return []
    space = space_from_description(stored["space"])
    trials, queue = (list(_whole_rows(database, table, space)) for table in ("trials", "queue"))
    return migration.events_of(stored, trials, queue, database.parent)


def _whole_rows(database: Path, table: str, space: Space) -> Iterator[migration.Row]:
    for raw in _rows(database, table):
        with contextlib.suppress(*GARBLED):
            row = {name: v.decode() if isinstance(v, bytes) else v for name, v in raw.items()}
            space.parse([row["arch"]])
            json.loads(row.get("metrics", "{}"))
            if row.get("revision", True):  # the last column, which is 0 in a row that was cut
                yield row


def _rows(database: Path, table: str) -> Iterator[migration.Row]:
    """The rows that can still be read, one by one, so that a bad page hides only its own."""
    address = f"{database.absolute().as_uri()}?immutable=1"
    with contextlib.closing(sqlite3.connect(address, uri=True)) as source:
        source.row_factory, source.text_factory = sqlite3.Row, bytes
        query = f"SELECT * FROM {table} WHERE rowid = ?"
        try:
            source.execute("PRAGMA writable_schema = ON")  # or a file cut short is refused whole
            source.execute(f"EXPLAIN {query}", [0])
        except sqlite3.Error:
            return
        for number in range(database.stat().st_size // _LEAST_ROW_BYTES):
            with contextlib.suppress(sqlite3.Error):
                rows = list(map(dict, source.execute(query, [number])))
                yield from rows


def _from_trial_folders(events: Sequence[Event], folder: Path) -> list[Event]:
    """The trials that `events` lack. One whose folder tells nothing is stood in for."""
    settings = Record().after([event for event in events if isinstance(event, Configured)]).settings
    space = space_from_description(settings["space"])
    created = {event.trial for event in events if isinstance(event, Created)}
    last = max(created, default=0)
    found: dict[int, list[Event]] = {}
    for file in folder.glob("trials/*/config.json"):
        with contextlib.suppress(OSError, *GARBLED):
            number = int(file.parent.name)
            # A folder past the last trial may have been left by a study that was deleted.
            is_ours = number < last or file.stat().st_mtime >= events[0].time
            if is_ours and number not in created:
                found[number] = _from_trial_folder(file, number, space, settings)
    (stand_in,) = space.configs(space.sample(1, np.random.default_rng(0)))
    for number in set(range(max([last, *found]))) - created - found.keys():
        found[number] = [Created(number, stand_in, seed=0, origin="added"), Forgotten(number)]
    return [event for number in sorted(found) for event in found[number]]


def _from_trial_folder(
    config_file: Path, number: int, space: Space, settings: Mapping[str, Any]
) -> list[Event]:
    (config,) = space.configs(space.parse([json.loads(config_file.read_bytes())]))
    seed = trial_seed(settings["seed"], number)
    claim_file, outcome_file = map(config_file.with_name, (CLAIM_FILE, OUTCOME_FILE))
    token = json.loads(claim_file.read_bytes())["token"] if claim_file.exists() else None
    began = config_file.stat().st_mtime
    events: list[Event] = [
        Created(number, config, seed, "proposed", time=began),
        # Nobody holds this owner's lock, so the next search adopts what is left of the training.
        Started(number, token, owner="unknown", required=[], time=began),
    ]
    with contextlib.suppress(OSError, *GARBLED):
        saved = json.loads(outcome_file.read_bytes())
        if "token" in saved:
            outcome = outcome_from(saved)
        else:
            outcome = migration.saved_outcome(saved, space, config, seed, [settings["metric"]])
        events.append(Ended(number, outcome, time=outcome_file.stat().st_mtime))
    return events
