"""Configs of another space, as the nearest architectures of this one."""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from archsift.errors import InputError, quoted
from archsift.spaces.arrays import Array
from archsift.spaces.base import Config, Configs, Space, is_number
from archsift.spaces.choices.parameters import UNSET, Dimension
from archsift.spaces.choices.schema import Group, Node, Repeat
from archsift.spaces.choices.space import ChoiceSpace
from archsift.spaces.flat import columns_of

# A gap is a share of a choice's range. Another category, length or cell counts as this much.
# A larger gap trusts such results less, and so learns less from them.
_MISMATCH_GAP = 0.5


class Overlap(NamedTuple):
    rows: Array
    """Which of the given configs share a value with the space."""
    configs: list[Config]
    """For each of those, the nearest config of the space."""
    square_gaps: Array
    """And how far that lies from it: the sum of the squared gaps of its choices."""


def overlap(space: Space, configs: Configs) -> Overlap:
    """Choices are matched by name. One that a config lacks gets its default, or a random value.

    A random value is right for a choice that the other study held fixed: the results then say
    nothing about it.
    """
    root = space.root if isinstance(space, ChoiceSpace) else space
    rng = np.random.default_rng(0)
    rows, nearest, square_gaps = [], [], []
    for row, config in enumerate(configs):
        match = _Match(rng)
        own = match.nearest(root, config)
        if match.shares_a_value:
            rows.append(row)
            nearest.append(own)
            square_gaps.append(match.square_gap)
    return Overlap(np.array(rows, int), nearest, np.array(square_gaps))


def difference(space: Space, other: Space) -> str:
    """Why no config of `other` shares a value with `space`."""
    ours, theirs = list(columns_of(space)), list(columns_of(other))
    if not ours or not theirs:
        return f"It searched {quoted(other.describe(), 300)}, not {quoted(space.describe(), 300)}."
    groups = {
        "Only it has": [name for name in theirs if name not in ours],
        "Only this study has": [name for name in ours if name not in theirs],
        "It tried none of this study's values of": [name for name in ours if name in theirs],
    }
    return " ".join(f"{lead} {quoted(names, 300)}." for lead, names in groups.items() if names)


class _Match:
    """Walks a space's tree beside one config, and notes how well they agree."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self.shares_a_value, self.square_gap = rng, False, 0.0

    def nearest(self, node: Node, value: Any) -> Any:
        if isinstance(node, Group):
            config = value if isinstance(value, Mapping) else {}
            children = node.children.items()
            unclaimed = {name: own for name, own in config.items() if name not in node.children}
            return {
                name: self.nearest(own, config.get(name, _regrouped(name, own, unclaimed)))
                for name, own in children
            }
        if isinstance(node, Repeat):
            return self._blocks(node, value)
        if isinstance(node, Space):
            return self._cell(node, value)
        return self._value(node, value)

    def _blocks(self, repeat: Repeat, value: Any) -> list[Any]:
        blocks = repeat.default if value is UNSET else value
        if not isinstance(blocks, list | tuple):
            # A single value stands for every block, as one width does for all layers.
            blocks = [blocks] * int(self._rng.integers(repeat.least, repeat.most + 1))
        length = min(max(len(blocks), repeat.least), repeat.most)
        self.square_gap += _MISMATCH_GAP**2 * (length != len(blocks))
        padded = [*blocks, *[blocks[-1] if blocks else UNSET] * length]
        return [self.nearest(repeat.block, block) for block in padded[:length]]

    def _cell(self, space: Space, value: Any) -> Config:
        """It may have been the whole of the other space, or one part of it."""
        for candidate in (value, *(value.values() if isinstance(value, Mapping) else ())):
            with contextlib.suppress(InputError):
                if isinstance(candidate, Mapping):
                    genes = space.parse([candidate])
                    self.shares_a_value = True
                    return space.configs(genes)[0]
        self.square_gap += _MISMATCH_GAP**2
        return space.configs(space.sample(1, self._rng))[0]

    def _value(self, choice: Dimension, value: Any) -> Any:
        wanted = choice.default if value is UNSET else value
        gene = None if wanted is UNSET else choice.find(wanted)
        is_within = gene is not None
        if gene is None and choice.is_numeric and is_number(wanted):
            gene = choice.nearest(wanted)
            offered, other = choice.levels_with(np.array([gene]), np.array([wanted], float))
            self.square_gap += float(offered[0] - other[0]) ** 2
            is_within = 0 < other[0] < 1
        elif gene is None:
            gene = int(choice.sample(1, self._rng)[0])
            self.square_gap += _MISMATCH_GAP**2 * (wanted is not UNSET)
        self.shares_a_value |= is_within and value is not UNSET
        return choice.values(np.array([gene]))[0]


def _regrouped(name: str, node: Node, config: Mapping[str, Any]) -> Any:
    """A child's value where the other space grouped its choices differently."""
    if isinstance(node, Group | Space):
        return config
    inner = [own[name] for own in config.values() if isinstance(own, Mapping) and name in own]
    return inner[0] if len(inner) == 1 else UNSET
