"""Test functions to minimize, with known optima: smooth, noisy, mixed, and beside a cliff."""

import functools
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from archsift.spaces import Array, ChoiceSpace, Config, Options, Range

BUDGETS = {"smooth": 50, "noisy": 100, "mixed": 100, "cliff": 25}
"""The trials that each kind of function gets."""
# The noise's standard deviation, as a share of that of the function over its whole space.
_NOISE_SHARE = 0.02
_DRAWS_FOR_THE_SPREAD = 2000
# Beside a cliff, the best learning rate is this many decades under the one that diverges.
_CLIFF_MARGIN = 0.1


@dataclass(frozen=True)
class Function:
    """A function on a space.

    Attributes:
        kind: A key of `BUDGETS`.
        choices: The space. A condition names choices that come before its own.
        loss: The true value of a config, or NaN where its training fails.
        optimum: The least true value.
    """

    kind: str
    choices: Mapping[str, Range | Options]
    loss: Callable[[Config], float]
    optimum: float = 0

    @functools.cached_property
    def noise(self) -> float:
        """The standard deviation of what is added to each value that a method sees."""
        if self.kind != "noisy":
            return 0
        space = ChoiceSpace(self.choices)
        configs = space.configs(space.sample(_DRAWS_FOR_THE_SPREAD, np.random.default_rng(0)))
        return _NOISE_SHARE * float(np.std([self.loss(config) for config in configs]))


class FunctionOracle:
    """A function as one run sees it, with noise. It notes each value, and when it was asked for."""

    def __init__(self, function: Function, budget: int, seed: int) -> None:
        self.choices, self.budget = function.choices, budget
        self._loss, self._noise = function.loss, function.noise
        self._rng = np.random.default_rng([seed, 7])
        self.observed: list[float] = []
        self.times: list[float] = []

    def __call__(self, config: Config) -> float:
        self.observed.append(float(self._loss(config) + self._rng.normal(0, self._noise)))
        self.times.append(time.perf_counter())
        return self.observed[-1]


def _reals(*bounds: tuple[float, float]) -> dict[str, Range]:
    return {f"x{i}": Range(float(low), float(high)) for i, (low, high) in enumerate(bounds)}


def _cube(dimensions: int) -> dict[str, Range]:
    return _reals(*[(0, 1)] * dimensions)


def _point(config: Config, dimensions: int) -> Array:
    return np.array([config[f"x{i}"] for i in range(dimensions)])


def _with_irrelevant(function: Function, count: int) -> Function:
    unused = {f"unused{i}": Range(0.0, 1.0) for i in range(count)}
    return replace(function, choices={**function.choices, **unused})


def _branin(config: Config) -> float:
    x, y = _point(config, 2)
    valley = y - 5.1 / (4 * math.pi**2) * x**2 + 5 / math.pi * x - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x) + 10


def _six_hump_camel(config: Config) -> float:
    x, y = _point(config, 2)
    return (4 - 2.1 * x**2 + x**4 / 3) * x**2 + x * y + 4 * (y**2 - 1) * y**2


def _rosenbrock(config: Config) -> float:
    x = _point(config, 4)
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def _hartmann(steepness: Array, centres: Array, config: Config) -> float:
    """Four Gaussian wells. `steepness` and `centres` have the shape (wells, dimensions)."""
    depths, x = np.array([1, 1.2, 3, 3.2]), _point(config, centres.shape[1])
    return -depths @ np.exp(-np.sum(steepness * (x - centres) ** 2, axis=1))


_hartmann3 = functools.partial(
    _hartmann,
    np.array([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]]),
    np.array([[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]) / 1e4,
)
_hartmann6 = functools.partial(
    _hartmann,
    np.array(
        [
            [10, 3, 17, 3.5, 1.7, 8],
            [0.05, 10, 17, 0.1, 8, 14],
            [3, 3.5, 1.7, 10, 17, 8],
            [17, 8, 0.05, 10, 0.1, 14],
        ]
    ),
    np.array(
        [
            [0.1312, 0.1696, 0.5569, 0.0124, 0.8283, 0.5886],
            [0.2329, 0.4135, 0.8307, 0.3736, 0.1004, 0.9991],
            [0.2348, 0.1451, 0.3522, 0.2883, 0.3047, 0.6650],
            [0.4047, 0.8828, 0.8732, 0.5743, 0.1091, 0.0381],
        ]
    ),
)


def _decades(value: float, reference: float) -> float:
    return math.log10(value / reference)


def _ellipsoid(config: Config) -> float:
    offsets = _point(config, 4) - [0.23, 0.81, 0.36, 0.68]
    return _decades(config["rate"], 3e-4) ** 2 + np.array([10, 3, 1, 0.3]) @ offsets**2


def _sphere(config: Config) -> float:
    return np.sum((_point(config, 12) - np.linspace(0.15, 0.85, 12)) ** 2)


def _branin_variants(config: Config) -> float:
    """Each variant stretches the function and lifts its floor."""
    stretch, lift = {"a": (0.5, 2), "b": (2, 0.5), "c": (1, 0), "d": (1, 6)}[config["variant"]]
    above_the_floor = _branin(config) - _BRANIN.optimum
    return stretch * above_the_floor + lift + 0.5 * (config["depth"] - 6) ** 2


def _optimizers(config: Config) -> float:
    """Each optimizer has its own best rate. The best one wins only once its momentum is tuned."""
    if config["optimizer"] == "sgd":
        best_rate, lift = 3e-2, 2 * (config["momentum"] - 0.85) ** 2
    elif config["optimizer"] == "adam":
        best_rate, lift = 1e-3, 0.05 + 0.02 * _decades(config["epsilon"], 1e-7) ** 2
    else:
        best_rate, lift = 3e-4, 0.15
    activation = {"relu": 0.04, "gelu": 0, "tanh": 0.2}[config["activation"]]
    reals = 0.2 * _decades(config["rate"], best_rate) ** 2 + (config["dropout"] - 0.15) ** 2
    return lift + activation + reals


def _hartmann_with_switches(config: Config) -> float:
    norm = {"none": 0.5, "batch": 0.1, "layer": 0, "group": 0.2}[config["norm"]]
    width = 0.05 * math.log2(config["width"] / 128) ** 2
    decay = 0.1 * _decades(config["decay"], 2e-3) ** 2 if config["regularize"] == "yes" else 0.15
    return _hartmann3(config) + norm + width + decay


def _under_the_cliff(rate: float, diverges_at: float) -> float:
    height = _decades(rate, diverges_at)
    return math.nan if height > 0 else 0.3 * (height + _CLIFF_MARGIN) ** 2


def _straight_cliff(config: Config) -> float:
    return _under_the_cliff(config["rate"], 1e-2) + (config["dropout"] - 0.15) ** 2


def _slanted_cliff(config: Config) -> float:
    """Larger batches bear higher rates, and more momentum lower ones."""
    diverges_at = 3e-2 * (config["batch"] / 64) * (1 - config["momentum"])
    others = 0.03 * math.log2(config["batch"] / 128) ** 2 + (config["momentum"] - 0.8) ** 2
    return _under_the_cliff(config["rate"], diverges_at) + others


def _stepped_cliff(config: Config) -> float:
    """Each optimizer diverges at a rate of its own."""
    cliffs = {"sgd": (0.2, 0.05), "adam": (5e-3, 0), "rmsprop": (2e-3, 0.1)}
    diverges_at, lift = cliffs[config["optimizer"]]
    others = 0.05 * _decades(config["decay"], 3e-5) ** 2 + (config["dropout"] - 0.15) ** 2
    return _under_the_cliff(config["rate"], diverges_at) + lift + others


_RATE, _DROPOUT = Range(1e-5, 1.0, log=True), Range(0.0, 0.8)
_DECAY, _OPTIMIZER = Range(1e-6, 1e-2, log=True), Options(["sgd", "adam", "rmsprop"])
_BRANIN = Function("smooth", _reals((-5, 10), (0, 15)), _branin, 5 / (4 * math.pi))
_HARTMANN3 = Function("smooth", _cube(3), _hartmann3, -3.8627798)
_HARTMANN6 = Function("smooth", _cube(6), _hartmann6, -3.3223681)
_ELLIPSOID = Function("smooth", {"rate": _RATE, **_cube(4)}, _ellipsoid)

FUNCTIONS = {
    "branin": _BRANIN,
    "camel": Function("smooth", _reals((-2, 3), (-1, 2)), _six_hump_camel, -1.0316285),
    "hartmann3": _HARTMANN3,
    "rosenbrock4": Function("smooth", _reals(*[(-2, 2)] * 4), _rosenbrock),
    "ellipsoid5": _ELLIPSOID,
    "hartmann6": _HARTMANN6,
    "branin+6": _with_irrelevant(_BRANIN, 6),
    "hartmann6+6": _with_irrelevant(_HARTMANN6, 6),
    "sphere12": Function("smooth", _cube(12), _sphere),
    "noisy-branin": replace(_BRANIN, kind="noisy"),
    "noisy-ellipsoid5": replace(_ELLIPSOID, kind="noisy"),
    "noisy-hartmann6": replace(_HARTMANN6, kind="noisy"),
    "mixed-branin": Function(
        "mixed",
        {**_BRANIN.choices, "variant": Options(["a", "b", "c", "d"]), "depth": Range(1, 8)},
        _branin_variants,
    ),
    "mixed-optimizers": Function(
        "mixed",
        {
            "optimizer": _OPTIMIZER,
            "rate": _RATE,
            "momentum": Range(0.0, 0.99, when={"optimizer": "sgd"}),
            "epsilon": Range(1e-10, 1e-2, log=True, when={"optimizer": "adam"}),
            "activation": Options(["relu", "gelu", "tanh"]),
            "dropout": _DROPOUT,
        },
        _optimizers,
    ),
    "mixed-hartmann3": Function(
        "mixed",
        {
            **_cube(3),
            "norm": Options(["none", "batch", "layer", "group"]),
            "width": Options([16, 32, 64, 128, 256]),
            "regularize": Options(["no", "yes"]),
            "decay": Range(1e-6, 1e-2, log=True, when={"regularize": "yes"}),
        },
        _hartmann_with_switches,
        _HARTMANN3.optimum,
    ),
    "cliff-straight": Function("cliff", {"rate": _RATE, "dropout": _DROPOUT}, _straight_cliff),
    "cliff-slanted": Function(
        "cliff",
        {"rate": _RATE, "batch": Options([16, 32, 64, 128, 256]), "momentum": Range(0.0, 0.95)},
        _slanted_cliff,
    ),
    "cliff-stepped": Function(
        "cliff",
        {"optimizer": _OPTIMIZER, "rate": _RATE, "decay": _DECAY, "dropout": _DROPOUT},
        _stepped_cliff,
    ),
}
