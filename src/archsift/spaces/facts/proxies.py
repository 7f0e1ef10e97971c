"""Training-free proxies of a user's PyTorch model: scores of the network as it is initialized."""

import contextlib
import copy
import logging
import math
import random
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from archsift.errors import quoted
from archsift.spaces.facts.model_calls import NotApplicable, call
from archsift.spaces.facts.naswot import naswot
from archsift.spaces.facts.synflow import log_synflow

# In this order: the last overwrites the model's weights.
PROXIES = {"naswot": naswot, "logsynflow": log_synflow}
# The proxies take about 24 bytes for each parameter, in the process that runs the search.
MOST_PARAMETERS = 200_000_000
_log = logging.getLogger(__name__)


class ModelProxies:
    """A signals function. The arguments are those of `Space.with_model`.

    A proxy that cannot be computed is NaN. The reason is logged the first time.
    """

    def __init__(self, build: Callable[[Any], Any], example_input: Any) -> None:
        self._build, self._example = build, example_input
        self._explained: set[str] = set()

    def __call__(self, config: dict[str, Any]) -> dict[str, float]:
        scores = dict.fromkeys(PROXIES, math.nan)
        with _isolated():
            try:
                model, example = self._prepared(config)
            except Exception as error:
                self._explain(list(PROXIES), config, error)
                return scores
            for name, proxy in PROXIES.items():
                try:
                    _seed()
                    if not math.isfinite(score := proxy(model, example)):
                        raise NotApplicable(f"it comes to {score}")
                    scores[name] = score
                except Exception as error:
                    self._explain([name], config, error)
        return scores

    def _prepared(self, config: dict[str, Any]) -> tuple[torch.nn.Module, Any]:
        """A model that is ours to change, and its example, both on the CPU."""
        if (count := self._parameter_count(config)) > MOST_PARAMETERS:
            raise NotApplicable(
                f"the model has {count:,} parameters, and over {MOST_PARAMETERS:,} would take "
                "too much memory"
            )
        _seed()
        with torch.no_grad():
            # `build` may share modules with the user's own model.
            model = copy.deepcopy(self._build(copy.deepcopy(config))).cpu()
            example = self._example(config) if callable(self._example) else self._example
            example = dict(example) if isinstance(example, Mapping) else example
            example = tree_map_only(torch.Tensor, lambda t: t.to("cpu", copy=True), example)
            if any(map(torch.nn.parameter.is_lazy, model.parameters())):
                call(model.eval(), example)
        return model, example

    def _parameter_count(self, config: dict[str, Any]) -> int:
        """0 if it cannot be known without taking the memory."""
        try:
            with torch.device("meta"):
                return sum(p.numel() for p in self._build(copy.deepcopy(config)).parameters())
        except Exception:
            return 0

    def _explain(self, names: list[str], config: dict[str, Any], error: Exception) -> None:
        if self._explained.issuperset(names):
            return
        self._explained.update(names)
        is_ours = isinstance(error, NotApplicable)
        reason = str(error) if is_ours else f"the model raised {type(error).__name__}: {error}"
        _log.warning(
            "The search does without %s for models like %s: %s.",
            *(" and ".join(names), quoted(config), reason.rstrip(".")),
        )


def _seed() -> None:
    """A model may draw its weights or its wiring from any of the three generators."""
    torch.default_generator.manual_seed(0)
    np.random.seed(0)  # noqa: NPY002
    random.seed(0)


@contextlib.contextmanager
def _isolated() -> Iterator[None]:
    """Neither depends on the caller's random state and PyTorch modes, nor changes them."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with (
            torch.random.fork_rng(devices=[]),
            torch.inference_mode(False),
            torch.compiler.set_stance("force_eager"),  # a compiled model would hide its operations
            warnings.catch_warnings(action="ignore"),
        ):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
