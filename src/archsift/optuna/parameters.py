"""The parameters that an Optuna script has suggested so far, as a `ChoiceSpace`."""

import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from archsift.optuna.ranges import Numeric
from archsift.spaces import Config

Params = Mapping[str, Any]
# A whole number with more values is not tried as a condition: few trials would share a value.
_MOST_PARENT_VALUES = 64


class Parameters:
    """Choices are named by their place, so that any of Optuna's names and values will do."""

    def __init__(
        self, distributions: Mapping[str, BaseDistribution], complete: Sequence[Params]
    ) -> None:
        self._distributions = dict(distributions)
        self._names = {name: f"p{place}" for place, name in enumerate(distributions)}
        self._options = {
            name: _options(distribution) for name, distribution in distributions.items()
        }
        self.choices = {
            self._names[name]: self._choice(name) | self._condition(name, complete)
            for name in distributions
        }

    def config(self, params: Params) -> Config:
        """A value that is missing, or outside the present range, becomes the nearest there is."""
        return {choice: self._value(name, params) for name, choice in self._names.items()}

    def params(self, config: Config) -> dict[str, Any]:
        """The inverse of `config`, without the parameters that are inactive."""
        found = {}
        for name, distribution in self._distributions.items():
            if (value := config.get(self._names[name])) is not None:
                options = self._options[name]
                found[name] = distribution.to_external_repr(
                    options.index(value) if options else value
                )
        return found

    def _choice(self, name: str) -> dict[str, Any]:
        distribution = self._distributions[name]
        if isinstance(distribution, Numeric):
            return {
                "low": distribution.low,
                "high": distribution.high,
                "log": distribution.log,
                "step": distribution.step,
            }
        return {"values": self._options[name]}

    def _value(self, name: str, params: Params) -> Any:
        distribution, value = self._distributions[name], params.get(name)
        if isinstance(distribution, Numeric):
            return _nearest_in(distribution, value)
        index = int(distribution.to_internal_repr(value)) if name in params else 0
        return self._options[name][index]

    def _condition(self, name: str, complete: Sequence[Params]) -> dict[str, Any]:
        """The earlier parameter, if any, whose value tells whether `name` gets suggested."""
        with_it = [params for params in complete if name in params]
        if len(with_it) == len(complete):
            return {}
        names = list(self._names)
        for parent in reversed(names[: names.index(name)]):
            if not all(parent in params for params in with_it):
                continue
            on = {self._value(parent, params) for params in with_it}
            off = {self._value(parent, p) for p in complete if parent in p and name not in p}
            values = [value for value in self._few_values(parent) if value not in off]
            if off and on and on <= set(values):
                return {"when": {self._names[parent]: values}}
        return {}

    def _few_values(self, name: str) -> Sequence[Any]:
        """The values of a parameter that may be a condition, and otherwise none."""
        distribution = self._distributions[name]
        if (
            isinstance(distribution, IntDistribution)
            and (distribution.high - distribution.low) / distribution.step < _MOST_PARENT_VALUES
        ):
            return range(distribution.low, distribution.high + 1, distribution.step)
        return self._options[name]


def _nearest_in(distribution: Numeric, value: float | None) -> float:
    """The nearest value of a range. For None, it is the one nearest to the middle."""
    low, high, step = distribution.low, distribution.high, distribution.step
    value = (low + high) / 2 if value is None else min(max(value, low), high)
    return min(low + round((value - low) / step) * step, high) if step else value


def _options(distribution: BaseDistribution) -> list[Any]:
    """Distinct numbers stay numbers, so that their order counts. All else gets a stand-in."""
    if not isinstance(distribution, CategoricalDistribution):
        return []
    values = distribution.choices
    are_numbers = all(type(v) in (int, float) and math.isfinite(v) for v in values)  # type: ignore[arg-type]
    if are_numbers and len(set(values)) == len(values):
        return list(values)
    # Lists that are alike get stand-ins that are alike, and are then counted together.
    family = zlib.crc32(repr(values).encode())
    return [f"v{family}_{index}" for index in range(len(values))]
