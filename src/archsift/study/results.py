"""What a training reported, as the columns of its trial."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

from archsift.errors import InputError, quoted
from archsift.runners.trial import as_number, numbers_in

NOT_REPORTED = "No number was reported for"


class BadResult(InputError):
    """A result that holds no score."""


class AlreadyTold(InputError):
    """The trial is not running."""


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
            raise BadResult(f"{NOT_REPORTED} {name!r}. {got}Report it as {name}=0.93.")
        if not math.isfinite(numbers[name]):
            return row | {"reason": f"{name or 'The result'} was {numbers[name]}."}
    return row | {"state": "complete", "value": numbers[metric or ""]}
