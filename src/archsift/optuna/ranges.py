"""Ranges that depend on other parameters, as in `suggest_float("b", 0, 1 - a)`.

Such a parameter is searched by its position in its range, from 0 to 1. The position becomes a
value only when the script asks for it, since only then is the range known.
"""

import collections
import itertools
import math
from collections.abc import Iterable, Mapping, Set
from typing import Any

from optuna.distributions import FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial

Numeric = FloatDistribution | IntDistribution
# A person edits a range now and then, and earlier values keep their meaning. A range that
# changes twice within this many trials is computed by the script.
_EDITS_APART = 10


def dependent_names(trials: Iterable[FrozenTrial]) -> set[str]:
    """The parameters whose range the script computes anew in each trial."""
    ranges = collections.defaultdict(list)
    for trial in trials:
        for name, distribution in trial.distributions.items():
            if isinstance(distribution, Numeric):
                ranges[name].append((distribution.low, distribution.high, distribution.step))
    return {name for name, seen in ranges.items() if _changes_often(seen)}


def position_of(value: float, distribution: Numeric) -> float:
    if distribution.single():
        return 0.5
    start, end = _ends(distribution)
    value = min(max(value, distribution.low), distribution.high)  # it may have been enqueued
    return ((math.log(value) if distribution.log else value) - start) / (end - start)


def value_at(position: float, distribution: Numeric, tried: Set[float]) -> float:
    """The inverse of `position_of`. With steps, it is the nearest value that is not in `tried`."""
    low, high, step = distribution.low, distribution.high, distribution.step
    start, end = _ends(distribution)
    scaled = start + position * (end - start)
    value = min(max(math.exp(scaled) if distribution.log else scaled, low), high)
    if step is None:
        return value
    wanted, last = round((value - low) / step), round((high - low) / step)
    taken = {round((other - low) / step) for other in tried}
    nearby = range(max(wanted - len(taken), 0), min(wanted + len(taken), last) + 1)
    steps = min(nearby, key=lambda place: (place in taken, abs(place - wanted)))
    return min(low + steps * step, high)


def tried_with(params: Mapping[str, Any], name: str, trials: Iterable[FrozenTrial]) -> set[float]:
    """The values of `name` in the trials that agree with `params` on all else."""
    return {
        trial.params[name]
        for trial in trials
        if name in trial.params and _agrees(trial, params, apart_from={name})
    }


def certain_repeat(
    params: Mapping[str, Any], positions: Mapping[str, float], trials: Iterable[FrozenTrial]
) -> FrozenTrial | None:
    """The trial that a proposal would repeat, since its ranges have no untried value left.

    Trials with the same `params` show what the ranges will be.
    """
    if not positions:
        return None
    alike = [trial for trial in trials if _agrees(trial, params, apart_from=positions.keys())]
    for trial in alike:
        ranges = {
            name: distribution
            for name, distribution in trial.distributions.items()
            if name in positions and isinstance(distribution, Numeric)
        }
        if ranges and all(
            value_at(positions[name], distribution, tried_with(trial.params, name, alike))
            == trial.params[name]
            for name, distribution in ranges.items()
        ):
            return trial
    return None


def _agrees(trial: FrozenTrial, params: Mapping[str, Any], apart_from: Set[str]) -> bool:
    """A parameter that `params` lacks, such as one with a single value, tells no trial apart."""
    shared = (trial.params.keys() & params.keys()) - apart_from
    return all(trial.params[name] == params[name] for name in shared)


def _changes_often(ranges: list[tuple[float, float, float | None]]) -> bool:
    changes = [place for place, (a, b) in enumerate(itertools.pairwise(ranges)) if a != b]
    return any(later - earlier < _EDITS_APART for earlier, later in itertools.pairwise(changes))


def _ends(distribution: Numeric) -> tuple[float, float]:
    """On the range's own scale. Each step owns the half step on either side."""
    margin = (distribution.step or 0) / 2
    low, high = distribution.low - margin, distribution.high + margin
    return (math.log(low), math.log(high)) if distribution.log else (low, high)
