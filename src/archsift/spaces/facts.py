"""Cheap facts that a user computes one architecture at a time."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from archsift.errors import InputError, quoted

FactSource = Callable[[NDArray[Any]], Mapping[str, Any]]

_REMEMBERED = 200_000


class PerArchFacts:
    """Turns `facts(config)` into a function of a batch, and remembers its answers."""

    def __init__(
        self,
        facts: Callable[[dict[str, Any]], Mapping[str, float]],
        configs: Callable[[NDArray[Any]], list[dict[str, Any]]],
    ) -> None:
        self._facts = facts
        self._configs = configs
        self._names: list[str] = []
        self._known: dict[bytes, list[float]] = {}

    def __call__(self, genes: NDArray[Any]) -> dict[str, NDArray[Any]]:
        if len(self._known) > _REMEMBERED:
            self._known = {}
        known = self._known
        keys = [row.tobytes() for row in genes]
        new = {key: index for index, key in enumerate(keys) if key not in known}
        for key, config in zip(new, self._configs(genes[list(new.values())]), strict=True):
            known[key] = self._compute(config)
        table = np.array([known[key] for key in keys]).reshape(len(keys), len(self._names))
        return dict(zip(self._names, table.T, strict=True))

    def _compute(self, config: dict[str, Any]) -> list[float]:
        answer = self._facts(config)
        if isinstance(answer, Mapping):
            self._names = self._names or list(answer)
            values = [answer.get(name, math.nan) for name in self._names]
            if all(isinstance(value, numbers.Real) and math.isfinite(value) for value in values):
                return values
        raise InputError(
            "A facts function must return a dict of finite numbers, with the same names each "
            f"time, such as {{'params': 1.2e6}}. For {quoted(config)} it gave {quoted(answer)}."
        )
