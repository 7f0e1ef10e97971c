"""How the scores of a training's steps make its score: as the last, the best or the mean."""

import itertools
import math
from collections.abc import Sequence

from archsift.runners import Trial
from archsift.runners.trial import Metrics
from archsift.study.settings import Settings
from archsift.study.trial_steps import Point


def means_of(points: Sequence[Point]) -> Metrics:
    """Of each metric that every step has."""
    steps = [metrics for _, metrics in points]
    names = [name for name in steps[0] if all(name in step for step in steps)] if steps else []
    return {name: sum(step[name] for step in steps) / len(steps) for name in names}


def judged_curve(trial: Trial, settings: Settings) -> list[tuple[int, float]]:
    """The score that a trial would have had if it had ended at each step. Only finite ones."""
    finite = [point for point in trial.curve if math.isfinite(point[1])]
    if settings.score == "last" or not finite:
        return finite
    steps, scores = zip(*finite, strict=True)
    if settings.score == "best":
        judged = list(
            itertools.accumulate(scores, max if settings.direction == "maximize" else min)
        )
    else:
        judged = [total / count for count, total in enumerate(itertools.accumulate(scores), 1)]
        if trial.state == "short":  # its curve ends with its result, which is a mean already
            judged[-1] = scores[-1]
    return list(zip(steps, judged, strict=True))


def partial_score(trial: Trial, settings: Settings) -> float | None:
    """The score so far of a trial that has no result. None if it has one, or nothing to show."""
    if trial.value is not None or not trial.curve or not math.isfinite(trial.curve[-1][1]):
        return None
    return judged_curve(trial, settings)[-1][1]
