"""A study as a pandas data frame."""

import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from archsift.errors import MissingExtra
from archsift.spaces.flat import columns_of, numeric_columns
from archsift.study.display.rows import MeetsLimits, beside, choices_of, metric_names, rows_of
from archsift.study.snapshot import Snapshot

if TYPE_CHECKING:
    import pandas as pd

_TIME = "datetime64[us, UTC]"


class _Column(NamedTuple):
    name: str
    values: list[Any]
    dtype: str | None = None
    """None leaves it to pandas."""


def as_dataframe(snapshot: Snapshot, meets_limits: MeetsLimits) -> pd.DataFrame:
    try:
        import pandas as pd
    except ImportError as error:
        raise MissingExtra(
            f"to_dataframe needs pandas, which cannot be imported ({error}). "
            "Run: pip install pandas"
        ) from error

    leading = [*_basics(snapshot), *_choices(snapshot)]
    columns = [*leading, *_metrics(snapshot, leading), *_notes(snapshot, meets_limits)]
    series = {}
    for name, (_, values, dtype) in beside(*({column.name: column} for column in columns)).items():
        if dtype == _TIME:
            seconds = pd.Series(values, dtype="float64")
            series[name] = pd.to_datetime(seconds, unit="s", utc=True).astype(_TIME)
        else:
            series[name] = pd.Series(values, dtype=dtype)
    return pd.DataFrame(series)


def _basics(snapshot: Snapshot) -> Iterator[_Column]:
    for name, dtype in {"number": "int64", "state": None, "value": "float64", "arch": None}.items():
        yield _Column(name, [getattr(trial, name) for trial in snapshot.trials], dtype)


def _choices(snapshot: Snapshot) -> Iterator[_Column]:
    space = snapshot.goal.space
    rows = choices_of(snapshot, snapshot.trials)
    numeric = numeric_columns(space)
    for name in dict.fromkeys([*columns_of(space), *(name for row in rows for name in row)]):
        values = [row.get(name) for row in rows]
        kinds = {type(value) for value in values if value is not None}
        if kinds == {bool}:
            yield _Column(name, values, "boolean" if None in values else "bool")
        elif kinds <= {int, float, str}:
            yield _Column(name, values, "float64" if name in numeric and not kinds else None)
        else:
            # A list may be the space's own, which editing the frame must not change.
            yield _Column(name, [copy.deepcopy(value) for value in values], "object")


def _metrics(snapshot: Snapshot, leading: list[_Column]) -> Iterator[_Column]:
    trials = snapshot.trials
    earlier = {column.name: column.values for column in leading}
    for name in metric_names(snapshot, trials):
        values = [trial.metrics.get(name) for trial in trials]
        # A choice is among the metrics too if a limit names it, or if the training echoes it.
        is_echo = name in earlier and all(
            metric in (None, choice) for metric, choice in zip(values, earlier[name], strict=True)
        )
        if not is_echo:
            yield _Column(name, values, "float64")


def _notes(snapshot: Snapshot, meets_limits: MeetsLimits) -> Iterator[_Column]:
    trials, rows = snapshot.trials, rows_of(snapshot, meets_limits)
    yield _Column("meets_limits", [row.meets_limits for row in rows], "boolean")
    yield _Column("in_space", [row.in_space for row in rows], "bool")
    if snapshot.settings.other_objectives:
        yield _Column("on_front", [row.on_front for row in rows], "bool")
    if snapshot.settings.steps:
        yield _Column("steps_done", [trial.step for trial in trials], "int64")
    dtypes = {"predicted": "float64", "origin": None, "seed": "int64"}
    for name, dtype in (dtypes | {"started": _TIME, "finished": _TIME}).items():
        yield _Column(name, [getattr(trial, name) for trial in trials], dtype)
    yield _Column("cause", [trial.cause and trial.cause.value for trial in trials])
    yield _Column("reason", [trial.reason for trial in trials])
