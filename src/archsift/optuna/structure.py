"""The user's own space, as a trial's `suggest_*` calls and attributes give it."""

import contextlib
from collections.abc import Mapping
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial

from archsift.errors import InputError
from archsift.spaces import Arch, Config, Space
from archsift.spaces.choices.values import value_key
from archsift.spaces.flat import as_cell_or_chain, fields_of

ARCH = "arch"
"""The name of the user attribute, or enqueued parameter, that holds a trial's architecture."""
_WHOLE = "_given"


class Structure:
    """A choice goes by name. Edges and layers are the calls that offer the operations, in turn."""

    def __init__(self, space: Space) -> None:
        self.space, self._cell = space, as_cell_or_chain(space)
        self._choices = {
            name
            for name, field in fields_of(space).items()
            if field.choice and field.key == (name,)
        }
        self.parts = {_WHOLE: space}
        """The space as a part of a product."""

    def to_parts(self, config: Config) -> Config:
        return {_WHOLE: config}

    def from_parts(self, config: Config) -> Config:
        return config[_WHOLE]

    def covers(self, name: str, distribution: BaseDistribution) -> bool:
        """Whether a `suggest_*` call asks for something that the space decides."""
        if name in self._choices:
            return True
        if not (
            self._cell and self._cell.slots and isinstance(distribution, CategoricalDistribution)
        ):
            return False
        return set(map(value_key, distribution.choices)) == set(self._cell.ops)

    def value(self, config: Config, name: str, place: int) -> Any:
        """What `config` has for the covered call number `place`; else a `LookupError`."""
        if self._cell is None:
            return config[name]
        if len(self._cell.slots) > 1:
            raise InputError("For a chain of varying length, use archsift.optuna.suggest(trial).")
        return self._cell.used_ops(config)[place]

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
        covered = {
            name: value
            for name, value in trial.params.items()
            if self.covers(name, trial.distributions[name])
        }
        if not covered or self._cell is None:
            return covered or None
        ops = list(covered.values())
        return self._cell.config_of(ops) if len(ops) in self._cell.slots else None


def given_arch(trial: FrozenTrial) -> Arch | None:
    """What was enqueued or recorded as the trial's architecture. It is not checked."""
    enqueued: Mapping[str, Any] = trial.system_attrs.get("fixed_params", {})
    is_scripts_own = ARCH in trial.params
    return trial.user_attrs.get(ARCH, None if is_scripts_own else enqueued.get(ARCH))
