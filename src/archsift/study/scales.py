"""Percentages beside fractions, where the larger or the smaller would win by its unit alone."""

import statistics
from collections.abc import Sequence

from archsift.errors import quoted
from archsift.runners import Trial
from archsift.study.settings import usual_direction

# The units differ a hundredfold. This leaves room for runs that collapsed.
_TELLING_RATIO = 10


def off_scale(trials: Sequence[Trial], metric: str | None) -> frozenset[int]:
    """The numbers of the added results that seem to have another unit than the trained ones."""
    added = _scores([trial for trial in trials if trial.origin == "added"])
    trained = _scores([trial for trial in trials if trial.origin != "added"]) if added else {}
    large = {number: score for number, score in added.items() if score > 1}
    if _differ(trained, large, metric):
        return frozenset(large)
    return frozenset(added if _differ(added, trained, metric) else ())


def doubt(trials: Sequence[Trial], set_aside: frozenset[int], metric: str | None) -> str | None:
    """What a user must be told about the units of the scores."""
    if set_aside:
        return (
            f"The added results {quoted(sorted(set_aside), 60)} and the trained ones look like "
            "percentages and fractions, so those added cannot win. Amend them, or import them in "
            "one unit. If they are comparable, search with --same-task (same_task=True)."
        )
    scores = _scores(trials)
    large = {number: score for number, score in scores.items() if score > 1}
    small = {number: score for number, score in scores.items() if score <= 1}
    # Within one source, fractions may be collapsed runs, so nothing is set aside. Chance is a half
    # at most, and so a percentage has no reason to lie between 0.5 and 1.
    is_share = usual_direction(metric or "") != "minimize" and any(
        0.5 < s < 1 for s in small.values()
    )
    if is_share and _differ(small, large, None) and min(large.values()) > _TELLING_RATIO / 2:
        return (
            f"The scores of trials {quoted(sorted(large), 60)} look like percentages, and the "
            "others like fractions. If so, amend them, or the wrong trial wins."
        )
    return None


def _scores(trials: Sequence[Trial]) -> dict[int, float]:
    return {trial.number: trial.value for trial in trials if trial.value is not None}


def _differ(fractions: dict[int, float], percentages: dict[int, float], metric: str | None) -> bool:
    low, high = fractions.values(), percentages.values()
    if not low or not high or not 0 <= min(low) <= max(low) <= 1 < max(high) <= 100:
        return False
    # An accuracy above 1 can only be a percentage. A loss must also be far off.
    is_accuracy = usual_direction(metric or "") == "maximize"
    return is_accuracy or statistics.median(high) > _TELLING_RATIO * statistics.median(low)
