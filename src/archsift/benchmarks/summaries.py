"""Means and standard errors over seeds."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

Row = dict[str, Any]
Progress = Callable[[int, int], object]


def over_seeds(rows: Iterable[Row], by: Sequence[str]) -> list[Row]:
    """Group rows by the `by` columns. Every other column gets its mean, and `_se` beside it."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[name] for name in by), []).append(row)
    summaries = []
    for key, members in groups.items():
        summary: Row = dict(zip(by, key, strict=True)) | {"seeds": len(members)}
        for name in [name for name in members[0] if name not in by]:
            values = np.array([member[name] for member in members], float)
            error = values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else 0
            summary |= {name: float(f"{values.mean():.6g}"), f"{name}_se": float(f"{error:.2g}")}
        summaries.append(summary)
    return summaries
