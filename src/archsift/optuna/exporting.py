"""A study in Optuna's storage, for its dashboard."""

import datetime
import math
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from archsift.errors import InputError
from archsift.runners import Trial
from archsift.spaces import Range, Space
from archsift.spaces.choices.values import CONTAINERS, write_value
from archsift.spaces.flat import fields_of, flatten, traits
from archsift.study import Study
from archsift.study.scoring import partial_score

_PRUNED = ("stopped", "paused")


def to_optuna(study: Study, storage: str | None = None, name: str = "archsift") -> optuna.Study:
    """Copy a study to a new Optuna study, for its dashboard and plots.

    A cell shows as counts of its operations. A choice in a repeat shows as its list, and as a mean
    or as counts. Stopped and paused trials become pruned ones, and curves become intermediate
    values.

    Args:
        study: The study to copy. Its waiting, running and forgotten trials are left out, and so
            are those outside its space.
        storage: A URL such as `sqlite:///optuna.db`. By default the copy is kept in memory.
        name: The new study's name, which the storage must not have yet.

    Returns:
        The Optuna study.

    Raises:
        InputError: If the storage cannot be opened, or has a study of that name.

    Example:
        archsift.optuna.to_optuna(study, "sqlite:///optuna.db")
    """
    snapshot = study.snapshot()
    trials = [
        trial
        for trial, known in zip(snapshot.trials, snapshot.known, strict=True)
        if trial.state in ("complete", "failed", *_PRUNED) and known.inside
    ]
    rows = _parameters(study.space, trials)
    exported = _empty_copy(study, storage, name)
    names = {key for row in rows for key in row}
    distributions = {key: _distribution(study, key, rows) for key in names}
    for trial, params in zip(trials, rows, strict=True):
        state, values = _result(study, trial)
        frozen = optuna.trial.create_trial(
            state=state,
            values=values,
            intermediate_values=dict(trial.curve),
            params=params,
            distributions={key: distributions[key] for key in params},
            user_attrs=trial.metrics
            | {"arch": trial.arch, "meets_limits": study.meets_limits(trial)},
        )
        if trial.started and trial.finished:
            frozen.datetime_start, frozen.datetime_complete = map(
                datetime.datetime.fromtimestamp, (trial.started, trial.finished)
            )
        exported.add_trial(frozen)
    return exported


def _empty_copy(study: Study, storage: str | None, name: str) -> optuna.Study:
    directions: list[Any] = [study.settings.direction, *study.settings.other_objectives.values()]
    try:
        return optuna.create_study(storage=storage, study_name=name, directions=directions)
    except Exception as error:  # Optuna and SQLAlchemy raise many kinds
        raise InputError(
            f"Cannot create the study {name!r} in {storage}: {error} "
            "Give a URL like sqlite:///optuna.db that has no study of that name."
        ) from None


def _parameters(space: Space, trials: list[Trial]) -> list[dict[str, Any]]:
    """For each trial: its choices, and the counts and means of its cells and repeats."""
    genes = space.parse(trial.config for trial in trials)
    choices = {name for name, field in fields_of(space).items() if field.choice}
    rows = []
    for flat, summary in zip(flatten(space, genes), traits(space, genes), strict=True):
        row = {name: value for name, value in flat.items() if name in choices} | summary
        rows.append({name: _as_parameter(value) for name, value in row.items()})
    return rows


def _as_parameter(value: Any) -> Any:
    return write_value(value) if isinstance(value, CONTAINERS) else value


def _result(study: Study, trial: Trial) -> tuple[TrialState, list[float] | None]:
    """As in Optuna's own studies, a pruned trial's value is its score so far."""
    is_pruned = trial.state in _PRUNED
    score = partial_score(trial, study.settings) if is_pruned else trial.value
    values: list[Any] = [score, *map(trial.metrics.get, study.settings.other_objectives)]
    if any(value is None or math.isnan(value) for value in values):
        return TrialState.PRUNED if is_pruned else TrialState.FAIL, None
    return TrialState.PRUNED if is_pruned else TrialState.COMPLETE, values


def _distribution(study: Study, name: str, rows: list[dict[str, Any]]) -> BaseDistribution:
    values = list(dict.fromkeys(row[name] for row in rows if name in row))
    field = fields_of(study.space).get(name)
    if field is None:  # a count or a mean
        if all(isinstance(value, int) for value in values):
            return IntDistribution(0, max(values))
        return FloatDistribution(min(values), max(values))
    if isinstance(field.choice, Range) and not field.repeats:
        return FloatDistribution(field.choice.low, field.choice.high, field.choice.log)
    return CategoricalDistribution(values)
