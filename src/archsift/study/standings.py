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

    The finalists of the last confirmation, and later trials, come before the rest.
    """
    runs = collections.defaultdict(list)
    for trial in trials:
        if trial.state == "complete":
            runs[keys[trial.number]].append(trial)
    means = {key: _mean(own) for key, own in runs.items()}
    finalists = set(means)
    if confirming := [trial.number for trial in trials if trial.origin == "confirming"]:
        upto = trials[: confirming[-1] + 1]
        contenders = [
            *closing_confirmations(upto),
            *_finalists(upto, keys, goal)[:2],
            *trials[len(upto) :],
        ]
        finalists = {keys[trial.number] for trial in contenders}
    # The other objectives break a tie, so that the best is on the front.
    losses = np.nan_to_num(goal.losses(list(means.values())), nan=np.inf).tolist()
    places = {
        key: (goal.shortfall(mean), key not in finalists, own)
        for (key, mean), own in zip(means.items(), losses, strict=True)
    }
    return [means[key] for key in sorted(means, key=places.__getitem__)]


def front(leaders: Sequence[Trial], goal: Goal) -> list[Trial]:
    losses = goal.losses(leaders)
    whole = np.flatnonzero(~np.isnan(losses).any(1))
    return [leaders[row] for row in whole[fronts.front(losses[whole])].tolist()]


def closing_confirmations(trials: Sequence[Trial]) -> list[Trial]:
    """The confirmations since the last trial of the search."""
    trained = (trial for trial in reversed(trials) if trial.origin != "added")
    return list(itertools.takewhile(lambda trial: trial.origin == "confirming", trained))


def next_to_confirm(
    trials: Sequence[Trial], keys: Sequence[bytes], goal: Goal, confirm: int
) -> Trial | None:
    """The leaders at the end of the search take turns, with about two new runs each."""
    finalists = _finalists(trials, keys, goal)[: max(2, -(-confirm // 2))]
    return finalists[len(closing_confirmations(trials)) % len(finalists)] if finalists else None


def _finalists(trials: Sequence[Trial], keys: Sequence[bytes], goal: Goal) -> list[Trial]:
    end = min((trial.number for trial in closing_confirmations(trials)), default=len(trials))
    return [trial for trial in ranked(trials[:end], keys, goal) if not goal.shortfall(trial)]


def _mean(runs: list[Trial]) -> Trial:
    if len(runs) == 1:
        return runs[0]
    metrics = {
        name: statistics.mean(run.metrics[name] for run in runs if name in run.metrics)
        for name in dict.fromkeys(name for run in runs for name in run.metrics)
    }
    value = statistics.mean(run.value or 0 for run in runs)
    return dataclasses.replace(runs[0], value=value, metrics=metrics, runs=len(runs))
