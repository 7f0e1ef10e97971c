"""What all callbacks share: which values are reported, and under which names."""

import functools
import itertools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from archsift import channel

# Frameworks log these beside the metrics. They are positions in a training, not results.
_COUNTERS = ("epoch", "step")


@dataclass
class _History:
    """What a trial has reported, through any callback: a script may test with a new trainer."""

    names: set[str] = field(default_factory=set)
    trained: bool = False


def in_search() -> bool:
    """Whether this process belongs to a trial."""
    return bool(channel.destination())


def report_step(metrics: Mapping[str, Any], step: int) -> None:
    """Report the metrics of one step of a training."""
    history = _history()
    history.trained = True
    if numbers := _numbers_in(metrics):
        history.names.update(numbers)
        channel.log(numbers, step=step)


def report_final(metrics: Mapping[str, Any]) -> None:
    """Make these the result, since they belong to the weights that the training ended with."""
    if numbers := _numbers_in(metrics):
        _history().names.update(numbers)
        channel.log(numbers)


def report_validation(metrics: Mapping[str, Any]) -> None:
    """Report a validation outside a training, unless nothing has been trained yet."""
    if _history().trained:
        report_test(metrics)


def report_test(metrics: Mapping[str, Any]) -> None:
    """Report an evaluation outside a training, without a step.

    It may have run on other data or with other weights than an earlier metric of the same name, so
    it never replaces one: `accuracy` becomes `final_accuracy`, then `final2_accuracy` and so on.
    """
    taken = _history().names
    renamed = {}
    for name, number in _numbers_in(metrics).items():
        prefixes = itertools.chain(["", "final_"], (f"final{n}_" for n in itertools.count(2)))
        free_name = next(prefix + name for prefix in prefixes if prefix + name not in taken)
        taken.add(free_name)
        renamed[free_name] = number
    if renamed:
        channel.log(renamed)


def _history() -> _History:
    return _history_of(channel.destination())


# The search's own process may run several trials in turn.
@functools.lru_cache(maxsize=1)
def _history_of(destination: Hashable) -> _History:
    return _History()


def _numbers_in(metrics: Mapping[str, Any]) -> dict[str, float]:
    # A text, or a tensor with a score for each class, is no reason to end a training.
    numbers = {name: channel.as_number(value) for name, value in metrics.items()}
    return {
        name: number
        for name, number in numbers.items()
        if number is not None and name not in _COUNTERS
    }
