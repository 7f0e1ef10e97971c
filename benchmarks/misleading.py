"""Curves whose early steps mislead: the mean log10 of the regret, with its standard error.

python benchmarks/misleading.py [SEEDS]
"""

import functools
import logging
import math
import sys

import numpy as np

import archsift
from archsift.benchmarks.harness import mean_and_error

SPACE = archsift.ChoiceSpace({"x": archsift.Range(0.0, 1.0), "y": archsift.Range(0.0, 1.0)})
# A search of smooth curves may hit the optimum exactly, and a logarithm needs a floor.
LEAST_REGRET = 1e-4


def top(x, y):
    return 1 - abs(x - 0.3) / 2 - abs(y - 0.8) / 2


def flat_start(x, y, step):
    noise = np.random.default_rng([step, int(x * 1e9), int(y * 1e9)]).normal(0, 0.01)
    return 0.1 + noise if step <= 6 else top(x, y) * (1 - math.exp(-(step - 6) / 2))


def long_warmup(x, y, step):
    """The better, the longer its warm-up."""
    return top(x, y) * (1 - math.exp(-max(0, step - 10 * y) / 1.5))


def late_drop(x, y, step):
    plateau = 0.9 * (1 - (x - 0.8) ** 2 - (y - 0.3) ** 2)
    return plateau * (1 - math.exp(-step / 3)) - 0.8 * x**2 * (step < 24)


def overfitting(x, y, step):
    """The early leaders peak, and then fall below the others."""
    return top(x, y) * step / (step + 2) + 0.8 * x * math.exp(-((step / 10) ** 2))


# Each with its steps and its optimum.
CURVES = {
    flat_start: (20, (0.3, 0.8)),
    long_warmup: (20, (0.3, 0.8)),
    late_drop: (30, (0.8, 0.3)),
    overfitting: (20, (0.3, 0.8)),
}


def train(curve, steps, trial):
    if not trial.steps:
        return curve(**trial.config, step=steps)
    for step in range(trial.step + 1, trial.until + 1):
        trial.report(score := curve(**trial.config, step=step), step)
    return score


def log_regret(curve, budget, seed, **settings):
    steps, optimum = CURVES[curve]
    study = archsift.Study(SPACE, seed=seed, steps=steps if settings else None, **settings)
    study.optimize(functools.partial(train, curve, steps), budget, progress=False)
    return math.log10(max(curve(*optimum, steps) - study.best.value, LEAST_REGRET))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 20)
    print("| Curve | Full trainings at 14 | Stopping at 21 | Pausing at 21 |")
    for curve in CURVES:
        ways = [(14, {}), (21, {"resumable": False}), (21, {"resumable": True})]
        figures = [
            mean_and_error([log_regret(curve, budget, seed, **settings) for seed in seeds])
            for budget, settings in ways
        ]
        cells = " | ".join(f"{mean:.2f} ± {error:.2f}" for mean, error in figures)
        print(f"| {curve.__name__} | {cells} |", flush=True)
