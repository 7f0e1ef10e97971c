"""A tree's genes as configs, as flat rows and as text."""

from collections.abc import Callable
from typing import Any

import numpy as np

from archsift.spaces.arrays import Array, Genes
from archsift.spaces.base import Config
from archsift.spaces.choices.layout import Field, Key
from archsift.spaces.choices.list_text import bare_item, write_item, write_list
from archsift.spaces.choices.parameters import UNSET
from archsift.spaces.choices.schema import Group, Node, Repeat
from archsift.spaces.choices.tree import Tree
from archsift.spaces.choices.value_text import escape, write_value


class Writer:
    """Writes one batch. Values are held in object arrays of shape (n, *places), or else UNSET."""

    def __init__(self, tree: Tree, genes: Genes) -> None:
        self._tree, self._genes, self._presence = tree, genes, tree.presence(genes)

    def configs(self) -> list[Config]:
        return self._values(self._tree.root, ()).tolist()

    def rows(self) -> list[dict[str, Any]]:
        """By flat name. Inside a list, what is absent is None."""
        columns = {name: self._column(field) for name, field in self._tree.named.items()}
        return _dicts(columns)

    def texts(self) -> list[str]:
        root = self._tree.root
        if not root.has_parts:
            return self._pairs(())
        columns = []
        for name in root.children:
            field = self._tree.by_key.get((name,))
            own = self._inner_texts(field) if field and field.space else self._pairs((name,))
            columns.append([f"{name}:{text}" for text in own])
        return [";".join(row) for row in zip(*columns, strict=True)]

    def _values(self, node: Node, key: Key) -> Array:
        if isinstance(node, Group):
            children = {
                name: self._values(own, (*key, name)) for name, own in node.children.items()
            }
            shape = next(iter(children.values())).shape
            flat = {name: own.ravel().tolist() for name, own in children.items()}
            return _objects(_dicts(flat)).reshape(shape)
        field = self._tree.by_key[key]
        if isinstance(node, Repeat):
            return self._as_lists(field, self._values(node.block, (*key, None)))
        present = self._presence[field]
        if field.space:
            return self._scatter(
                field, field.space.configs(field.inner_genes(self._genes, present))
            )
        assert field.choice
        return self._scatter(field, field.choice.values(self._genes[:, field.columns][present]))

    def _column(self, field: Field) -> list[Any]:
        values = self._inner_texts(field) if field.space else self._values(field.node, field.key)
        for length in reversed(field.repeats):
            values[_is_unset(values)] = None
            values = self._as_lists(length, values)
        return values.tolist()

    def _pairs(self, group: Key) -> list[str]:
        """The text of a group: `name=value` for each field under it, joined by bars."""
        texts = np.full(len(self._genes), "", object)
        for field in self._tree.fields:
            if field.repeat or field.key[: len(group)] != group:
                continue
            name = ".".join(field.path[len(group) :])
            items = self._items(field)
            for length in reversed(field.repeats):
                items = self._as_lists(length, items)
            present = self._presence[field.repeats[0] if field.repeats else field]
            written = _objects(list(map(write_list, items[present])))
            texts[present] += f"|{name}=" + written
        return [text[1:] for text in texts]

    def _items(self, field: Field) -> Array:
        """The text of a field's value in each place. Each distinct value is written once."""
        present = self._presence[field]
        write: Callable[[Any], str]
        if field.space:
            write = bare_item if field.repeats else escape
            return self._scatter(field, list(map(write, self._inner_texts(field)[present])))
        assert field.choice
        write = write_item if field.repeats else write_value
        distinct, chosen = np.unique(self._genes[:, field.columns][present], return_inverse=True)
        texts = _objects(list(map(write, field.choice.values(distinct))))
        return self._scatter(field, texts[chosen])

    def _inner_texts(self, field: Field) -> Array:
        assert field.space
        own = field.inner_genes(self._genes, self._presence[field])
        return self._scatter(field, field.space.format(own))

    def _as_lists(self, length: Field, blocks: Array) -> Array:
        """Turn the last axis into lists, each as long as the repeat is there."""
        present = self._presence[length]
        lengths = length.lengths(self._genes)[present].tolist()
        lists = [own[:count] for own, count in zip(blocks[present].tolist(), lengths, strict=True)]
        return self._scatter(length, lists)

    def _scatter(self, field: Field, values: list[Any] | Array) -> Array:
        """Put one value in each place where the field is present."""
        present = self._presence[field]
        spread = np.full(present.shape, UNSET, object)
        spread[present] = _objects(values)
        return spread


def _objects(values: list[Any] | Array) -> Array:
    """Unlike `np.array`, this leaves lists as items."""
    return np.fromiter(values, object, len(values))


def _is_unset(values: Array) -> Array:
    return np.array([value is UNSET for value in values.flat], bool).reshape(values.shape)


def _dicts(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [
        {name: value for name, value in zip(columns, row, strict=True) if value is not UNSET}
        for row in zip(*columns.values(), strict=True)
    ]
