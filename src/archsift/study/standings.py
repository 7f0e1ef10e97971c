"""Who leads. An architecture that was trained several times counts by its mean."""

import collections
import dataclasses
import itertools
import statistics
from collections.abc import Sequence

from archsift.runners import Trial


def leaders(trials: Sequence[Trial], keys: Sequence[bytes], sign: int) -> list[Trial]:
    """One entry an architecture, best first. Right after a confirmation, the confirmed lead."""
    runs = collections.defaultdict(list)
    for trial, key in zip(trials, keys, strict=True):
        if trial.state == "complete":
            runs[key].append(trial)
    confirmed = {keys[t.number] for t in closing_confirmations(trials) if t.state == "complete"}
    means = {key: _mean(own) for key, own in runs.items()}
    order = sorted(means, key=lambda key: (key not in confirmed, -sign * (means[key].value or 0)))
    return [means[key] for key in order]


def closing_confirmations(trials: Sequence[Trial]) -> list[Trial]:
    return list(itertools.takewhile(lambda trial: trial.origin == "confirming", reversed(trials)))


def next_to_confirm(
    trials: Sequence[Trial], keys: Sequence[bytes], sign: int, confirm: int
) -> Trial | None:
    """The leaders at the end of the search take turns, with about two new runs each."""
    done = len(closing_confirmations(trials))
    searched = len(trials) - done
    finalists = leaders(trials[:searched], keys[:searched], sign)[: max(2, -(-confirm // 2))]
    return finalists[done % len(finalists)] if finalists else None


def _mean(runs: list[Trial]) -> Trial:
    if len(runs) == 1:
        return runs[0]
    metrics = {
        name: statistics.fmean(run.metrics[name] for run in runs if name in run.metrics)
        for name in dict.fromkeys(name for run in runs for name in run.metrics)
    }
    value = statistics.fmean(run.value or 0 for run in runs)
    return dataclasses.replace(runs[0], value=value, metrics=metrics, runs=len(runs))
