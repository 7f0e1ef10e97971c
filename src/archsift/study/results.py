"""What a training reported, as the columns of its trial."""

import json
import math
import time
from collections.abc import Mapping
from typing import Any

from archsift.errors import InputError, quoted, suggest
from archsift.runners.trial import as_number, numbers_in


class BadResult(InputError):
    """A result that holds no score."""


def finished_row(result: Any, failed: str | None, metric: str | None) -> dict[str, Any]:
    """NaN and infinity make a failed trial. A result of the wrong kind is a `BadResult`."""
    row: dict[str, Any] = {"state": "failed", "finished": time.time()}
    if failed is not None:
        return row | {"reason": str(failed)}
    if isinstance(result, Mapping):
        numbers = numbers_in(result)
        if metric is None:
            raise BadResult(f"Say which of {quoted(list(numbers))} is the score, with metric=.")
        if metric not in numbers:
            remedy = suggest(metric, numbers) if numbers else f"Print a line such as {metric}=0.93."
            raise BadResult(f"No number was reported for {metric!r}. {remedy}")
        value = numbers[metric]
    elif (number := as_number(result)) is not None:
        value, numbers = number, {metric: number} if metric else {}
    else:
        raise BadResult(f"A result must be a number or a dict of numbers, not {quoted(result)}.")
    row["metrics"] = json.dumps({k: v for k, v in numbers.items() if math.isfinite(v)})
    if not math.isfinite(value):
        return row | {"reason": f"{metric or 'The result'} was {value}."}
    return row | {"state": "complete", "value": value}
