"""A trial's constraints, kept where Optuna's own samplers keep them."""

import math
from collections.abc import Callable, Sequence

import optuna
from optuna.trial import FrozenTrial

from archsift.errors import InputError, quoted

ConstraintsFunc = Callable[[FrozenTrial], Sequence[float]]
# The system attribute that `best_trial`, `best_trials` and the dashboard read.
_ATTRIBUTE = "constraints"


def record_constraints(study: optuna.Study, trial: FrozenTrial, func: ConstraintsFunc) -> None:
    values = None
    try:
        values = _as_numbers(func(trial), trial)
    finally:
        # None tells Optuna that the constraints are unknown. It has no public way to set these.
        study._storage.set_trial_system_attr(trial._trial_id, _ATTRIBUTE, values)


def constraints_of(trial: FrozenTrial) -> dict[str, float]:
    """By name. Above zero breaks the constraint."""
    if hasattr(trial, "constraints"):  # from Optuna 5, with those of `Trial.set_constraint`
        return trial.constraints
    listed = trial.system_attrs.get(_ATTRIBUTE) or ()
    return {str(place): value for place, value in enumerate(listed)}


def _as_numbers(given: Sequence[float], trial: FrozenTrial) -> list[float]:
    try:
        values = [float(value) for value in given]
    except TypeError, ValueError:
        values = [math.nan]
    if any(map(math.isnan, values)):
        raise InputError(
            "constraints_func must return a list of numbers, none of them NaN, such as "
            f"[latency - 20]. For trial {trial.number} it returned {quoted(given)}."
        )
    return values
