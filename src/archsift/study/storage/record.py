"""A study's events, replayed into an entry for each trial. Nothing here is judged."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from archsift.runners import Cause, Outcome, Report
from archsift.runners.trial import UNNAMED, Metrics, Origin
from archsift.spaces import Config
from archsift.study.storage.events import (
    Amended,
    Assessed,
    Created,
    Dequeued,
    Dropped,
    Ended,
    Event,
    Forgotten,
    Queued,
    Reported,
    Retried,
    Started,
    StudyEvent,
    TrialEvent,
)

_EMPTY: dict[str, Any] = {}  # shared, since nothing here is ever changed in place


def trial_seed(study_seed: int, number: int) -> int:
    """It has 31 bits, since some libraries take no more."""
    return int(np.random.SeedSequence([study_seed, number, 2]).generate_state(1)[0]) // 2


class Stretch(NamedTuple):
    """One call of a training. Only a trial that pauses has several."""

    step: int = 0
    """The steps that were done before."""
    until: int | None = None
    """Where it was to pause. None is the end of a full training."""
    started: float | None = None
    reports: tuple[Report, ...] = ()
    outcome: Outcome | None = None
    finished: float | None = None
    trials_by_then: int = 0
    """How many trials the study had when it ended."""
    reached: int | None = None
    """The steps that were done when it ended, where its reports alone do not tell."""
    attempts: tuple[tuple[Report, ...], ...] = ()
    """The reports of earlier calls, whose files this one found and may have gone on from."""

    @property
    def has_ended_well(self) -> bool:
        return self.outcome is not None and self.outcome.cause is None

    @property
    def form(self) -> int:
        """The most explicit form among its reports."""
        return max((report.form for report in self.reports), default=0)


class Entry(NamedTuple):
    """One trial's events, replayed."""

    config: Config
    seed: int
    origin: Origin
    predicted: float | None = None
    length: int | None = None
    """The steps of its schedule. None stands for the study's present steps."""
    facts: Metrics = _EMPTY
    """What the user's Python code said of the config, for readers who lack that code."""
    allowed: bool = True
    signals: Metrics = _EMPTY
    token: str | None = None
    """Names the present stretch to a runner. A retry clears it."""
    owner: str | None = None
    """The search that runs it. A trial from `ask` has none."""
    required: Sequence[str] = ()
    """The metrics that the goal needed when it started, beside the score."""
    counts_steps: bool = False
    """Whether the study had `steps` when it started."""
    stop_at: int | None = None
    """A step at which it ends whatever its curve. With None, the model decides."""
    earlier: tuple[Stretch, ...] = ()
    stretch: Stretch = Stretch()
    ending: int = 0
    """The place of its outcome among all events."""
    times_lost: int = 0
    amendments: Metrics = _EMPTY
    is_forgotten: bool = False
    is_dropped: bool = False
    """Whether it was paused, and will not go on."""
    latest_start: int = 0
    """The step from which its latest call began."""
    is_spoiled: bool = False
    """Whether it waits to run again, and must not find its earlier files."""

    @property
    def outcome(self) -> Outcome | None:
        return self.stretch.outcome

    @property
    def started(self) -> float | None:
        return (self.earlier[0] if self.earlier else self.stretch).started

    @property
    def has_begun_stretch(self) -> bool:
        """Whether a call has begun since its last pause."""
        return self.latest_start == self.stretch.step

    @property
    def is_running(self) -> bool:
        return self.stretch.started is not None and self.outcome is None


class Record(NamedTuple):
    """A study's first `length` events, replayed."""

    length: int = 0
    settings: Mapping[str, Any] = _EMPTY
    earlier_spaces: tuple[dict[str, Any], ...] = ()
    space_since: int = 0
    """How many trials there were when the space last changed."""
    steps_since: int = 0
    """How many trials there were when the steps were last raised."""
    first_metric: str = UNNAMED
    """The name of the bare numbers that were told before the study had a metric."""
    entries: tuple[Entry, ...] = ()
    queue: tuple[Queued, ...] = ()

    def after(self, events: Sequence[Event]) -> Record:
        record, entries = self, list(self.entries)
        for place, event in enumerate(events, self.length):
            if isinstance(event, StudyEvent):
                steps = record.settings.get("steps")
                record = record._after_study_event(event, len(entries))
                if steps not in (None, record.settings.get("steps")):
                    entries = [entry._replace(length=entry.length or steps) for entry in entries]
                    record = record._replace(steps_since=len(entries))
            elif isinstance(event, Created):
                entries.append(
                    Entry(event.config, event.seed, event.origin, event.predicted, event.length)
                )
            else:
                entry = entries[event.trial]
                entries[event.trial] = _after_trial_event(entry, event, place, len(entries))
        length = self.length + len(events)
        return record._replace(length=length, entries=tuple(entries))

    def _after_study_event(self, event: StudyEvent, trials: int) -> Record:
        if isinstance(event, Queued):
            return self._replace(queue=(*self.queue, event))
        if isinstance(event, Dequeued):
            return self._replace(queue=self.queue[1:])
        changes, spaces, since = event.settings, self.earlier_spaces, self.space_since
        if "space" in changes and trials:
            spaces, since = (*spaces, self.settings["space"]), trials
        return self._replace(
            settings={**self.settings, **changes},
            earlier_spaces=spaces,
            space_since=since,
            first_metric=self.first_metric or changes.get("metric") or UNNAMED,
        )


def _after_trial_event(entry: Entry, event: TrialEvent, place: int, trials: int) -> Entry:
    stretch = entry.stretch
    match event:
        case Reported(reports=reports):
            return entry._replace(stretch=stretch._replace(reports=(*stretch.reports, *reports)))
        case Assessed():
            return entry._replace(facts=event.facts, allowed=event.allowed, signals=event.signals)
        case Started():
            # A training that is adopted passes on its reports from the first again.
            is_adopted = entry.is_running and entry.token == event.token
            started = stretch.started if is_adopted else event.time
            return _at_stretch(entry, event, started, is_adopted)._replace(
                token=event.token,
                owner=event.owner,
                required=event.required,
                counts_steps=event.counts_steps,
                latest_start=event.step,
                is_spoiled=False,
            )
        case Ended(outcome=outcome):
            stretch = stretch._replace(
                outcome=outcome, finished=event.time, trials_by_then=trials, reached=event.step
            )
            lost = entry.times_lost + (outcome.cause == Cause.LOST)
            return entry._replace(stretch=stretch, ending=place, times_lost=lost)
        case Dropped():
            return entry._replace(is_dropped=True)
        case Amended():
            return entry._replace(amendments=entry.amendments | event.metrics, is_forgotten=False)
        case Forgotten():
            return entry._replace(is_forgotten=True)
        case Retried():
            return _at_stretch(entry, event, None)._replace(
                token=None,
                times_lost=0,
                amendments={},
                is_forgotten=False,
                is_dropped=False,
                is_spoiled=event.afresh,
            )
    raise ValueError(f"{event} does not belong to a trial that exists.")


def _at_stretch(
    entry: Entry, event: Started | Retried, started: float | None, is_adopted: bool = False
) -> Entry:
    """With the stretch that `event` names as its present one, and those that led up to it."""
    stretch = Stretch(event.step, event.until, started)
    if not stretch.step and not event.afresh:
        latest = () if is_adopted or not entry.stretch.reports else (entry.stretch.reports,)
        stretch = stretch._replace(attempts=(*entry.stretch.attempts, *latest))
    earlier = tuple(past for past in (*entry.earlier, entry.stretch) if past.step < event.step)
    return entry._replace(earlier=earlier, stretch=stretch, stop_at=event.stop_at)
