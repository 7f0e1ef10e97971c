"""What the winner has gained over the baseline, and whether that is more than noise."""

import dataclasses
import math
import statistics
from collections.abc import Iterator
from typing import Any

import scipy

from archsift.runners import Trial
from archsift.spaces.flat import fields_of, flatten
from archsift.study import ranking
from archsift.study.snapshot import Snapshot

# How often two equal architectures may be called different.
_ERROR_RATE = 0.05


@dataclasses.dataclass(frozen=True)
class Gain:
    """The winner beside the baseline. Each counts by the mean of its runs.

    Attributes:
        baseline: The baseline's trial number.
        best: The winner's trial number. It is the same if nothing has beaten the baseline.
        score: By how much the winner's score is better, whatever the direction. It is negative if
            the baseline breaks a limit and is still ahead.
        metrics: For the score and then each other number that both have, such as `params`, the
            baseline's value and the winner's.
        choices: For each choice that differs, the baseline's value and the winner's. One that is
            not active is None.
        noise: The standard deviation between runs of one architecture, or None until a leader or
            the baseline has been trained twice.
        interval: The 95% interval of the true gain in score, allowing for the luck that made the
            winner. None while the noise is not known, or if the baseline is the winner.
        is_beyond_noise: Whether that interval excludes 0. None without an interval.
    """

    baseline: int
    best: int
    score: float
    metrics: dict[str, tuple[float, float]]
    choices: dict[str, tuple[Any, Any]]
    noise: float | None
    interval: tuple[float, float] | None
    is_beyond_noise: bool | None


def gain_of(snapshot: Snapshot) -> Gain | None:
    """None until the baseline has a result, and some result meets the limits."""
    baseline, goal, keys = ranking.baseline(snapshot), snapshot.goal, snapshot.keys
    if baseline is None or baseline.value is None:
        return None
    contenders, losses = ranking.contenders_of(snapshot)
    if not contenders:
        return None
    best, own_losses = contenders[0], ranking.losses_of_runs(snapshot.baseline_trials, goal)
    by_key = {keys[trial.number]: runs for trial, runs in zip(contenders, losses, strict=True)}
    noise, degrees = _pooled_noise([*(by_key | {keys[baseline.number]: own_losses}).values()])
    interval = None
    if noise is not None and best.number != baseline.number:
        rivals = len(ranking.leaders(snapshot))
        interval = _interval(own_losses, losses[0], noise, degrees, rivals)
    scores = baseline.value, best.value or 0
    # A limit on a choice makes that choice a number of each trial.
    choices = fields_of(goal.cover).keys() & goal.known_names
    shared = [name for name in best.metrics if name in baseline.metrics and name not in choices]
    return Gain(
        baseline=baseline.number,
        best=best.number,
        score=goal.sign * (scores[1] - scores[0]) or 0.0,
        metrics={snapshot.settings.score_name: scores}
        | {name: (baseline.metrics[name], best.metrics[name]) for name in shared},
        choices=dict(_differences(snapshot, baseline, best)),
        noise=noise,
        interval=interval,
        is_beyond_noise=None if interval is None else not interval[0] <= 0 <= interval[1],
    )


def _pooled_noise(groups: list[list[float]]) -> tuple[float | None, int]:
    """The standard deviation within the groups, and its degrees of freedom."""
    repeated = [runs for runs in groups if len(runs) > 1]
    degrees = sum(len(runs) - 1 for runs in repeated)
    squares = sum(statistics.variance(runs) * (len(runs) - 1) for runs in repeated)
    return (math.sqrt(squares / degrees) if degrees else None), degrees


def _interval(
    baseline: list[float], winner: list[float], noise: float, degrees: int, rivals: int
) -> tuple[float, float]:
    """Student's interval for the difference of two mean losses.

    The winner was picked for its first run, so only its repeats count. Where it has none, the
    interval is made to hold for all its `rivals` at once (Bonferroni's correction).
    """
    runs, picked_from = (winner[1:], 1) if len(winner) > 1 else (winner, rivals)
    quantile = float(scipy.special.stdtrit(degrees, 1 - _ERROR_RATE / 2 / picked_from))
    margin = quantile * noise * math.sqrt(1 / len(baseline) + 1 / len(runs))
    gain = statistics.mean(baseline) - statistics.mean(runs)
    return gain - margin, gain + margin


def _differences(
    snapshot: Snapshot, baseline: Trial, best: Trial
) -> Iterator[tuple[str, tuple[Any, Any]]]:
    """Lists of one length are compared place by place. A bare cell or chain goes by its config."""
    cover = snapshot.goal.cover
    genes = cover.canonical(snapshot.genes[[baseline.number, best.number]])
    before, after = flatten(cover, genes) if fields_of(cover) else cover.configs(genes)
    names = list(before | after)
    for name in names:
        if any(other.startswith(f"{name}.") for other in names):
            continue  # a repeat, whose blocks' choices each have a list of their own
        old, new = before.get(name), after.get(name)
        pairs = {name: (old, new)}
        if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            pairs = {f"{name}[{i}]": pair for i, pair in enumerate(zip(old, new, strict=True))}
        # By their text, since 1 and True are different choices.
        yield from ((place, (a, b)) for place, (a, b) in pairs.items() if repr(a) != repr(b))
