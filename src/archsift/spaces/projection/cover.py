"""A cover: a space that holds a changed space, and all that was tried before the change."""

import copy
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from archsift.errors import InputError, located
from archsift.spaces.arrays import Array, Genes, one_hot
from archsift.spaces.base import Configs, Space, is_number
from archsift.spaces.choices.conditions import candidates
from archsift.spaces.choices.layout import Field, Key
from archsift.spaces.choices.parameters import ONE_HOT_NUMBERS, UNSET, Dimension, Options
from archsift.spaces.choices.schema import Group, Node, Repeat, width_of
from archsift.spaces.choices.space import ChoiceSpace
from archsift.spaces.choices.tree import Presence, Tree, enclosing_blocks, put
from archsift.spaces.choices.values import CONTAINERS, value_key, write_value
from archsift.spaces.projection.nearest import carry, check_kind, last_default

# The bits of a NaN, so above every gene of a choice, even one that holds a real's own bits.
_ABSENT = 0x7FF8 << 48
"""The gene of an architecture that lacks the choice. The other values' genes follow it."""


def in_cover(genes: Genes, space: Space, cover: Space) -> Genes:
    """The genes that architectures of `space` have in its cover."""
    if isinstance(cover, ChoiceCover):
        return cover.tree.widened(genes)
    return genes if cover is space else cover._parse_configs(space.configs(genes))


class ChoiceCover(ChoiceSpace):
    """The cover of a `ChoiceSpace`. A cell, a chain or a vector makes its own.

    Raises `InputError` where configs from the `earlier` spaces would lose their meaning.
    """

    tree: CoverTree

    def __init__(self, present: ChoiceSpace, configs: Configs, earlier: Sequence[Space]) -> None:
        check_kind(present, earlier)
        roots = [before.root for before in earlier if isinstance(before, ChoiceSpace)]
        self._adopt(CoverTree(present.tree, configs, roots))


class CoverTree(Tree):
    """A tree, widened to hold tried configs with just the values that they had.

    It also has the choices that were removed along with the value under which they existed, as
    `momentum` is with `sgd`. A gene says by itself whether it is absent.
    """

    keeps_what_is_given = True

    def __init__(self, present: Tree, configs: Configs, earlier: Sequence[Group]) -> None:
        self._present = present
        super().__init__(self._widen_group(present.root, (), configs, earlier))
        self.named = {name: self.by_key[field.key] for name, field in present.named.items()}

    def presence(self, genes: Genes) -> Presence:
        present: dict[Field, Array] = {}
        for field in self.fields:
            if field.dimension:
                present[field] = genes[:, field.columns] != _ABSENT
            else:
                present[field] = enclosing_blocks(field, genes, present)
        return present

    def required(self, genes: Genes) -> Presence:
        return {
            field: present & (field.key in self._present.by_key)
            for field, present in super().required(genes).items()
        }

    def without_absent(self, stand_ins: Genes, genes: Genes) -> Genes:
        """`stand_ins`, which are in the present tree, with placeholders where `genes` has no value.

        A stand-in may need a choice that its result lacked. That gets no default, and a repeat
        gets all its blocks.
        """
        cleared, presence = stand_ins.copy(), self.presence(genes)
        for field in self._present.fields:
            is_absent = ~presence[self.by_key[field.key]][_places_of(field)]
            blank = field.placeholder + (field.repeat.lengths.size - 1 if field.repeat else 0)
            put(cleared, field, is_absent, blank)
        return cleared

    def widened(self, genes: Genes) -> Genes:
        """The genes here of architectures of the present tree."""
        widened = np.tile(self.placeholders, (len(genes), 1))
        for field, present in self._present.presence(genes).items():
            wide = self.by_key[field.key]
            values = genes[:, field.spans][present]
            if not len(values):
                continue
            if field.space and wide.space:
                values = in_cover(values.astype(field.space.dtype), field.space, wide.space)
            elif field.repeat and wide.repeat:
                values += field.repeat.least - wide.repeat.least
            where = np.zeros((len(genes), *wide.columns.shape), bool)
            where[_places_of(field)] = present
            put(widened, wide, where, values)
        return widened

    def _widen(self, node: Node, key: Key, tried: Sequence[Any], earlier: Sequence[Node]) -> Node:
        """`tried` has the node's values, in the order of the configs and then of their blocks."""
        if isinstance(node, Group):
            return self._widen_group(node, key, tried, _versions_of_kind(earlier, Group))
        if isinstance(node, Repeat):
            return self._widen_repeat(node, key, tried, _versions_of_kind(earlier, Repeat))
        if isinstance(node, Space):
            return carry(tried, node, _versions_of_kind(earlier, Space)).cover if tried else node
        former = _versions_of_kind(earlier, Dimension)
        values = [_as_listed(value, former) for value in tried]
        return _WidenedChoice(node, values, last_default([*former, node]), self._when(node, key))

    def _widen_group(
        self, group: Group, key: Key, tried: Sequence[Any], earlier: Sequence[Group]
    ) -> Group:
        kind = "part" if group.has_parts else "choice"
        former = {name: child for before in earlier for name, child in before.children.items()}
        retired = sorted(set().union(*tried) - group.children.keys())
        for name in retired:
            if not self._cannot_exist(former.get(name), (*key, name)):
                raise InputError(
                    f"the {kind} {name!r} was tried, and is gone. Keep it, with one value."
                )
        children = {}
        for name, child in (group.children | {name: former[name] for name in retired}).items():
            versions = [before.children[name] for before in earlier if name in before.children]
            with located(f"{kind} {name!r}"):
                values = _values_of(name, child, tried, versions)
                children[name] = self._widen(child, (*key, name), values, versions)
        return Group(children, has_parts=group.has_parts)

    def _widen_repeat(
        self, repeat: Repeat, key: Key, tried: Sequence[Any], earlier: Sequence[Repeat]
    ) -> Repeat:
        blocks = [block for blocks in tried for block in blocks]
        wide = copy.copy(repeat)
        former_blocks = [before.block for before in earlier]
        wide.block = self._widen(repeat.block, (*key, None), blocks, former_blocks)
        lengths = [repeat.least, repeat.most, *map(len, tried)]
        wide.least, wide.most = min(lengths), max(lengths)
        wide.when, wide.default = self._when(repeat, key), last_default([*earlier, repeat])
        wide.lengths = _WidenedChoice(
            Options(range(wide.least, wide.most + 1)), (), UNSET, wide.when
        )
        wide.width = 1 + wide.most * width_of(wide.block)
        return wide

    def _when(self, node: Dimension | Repeat, key: Key) -> dict[str, list[Any]] | str:
        """What was removed has no condition, since that may name what is gone too."""
        return node.when if key in self._present.by_key else {}

    def _cannot_exist(self, former: Node | None, key: Key) -> bool:
        """Whether no present architecture meets the condition of a former choice."""
        if not isinstance(former, Dimension | Repeat) or isinstance(former.when, str):
            return False
        names = self._present.named | self._present.by_full_name
        path = [step for step in key if step is not None]
        for name, values in former.when.items():
            parent = next((names[full] for full in candidates(name, path) if full in names), None)
            choice = parent.dimension if parent else None
            if choice is None or all(choice.find(value) is None for value in values):
                return True
        return False


class _WidenedChoice(Dimension):
    """The values of `choice` keep their genes. Those of `tried` and `default` are added."""

    def __init__(
        self,
        choice: Dimension,
        tried: Iterable[Any],
        default: Any,
        when: dict[str, list[Any]] | str,
    ) -> None:
        self.choice, self.default, self.when = choice, default, when
        values = [value for value in (*tried, default) if value is not UNSET]
        others = {value_key(value): value for value in values if choice.find(value) is None}
        self._others = sorted(others.values(), key=write_value)
        self._by_value = {value_key(v): gene for gene, v in enumerate(self._others, _ABSENT + 1)}
        self._by_text = {write_value(v): gene for gene, v in enumerate(self._others, _ABSENT + 1)}
        self.size, self.is_numeric = choice.size + len(others), choice.is_numeric
        self.least, self.is_fine = choice.least, choice.is_fine
        self._has_level = np.array([self.is_numeric and is_number(v) for v in self._others], bool)

    def describe(self) -> dict[str, Any]:
        return self.choice.describe() | {"others": self._others}

    def values(self, genes: Array) -> list[Any]:
        values = self.choice.values(self._offered(genes))
        for row in np.flatnonzero(genes > _ABSENT).tolist():
            values[row] = copy.deepcopy(self._others[genes[row] - _ABSENT - 1])
        return values

    def read(self, text: str) -> int:
        return self._by_text[text] if text in self._by_text else self.choice.read(text)

    def find(self, value: Any) -> int | None:
        gene = self.choice.find(value)
        return self._by_value.get(value_key(value)) if gene is None else gene

    def refusal(self, value: Any) -> str:
        return self.choice.refusal(value)

    def sample(self, n: int, rng: Generator) -> Array:
        return self.choice.sample(n, rng)

    def redraw(self, genes: Array, rng: Generator) -> Array:
        return self.choice.redraw(self._offered(genes), rng)

    def levels(self, genes: Array) -> Array | None:
        if not self.is_numeric:
            return None
        numbers = np.array(list(itertools.compress(self._others, self._has_level)), float)
        others = np.full(len(self._others), 0.5)
        offered, others[self._has_level] = self.choice.levels_with(self._offered(genes), numbers)
        return self._with_others(genes, offered, others)

    def categories(self, genes: Array, most: int) -> Array:
        offered = self.choice.categories(self._offered(genes), most) & (genes < _ABSENT)
        # Many numbers are told apart by their levels alone.
        is_category = ~self._has_level | (len(self._others) <= ONE_HOT_NUMBERS)
        codes = np.where(is_category, (is_category.cumsum() - 1) % most, -1)
        chosen = self._with_others(genes, np.full(len(genes), -1), codes)
        return np.concatenate([offered, one_hot(chosen, min(int(is_category.sum()), most))])

    @property
    def placeholder(self) -> int:
        return _ABSENT

    def _offered(self, genes: Array) -> Array:
        return np.where(genes < _ABSENT, genes, self.choice.placeholder)

    def _with_others(self, genes: Array, rows: Array, by_other: Array) -> Array:
        """Fill in the `rows` where `genes` has another value, from that value's entry."""
        is_other = genes > _ABSENT
        rows[is_other] = by_other[genes[is_other] - _ABSENT - 1]
        return rows


def _values_of(
    name: str, child: Node, tried: Sequence[Mapping[str, Any]], earlier: Sequence[Node]
) -> list[Any]:
    """A child's value in each config that has one, or that gets one by default."""
    if isinstance(child, Space) and not all(name in config for config in tried):
        raise InputError(
            "earlier trials lack it. A new part must be made of choices, each with "
            "a `default`: the value that earlier trials had."
        )
    missing: Any = {} if isinstance(child, Group) else UNSET
    if isinstance(child, Repeat):
        missing = last_default([*_versions_of_kind(earlier, Repeat), child])
    values = (config.get(name, missing) for config in tried)
    return [value for value in values if value is not UNSET]


def _versions_of_kind(earlier: Sequence[Node], kind: type) -> list[Any]:
    """A node's former versions, which must all be of its kind."""
    names = {Dimension: "a choice", Group: "a group", Repeat: "a repeat", Space: "a space"}
    for before in earlier:
        if not isinstance(before, kind):
            was = next(name for other, name in names.items() if isinstance(before, other))
            raise InputError(f"its kind was {was} and is {names[kind]}.")
    return list(earlier)


def _as_listed(value: Any, earlier: Sequence[Dimension]) -> Any:
    """A stored value as the last choice that offered it had it, with its tuples and keys."""
    if isinstance(value, CONTAINERS):
        for choice in reversed(earlier):
            if (gene := choice.find(value)) is not None:
                return choice.values(np.array([gene]))[0]
    return value


def _places_of(field: Field) -> tuple[slice, ...]:
    """Cuts an array of shape (n, *places) of a longer repeat down to the field's own places."""
    return slice(None), *map(slice, field.columns.shape)
