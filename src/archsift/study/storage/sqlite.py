"""A study's events in SQLite, with a plain copy from which a damaged database is rebuilt."""

import contextlib
import logging
import math
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from archsift.errors import StoreError
from archsift.study.storage import folders, migration, recovery
from archsift.study.storage.events import Event, decode, encode

FORMAT_VERSION = 3
FILE_NAME = "study.sqlite"
# How long to wait for another writer. A large import on a network disk takes minutes.
_PATIENCE_SECONDS = 600
# SQLite's own waiting is deaf to Ctrl-C and keeps readers out, so it waits in short turns.
_TURN_SECONDS = 0.05
_SILENT_SECONDS = 2
_log = logging.getLogger(__name__)
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class _Damaged(Exception):
    pass


class Store:
    """The events of a study.

    Args:
        folder: Where the study is kept, or None for one in memory.
        settings: What a damaged study is rebuilt with, if its own settings are lost.
    """

    def __init__(self, folder: Path | None, settings: Mapping[str, Any] = {}) -> None:
        if folder and folder.is_file():
            raise StoreError(f"{folder} is a file, where the folder of a study should be given.")
        self._folder, self._settings, self.lock = folder, settings, threading.RLock()
        self._file = folder / FILE_NAME if folder else Path(":memory:")
        self._why_read_only: str | None = None
        self._first_appended: int | None = None
        self._version, self.deadline = FORMAT_VERSION, math.inf
        with self._clear_errors():
            if folder:
                self._open(folder)
            else:
                self._database = _in_memory([])

    def read(self, start: int) -> list[Event]:
        """The events after the first `start`."""
        with self.lock, self._clear_errors():
            return _decode(self._texts(start))

    def append(self, start: int, events: Sequence[Event]) -> list[Event]:
        """Within a transaction, add events after the first `start`. Returns them as stored."""
        if events and self._why_read_only:
            raise StoreError(f"{self._file} can be read, but not changed: {self._why_read_only}")
        texts = _encode(events)
        with self._clear_errors():
            _insert(self._database, start, texts)
            # Format 2 is a part of format 3, but an archsift that knows only that must stay out.
            if events and self._version < FORMAT_VERSION:
                self._database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        if events and self._first_appended is None:
            self._first_appended = start
        return _decode(texts)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, with other writers kept waiting. The caller's errors pass unchanged."""
        with self.lock:
            try:
                with self._clear_errors():
                    if self._folder:
                        self._check_not_replaced()
                    # Exclusive, so that the commit cannot be held up.
                    self._execute("BEGIN" if self._why_read_only else "BEGIN EXCLUSIVE")
                self._first_appended = None
                yield
                with self._clear_errors():
                    if self._folder and self._first_appended is not None:
                        self._update_copy(self._folder, self._first_appended)
                    self._database.commit()
            finally:
                self._database.rollback()

    def _open(self, folder: Path) -> None:
        if not self._file.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with _replacing_files(folder):
                if not self._file.exists():
                    folders.clear_for_new_study(folder)
                    _write_database(self._file, [])
        self._opened = self._file.stat()
        self._database = _connect(self._file)
        self._choose_journal()
        if not (os.access(folder, os.W_OK) and os.access(self._file, os.W_OK)):
            self._why_read_only = "you may not write there. Copy its folder to where you may."
        self._version = self._checked_version()
        if self._version == 1:
            self._migrate(folder)

    def _choose_journal(self) -> None:
        """Not WAL, which is unsafe on network disks. A viewer that chose it may hold on to it."""
        if self._pragma("journal_mode") != "wal":
            self._execute("PRAGMA journal_mode = PERSIST")
            return
        with contextlib.suppress(sqlite3.OperationalError):
            self._database.execute("PRAGMA journal_mode = PERSIST")

    def _execute(self, statement: str, *values: object) -> list[Any]:
        """Wait while another program holds the database, and say so."""
        start, has_told = time.time(), False
        while True:
            try:
                return self._database.execute(statement, values).fetchall()
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
            holder = f"another program has {self._file} locked. If it is a viewer, close it."
            if time.time() > min(
                max(self.deadline, start + _SILENT_SECONDS), start + _PATIENCE_SECONDS
            ):
                raise StoreError(f"Cannot go on while {holder} Saved results are unharmed.")
            if time.time() > start + _SILENT_SECONDS and not has_told:
                has_told = True
                _log.warning("Waiting, since %s", holder)
            time.sleep(_TURN_SECONDS)

    def _checked_version(self) -> int:
        with self._database:
            self._database.execute("BEGIN")
            version = self._pragma("user_version")
            if version > FORMAT_VERSION:
                raise StoreError(
                    f"{self._file} has format {version}, and this archsift reads up to "
                    f"{FORMAT_VERSION}. Upgrade archsift."
                )
            # SQLite reads a file that was cut short as if it went on with zeros.
            size = self._pragma("page_count") * self._pragma("page_size")
            is_in_wal = self._pragma("journal_mode") == "wal"
            is_whole = version > 0 and (is_in_wal or self._file.stat().st_size >= size)
            if not is_whole or self._pragma("integrity_check(1)") != "ok":
                raise _Damaged
        return int(version)

    def _migrate(self, folder: Path) -> None:
        """In one transaction, so that a kill leaves format 1. Where that must wait, in memory."""
        with self._database:
            self._execute("BEGIN" if self._why_read_only else "BEGIN EXCLUSIVE")
            if self._pragma("user_version") != 1:
                return  # another process came first
            self._why_read_only = self._why_read_only or migration.obstacle(folder)
            try:
                events = migration.read_events(self._database, folder)
            except recovery.GARBLED:
                raise _Damaged from None
            if not self._why_read_only:
                # Without its tables, an earlier archsift that has the study open cannot write.
                for table in migration.TABLES:
                    self._database.execute(f"DROP TABLE {table}")
                _create(self._database, events)
        if self._why_read_only:
            self._database = _in_memory(events)
        else:
            with self.transaction():
                self._update_copy(folder, 0)

    def _update_copy(self, folder: Path, start: int) -> None:
        """A copy that does not end where the database did is written anew."""
        if start:
            previous, *texts = self._texts(start - 1)
            if recovery.append(folder, start, previous, texts):
                return
        recovery.write(folder, self._texts(0))

    def _texts(self, start: int) -> list[bytes]:
        query = "SELECT place, CAST(event AS BLOB) FROM events WHERE place >= ? ORDER BY place"
        rows = self._execute(query, start)
        if any(row[0] != place for place, row in enumerate(rows, start)):
            raise _Damaged
        return [row[1] for row in rows]

    def _pragma(self, name: str) -> Any:
        return self._execute(f"PRAGMA {name}")[0][0]

    def _check_not_replaced(self) -> None:
        if not os.path.samestat(self._opened, self._file.stat()):
            raise StoreError(
                f"{self._file} was replaced while it was open, as a damaged one is when it is "
                "rebuilt. Open the study again."
            )

    @contextlib.contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except (_Damaged, sqlite3.Error, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # without the extended code
            if isinstance(error, _Damaged) or code in _DAMAGE_CODES:
                raise StoreError(f"{self._file} is damaged. {self._rebuild()}") from None
            raise StoreError(
                f"Cannot use {self._file}: {error}. Check that the disk has room, that you may "
                "write there and that the file is an archsift study. Saved results are unharmed."
            ) from None

    def _rebuild(self) -> str:
        """Replace a damaged database, and say what became of it."""
        folder = self._file.parent
        try:
            with _replacing_files(folder):
                self._check_not_replaced()
                events, account = recovery.recover(self._file, self._settings)
                if not events:
                    return account
                kept = recovery.keep(self._file)
                recovery.keep(folder / recovery.FILE_NAME)
                recovery.write(folder, _encode(events))
                _write_database(self._file, events)
        except (sqlite3.Error, OSError) as error:
            return f"It cannot be rebuilt here: {error}. Copy its folder to where you may write."
        return (
            f"It is kept as {kept.name}, and the study was rebuilt. {account} "
            "Look at `archsift trials`, then run this again."
        )


def _replacing_files(folder: Path) -> contextlib.AbstractContextManager[object]:
    """SQLite's own lock cannot guard a database that is absent or damaged."""
    from filelock import FileLock  # slow to import

    return FileLock(folder / "study.lock")


def _connect(file: Path) -> sqlite3.Connection:
    database = sqlite3.connect(
        file, timeout=_TURN_SECONDS, isolation_level=None, check_same_thread=False
    )
    database.row_factory = sqlite3.Row
    return database


def _in_memory(events: Sequence[Event]) -> sqlite3.Connection:
    database = _connect(Path(":memory:"))
    _create(database, events)
    return database


def _write_database(file: Path, events: Sequence[Event]) -> None:
    """It appears whole, so that an empty file is always a damaged one."""
    with contextlib.closing(_in_memory(events)) as database:
        # SQLite would undo an earlier database's unfinished transaction in this one.
        Path(f"{file}-journal").unlink(missing_ok=True)
        recovery.replace(file, database.serialize())


def _create(database: sqlite3.Connection, events: Sequence[Event]) -> None:
    database.execute("CREATE TABLE events (place INTEGER PRIMARY KEY, event TEXT NOT NULL)")
    _insert(database, 0, _encode(events))
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _insert(database: sqlite3.Connection, start: int, texts: Sequence[bytes]) -> None:
    database.executemany("INSERT INTO events VALUES (?, CAST(? AS TEXT))", enumerate(texts, start))


def _encode(events: Sequence[Event]) -> list[bytes]:
    return [encode(event) for event in events]


def _decode(texts: Sequence[bytes]) -> list[Event]:
    try:
        return decode(texts)
    except (*recovery.GARBLED, AttributeError):
        raise _Damaged from None
