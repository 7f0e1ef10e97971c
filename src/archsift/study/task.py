"""A score belongs to a task: the code and the files that gave it. This notices when they change.

Nothing tells who wrote a file, but when it changed does. One that changes between trainings was
edited. One that every training changes is their output.
"""

from collections.abc import Mapping
from typing import Any

from archsift.errors import InputError, quoted
from archsift.runners.base import Fingerprint
from archsift.study import edits, owners
from archsift.study.snapshot import Snapshot
from archsift.study.storage.events import Event

Fingerprints = Mapping[str, Fingerprint]


def take_up(
    snapshot: Snapshot, source: str | None, parts: Fingerprints, same_task: bool
) -> list[Event]:
    """Before a training starts. Raises `InputError` if its score would mix with other ones."""
    stored = snapshot.settings
    under_way = [t for t in snapshot.in_state("running") if owners.is_being_trained(snapshot, t)]
    seen, edited = _observed(snapshot, parts, bool(under_way))
    is_other_source = source is not None and stored.source not in (None, source)
    seen |= {"source": source} if source else {}
    if not edited and not is_other_source:
        return edits.configure(snapshot.record.settings, seen)
    # The change may be a training's after all, so each such file has to show its use anew.
    seen["scripts"] |= {name: parts[name].digest for name in edited}
    seen["uses"] = {name: use for name, use in seen["uses"].items() if name not in edited}
    events = edits.configure(snapshot.record.settings, seen | {"ignores_until": False})
    if same_task:
        return events
    interrupted = owners.interrupted(snapshot)
    if snapshot.trained or any(trial not in interrupted for trial in under_way):
        change = (
            f"have the source {quoted(stored.source, 2000)}, not {quoted(source, 2000)}"
            if is_other_source
            else f"come from other training code or files: {', '.join(edited)} changed since"
        )
        raise InputError(
            f"This study's results {change}. Undo that, or pass --same-task (same_task=True) if "
            "their scores are comparable. Or else use a new folder, and let these results guide it "
            f"with --prior {snapshot.folder} (prior=[...])."
        )
    # What the old task left unfinished starts afresh, and is not adopted.
    unfinished = [*interrupted, *snapshot.in_state("waiting")]
    return events + [edits.retried(snapshot, trial, is_spoiled=True) for trial in unfinished]


def after_training(
    snapshot: Snapshot, before: Fingerprints, after: Fingerprints, is_whole: bool
) -> list[Event]:
    """Learn from what a training changed and left alone. `is_whole` if it ran to its end."""
    seen, _ = _observed(snapshot, after, is_training=True)
    uses, digests = seen["uses"], seen["scripts"]
    for name in before.keys() & after.keys() & digests.keys():
        if before[name].written_at is None or uses.get(name) == "written":
            continue
        if before[name] == after[name] and is_whole:
            uses[name] = "read"
        elif (
            digests[name] != before[name].digest != after[name].digest and uses.get(name) != "read"
        ):
            uses[name] = "written"
    return edits.configure(snapshot.record.settings, seen)


def was_of_another_task(snapshot: Snapshot, before: Fingerprints) -> bool:
    """Whether a training began after an edit that only its own run has shown to be one."""
    stored = snapshot.settings
    read = (name for name in before if stored.uses.get(name) == "read")
    return any(stored.scripts[name] != before[name].digest for name in read)


def _observed(
    snapshot: Snapshot, parts: Fingerprints, is_training: bool
) -> tuple[dict[str, Any], list[str]]:
    """The settings with all that is new, and the parts that were edited.

    `is_training` if a training may have written since the last look.
    """
    stored = snapshot.settings
    digests, uses, edited = dict(stored.scripts), dict(stored.uses), []
    for name, part in parts.items():
        use = uses.get(name)
        if name not in stored.scripts:
            # A folder counts by the files that it held when it was first given.
            if not part.folder or not (is_training or part.folder in stored.scripts):
                digests[name] = part.digest
                uses |= {name: "written"} if is_training and part.written_at else {}
        elif part.digest == digests[name] or use in ("written", "touched"):
            continue
        elif is_training and part.written_at and use != "read":
            uses[name] = "touched"
        else:
            edited.append(name)
    return {"scripts": digests, "uses": uses}, edited
