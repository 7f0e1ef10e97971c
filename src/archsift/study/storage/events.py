"""The kinds of event that a study stores, and their text. docs/storage.md explains each field."""

import json
import time
import zlib
from collections.abc import Sequence
from typing import Any, get_args

import msgspec

from archsift.runners import Cause, Outcome, Report
from archsift.runners.trial import Metrics, Origin
from archsift.spaces import Config


class _Event(msgspec.Struct, frozen=True, kw_only=True):
    time: float = msgspec.field(
        default_factory=lambda: time.time()
    )  # a benchmark replaces the clock


class Configured(_Event, frozen=True):
    settings: dict[str, Any]
    """Only those that changed."""


class Queued(_Event, frozen=True):
    config: Config
    repeat: bool


class Dequeued(_Event, frozen=True):
    pass


class Created(_Event, frozen=True):
    trial: int
    config: Config
    seed: int
    origin: Origin
    predicted: float | None = None
    length: int | None = None


class Assessed(_Event, frozen=True):
    """What the user's Python code said of a trial, for readers who lack that code."""

    trial: int
    facts: Metrics
    allowed: bool
    signals: Metrics = {}
    """Those that are known."""


class Started(_Event, frozen=True):
    trial: int
    token: str | None
    owner: str | None
    required: Sequence[str]
    counts_steps: bool = False
    step: int = 0
    until: int | None = None
    stop_at: int | None = None
    afresh: bool = False


class Reported(_Event, frozen=True):
    trial: int
    reports: Sequence[Report]


class Ended(_Event, frozen=True):
    trial: int
    outcome: Outcome
    step: int | None = None


class Dropped(_Event, frozen=True):
    """A paused trial is given up."""

    trial: int


class Amended(_Event, frozen=True):
    trial: int
    metrics: Metrics


class Forgotten(_Event, frozen=True):
    trial: int


class Retried(_Event, frozen=True):
    trial: int
    step: int = 0
    until: int | None = None
    stop_at: int | None = None
    afresh: bool = False


StudyEvent = Configured | Queued | Dequeued
TrialEvent = (
    Created | Assessed | Started | Reported | Ended | Dropped | Amended | Forgotten | Retried
)
Event = StudyEvent | TrialEvent

_KINDS: dict[str, type[Event]] = {kind.__name__.lower(): kind for kind in get_args(Event)}
# SQLite does not notice a changed digit, so each text begins with a checksum of the rest.
_OPENING = b'{"crc": "'
_CHECKSUM = _OPENING + b'%08x", '
_CHECKSUM_BYTES = len(_CHECKSUM % 0)


def encode(event: Event) -> bytes:
    fields: dict[str, Any] = {
        "kind": type(event).__name__.lower(),
        "trial": None,
        "time": event.time,
    }
    if isinstance(event, Reported):
        reports = [(report.step, report.metrics, report.form) for report in event.reports]
        fields |= {"trial": event.trial, "reports": reports}
    elif isinstance(event, Ended):
        details = {name: value for name, value in vars(event.outcome).items() if value}
        fields |= {"trial": event.trial, "metrics": {}, "cause": None, "message": None, **details}
        fields |= {} if event.step is None else {"step": event.step}
    else:
        fields |= msgspec.structs.asdict(event)
    return _with_checksum(json.dumps(fields).encode())  # msgspec's JSON has no NaN


def decode(texts: Sequence[bytes]) -> list[Event]:
    """Raises `ValueError`, `TypeError` or `LookupError` if one is damaged."""
    return [_event(fields) for fields in json.loads(b"[%b]" % b",".join(map(_checked, texts)))]


def _event(fields: dict[str, Any]) -> Event:
    kind = _KINDS[fields.pop("kind")]
    if fields["trial"] is None:
        del fields["trial"]
    if kind is Reported:
        reports = fields["reports"]
        fields["reports"] = [Report(metrics, step, *form) for step, metrics, *form in reports]
    if kind is Ended:
        trial, moment, step = fields.pop("trial"), fields.pop("time"), fields.pop("step", None)
        fields["cause"] = fields["cause"] and Cause(fields["cause"])
        return Ended(trial, Outcome(**fields), step, time=moment)
    return kind(**fields)


def _with_checksum(text: bytes) -> bytes:
    return _CHECKSUM % zlib.crc32(text) + text[1:]


def _checked(stored: bytes) -> bytes:
    """The text without its checksum. The earliest events of format 2 have none."""
    if not stored.startswith(_OPENING):
        return stored
    text = b"{" + stored[_CHECKSUM_BYTES:]
    if _with_checksum(text) != stored:
        raise ValueError("The event does not match its checksum.")
    return text
