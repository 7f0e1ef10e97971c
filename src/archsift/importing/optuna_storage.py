"""An Optuna study in SQLite, with the columns of its `trials_dataframe`.

Optuna itself would create a file that is missing, and add its tables to any other database.
So the file is opened read-only here, which also needs no Optuna.
"""

import contextlib
import json
import sqlite3
from pathlib import Path
from typing import Any

from archsift.errors import InputError, check_option, located
from archsift.tables.sheets import Sheet, columns_from

MAX_TRIALS = 1_000_000
_OF_THE_STUDY = "JOIN trials USING (trial_id) WHERE study_id = ?"


def read_storage(path: Path, study_name: str | None) -> Sheet:
    """The named study, or else the only one."""
    if not path.is_file():
        raise InputError(
            f"There is no Optuna storage at {path}. Write sqlite:///optuna.db for a relative "
            "path, and sqlite:////data/optuna.db for an absolute one."
        )
    address = f"{path.resolve().as_uri()}?mode=ro"
    try:
        with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
            database.execute("BEGIN")  # one moment of a study that may still be running
            study = _choose(database, path, study_name)
            objectives = _objectives(database, study)
            trials = _trials(database, path, study, list(objectives))
    except InputError:
        raise
    except (sqlite3.Error, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"Cannot read {path} as an Optuna storage: {error}. If it is one, export the study "
            "with study.trials_dataframe().to_csv(...), and give that file."
        ) from None
    numbers = [trial["number"] for trial in trials]
    return Sheet(path, columns_from(path, trials), numbers, None, objectives, "trial")


def _choose(database: sqlite3.Connection, path: Path, name: str | None) -> int:
    studies: dict[str, int] = dict(database.execute("SELECT study_name, study_id FROM studies"))
    if not studies:
        raise InputError(f"{path} holds no study. Check that it is the right storage.")
    if name is None and len(studies) > 1:
        raise InputError(
            f"{path} holds several studies: {', '.join(studies)}. Choose one with --study NAME."
        )
    name = next(iter(studies)) if name is None else name
    with located(str(path)):
        check_option("study", name, studies)
    return studies[name]


def _objectives(database: sqlite3.Connection, study: int) -> dict[str, str]:
    query = "SELECT direction FROM study_directions WHERE study_id = ? ORDER BY objective"
    directions = [direction.lower() for (direction,) in database.execute(query, [study])]
    query = "SELECT value_json FROM study_system_attributes WHERE study_id = ? AND key = ?"
    named = database.execute(query, [study, "study:metric_names"]).fetchone()
    if named:
        columns = [f"values_{name}" for name in json.loads(named[0])]
    elif len(directions) == 1:
        columns = ["value"]
    else:
        columns = [f"values_{index}" for index in range(len(directions))]
    return dict(zip(columns, directions, strict=True))


def _trials(
    database: sqlite3.Connection, path: Path, study: int, objectives: list[str]
) -> list[dict[str, Any]]:
    query = "SELECT trial_id, number, state, datetime_start FROM trials WHERE study_id = ? LIMIT ?"
    trials = {
        trial: {"number": number, "state": state, "datetime_start": start}
        | dict.fromkeys(objectives)
        for trial, number, state, start in database.execute(query, [study, MAX_TRIALS + 1])
    }
    if len(trials) > MAX_TRIALS:
        raise InputError(f"{path} has over {MAX_TRIALS:,} trials. Export some of them as CSV.")
    query = f"SELECT trial_id, objective, value FROM trial_values {_OF_THE_STUDY}"
    for trial, objective, value in database.execute(query, [study]):
        trials[trial][objectives[objective]] = value  # NULL if it is infinite
    query = (
        "SELECT trial_id, param_name, param_value, distribution_json "
        f"FROM trial_params {_OF_THE_STUDY}"
    )
    for trial, name, value, distribution in database.execute(query, [study]):
        # A categorical parameter is stored as its index.
        options = json.loads(distribution).get("attributes", {}).get("choices")
        trials[trial][f"params_{name}"] = value if options is None else options[int(value)]
    for kind, which in (("user", ""), ("system", "AND key LIKE 'constraints%'")):
        query = f"SELECT trial_id, key, value_json FROM trial_{kind}_attributes {_OF_THE_STUDY}"
        for trial, name, value in database.execute(f"{query} {which}", [study]):
            trials[trial][f"{kind}_attrs_{name}"] = json.loads(value)
    return sorted(trials.values(), key=lambda trial: trial["number"])
