"""Carrying configs that were tried over to a changed tree."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from archsift.errors import InputError, located
from archsift.spaces.arrays import Array, Genes
from archsift.spaces.base import Carried, Configs, Space, carry_from
from archsift.spaces.choices.conditions import candidates
from archsift.spaces.choices.layout import Field, Key
from archsift.spaces.choices.parameters import UNSET, Dimension, Options
from archsift.spaces.choices.schema import Group, Node, Repeat, width_of
from archsift.spaces.choices.tree import Presence, Tree, enclosing_blocks, put
from archsift.spaces.choices.values import CONTAINERS
from archsift.spaces.projection.widened import ABSENT, Widened


class Cover(Tree):
    """A tree, widened to hold tried configs with just the values that they had.

    It also has the choices that were removed along with the value under which they existed, as
    `momentum` is with `sgd`. A gene says by itself whether it is absent.

    Args:
        present: The tree that the study has now.
        configs: What the study has tried.
        earlier: The roots of its former trees, oldest first.
    """

    keeps_what_is_given = True

    def __init__(self, present: Tree, configs: Configs, earlier: Sequence[Group]) -> None:
        self._present = present
        self._carried: dict[Key, Carried] = {}
        super().__init__(self._widen_group(present.root, (), configs, earlier))
        self.named = {name: self.by_key[field.key] for name, field in present.named.items()}

    def presence(self, genes: Genes) -> Presence:
        present: dict[Field, Array] = {}
        for field in self.fields:
            if field.dimension:
                present[field] = genes[:, field.columns] != ABSENT
            else:
                present[field] = enclosing_blocks(field, genes, present)
        return present

    def required(self, genes: Genes) -> Presence:
        return {
            field: present & (field.key in self._present.by_key)
            for field, present in super().required(genes).items()
        }

    def narrowed(self, genes: Genes) -> tuple[Genes, Array]:
        """For the tried configs' genes: the nearest in the present tree, and which lie in it."""
        presence = self.presence(genes)
        nearest = np.tile(self._present.placeholders, (len(genes), 1))
        is_offered = {}
        for field in self._present.fields:
            wide = self.by_key[field.key]
            own, offered = self._narrowed_field(field, wide, genes, presence[wide])
            nearest[:, field.spans] = own[_places_of(field)]
            is_offered[field] = offered[_places_of(field)]

        # An active choice has a value on offer, and any other has none.
        inside = np.ones(len(genes), bool)
        for field, active in self._present.presence(nearest).items():
            had = presence[self.by_key[field.key]][_places_of(field)]
            inside &= _in_each_row(np.where(active, had & is_offered[field], ~had))
        for field in self.fields:
            if field.key not in self._present.by_key:
                inside &= _in_each_row(~presence[field])
        return self._present.canonical(nearest), inside

    def widened(self, genes: Genes) -> Genes:
        """The genes here of architectures of the present tree."""
        widened = np.tile(self.placeholders, (len(genes), 1))
        for field, present in self._present.presence(genes).items():
            wide = self.by_key[field.key]
            own = genes[:, field.spans][present]
            if field.space and wide.space and len(own):
                own = wide.space._translate(field.space, own.astype(field.space.dtype))
            elif field.repeat and wide.repeat:
                own += field.repeat.least - wide.repeat.least
            where = np.zeros((len(genes), *wide.columns.shape), bool)
            where[_places_of(field)] = present
            if len(own):
                put(widened, wide, where, own)
        return widened

    def _narrowed_field(
        self, field: Field, wide: Field, genes: Genes, present: Array
    ) -> tuple[Array, Array]:
        """In all the places of `wide`: the nearest genes of `field`, and whether they are exact."""
        if field.repeat:
            lengths = wide.lengths(genes)
            fitted = lengths.clip(field.repeat.least, field.repeat.most)
            return (fitted - field.repeat.least)[..., None], fitted == lengths
        if isinstance(wide.node, Widened):
            own = genes[:, wide.columns]
            return wide.node.narrowed(own)[..., None], own < ABSENT
        nearest = np.tile(field.placeholder, (*present.shape, 1))
        offered = np.zeros(present.shape, bool)
        if carried := self._carried.get(field.key):
            nearest[present], offered[present] = carried.nearest, carried.inside
        return nearest, offered

    def _widen(self, node: Node, key: Key, tried: Sequence[Any], earlier: Sequence[Node]) -> Node:
        """`tried` has the node's values, in the order of the configs and then of their blocks."""
        if isinstance(node, Group):
            return self._widen_group(node, key, tried, _versions_of_kind(earlier, Group))
        if isinstance(node, Repeat):
            return self._widen_repeat(node, key, tried, _versions_of_kind(earlier, Repeat))
        if isinstance(node, Space):
            if not tried:
                return node
            self._carried[key] = carry_from(node, tried, _versions_of_kind(earlier, Space))
            return self._carried[key].cover
        former = _versions_of_kind(earlier, Dimension)
        values = [_as_listed(value, former) for value in tried]
        return Widened(node, values, _last_default([*former, node]), self._when(node, key))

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
        wide.block = self._widen(repeat.block, (*key, None), blocks, [own.block for own in earlier])
        lengths = [repeat.least, repeat.most, *map(len, tried)]
        wide.least, wide.most = min(lengths), max(lengths)
        wide.when, wide.default = self._when(repeat, key), _last_default([*earlier, repeat])
        wide.lengths = Widened(Options(range(wide.least, wide.most + 1)), (), UNSET, wide.when)
        wide.width = 1 + wide.most * width_of(wide.block)
        return wide

    def _when(self, node: Dimension | Repeat, key: Key) -> dict[str, list[Any]] | str:
        """What was removed has no condition, since that may name what is gone too."""
        return node.when if key in self._present.by_key else {}

    def _cannot_exist(self, former: "Node | None", key: Key) -> bool:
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
        missing = _last_default([*_versions_of_kind(earlier, Repeat), child])
    values = (config.get(name, missing) for config in tried)
    return [value for value in values if value is not UNSET]


def _versions_of_kind(earlier: Sequence[Node], kind: type) -> list[Any]:
    """A node's former versions, which must all be of its kind."""
    names = {Dimension: "a choice", Group: "a group", Repeat: "a repeat", Space: "a space"}
    for before in earlier:
        if not isinstance(before, kind):
            was = next(name for own, name in names.items() if isinstance(before, own))
            raise InputError(f"its kind was {was} and is {names[kind]}.")
    return list(earlier)


def _last_default(versions: Sequence[Dimension | Repeat]) -> Any:
    return next((own.default for own in reversed(versions) if own.default is not UNSET), UNSET)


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


def _in_each_row(truths: Array) -> Array:
    return np.asarray(truths.all(tuple(range(1, truths.ndim))))
