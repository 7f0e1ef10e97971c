"""What some failed architectures have in common, and those that worked mostly lack.

A condition, such as "width >= 256", is scored by Fisher's exact test, with Bonferroni's correction
for all that were tried. The best is kept, and the search goes on among those that meet it.
"""

import collections
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from archsift.formatting import choice_text, counted, number, shortened
from archsift.spaces import Array

# How often failures that strike at random may be blamed on a choice.
_ERROR_RATE = 0.05
# A condition may miss these shares of the failures, since one exit code can have several causes.
_MISSED = (0, 0.1, 0.25)
_MOST_CONDITIONS = 3
_LONGEST_VALUE = 60

type Traits = Mapping[str, Any]


class _Condition(NamedTuple):
    text: str
    holds: Array
    """For each architecture."""


def describe(failed: Sequence[Traits], worked: Sequence[Traits]) -> str:
    """A sentence, or nothing for a single failure. Each row is a different architecture."""
    if len(failed) < 2:
        return ""
    if not worked:
        return _without_contrast(failed)
    has_failed = np.arange(len(failed) + len(worked)) < len(failed)
    candidates = list(_conditions([*failed, *worked], has_failed))
    inside, texts = np.ones_like(has_failed), list[str]()
    least = (1 - _MISSED[-1]) * len(failed)
    while len(texts) < _MOST_CONDITIONS:
        wide = [own for own in candidates if (own.holds & inside & has_failed).sum() >= least]
        chances = [_chance(own.holds[inside], has_failed[inside]) for own in wide]
        if not wide or min(chances) * len(candidates) > _ERROR_RATE:
            break
        found = wide[int(np.argmin(chances))]
        inside &= found.holds
        texts.append(found.text)
    if not texts:
        return "No choice sets them apart from those that worked, beyond chance."
    failures, others = int(inside[has_failed].sum()), int(inside[~has_failed].sum())
    which = "All" if failures == len(failed) else f"{number(failures)} of the"
    return (
        f"{which} {counted(len(failed), 'architecture')} have {' and '.join(texts)}, "
        f"against {number(others) if others else 'none'} of the {number(len(worked))} that worked."
    )


def _without_contrast(failed: Sequence[Traits]) -> str:
    first, *rest = failed
    shared = [
        _text(name, "=", value)
        for name, value in first.items()
        if all(name in row and row[name] == value for row in rest)
    ]
    if not shared:
        return "They have no choice in common, and no trial has worked."
    more = len(shared) - _MOST_CONDITIONS
    listed = ", ".join(shared[:_MOST_CONDITIONS]) + f" and {more} more in common" * (more > 0)
    return f"All have {listed}. That may be chance: no trial has worked, to compare with."


def _conditions(rows: Sequence[Traits], has_failed: Array) -> Iterator[_Condition]:
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row.get(name, math.nan) for row in rows]
        if all(type(value) in (int, float) for value in values):
            yield from _bounds(name, values, has_failed)
            continue
        texts = np.array([choice_text(row[name]) if name in row else "" for row in rows], object)
        for text, _ in collections.Counter(filter(None, texts[has_failed])).most_common(1):
            yield _Condition(_text(name, "=", text), texts == text)


def _bounds(name: str, values: list[float], has_failed: Array) -> Iterator[_Condition]:
    """A value is NaN where the choice is inactive."""
    numbers = np.array(values, float)
    rows = np.flatnonzero(has_failed & ~np.isnan(numbers))
    rising = [values[row] for row in rows[np.argsort(numbers[rows])]]
    if not rising:
        return
    # First, so that it wins a tie with a bound that means the same.
    if rising.count(median := rising[len(rising) // 2]) >= (1 - _MISSED[-1]) * len(rising):
        yield _Condition(_text(name, "=", median), numbers == median)
    places = [int(share * len(rising)) for share in _MISSED]
    for bound in dict.fromkeys(rising[place] for place in places):
        yield _Condition(_text(name, ">=", bound), numbers >= bound)
    for bound in dict.fromkeys(rising[-1 - place] for place in places):
        yield _Condition(_text(name, "<=", bound), numbers <= bound)


def _chance(holds: Array, has_failed: Array) -> float:
    """That so many failures meet a condition if they strike at random: a hypergeometric tail."""
    total, meeting, failures = len(holds), int(holds.sum()), int(has_failed.sum())
    counts = range(int((holds & has_failed).sum()), min(meeting, failures) + 1)
    ways = (_log_comb(meeting, n) + _log_comb(total - meeting, failures - n) for n in counts)
    every_way = _log_comb(total, failures)
    return sum(math.exp(own - every_way) for own in ways)


def _log_comb(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)


def _text(name: str, sign: str, value: Any) -> str:
    return f"{name} {sign} {shortened(choice_text(value), _LONGEST_VALUE)}"
