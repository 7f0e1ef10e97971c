"""Find a good neural architecture in very few trainings."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from archsift.channel import log
    from archsift.errors import (
        ArchsiftError,
        BudgetSpent,
        InputError,
        SpaceExhausted,
        Stopped,
        TrialsFailing,
    )
    from archsift.optimizers import Result, minimize
    from archsift.runners import Trial
    from archsift.runners.ray.runner import Ray
    from archsift.search import select
    from archsift.shrinking import Latency, Shrunk, load_shrunk, measure_latency, shrink
    from archsift.spaces import (
        BitSpace,
        ChainSpace,
        ChoiceSpace,
        EdgeCellSpace,
        NodeCellSpace,
        Options,
        ProductSpace,
        Range,
        RealSpace,
        Repeat,
        Space,
        load_space,
    )
    from archsift.study import Certainty, Gain, Study, Trust
    from archsift.surrogates import Model, Surrogate, fit, register_predictor

__all__ = [
    "ArchsiftError",
    "BitSpace",
    "BudgetSpent",
    "Certainty",
    "ChainSpace",
    "ChoiceSpace",
    "EdgeCellSpace",
    "Gain",
    "InputError",
    "Latency",
    "Model",
    "NodeCellSpace",
    "Options",
    "ProductSpace",
    "Range",
    "Ray",
    "RealSpace",
    "Repeat",
    "Result",
    "Shrunk",
    "Space",
    "SpaceExhausted",
    "Stopped",
    "Study",
    "Surrogate",
    "Trial",
    "TrialsFailing",
    "Trust",
    "fit",
    "load_shrunk",
    "load_space",
    "log",
    "measure_latency",
    "minimize",
    "register_predictor",
    "select",
    "shrink",
]

# Names load on first use, so that `--help` and each trial's own process start at once.
_PACKAGES = (
    "channel",
    "errors",
    "spaces",
    "runners",
    "optimizers",
    "surrogates",
    "search",
    "study",
    "runners.ray.runner",
)
# `import *` leaves these out, since they need PyTorch.
_OF_SHRINKING = ("Latency", "Shrunk", "load_shrunk", "measure_latency", "shrink")
for _name in _OF_SHRINKING:
    __all__.remove(_name)


def __getattr__(name: str) -> Any:
    if name in ("nets", "optuna", "report"):
        return importlib.import_module(f"archsift.{name}")
    if name in _OF_SHRINKING:
        return getattr(importlib.import_module("archsift.shrinking"), name)
    if name in __all__:
        for package in _PACKAGES:
            module = importlib.import_module(f"archsift.{package}")
            if hasattr(module, name):
                globals()[name] = getattr(module, name)
                return globals()[name]
    raise AttributeError(f"module 'archsift' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_OF_SHRINKING]
