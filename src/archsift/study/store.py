"""A study in SQLite: its settings, and one row a trial."""

import contextlib
import json
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from archsift.errors import StoreError

FORMAT_VERSION = 1
FILE_NAME = "study.sqlite"
_PATIENCE_SECONDS = 600
_SCHEMA = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE trials (
        number INTEGER PRIMARY KEY, arch TEXT NOT NULL, seed INTEGER NOT NULL,
        origin TEXT NOT NULL, state TEXT NOT NULL, value REAL, metrics TEXT NOT NULL DEFAULT '{}',
        reason TEXT, predicted REAL, started REAL, finished REAL, owner TEXT,
        ruled_out INTEGER NOT NULL DEFAULT 0, revision INTEGER NOT NULL)""",
    "CREATE TABLE queue (place INTEGER PRIMARY KEY, arch TEXT NOT NULL, repeat INTEGER NOT NULL)",
    "CREATE INDEX trials_by_revision ON trials (revision)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_NEXT_REVISION = "(SELECT coalesce(max(revision), 0) + 1 FROM trials)"


def _as_stored(row: dict[str, Any]) -> list[Any]:
    return [json.dumps(value) if isinstance(value, dict) else value for value in row.values()]


class Store:
    """Every write raises a row's revision, so a reader fetches only what has changed."""

    def __init__(self, folder: Path | None) -> None:
        self._file = folder / FILE_NAME if folder else ":memory:"
        self.lock = threading.RLock()
        if folder and folder.is_file():
            raise StoreError(f"{folder} is a file, where the folder of a study should be given.")
        with self._clear_errors():
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(
                self._file, _PATIENCE_SECONDS, isolation_level=None, check_same_thread=False
            )
        self._database.row_factory = sqlite3.Row
        # Not WAL, which is unsafe on the network disks that clusters share.
        self._execute("PRAGMA journal_mode = PERSIST")
        if self._version() == 0:
            with self.transaction():
                for statement in _SCHEMA if self._version() == 0 else ():
                    self._execute(statement)
        if self._version() > FORMAT_VERSION:
            raise StoreError(
                f"{self._file} has format {self._version()}, and this archsift reads up to "
                f"{FORMAT_VERSION}. Upgrade archsift."
            )

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, with other writers kept waiting."""
        with self.lock:
            if self._database.in_transaction:
                yield
                return
            try:
                self._execute("BEGIN IMMEDIATE")
                yield
                self._execute("COMMIT")
            finally:
                if self._database.in_transaction:
                    self._execute("ROLLBACK")

    def settings(self) -> dict[str, Any]:
        return {name: json.loads(value) for name, value in self._execute("SELECT * FROM settings")}

    def set(self, **settings: Any) -> None:
        for name, value in settings.items():
            self._execute("REPLACE INTO settings VALUES (?, ?)", name, json.dumps(value))

    def archs(self) -> list[str]:
        return [
            row[0] for row in self._execute("SELECT arch FROM trials UNION SELECT arch FROM queue")
        ]

    def has_results(self) -> bool:
        return bool(self._execute("SELECT 1 FROM trials WHERE state = 'complete' LIMIT 1"))

    def enqueue(self, arch: str, repeat: bool) -> None:
        self._execute("INSERT INTO queue (arch, repeat) VALUES (?, ?)", arch, repeat)

    def dequeue(self) -> sqlite3.Row | None:
        for row in self._execute("SELECT * FROM queue ORDER BY place LIMIT 1"):
            self._execute("DELETE FROM queue WHERE place = ?", row["place"])
            return row
        return None

    def rows_since(self, revision: int) -> list[sqlite3.Row]:
        return self._execute("SELECT * FROM trials WHERE revision > ? ORDER BY +number", revision)

    def insert(self, **row: Any) -> None:
        columns, marks = ", ".join(row), "?, " * len(row)
        self._execute(
            f"INSERT INTO trials ({columns}, revision) VALUES ({marks}{_NEXT_REVISION})",
            *_as_stored(row),
        )

    def update(self, number: int, **row: Any) -> None:
        changes = "".join(f"{column} = ?, " for column in row)
        self._execute(
            f"UPDATE trials SET {changes}revision = {_NEXT_REVISION} WHERE number = ?",
            *_as_stored(row),
            number,
        )

    def _version(self) -> int:
        return self._execute("PRAGMA user_version")[0][0]

    def _execute(self, statement: str, *values: Any) -> list[sqlite3.Row]:
        with self.lock, self._clear_errors():
            return self._database.execute(statement, values).fetchall()

    @contextlib.contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StoreError(
                f"Cannot use {self._file}: {error}. Check that the disk has room, that you may "
                "write there and that the file is an archsift study. Saved results are unharmed."
            ) from None
