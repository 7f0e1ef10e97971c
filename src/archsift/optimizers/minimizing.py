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
from archsift.optimizers.race import Race
from archsift.spaces import Array, Genes, Space
from archsift.spaces.base import check_space

METHODS: dict[str, Callable[..., Optimizer]] = {
    "race": Race,
    "genetic": GeneticAlgorithm,
    "annealing": Annealing,
    "evolution": RegularizedEvolution,
}


@dataclass
class Result:
    """What `minimize` found.

    Attributes:
        x: The best candidate, in the form that the objective takes.
        value: Its value.
        evaluations: How many candidates were evaluated.
        reason: Why the run stopped: "budget", "target", "stagnation" or "callback".
        history: The evaluations so far and the value, at each improvement.
    """

    x: Any = None
    value: float = math.inf
    evaluations: int = 0
    reason: str = "budget"
    history: list[tuple[int, float]] = field(default_factory=list, repr=False)


def minimize(
    objective: Callable[[Any], Any],
    space: Space,
    method: str | None = None,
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

    Args:
        objective: Takes a batch of candidates, and returns one number for each.
        space: The candidates.
        method: "race", "genetic", "annealing" or "evolution". The default is "race", or "genetic"
            if there are `options`.
        evaluations: The most candidates to evaluate.
        seed: The same seed gives the same result.
        target: Stop at this value or a lower one.
        patience: Stop after so many evaluations with no improvement.
        callback: Gets the result so far after each batch, and stops the run by returning True.
        batch: With False, the objective takes one candidate and returns one number.
        workers: How many processes evaluate at once. More than one needs `batch=False`.
        **options: Settings of the method, such as `population` or `temperature`.

    Returns:
        The best candidate, its value, and why the run stopped.

    Raises:
        InputError: If an argument is wrong, or the objective never gave a finite number.

    Example:
        minimize(lambda x: ((x - 1) ** 2).sum(1), RealSpace(-5, 5, size=3)).x
    """
    if method is None:
        method = "genetic" if options else "race"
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
