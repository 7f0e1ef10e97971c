"""Configs of another space, as the nearest architectures of this one."""

import collections
import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from archsift.errors import InputError, quoted
from archsift.spaces.arrays import Array, Genes
from archsift.spaces.base import Carried, Configs, Space, is_number
from archsift.spaces.choices.layout import Key
from archsift.spaces.choices.parameters import UNSET, Dimension
from archsift.spaces.choices.schema import Group, Node, Repeat, width_of
from archsift.spaces.choices.space import ChoiceSpace
from archsift.spaces.flat import columns_of

# A gap is a share of a choice's range. Another category, length or cell counts as this much.
# A larger gap trusts such results less, and so learns less from them.
_MISMATCH_GAP = 0.5

_Path = tuple[str, ...]
"""The names that lead to a value in a given config."""


@dataclass(frozen=True)
class Projection:
    """The arrays have one row for each config."""

    genes: Genes
    """The nearest architecture. It may be invalid, and is not canonical."""
    inside: Array
    """Whether the config is that very architecture, with nothing moved, drawn or dropped."""
    shares_a_value: Array
    """Whether it gives some choice a value that lies within the space."""
    square_gaps: Array
    """How far it has moved: the sum of the squared gaps of its choices."""
    matched: list[str]
    """The space's flat names for which some config has a value, whether on offer or not."""
    _configs: Configs
    _used: Set[_Path]

    @property
    def dropped(self) -> list[str]:
        """The configs' names, such as `net.depth`, for which the space has no place."""
        paths = (path for config in self._configs for path in _unused(config, (), self._used))
        return [".".join(path) for path in dict.fromkeys(paths)]


def project(configs: Configs, space: Space, earlier: Sequence[Space] = ()) -> Projection:
    """Match choices by name, and move each number or length to the nearest that `space` offers.

    A choice that a config lacks gets its default. What is still open gets a random value. That is
    right for a choice which another study held fixed: its results then say nothing about it.

    `earlier` says that the configs were tried in these former versions of `space`, oldest first.
    Then their defaults count too, no choice is sought in another group, nothing is drawn, and a
    cell that does not fit moves to the nearest one.
    """
    walk = _Walk(len(configs), space, earlier)
    for row, config in enumerate(configs):
        walk.visit(row, config)
    walk.carry_cells()
    return Projection(
        genes=walk.genes,
        inside=walk.inside(),
        shares_a_value=walk.shares_a_value,
        square_gaps=walk.square_gaps,
        matched=walk.matched(),
        _configs=configs,
        _used=walk.used,
    )


def difference(projection: Projection, space: Space, other: Space) -> str:
    """What was matched and dropped in words, for results of `other` that share no value."""
    if not columns_of(space) or not columns_of(other):
        return f"It searched {quoted(other.describe(), 300)}, not {quoted(space.describe(), 300)}."
    matched = projection.matched
    groups = {
        "Only it has": projection.dropped,
        "Only this study has": [name for name in columns_of(space) if name not in matched],
        "It tried none of this study's values of": matched,
    }
    return " ".join(f"{lead} {quoted(names, 300)}." for lead, names in groups.items() if names)


def check_kind(space: Space, earlier: Sequence[Space]) -> None:
    """Refuse former versions of a space that are of another kind."""
    for before in earlier:
        if before.kind != space.kind:
            raise InputError(f"its kind was [{before.kind}] and is [{space.kind}].")


def carry(configs: Configs, space: Space, earlier: Sequence[Space]) -> Carried:
    """Ask a cell, chain or vector, which has no choices to match, what became of its configs."""
    check_kind(space, earlier)
    return space._carry(configs, earlier)


def last_default(versions: Sequence[Dimension | Repeat]) -> Any:
    """A default goes on counting after it has been dropped from the space."""
    return next((node.default for node in reversed(versions) if node.default is not UNSET), UNSET)


class _Walk:
    """Goes through a space beside one config after another, and writes their genes.

    In its methods, `start` is the node's first gene, and `path` is where the value stood.
    """

    def __init__(self, count: int, space: Space, earlier: Sequence[Space]) -> None:
        self._earlier, self._row = earlier, 0
        self._rng = None if earlier else np.random.default_rng(0)
        self._tree = space.tree if isinstance(space, ChoiceSpace) else None
        self._root: Node = self._tree.root if self._tree else space
        self._versions = functools.cache(self._former_nodes)
        self._nearest_number = functools.cache(_nearest_number)

        self.genes = np.zeros((count, len(space.sizes)), space.dtype)
        if self._tree:
            self.genes[:] = self._tree.placeholders
        self.shares_a_value, self.square_gaps = np.zeros(count, bool), np.zeros(count)
        # For each gene: whether the config has a value, and whether that or the default is offered.
        self._is_given, self._is_offered = np.zeros((2, *self.genes.shape), bool)
        self._has_other_names = np.zeros(count, bool)
        self._matched: set[Key] = set()
        self.used: set[_Path] = set()
        # The row, the start and the config of each cell that is to be carried.
        self._cells: dict[tuple[Key, Space], list[tuple[int, int, Any]]]
        self._cells = collections.defaultdict(list)

    def visit(self, row: int, config: Mapping[str, Any]) -> None:
        self._row = row
        self._node(self._root, (), 0, config, ())

    def carry_cells(self) -> None:
        """All those of one field at once, which is far quicker than one by one."""
        for (key, space), noted in self._cells.items():
            rows, starts, configs = zip(*noted, strict=True)
            carried = carry(configs, space, self._versions(key))
            where = np.array(rows)[:, None], np.add.outer(starts, np.arange(width_of(space)))
            self.genes[where], self._is_offered[where] = carried.nearest, carried.inside[:, None]
            self._is_given[where] = True
            self.shares_a_value[np.array(rows)[carried.inside]] = True
            self.square_gaps[np.array(rows)[~carried.inside]] += _MISMATCH_GAP**2

    def inside(self) -> Array:
        """An active choice has a value on offer, and any other has none."""
        active = self._tree.active(self._tree.presence(self.genes)) if self._tree else True
        fits: Array = np.where(active, self._is_offered, ~self._is_given)
        return np.asarray(fits.all(1) & ~self._has_other_names)

    def matched(self) -> list[str]:
        named = self._tree.named if self._tree else {}
        return [name for name, field in named.items() if field.key in self._matched]

    def _node(self, node: Node, key: Key, start: int, value: Any, path: _Path) -> None:
        if isinstance(node, Group):
            self._group(node, key, start, value if isinstance(value, Mapping) else {}, path)
        elif isinstance(node, Repeat):
            self._repeat(node, key, start, value, path)
        elif isinstance(node, Dimension):
            self._choice(node, key, start, value, path)
        elif self._rng:
            self._whole_cell(node, key, start, value, path, self._rng)
        elif value is not UNSET:
            self._cells[key, node].append((self._row, start, value))
            self._matched.add(key)
            self.used.add(path)

    def _group(
        self, group: Group, key: Key, start: int, config: Mapping[str, Any], path: _Path
    ) -> None:
        unclaimed = {name: value for name, value in config.items() if name not in group.children}
        if unclaimed:
            self._has_other_names[self._row] = True
        for (name, child), width in zip(group.children.items(), group.widths, strict=True):
            value, steps = config.get(name, UNSET), [name]
            if value is UNSET and not self._earlier:
                value, steps = _regrouped(name, child, unclaimed)
            self._node(child, (*key, name), start, value, (*path, *steps))
            start += width

    def _repeat(self, repeat: Repeat, key: Key, start: int, value: Any, path: _Path) -> None:
        blocks = last_default([*self._versions(key), repeat]) if value is UNSET else value
        if isinstance(blocks, list | tuple):
            is_offered = repeat.least <= len(blocks) <= repeat.most
        else:
            # A single value stands for every block, as one width does for all layers.
            count = self._rng.integers(repeat.least, repeat.most + 1) if self._rng else repeat.least
            blocks, is_offered = [blocks] * int(count), repeat.least == repeat.most
        length = min(max(len(blocks), repeat.least), repeat.most)
        self.square_gaps[self._row] += _MISMATCH_GAP**2 * (length != len(blocks))
        self.genes[self._row, start] = length - repeat.least
        self._is_offered[self._row, start] = is_offered

        padded = [*blocks, *[blocks[-1] if blocks else UNSET] * length]
        firsts = range(start + 1, start + repeat.width, width_of(repeat.block))
        for first, block in zip(firsts, padded[:length], strict=False):
            self._node(repeat.block, (*key, None), first, block, path)
        if value is UNSET:  # the blocks of a default list are not given either
            self._is_given[self._row, start : start + repeat.width] = False
        else:
            self._is_given[self._row, start] = True
            self._matched.add(key)

    def _choice(self, choice: Dimension, key: Key, start: int, value: Any, path: _Path) -> None:
        wanted = last_default([*self._versions(key), choice]) if value is UNSET else value
        gene = None if wanted is UNSET else choice.find(wanted)
        self._is_offered[self._row, start] = is_within = gene is not None
        if gene is None and choice.is_numeric and is_number(wanted):
            gene, gap, is_within = self._nearest_number(choice, wanted)
            self.square_gaps[self._row] += gap**2
        elif gene is None:
            gene = choice.sample(1, self._rng)[0] if self._rng else self.genes[self._row, start]
            self.square_gaps[self._row] += _MISMATCH_GAP**2 * (wanted is not UNSET)
        self.genes[self._row, start] = gene
        if value is not UNSET:
            self._is_given[self._row, start] = True
            self._matched.add(key)
            self.used.add(path)
            if is_within:
                self.shares_a_value[self._row] = True

    def _whole_cell(
        self, space: Space, key: Key, start: int, value: Any, path: _Path, rng: Generator
    ) -> None:
        """Another study's cell is used as it is, or not at all."""
        span = self._row, slice(start, start + width_of(space))
        for candidate, steps in _possible_cells(value):
            with contextlib.suppress(InputError):
                self.genes[span] = space.parse([candidate])[0]
                self._is_given[span] = self._is_offered[span] = True
                self.shares_a_value[self._row] = True
                self._matched.add(key)
                self.used.update((*path, *steps, name) for name in candidate)
                return
        self.genes[span] = space.sample(1, rng)[0]
        self.square_gaps[self._row] += _MISMATCH_GAP**2

    def _former_nodes(self, key: Key) -> list[Any]:
        """What stood at a key in the earlier spaces."""
        if not key:
            return list(self._earlier)
        trees = [before.tree for before in self._earlier if isinstance(before, ChoiceSpace)]
        return [tree.by_key[key].node for tree in trees if key in tree.by_key]


def _nearest_number(choice: Dimension, number: float) -> tuple[int, float, bool]:
    """Its gene, the gap to it, and whether the number lies between the choice's ends."""
    gene = choice.nearest(number)
    (offered,), (wanted,) = choice.levels_with(np.array([gene]), np.array([number], float))
    return gene, float(offered - wanted), bool(0 < wanted < 1)


def _regrouped(name: str, node: Node, config: Mapping[str, Any]) -> tuple[Any, list[str]]:
    """A child's value, and the way to it, where the other space grouped its choices differently."""
    if isinstance(node, Group | Space):
        return config, []
    groups = [key for key, value in config.items() if isinstance(value, Mapping) and name in value]
    return (config[groups[0]][name], [groups[0], name]) if len(groups) == 1 else (UNSET, [])


def _possible_cells(value: Any) -> Iterator[tuple[Mapping[str, Any], list[str]]]:
    """A cell may have been the whole of the other space, or one part of it."""
    if isinstance(value, Mapping):
        yield value, []
        yield from ((part, [name]) for name, part in value.items() if isinstance(part, Mapping))


def _unused(value: Any, path: _Path, used: Set[_Path]) -> Iterator[_Path]:
    """The paths of the values that nothing took. The blocks of a list share theirs."""
    if path in used:
        return
    if isinstance(value, Mapping):
        for name, child in value.items():
            yield from _unused(child, (*path, name), used)
    elif isinstance(value, list):
        for block in value:
            yield from _unused(block, path, used)
    else:
        yield path
