"""Plain `suggest_*` calls, read as the parts of one of our spaces."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution

from archsift.errors import InputError
from archsift.spaces import ChainSpace, ChoiceSpace, EdgeCellSpace, Space
from archsift.spaces.dimensions import write_value


class Structure:
    """A choice goes by name. Edges and layers are the calls that offer the operations, in turn."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._ops = space.ops if isinstance(space, EdgeCellSpace | ChainSpace) else ()

    def covers(self, name: str, distribution: BaseDistribution) -> bool:
        if isinstance(self.space, ChoiceSpace):
            return name in self.space.choices
        return isinstance(distribution, CategoricalDistribution) and set(
            distribution.choices
        ) == set(self._ops)

    def value(self, arch: str, name: str, place: int) -> Any:
        """What `arch` has for the covered call number `place`; else a `LookupError`."""
        if isinstance(self.space, ChainSpace) and self.space.min_length < self.space.max_length:
            raise InputError("For a chain of varying length, use archsift.optuna.suggest(trial).")
        config = self.space.configs(self.space.parse([arch]))[0]
        if isinstance(self.space, ChoiceSpace):
            return config[name]
        return config["edges"][place][2] if "edges" in config else config["ops"][place]

    def arch(
        self, params: Mapping[str, Any], distributions: Mapping[str, BaseDistribution]
    ) -> str | None:
        """The architecture that a trial's parameters spell, if they spell a whole one."""
        own = {name: params[name] for name in params if self.covers(name, distributions[name])}
        text = "|".join(map(str, own.values()))
        if isinstance(self.space, ChoiceSpace):
            text = "|".join(f"{name}={write_value(value)}" for name, value in own.items())
        elif isinstance(self.space, EdgeCellSpace) and len(own) == len(self.space.sizes):
            text = self.space.format(np.array([[self._ops.index(op) for op in own.values()]]))[0]
        with contextlib.suppress(InputError):
            return self.space.format(self.space.parse([text]))[0]
        return None
