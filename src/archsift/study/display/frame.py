"""A study as a pandas data frame."""

import copy
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from archsift.errors import MissingExtra
from archsift.runners import Trial
from archsift.spaces.flat import columns_of, flatten, numeric_columns
from archsift.study import ranking
from archsift.study.snapshot import Snapshot

if TYPE_CHECKING:
    import pandas as pd

_Judge = Callable[[Trial], bool | None]
_TIME = "datetime64[us, UTC]"


class _Column(NamedTuple):
    name: str
    values: list[Any]
    dtype: str | None = None
    """None leaves it to pandas."""


def as_dataframe(snapshot: Snapshot, meets_limits: _Judge) -> "pd.DataFrame":
    """Where columns share a name, the first keeps it, and later ones gain underscores."""
    try:
        import pandas as pd
    except ImportError as error:
        raise MissingExtra(
            f"to_dataframe needs pandas, which cannot be imported ({error}). "
            "Run: pip install pandas"
        ) from error

    leading = [*_basics(snapshot), *_choices(snapshot)]
    columns = [*leading, *_metrics(snapshot, leading), *_notes(snapshot, meets_limits)]
    plain_names, series = {column.name for column in columns}, {}
    for name, values, dtype in columns:
        if name in series:
            while name in series or name in plain_names:
                name += "_"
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
    rows = flatten(snapshot.goal.cover, snapshot.genes) if snapshot.trials else []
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
    goal, trials = snapshot.goal, snapshot.trials
    reported = (name for trial in trials for name in trial.metrics)
    names = [snapshot.settings.metric, *goal.measured, *goal.known_names, *reported]
    earlier = {column.name: column.values for column in leading}
    for name in filter(None, dict.fromkeys(names)):
        values = [trial.metrics.get(name) for trial in trials]
        # A choice is among the metrics too if a limit names it, or if the training echoes it.
        is_echo = name in earlier and all(
            own in (None, other) for own, other in zip(values, earlier[name], strict=True)
        )
        if not is_echo:
            yield _Column(name, values, "float64")


def _notes(snapshot: Snapshot, meets_limits: _Judge) -> Iterator[_Column]:
    goal, trials = snapshot.goal, snapshot.trials
    meets = [meets_limits(t) if t.state == "complete" else None for t in trials]
    yield _Column("meets_limits", meets, "boolean")
    yield _Column("in_space", [known.inside for known in snapshot.known], "bool")
    if snapshot.settings.other_objectives:
        front = {trial.number for trial in ranking.front(ranking.leaders(snapshot), goal)}
        yield _Column("on_front", [trial.number in front for trial in trials], "bool")
    if snapshot.settings.steps:
        yield _Column("steps_done", [trial.step for trial in trials], "int64")
    dtypes = {"predicted": "float64", "origin": None, "seed": "int64"}
    for name, dtype in (dtypes | {"started": _TIME, "finished": _TIME}).items():
        yield _Column(name, [getattr(trial, name) for trial in trials], dtype)
    yield _Column("cause", [trial.cause and trial.cause.value for trial in trials])
    yield _Column("reason", [trial.reason for trial in trials])
