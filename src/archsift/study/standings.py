"""Who leads. An architecture that was trained several times counts by all its runs."""

import collections
import dataclasses
import itertools
import statistics
from collections.abc import Sequence

import numpy as np

from archsift.runners import Cause, Trial
from archsift.strategies import fronts
from archsift.study.goal import Goal
from archsift.study.snapshot import Snapshot

# These failures say nothing about an architecture.
BLAMELESS = (Cause.UNREPORTED, Cause.LOST, Cause.STEPS)


def ranked(snapshot: Snapshot, end: int | None = None) -> list[Trial]:
    """One entry for each architecture of the space, by the trials before number `end`.

    The best come first, and those past a limit last, nearest first. The finalists of the last
    confirmation, and later trials, come before the rest. One that failed in a larger share of its
    runs comes after one that failed less, since a mean of the surviving runs would flatter it.
    """
    trials, keys, goal = snapshot.trials[:end], snapshot.keys, snapshot.goal
    runs = collections.defaultdict(list)
    for trial in trials:
        counts = snapshot.known[trial.number].inside and trial.number not in snapshot.off_scale
        if counts and trial.state in ("complete", "failed"):
            runs[keys[trial.number]].append(trial)
    means = {key: mean for key, own in runs.items() if (mean := _mean(own))}
    finalists = set(means)
    if confirming := [trial.number for trial in trials if trial.origin == "confirming"]:
        after = confirming[-1] + 1
        confirmed = closing_confirmations(trials[:after])
        contenders = [*confirmed, *leaders(snapshot, confirmed[-1].number)[:2], *trials[after:]]
        finalists = {keys[trial.number] for trial in contenders}
    # The other objectives break a tie, so that the best is on the front.
    losses = np.nan_to_num(goal.losses(list(means.values())), nan=np.inf).tolist()
    places = {
        key: (goal.shortfall(mean), key not in finalists, _failure_share(runs[key]), own)
        for (key, mean), own in zip(means.items(), losses, strict=True)
    }
    return [means[key] for key in sorted(means, key=places.__getitem__)]


def leaders(snapshot: Snapshot, end: int | None = None) -> list[Trial]:
    """The part of the ranking that meets every limit."""
    return [trial for trial in ranked(snapshot, end) if not snapshot.goal.shortfall(trial)]


def front(contenders: Sequence[Trial], goal: Goal) -> list[Trial]:
    losses = goal.losses(contenders)
    whole = np.flatnonzero(~np.isnan(losses).any(1))
    return [contenders[row] for row in whole[fronts.front(losses[whole])].tolist()]


def closing_confirmations(trials: Sequence[Trial]) -> list[Trial]:
    """The confirmations since the last trial of the search, the latest first."""
    searched = (trial for trial in reversed(trials) if trial.origin not in ("added", "control"))
    return list(itertools.takewhile(lambda trial: trial.origin == "confirming", searched))


def next_to_confirm(snapshot: Snapshot, confirm: int) -> Trial | None:
    """The leaders at the end of the search take turns, with about two new runs each."""
    done = closing_confirmations(snapshot.trials)
    finalists = leaders(snapshot, done[-1].number if done else None)[: max(2, -(-confirm // 2))]
    return finalists[len(done) % len(finalists)] if finalists else None


def _failure_share(runs: list[Trial]) -> float:
    if len(runs) == 1:
        return 0
    trained = [run for run in runs if run.origin != "added" and run.cause not in BLAMELESS]
    # One failed training beside an added result is how a user supplies a score by hand.
    return statistics.mean(run.state == "failed" for run in trained) if len(trained) > 1 else 0


def _mean(runs: list[Trial]) -> Trial | None:
    runs = [run for run in runs if run.state == "complete"]
    if len(runs) <= 1:
        return runs[0] if runs else None
    metrics = {
        name: statistics.mean(run.metrics[name] for run in runs if name in run.metrics)
        for name in dict.fromkeys(name for run in runs for name in run.metrics)
    }
    value = statistics.mean(run.value or 0 for run in runs)
    return dataclasses.replace(runs[0], value=value, metrics=metrics, runs=len(runs))
