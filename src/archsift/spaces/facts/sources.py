"""Facts and signals that a user computes one architecture at a time. They may be slow."""

import contextlib
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from archsift.errors import InputError, quoted
from archsift.spaces.arrays import Array

FactSource = Callable[[Array], Mapping[str, Any]]

# The answers that are cached. More save calls of the user's function, and take memory.
_MOST_CACHED = 200_000


class Unbuildable(Exception):
    """Raised by a facts or signals function for a config that is no network."""


def is_built(facts: Mapping[str, Array]) -> NDArray[np.bool_]:
    """Which architectures have all their facts. One that could not be built has NaN."""
    return np.asarray(np.isfinite(np.array(list(facts.values()))).all(0))


class PerArchFacts:
    """Turns `facts(config)` into a function of a batch, and remembers its answers.

    Args:
        facts: The user's function.
        configs: Gives the configs of genes.
        names: The facts' names, if they are known without a call.
    """

    def __init__(
        self,
        facts: Callable[[dict[str, Any]], Mapping[str, float]],
        configs: Callable[[Array], list[dict[str, Any]]],
        names: tuple[str, ...] = (),
    ) -> None:
        self._facts, self._configs, self._names = facts, configs, list(names)
        self._known: dict[bytes, list[float]] = {}
        self.last_failure: str | None = None
        """Why the latest config that could not be built failed. Its facts are NaN."""

    def __call__(self, genes: Array) -> dict[str, Array]:
        if len(self._known) > _MOST_CACHED:
            self._known = {}
        known = self._known
        keys = [row.tobytes() for row in genes]
        new = {key: index for index, key in enumerate(keys) if key not in known}
        for key, config in zip(new, self._configs(genes[list(new.values())]), strict=True):
            known[key] = self._compute(config)
        # An answer is shorter if it was given before all the names had turned up.
        width = len(self._names)
        rows = [known[key] + [math.nan] * (width - len(known[key])) for key in keys]
        return dict(zip(self._names, np.reshape(rows, (len(keys), width)).T, strict=True))

    def _compute(self, config: dict[str, Any]) -> list[float]:
        try:
            answer = self._facts(config)
        except Unbuildable as failure:
            self.last_failure = f"{quoted(config)} gave {failure}"
            return []
        return self._read(answer, config)

    def _read(self, answer: Any, config: dict[str, Any]) -> list[float]:
        if isinstance(answer, Mapping):
            self._names = self._names or list(answer)
            values = [answer.get(name, math.nan) for name in self._names]
            if all(isinstance(value, numbers.Real) and math.isfinite(value) for value in values):
                return values
        raise InputError(
            "A facts function must return a dict of finite numbers, with the same names each "
            f"time, such as {{'params': 1.2e6}}. For {quoted(config)} it gave {quoted(answer)}."
        )


class PerArchSignals(PerArchFacts):
    """The same for signals. One that is left out, None, NaN or infinite is unknown, and is NaN."""

    def _read(self, answer: Any, config: dict[str, Any]) -> list[float]:
        if isinstance(answer, Mapping) and all(isinstance(name, str) for name in answer):
            with contextlib.suppress(TypeError, ValueError):
                values = {name: _finite_or_nan(value) for name, value in answer.items()}
                self._names += [name for name in values if name not in self._names]
                return [values.get(name, math.nan) for name in self._names]
        raise InputError(
            "A signals function must return a dict of names and numbers, such as "
            f"{{'naswot': 735.5}}, with NaN for what is unknown. For {quoted(config)} it gave "
            f"{quoted(answer)}."
        )


def _finite_or_nan(value: Any) -> float:
    """Takes a tensor of one number too. Raises for text, even if it spells a number."""
    with contextlib.suppress(OverflowError):
        if value is not None and math.isfinite(value):
            return float(value)
    return math.nan
