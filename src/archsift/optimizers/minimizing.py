"""`minimize`: the optimizers on a user's own objective."""

import contextlib
import inspect
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from archsift.errors import InputError, check_count, check_number, check_option
from archsift.optimizers.annealing import Annealing
from archsift.optimizers.base import Optimizer, steps
from archsift.optimizers.evolution import RegularizedEvolution
from archsift.optimizers.genetic import GeneticAlgorithm
from archsift.spaces import Array, Genes, Space
from archsift.spaces.base import check_space

METHODS: dict[str, Callable[..., Optimizer]] = {
    "genetic": GeneticAlgorithm,
    "annealing": Annealing,
    "evolution": RegularizedEvolution,
}


@dataclass
class Result:
    x: Any = None
    """The best candidate, in the form that the objective takes."""
    value: float = math.inf
    evaluations: int = 0
    reason: str = "budget"
    """Why it stopped: "budget", "target", "stagnation" or "callback"."""
    history: list[tuple[int, float]] = field(default_factory=list, repr=False)
    """(evaluations, value) at each improvement."""


def minimize(
    objective: Callable[[Any], Any],
    space: Space,
    method: str = "genetic",
    evaluations: int = 10_000,
    seed: int = 0,
    *,
    target: float | None = None,
    patience: int | None = None,
    callback: Callable[[Result], object] | None = None,
    batch: bool = True,
    workers: int = 1,
    **options: Any,
) -> Result:
    """Find a candidate with a low value. NaN counts as worse than any number.

    `objective` takes a batch and returns one value for each; with `batch=False` it takes one
    candidate, in up to `workers` processes. The run also stops at a value of `target` or less,
    after `patience` evaluations with no improvement, or when `callback` returns True.
    `options` go to the method's optimizer.
    """
    check_option("method", method, METHODS)
    check_space(space)
    for name in options:
        check_option(
            f"option of {method!r}:", name, list(inspect.signature(METHODS[method]).parameters)[2:]
        )
    optimizer = METHODS[method](
        space, evaluations := check_count("evaluations", evaluations), **options
    )
    patience = evaluations + 1 if patience is None else check_count("patience", patience)
    target = math.nan if target is None else check_number("target", target)
    rng, result = np.random.default_rng(check_count("seed", seed, 0)), Result()
    with _evaluator(objective, space, batch, check_count("workers", workers)) as evaluate:
        for genes, values in steps(optimizer, evaluate, evaluations, rng):
            if values[best := values.argmin()] < result.value:
                result.x, result.value = (
                    space.decode(genes[best : best + 1])[0],
                    float(values[best]),
                )
                result.history.append((result.evaluations + int(best) + 1, result.value))
            result.evaluations += len(values)
            if callback and callback(result) in (True, np.True_):
                result.reason = "callback"
            elif result.value <= target:
                result.reason = "target"
            elif result.history and result.evaluations - result.history[-1][0] >= patience:
                result.reason = "stagnation"
            else:
                continue
            break
    if not result.history:
        raise InputError(
            f"The objective gave only NaN or infinity, in {result.evaluations:,} evaluations."
        )
    return result


@contextlib.contextmanager
def _evaluator(
    objective: Callable[[Any], Any], space: Space, batch: bool, workers: int
) -> Iterator[Callable[[Genes], Array]]:
    if workers == 1:
        call = objective if batch else lambda candidates: list(map(objective, candidates))
        try:
            yield lambda genes: _checked(call(space.decode(genes)), len(genes), batch)
        except TypeError as error:
            if batch:
                error.add_note("The objective gets a batch. If it takes one, pass batch=False.")
            raise
        return
    if batch:
        raise InputError("workers share out single candidates, so they need batch=False.")
    import joblib

    with joblib.Parallel(workers) as pool:
        task = joblib.delayed(objective)
        yield lambda genes: _checked(pool(map(task, space.decode(genes))), len(genes), batch)


def _checked(returned: Any, count: int, batch: bool) -> Array:
    try:
        values = np.asarray(returned)
    except ValueError:
        values = np.asarray(None)
    if values.shape != (count,) or values.dtype.kind not in "fiub":
        remedy = "If it takes one candidate, pass batch=False." if batch else "Return one number."
        raise InputError(
            f"The objective must give one number for each candidate: shape ({count},), "
            f"not {values.dtype} of shape {values.shape}. {remedy}"
        )
    return np.fmin(values, np.inf, dtype=float)
