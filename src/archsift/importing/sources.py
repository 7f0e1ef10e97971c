"""Where runs come from: a file, an Optuna storage or another archsift study."""

import functools
import re
from pathlib import Path

from archsift.errors import InputError
from archsift.importing.columns import is_header
from archsift.importing.optuna_storage import read_storage
from archsift.importing.runs import UNNAMED_SCORE, Runs
from archsift.spaces import Space
from archsift.study import Study
from archsift.study.storage.sqlite import FILE_NAME
from archsift.tables.files import read_sheet
from archsift.tables.sheets import Sheet, columns_from

_SQLITE_ADDRESS = re.compile(r"sqlite(?:\+\w+)?:///([^?]*)(\?.*)?")
_ADDRESS = re.compile(r"([\w+]{2,})://.*")
_DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3")


def read_source(source: str, space: Space, name: str | None = None) -> Sheet:
    """The rows of a file, of an Optuna storage in SQLite, or of the study in a folder.

    The choices of `space` tell a header from a title. `name` picks a storage's study, or a
    workbook's sheet.
    """
    if match := _SQLITE_ADDRESS.fullmatch(source):
        return read_storage(Path(match[1]), name)
    if match := _ADDRESS.fullmatch(source):  # it may hold a password, so it is not shown
        raise InputError(
            f"Cannot read this {match[1]} address. Give a file, or sqlite:///FILE. An Optuna study "
            "on a server is exported by study.trials_dataframe().to_csv(...)."
        )
    path = Path(source)
    if path.is_dir() or path.name == FILE_NAME:
        return _read_study(path if path.is_dir() else path.parent)
    if path.suffix.lower() in _DATABASE_SUFFIXES:
        return read_storage(path, name)
    return read_sheet(path, functools.partial(is_header, space=space), name)


def agreed_direction(runs: Runs, direction: str | None) -> str | None:
    """`direction`, or else the source's. Refuses one that the source contradicts."""
    if direction and runs.direction and direction != runs.direction:
        raise InputError(
            f"The source was set to {runs.direction} {runs.score_column}, but here the score is to "
            f"{direction}, so its worst runs would win. Name the right column with --column, or "
            f"use --{runs.direction} and a new folder."
        )
    return direction or runs.direction


def _read_study(folder: Path) -> Sheet:
    if not (folder / FILE_NAME).is_file():
        raise InputError(f"{folder} holds no study. Give a study's folder, or a file of results.")
    snapshot = Study.load(folder).snapshot()
    settings, trials = snapshot.settings, snapshot.trials
    score = settings.metric or UNNAMED_SCORE
    records = [
        trial.metrics
        | {score: trial.value, "number": trial.number, "arch": trial.arch, "state": trial.state}
        for trial in trials
    ]
    objectives = {score: settings.direction} | settings.other_objectives
    return Sheet(
        folder, columns_from(folder, records), range(len(trials)), None, objectives, "trial"
    )
