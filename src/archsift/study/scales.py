"""Percentages beside fractions, where the larger or the smaller would win by its unit alone."""

import statistics
from collections.abc import Collection, Sequence

from archsift.errors import quoted
from archsift.runners import Trial
from archsift.study.settings import usual_direction

# The units differ a hundredfold. This leaves room for runs that collapsed.
_TELLING_RATIO = 10
# Chance is a half at most, so a percentage has no reason to lie between this and 1.
_BEST_CHANCE = 0.5


def off_scale(
    trials: Sequence[Trial], metric: str | None, by_hand: Collection[int]
) -> frozenset[int]:
    """The numbers of the results that seem to have another unit than the rest.

    `by_hand` are the trials whose score was told, added or amended, and not read from a training.
    """
    return _added_in_another_unit(trials, metric) or _stray_percentages(trials, metric, by_hand)


def _stray_percentages(
    trials: Sequence[Trial], metric: str | None, by_hand: Collection[int]
) -> frozenset[int]:
    """The few percentages that were given by hand, where most accuracies are good fractions."""
    if not by_hand or (metric and usual_direction(metric) != "maximize"):
        return frozenset()
    small, large = _split_at_one(trials)
    if len(large) >= len(small) or not _look_like_two_units(small, large):
        return frozenset()
    are_good_fractions = statistics.median(small.values()) > _BEST_CHANCE
    return frozenset(large).intersection(by_hand) if are_good_fractions else frozenset()


def _added_in_another_unit(trials: Sequence[Trial], metric: str | None) -> frozenset[int]:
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
            f"The results {quoted(sorted(set_aside), 60)} and the others look like percentages "
            "and fractions, so those named cannot win. Amend them, or import them in one unit. "
            "If they are comparable, search with --same-task (same_task=True)."
        )
    small, large = _split_at_one(trials)
    # Here the fractions may be collapsed runs, so nothing is set aside.
    if usual_direction(metric or "") != "minimize" and _look_like_two_units(small, large):
        return (
            f"The scores of trials {quoted(sorted(large), 60)} look like percentages, and the "
            "others like fractions. If so, amend them, or the wrong trial wins."
        )
    return None


def _split_at_one(trials: Sequence[Trial]) -> tuple[dict[int, float], dict[int, float]]:
    """The scores that may be fractions, and the larger ones."""
    scores = _scores(trials)
    large = {number: score for number, score in scores.items() if score > 1}
    small = {number: score for number, score in scores.items() if score <= 1}
    return small, large


def _look_like_two_units(small: dict[int, float], large: dict[int, float]) -> bool:
    has_a_fraction = any(_BEST_CHANCE < score < 1 for score in small.values())
    if not has_a_fraction or not _differ(small, large, None):
        return False
    return min(large.values()) > _TELLING_RATIO * _BEST_CHANCE


def _scores(trials: Sequence[Trial]) -> dict[int, float]:
    return {trial.number: trial.value for trial in trials if trial.value is not None}


def _differ(fractions: dict[int, float], percentages: dict[int, float], metric: str | None) -> bool:
    low, high = fractions.values(), percentages.values()
    if not low or not high or not 0 <= min(low) <= max(low) <= 1 < max(high) <= 100:
        return False
    # An accuracy above 1 can only be a percentage. A loss must also be far off.
    is_accuracy = usual_direction(metric or "") == "maximize"
    return is_accuracy or statistics.median(high) > _TELLING_RATIO * statistics.median(low)
