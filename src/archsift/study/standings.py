"""Who leads. An architecture that was trained several times counts by its mean."""

import collections
import dataclasses
import itertools
import statistics
from collections.abc import Sequence

import numpy as np

from archsift.runners import Trial
from archsift.strategies import fronts
from archsift.study.goal import Goal


def ranked(trials: Sequence[Trial], keys: Sequence[bytes], goal: Goal) -> list[Trial]:
    """One entry an architecture: best first, and then those past a limit, nearest first.

    Right after a confirmation, the confirmed come before the rest.
    """
    runs = collections.defaultdict(list)
    for trial, key in zip(trials, keys, strict=True):
        if trial.state == "complete":
            runs[key].append(trial)
    confirmed = {keys[t.number] for t in closing_confirmations(trials) if t.state == "complete"}
    means = {key: _mean(own) for key, own in runs.items()}

    def place(key: bytes) -> tuple[float, bool, float]:
        return (
            goal.shortfall(means[key]),
            key not in confirmed,
            -goal.sign * (means[key].value or 0),
        )

    return [means[key] for key in sorted(means, key=place)]


def front(leaders: Sequence[Trial], goal: Goal) -> list[Trial]:
    losses = goal.losses(leaders)
    whole = np.flatnonzero(~np.isnan(losses).any(1))
    return [leaders[row] for row in whole[fronts.front(losses[whole])].tolist()]


def closing_confirmations(trials: Sequence[Trial]) -> list[Trial]:
    return list(itertools.takewhile(lambda trial: trial.origin == "confirming", reversed(trials)))


def next_to_confirm(
    trials: Sequence[Trial], keys: Sequence[bytes], goal: Goal, confirm: int
) -> Trial | None:
    """The leaders at the end of the search take turns, with about two new runs each."""
    done = len(closing_confirmations(trials))
    searched = len(trials) - done
    leaders = [t for t in ranked(trials[:searched], keys[:searched], goal) if not goal.shortfall(t)]
    finalists = front(leaders, goal) if goal.has_several_objectives else leaders
    finalists = finalists[: max(2, -(-confirm // 2))]
    return finalists[done % len(finalists)] if finalists else None


def _mean(runs: list[Trial]) -> Trial:
    if len(runs) == 1:
        return runs[0]
    metrics = {
        name: statistics.mean(run.metrics[name] for run in runs if name in run.metrics)
        for name in dict.fromkeys(name for run in runs for name in run.metrics)
    }
    value = statistics.mean(run.value or 0 for run in runs)
    return dataclasses.replace(runs[0], value=value, metrics=metrics, runs=len(runs))
