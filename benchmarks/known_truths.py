"""Searches of functions whose truth is known, for conclusions.py. In each, `idle` does nothing."""

import math
import random
from collections.abc import Callable
from typing import NamedTuple

from archsift import ChoiceSpace, Range, Repeat

SIZES = {"depth": [1, 2, 4, 8], "width": [32, 64, 128, 256, 512]}
LR = {"lr": Range(1e-4, 0.1, log=True)}
STEPS = 8


class Truth(NamedTuple):
    choices: dict
    score: Callable
    noise: float
    settings: dict = {}  # noqa: RUF012
    budgets: tuple = (15, 30, 60)

    @property
    def space(self):
        return ChoiceSpace(self.choices)

    def train(self, trial):
        score, luck = self.score(trial.config), random.Random(trial.seed).gauss(0, self.noise)
        if "objectives" in self.settings:
            return {"score": score + luck, "ms": milliseconds(trial.config)}
        if "steps" not in self.settings:
            return score + luck
        for step in range(trial.step + 1, trial.until + 1):
            # Shallow networks lead at first, and are then passed.
            behind = (0.05 + 0.06 * math.log2(trial.config["depth"])) * (STEPS / step - 1) / 7
            trial.report(so_far := score + luck - behind, step)
        return so_far


def milliseconds(c):
    return c["depth"] * (1 + c["width"] / 64)


def bowl(c):
    size = 0.015 * math.log2(c["depth"]) - 0.004 * math.log2(c["width"] / 128) ** 2
    return 0.9 + size - 0.03 * (math.log10(c["lr"]) + 2.5) ** 2


def grid(c):
    act = {"relu": 0, "gelu": 0.012, "tanh": -0.03, "silu": 0.008}[c["act"]]
    unstable = 0.02 * math.log2(c["depth"]) * (c["norm"] == "none")
    return 0.93 - 0.3 / math.sqrt(c["depth"] * c["width"] / 8) + act - unstable


def blocks(c):
    total = sum(stage["blocks"] for stage in c["stages"])
    return 0.9 - 0.03 * math.log2(total / 9) ** 2 - 0.01 * (math.log10(c["lr"]) + 3) ** 2


def cliff(c):
    """A loss. A high learning rate diverges, and sooner with momentum."""
    rate = math.log10(c["lr"]) + (c["momentum"] - 0.5 if c["optimizer"] == "sgd" else 0.5)
    return 2.3 if rate > -1.2 else 0.3 + 0.08 * (rate + 2) ** 2 + 2 / math.sqrt(c["width"])


def hills(c):
    x = [c[name] for name in "abcd"]
    tops = {(0.2, 0.7, 0.3, 0.8): 1, (0.8, 0.3, 0.6, 0.3): 0.7}
    return sum(height * math.exp(-4 * math.dist(x, top) ** 2) for top, height in tops.items())


_STAGES = Repeat({"blocks": [1, 2, 3, 4], "idle": [1, 2, 4]}, length=(2, 5))
_KINDS = {"act": ["relu", "gelu", "tanh", "silu"], "norm": ["none", "batch", "layer"]}
_OPTIMIZER = {"optimizer": ["sgd", "adam"], "momentum": Range(0.0, 1.0, when={"optimizer": "sgd"})}
_BOWL = SIZES | LR | {"idle": [1, 2, 4, 8]}
TRUTHS = {
    "bowl": Truth(_BOWL, bowl, 0.003),
    "grid": Truth(SIZES | _KINDS | {"idle": list("abc")}, grid, 0.003),
    "blocks": Truth({"stages": _STAGES} | LR, blocks, 0.002),
    "front": Truth(_BOWL, bowl, 0.003, {"objectives": {"score": "maximize", "ms": "minimize"}}),
    "pausing": Truth(_BOWL, bowl, 0.003, {"steps": STEPS, "resumable": True}, (8, 16, 32, 64)),
    "flat": Truth(_BOWL, lambda _: 0.9, 0.003),
    "cliff": Truth(
        LR | _OPTIMIZER | {"width": SIZES["width"], "idle": Range(0.0, 0.5)},
        *(cliff, 0.01, {"direction": "minimize"}),
    ),
    "hills": Truth({name: Range(0.0, 1.0) for name in [*"abcd", "idle"]}, hills, 0.02),
}
