"""One process's hold on a study: it reads snapshots from the store, and appends to it."""

import logging
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from archsift.errors import InputError, SpaceExhausted
from archsift.spaces import Space
from archsift.spaces.limits import Predicate
from archsift.strategies import STRATEGIES, Proposal, Strategy
from archsift.study import changes, planning, scales
from archsift.study.planning import Request
from archsift.study.record import Event, Record
from archsift.study.snapshot import Snapshot
from archsift.study.store import FILE_NAME, Store

_log = logging.getLogger(__name__)


class Handle:
    """Safe for threads. `last` is replaced whole, and only by what the store has committed."""

    def __init__(
        self,
        path: Path | None,
        space: Space | None,
        predicates: Sequence[Predicate],
        settings: Mapping[str, Any],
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
        # A space with only some of the stored facts is one that lacks its Python code.
        if space and set(facts := space.fact_names) - set(record.settings.get("facts", ())):
            settings = {**settings, "facts": facts}
        # The settings are tried out first, so that bad ones leave nothing behind.
        events = changes.configure(record.settings, settings)
        self.last = Snapshot.of(record.after(events), folder, space, predicates)
        if settings.keys() & {"limits", "other_objectives"}:
            self.last.goal.check()
        if events and record.entries:
            changes.check_names(Snapshot.of(record, folder, None, ()), self.last)
        self._store, self._has_warned = stored or Store(path), False
        self._strategy: tuple[object, Strategy] | None = None
        if events or (space and changes.assess(self.last)):
            with self._store.transaction():
                record = record.after(self._store.read(record.length))
                events = changes.configure(record.settings, settings)
                record = record.after(self._store.append(record.length, events))
                if record != self.last.record:
                    self.last = Snapshot.of(record, folder, space, predicates)
                self.last = self._extended(self.last, changes.assess(self.last))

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
                    after = self._extended(after, changes.assess(after, len(before.trials)))
            self.last = after
            return after

    def configure(self, **settings: Any) -> None:
        def decide(snapshot: Snapshot) -> list[Event]:
            if events := changes.configure(snapshot.record.settings, settings):
                changes.check_names(snapshot, snapshot.after(events))
            return events

        self.write(decide)

    def warn_of_scales(self, snapshot: Snapshot) -> Snapshot:
        """Say once that the scores seem to have two units."""
        if not (self._has_warned or snapshot.settings.trusts_scales):
            message = scales.doubt(snapshot.trials, snapshot.off_scale, snapshot.settings.metric)
            if message:
                self._has_warned = True
                _log.warning(message)
        return snapshot

    def start_next(self, request: Request) -> tuple[Snapshot, int] | None:
        """Start a trial, if one can start now. Raises `BudgetSpent` and `SpaceExhausted`."""
        goal = self.last.goal
        proposal: Proposal | None = None
        exhaustion: SpaceExhausted | None = None
        plans: list[planning.Plan] = []

        def decide(snapshot: Snapshot) -> list[Event]:
            snapshot.goal.check_python()
            plans.append(plan := planning.plan(snapshot, request))
            # Another process may have changed the goal, or started the same architecture.
            is_current = plan.needs_proposal and snapshot.goal is goal
            if is_current and proposal and snapshot.key_of(proposal.genes) not in snapshot.taken:
                genes, loss = proposal.genes, proposal.predicted
                events = planning.create(snapshot, genes, "proposed", request.owner, loss)
                plans.append(planning.Plan(events))
            return plans[-1].events

        while True:
            snapshot = self.write(decide)
            events, needs_proposal = plans[-1]
            if events and events[-1]["kind"] == "started":
                snapshot.trials[events[-1]["trial"]].dir.mkdir(parents=True, exist_ok=True)
                return snapshot, events[-1]["trial"]
            if needs_proposal:
                try:
                    goal = snapshot.goal
                    proposal = planning.propose(snapshot, self._strategy_for(snapshot), request)
                except SpaceExhausted as error:
                    exhaustion, request = error, request._replace(is_exhausted=True)
            elif exhaustion and not events:
                raise exhaustion
            elif not events:
                return None

    def _extended(self, snapshot: Snapshot, events: Sequence[Event]) -> Snapshot:
        """An event that cannot be replayed raises here, before its transaction is committed."""
        if not events:
            return snapshot
        return snapshot.after(self._store.append(snapshot.record.length, events))

    def _strategy_for(self, snapshot: Snapshot) -> Strategy:
        """Kept for its caches, while it would be built alike."""
        settings, allowed = snapshot.settings, snapshot.goal.allowed
        recipe = allowed, settings.strategy, settings.seed
        if self._strategy is None or self._strategy[0] != recipe:
            self._strategy = recipe, STRATEGIES[settings.strategy](allowed, settings.seed)
        return self._strategy[1]
