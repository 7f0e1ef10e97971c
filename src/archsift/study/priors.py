"""Copying the results of earlier studies. `Goal.priors` carries them into the present space."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from archsift.errors import InputError
from archsift.search.beliefs import lowest_and_spread
from archsift.study.connection import Connection
from archsift.study.history import teachers
from archsift.study.ranking import BLAMELESS
from archsift.study.scheduling.observations import best_known_history
from archsift.study.settings import StoredPrior
from archsift.study.snapshot import Snapshot
from archsift.study.storage.sqlite import FILE_NAME

MAX_PRIORS = 32
# Of a longer study, the best half of so many are kept, and the rest spread over its other results.
_MOST_STORED = 500
# A failure stands for the worst result, but may have had nothing to do with the architecture.
_NOISINESS_OF_A_FAILURE = 10.0


def inherited(sources: Sequence[Path | Snapshot], folder: Path | None) -> list[StoredPrior]:
    """The priors for the study in `folder`. One that it has already keeps its stored copy.

    Each source is the folder of an earlier study, or the snapshot of one that has no folder.
    """
    if len(sources) > MAX_PRIORS:
        raise InputError(f"A study takes up to {MAX_PRIORS} priors, not {len(sources)}.")
    stored = _read(folder).settings.priors if folder and (folder / FILE_NAME).is_file() else []
    priors: list[StoredPrior] = []
    for place, source in enumerate(sources, 1):
        if isinstance(source, Snapshot):
            prior = _copy_of(source, f"number {place}", stored)
        elif folder and source.resolve() == folder.resolve():
            raise InputError(f"{source} cannot be its own prior. Give the new study a new folder.")
        elif (source / FILE_NAME).is_file():
            prior = _copy_of(_read(source), os.path.normpath(source), stored)
        elif known := [copy for copy in stored if copy["name"] == os.path.normpath(source)]:
            prior = known[0]
        else:
            raise InputError(f"The prior {source} holds no study. Give an earlier study's folder.")
        # A study may be named twice. A copy that went on by itself is another prior.
        if not any(other | {"name": ""} == prior | {"name": ""} for other in priors):
            priors.append(prior)
    return priors


def _read(folder: Path) -> Snapshot:
    return Connection(folder.absolute(), None, (), {}).last


def _copy_of(snapshot: Snapshot, name: str, stored: Sequence[StoredPrior]) -> StoredPrior:
    """The stored copy of an earlier study, even under another name, or else a new one."""
    begun = next(filter(None, (trial.started or trial.finished for trial in snapshot.trials)), 0)
    copies = [copy for copy in stored if copy["identity"] == begun]
    if not copies:
        return _summary(snapshot, name, begun)
    return next((copy for copy in copies if copy["name"] == name), copies[0])


def _summary(snapshot: Snapshot, name: str, begun: float) -> StoredPrior:
    trials, history = teachers(snapshot), best_known_history(snapshot)
    if len(np.unique(history.losses[history.complete])) < 2:
        raise InputError(
            f"The prior {name} has no two results that differ, so there is nothing to learn from "
            "it. Leave it out."
        )
    is_telling = np.array([t.state == "failed" and t.cause not in BLAMELESS for t in trials])
    losses = np.where(is_telling, np.nanmax(history.losses), history.losses)
    noisiness = np.where(
        is_telling, _NOISINESS_OF_A_FAILURE, 1.0 if history.noisiness is None else history.noisiness
    )
    rows = np.sort(lowest_and_spread(losses, _MOST_STORED)).tolist()
    return StoredPrior(
        name=name,
        identity=begun,
        space=snapshot.settings.space,
        metric=snapshot.settings.metric,
        configs=[snapshot.record.entries[trials[row].number].config for row in rows],
        losses=losses[rows].tolist(),
        noisiness=noisiness[rows].tolist(),
        metrics=[{} if is_telling[row] else trials[row].metrics for row in rows],
    )
