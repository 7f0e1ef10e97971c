"""What a training reported, as the columns of its trial."""

import json
import math
import time
from collections.abc import Mapping
from typing import Any

from archsift.errors import InputError, quoted, suggest


def finished_row(result: Any, failed: str | None, metric: str | None) -> dict[str, Any]:
    """NaN and infinity make a failed trial. A result of the wrong kind is an `InputError`."""
    row: dict[str, Any] = {"state": "failed", "reason": failed, "finished": time.time()}
    if failed is not None:
        return row | {"reason": str(failed)}
    if isinstance(result, Mapping):
        if metric is None:
            raise InputError(
                f"To report a dict, say which is the score: metric=. Got {quoted(result)}."
            )
        numbers = {str(k): n for k, v in result.items() if (n := as_number(v)) is not None}
        if metric not in numbers:
            raise InputError(f"No number was reported for {metric!r}. {suggest(metric, numbers)}")
        value = numbers[metric]
    elif (number := as_number(result)) is not None:
        value, numbers = number, {metric: number} if metric else {}
    else:
        raise InputError(f"A result must be a number or a dict of numbers, not {quoted(result)}.")
    row["metrics"] = json.dumps({k: v for k, v in numbers.items() if math.isfinite(v)})
    if not math.isfinite(value):
        return row | {"reason": f"{metric or 'The result'} was {value}."}
    return row | {"state": "complete", "value": value}


def as_number(value: Any) -> float | None:
    """Python and NumPy numbers, and tensors that hold one."""
    try:
        return None if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return None
