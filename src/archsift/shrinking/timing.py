"""Timing a model, in turns with another so that a busy machine slows both alike."""

import statistics
import time
from typing import Any, NamedTuple

import torch
from torch import nn

from archsift.errors import InputError, check_number, quoted
from archsift.shrinking.inputs import as_batch, blaming, placed
from archsift.shrinking.surgery import twin_of
from archsift.spaces.facts.model_calls import call

_WARM_UPS, _LEAST_TURNS = 2, 7


class Latency(NamedTuple):
    """What `measure_latency` found.

    Attributes:
        ms: The median time of one call, in milliseconds.
        share: The median of its time over that of the other model's call beside it, or else 1.
    """

    ms: float
    share: float


def measure_latency(
    model: nn.Module, example: Any, against: nn.Module | None = None, seconds: float = 1.0
) -> Latency:
    """Time a PyTorch model at inference, on its own device. Neither model is changed.

    Args:
        model: The one to time.
        example: Its input: a tensor, a tuple of arguments or a dict of keyword arguments.
        against: A model to call in turns with it. Their ratio holds far better than either time.
        seconds: How long to go on. Each model is called at least 9 times.

    Returns:
        Its time, and that as a share of the other's.

    Raises:
        InputError: If a model is no module, or fails on the example.

    Example:
        import torch

        latency = archsift.measure_latency(torch.nn.Linear(64, 64), torch.ones(8, 64), seconds=0.1)
        metrics = {"accuracy": 0.93, "latency_ms": latency.ms}
    """
    models = [checked_model(one) for one in ([model] if against is None else [model, against])]
    batch, seconds = as_batch(example, "The example"), check_number("seconds", seconds, 0, 3600)
    calls = [(twin_of(one).eval(), placed(batch, one)) for one in models]
    with torch.no_grad():
        with blaming("The example"):
            for _ in range(_WARM_UPS):
                for pair in calls:
                    _seconds(*pair)
        turns: list[list[float]] = []
        end = time.perf_counter() + seconds
        while len(turns) < _LEAST_TURNS or time.perf_counter() < end:
            turns.append([_seconds(*pair) for pair in calls])
    ms = 1000 * statistics.median(turn[0] for turn in turns)
    return Latency(ms, statistics.median(turn[0] / turn[-1] for turn in turns))


def checked_model(model: object) -> nn.Module:
    if not isinstance(model, nn.Module):
        raise InputError(f"The model must be a torch.nn.Module, not {quoted(model, 60)}.")
    return model


def _seconds(model: nn.Module, batch: Any) -> float:
    start = time.perf_counter()
    call(model, batch)
    if (weight := next(model.parameters(), None)) is not None and not weight.is_cpu:
        torch.accelerator.synchronize(weight.device)
    return time.perf_counter() - start
