"""One process's connection to a study: it reads snapshots from the store, and appends to it."""

import contextlib
import logging
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from archsift.errors import InputError
from archsift.spaces import Space
from archsift.spaces.base import Arch, under_limits_on_choices
from archsift.spaces.constraints.constraint import Predicate
from archsift.spaces.loading import has_own_facts, redefined_facts
from archsift.study import edits, units
from archsift.study.baseline import baseline_setting, check_baseline
from archsift.study.snapshot import Snapshot
from archsift.study.storage.events import Event, Reported
from archsift.study.storage.record import Record
from archsift.study.storage.sqlite import FILE_NAME, Store

_log = logging.getLogger(__name__)


class Connection:
    """Safe for threads. `last` is replaced whole, and only by what the store has committed."""

    def __init__(
        self,
        path: Path | None,
        space: Space | None,
        predicates: Sequence[Predicate],
        settings: Mapping[str, Any],
        baseline: Arch | None = None,
    ) -> None:
        stored = Store(path, settings) if path and (path / FILE_NAME).is_file() else None
        record = Record().after(stored.read(0) if stored else [])
        if space is None and not record.settings:
            raise InputError(
                f"{path} holds no study. Check the folder, or give a space to start one."
            )
        folder = path or Path(tempfile.mkdtemp(prefix="archsift-"))
        if path is None:
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        if space:
            limits = {**record.settings, **settings}.get("limits", [])
            allowed = under_limits_on_choices(space, limits, predicates)
            settings = _with_facts(settings, allowed, record.settings.get("facts", []))
        settings = {**settings, **baseline_setting(baseline, space, record)}
        # The settings are tried out first, so that bad ones leave nothing behind.
        events = edits.configure(record.settings, settings)
        self.last = Snapshot.of(record.after(events), folder, space, predicates)
        if settings.keys() & {"limits", "other_objectives"}:
            self.last.goal.check()
        if events:
            _ = self.last.goal.priors  # refuses one that has nothing in common with the space
            check_baseline(self.last)
        if events and record.entries:
            edits.check_change(Snapshot.of(record, folder, None, ()), self.last)
        self._store, self._has_warned = stored or Store(path), False
        self._noted = 0
        if events or (space and edits.assess(self.last)):
            with self._store.transaction():
                record = record.after(self._store.read(record.length))
                events = edits.configure(record.settings, settings)
                if events and record.entries and "steps" in settings:
                    before = Snapshot.of(record, folder, space, predicates)
                    events += edits.queue_leaders(before, self.last)
                record = record.after(self._store.append(record.length, events))
                if record != self.last.record:
                    self.last = Snapshot.of(record, folder, space, predicates)
                self.last = self._extended(self.last, edits.assess(self.last))

    def read(self) -> Snapshot:
        """Catch up with the store, which other processes may have written."""
        with self._store.lock:
            self.last = self.last.after(self._store.read(self.last.record.length))
            return self.last

    def write(self, decide: Callable[[Snapshot], Sequence[Event]]) -> Snapshot:
        """Append the events that `decide` gives for the latest snapshot, with no writer between."""
        with self._store.lock:
            with self._store.transaction():
                before = self.read()
                after = self._extended(before, decide(before))
                if len(after.trials) > len(before.trials):
                    after = self._extended(after, edits.assess(after, len(before.trials)))
            self.last = after
            return after

    def note(self, decide: Callable[[Snapshot], list[Reported]]) -> list[Reported]:
        """Append reports, and leave their replay to the next read. So each takes the same time.

        `decide` gets a snapshot that may lack other reports, and nothing else.
        """
        with self._store.lock:
            with self._store.transaction():
                start = max(self._noted, self.last.record.length)
                unread = self._store.read(start)
                if not all(isinstance(event, Reported) for event in unread):
                    self.read()
                events = decide(self.last)
                self._store.append(start + len(unread), events)
            self._noted = start + len(unread) + len(events)
            return events

    @contextlib.contextmanager
    def waiting_until(self, moment: float) -> Iterator[None]:
        """Meanwhile, wait for a locked database only until then, in seconds since 1970."""
        before, self._store.deadline = self._store.deadline, moment
        try:
            yield
        finally:
            self._store.deadline = before

    def configure(self, **settings: Any) -> None:
        def decide(snapshot: Snapshot) -> list[Event]:
            if events := edits.configure(snapshot.record.settings, settings):
                edits.check_change(snapshot, snapshot.after(events))
            return events

        self.write(decide)

    def warn_of_scales(self, snapshot: Snapshot) -> Snapshot:
        """Say once that the scores seem to have two units."""
        if not self._has_warned and (message := units.doubt(snapshot)):
            self._has_warned = True
            _log.warning(message)
        return snapshot

    def _extended(self, snapshot: Snapshot, events: Sequence[Event]) -> Snapshot:
        """An event that cannot be replayed raises here, before its transaction is committed."""
        if not events:
            return snapshot
        return snapshot.after(self._store.append(snapshot.record.length, events))


def _with_facts(settings: Mapping[str, Any], space: Space, stored: list[str]) -> dict[str, Any]:
    revised, names = dict(settings), space.fact_names
    # A space with only some of the stored facts is one that lacks its Python code.
    if set(names) - set(stored):
        revised["facts"] = names
    if has_own_facts(space):
        revised["redefined_facts"] = redefined_facts(space)
    return revised
