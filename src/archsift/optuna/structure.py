"""The user's own space, as a trial's `suggest_*` calls and attributes give it."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial

from archsift.errors import InputError
from archsift.spaces import Arch, ChainSpace, ChoiceSpace, Config, EdgeCellSpace, Space
from archsift.spaces.values import value_key

ARCH = "arch"
"""The name of the user attribute, or enqueued parameter, that holds a trial's architecture."""
_WHOLE = "_given"


class Structure:
    """A choice goes by name. Edges and layers are the calls that offer the operations, in turn."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._ops = space.ops if isinstance(space, EdgeCellSpace | ChainSpace) else ()
        genes = space.sample(1, np.random.default_rng(0))
        (self._example,) = space.configs(genes)
        self.parts = {name or _WHOLE: part for name, part, _ in space.split(genes)}
        """The space as parts of a product, which cannot hold another product."""

    def to_parts(self, config: Config) -> Config:
        return {_WHOLE: config} if _WHOLE in self.parts else config

    def from_parts(self, config: Config) -> Config:
        return config[_WHOLE] if _WHOLE in config else {name: config[name] for name in self.parts}

    def covers(self, name: str, distribution: BaseDistribution) -> bool:
        if isinstance(self.space, ChoiceSpace):
            return name in self.space.choices
        if not isinstance(distribution, CategoricalDistribution):
            return False
        return set(map(value_key, distribution.choices)) == set(self._ops)

    def value(self, config: Config, name: str, place: int) -> Any:
        """What `config` has for the covered call number `place`; else a `LookupError`."""
        if isinstance(self.space, ChainSpace) and self.space.min_length < self.space.max_length:
            raise InputError("For a chain of varying length, use archsift.optuna.suggest(trial).")
        if isinstance(self.space, ChoiceSpace):
            return config[name]
        return config["edges"][place][2] if "edges" in config else config["ops"][place]

    def given(self, trial: FrozenTrial) -> Config | None:
        """The architecture that was enqueued or recorded for a trial, if the space holds it."""
        return self._read(given_arch(trial))

    def spelled(self, trial: FrozenTrial) -> Config | None:
        """The architecture that a trial's parameters spell, if they spell a whole one."""
        return self._read(self._spelling(trial))

    def _read(self, arch: Arch | None) -> Config | None:
        if arch is not None:
            with contextlib.suppress(InputError):
                return self.space.configs(self.space.parse([arch]))[0]
        return None

    def _spelling(self, trial: FrozenTrial) -> Config | None:
        own = {k: v for k, v in trial.params.items() if self.covers(k, trial.distributions[k])}
        if not own or isinstance(self.space, ChoiceSpace):
            return own or None
        if isinstance(self.space, ChainSpace):
            return {"ops": list(own.values())}
        pairs = [edge[:2] for edge in self._example["edges"]]
        if len(own) != len(pairs):
            return None
        return {"edges": [[*pair, op] for pair, op in zip(pairs, own.values(), strict=True)]}


def given_arch(trial: FrozenTrial) -> Arch | None:
    """What was enqueued or recorded as the trial's architecture. It is not checked."""
    enqueued: Mapping[str, Any] = trial.system_attrs.get("fixed_params", {})
    is_scripts_own = ARCH in trial.params
    return trial.user_attrs.get(ARCH, None if is_scripts_own else enqueued.get(ARCH))
