"""What a training reported, as the columns of its trial."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

from archsift.errors import InputError, did_you_mean, quoted
from archsift.runners.trial import Trial, as_number, numbers_in
from archsift.tables.sheets import fold

NOT_REPORTED = "No number was reported for"


class BadResult(InputError):
    """A result that holds no score."""


class AlreadyTold(InputError):
    """The trial is not running."""


def respelled(metrics: dict[str, float], names: Sequence[str]) -> dict[str, float]:
    """A metric that is one of `names` but for its letter case takes that name."""
    missing = {fold(name): name for name in names if name not in metrics}
    if not missing:
        return metrics
    return {
        name if name in names else missing.pop(fold(name), name): value
        for name, value in metrics.items()
    }


def finished_row(
    result: Any,
    failed: str | None,
    metric: str | None,
    known: Mapping[str, float],
    required: Sequence[str] = (),
) -> dict[str, Any]:
    """NaN and infinity make a failed trial. A result that lacks a metric is a `BadResult`."""
    is_dict, number = isinstance(result, Mapping), as_number(result)
    numbers = numbers_in(result) if is_dict else {} if number is None else {metric or "": number}
    numbers = respelled(numbers, [metric or "", *required])
    finite = {name: value for name, value in numbers.items() if name and math.isfinite(value)}
    row = {"state": "failed", "metrics": {**known, **finite}, "finished": time.time()}
    if failed is not None:
        return row | {"reason": str(failed)}
    if not is_dict and number is None:
        raise BadResult(f"A result must be a number or a dict of numbers, not {quoted(result)}.")
    if is_dict and metric is None:
        raise InputError(f"Say which of {quoted(list(numbers))} is the score, with metric=.")
    for name in (metric or "", *required):
        if name not in numbers:
            got = f"It gave {quoted(', '.join(numbers))}. " if numbers else ""
            raise BadResult(
                f"{NOT_REPORTED} {name!r}. {got}{did_you_mean(name, numbers)}"
                f"Report it as {name}=0.93, with no unit or comma."
            )
        if not math.isfinite(numbers[name]):
            return row | {"reason": f"{name or 'The result'} was {numbers[name]}."}
    return row | {"state": "complete", "value": numbers[metric or ""]}


def amended_metrics(
    trial: Trial, changes: Mapping[str, Any], metric: str | None
) -> dict[str, float]:
    numbers = numbers_in(changes) if isinstance(changes, Mapping) else {}
    if not numbers or len(numbers) < len(changes) or not all(map(math.isfinite, numbers.values())):
        raise InputError(
            f"Amend trial {trial.number} with a dict of finite numbers, such as "
            f"{{'latency_ms': 3.2}}, not {quoted(changes)}."
        )
    metrics = trial.metrics | respelled(numbers, list(trial.metrics))
    if metric and metrics.get(metric, trial.value) != trial.value:
        raise InputError(
            f"Trial {trial.number} has the score {trial.value}, which cannot be amended. "
            f"Leave {metric!r} out, or add the new score as another run."
        )
    return metrics
