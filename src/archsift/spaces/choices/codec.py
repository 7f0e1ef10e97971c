"""A tree's genes to and from configs and text forms, and to flat rows.

In the text form, a repeat's values are lists, such as `[[2,4],[8]]` or `[0.9,-,0.5]`. A `-` marks
what is absent.
"""

import collections
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from archsift.errors import ArchError, quoted, suggest
from archsift.spaces.arrays import Array, Genes
from archsift.spaces.base import Config
from archsift.spaces.choices.layout import Field, Key
from archsift.spaces.choices.parameters import UNSET
from archsift.spaces.choices.schema import Group, Node, Repeat
from archsift.spaces.choices.tree import Tree
from archsift.spaces.choices.values import escape, write_value
from archsift.spaces.parsing import as_list, length_range, read_each

Place = tuple[int, ...]
"""A block's index in each repeat around it."""
_NO_VALUE = (
    "it has no value. If the choice is new, give it a `default`: the value that earlier trials had."
)
_ABSENT = "-"
_ENDS_AN_ITEM = re.compile(r"""[,"'()\[\]{}]|^-$""")
# Quoted text is skipped whole. Tables written by Python have single quotes and parentheses.
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[,()\[\]{}]""")


class Reader:
    """Reads one batch, in two passes.

    The first notes each gene that is given, or else what is wrong with it. Only then can the
    second tell which genes count, since an inactive choice may be absent or hold anything.
    """

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        # For each architecture, by column.
        self._given: list[dict[int, int]] = []
        self._faults: list[dict[int, str]] = []
        # For each inner space: the row, the place and the architecture that was given for it.
        self._inner: dict[Field, list[tuple[int, Place, Any]]] = collections.defaultdict(list)
        self._genes_of_texts: dict[tuple[Field, str], int | str] = {}
        # The row and column of each gene that comes from a repeat's default list.
        self._defaulted: set[tuple[int, int]] = set()

    def read(self, archs: Sequence[Any]) -> Genes:
        read_each(archs, self._note_arch)
        genes = np.tile(self._tree.placeholders, (len(archs), 1))
        is_given = np.zeros(genes.shape, bool)
        for row, given in enumerate(self._given):
            columns = list(given)
            genes[row, columns] = list(given.values())
            is_given[row, columns] = True
        self._read_inner_spaces(genes, is_given)
        has_value = self._fill_defaults(genes, is_given)
        required = self._tree.active(self._tree.required(genes))
        if (lacking := required & ~has_value).any():
            row = int(lacking.any(1).argmax())
            raise ArchError(self._first_fault(row, lacking[row]), row)
        for row, column in self._defaulted:
            is_given[row, column] = False
        is_kept = required | (is_given & self._tree.keeps_what_is_given)
        return np.where(is_kept, genes, self._tree.placeholders)

    # The first pass.

    def _note_arch(self, arch: Any) -> None:
        self._given.append({})
        self._faults.append({})
        self._note(self._tree.root, (), (), arch)

    def _note(self, node: Node, key: Key, place: Place, value: Any) -> None:
        if isinstance(node, Group):
            return self._note_group(node, key, place, value)
        field = self._tree.by_key[key]
        if isinstance(node, Repeat):
            for index, block in enumerate(self._note_length(field, place, value)):
                self._note(node.block, (*key, None), (*place, index), block)
        elif field.choice:
            gene = field.choice.find(value)
            self._note_gene(field, place, field.choice.refusal(value) if gene is None else gene)
        else:
            self._inner[field].append((len(self._given) - 1, place, value))
        return None

    def _note_group(self, group: Group, key: Key, place: Place, value: Any) -> None:
        if isinstance(value, str) and not place:
            if key or not group.has_parts:
                return self._note_text(key, value)
            value = _split_parts(value, group)
        within = f"in {_label(key, place)!r}, " if key else ""
        if not isinstance(value, Mapping):
            raise ArchError(f"{within}expected a dict, not {quoted(value)}.")
        for name, child_value in value.items():
            if name not in group.children:
                kind = "part" if group.has_parts else "choice"
                known = suggest(name, group.children)
                raise ArchError(f"{within}unknown {kind} {quoted(name)}. {known}")
            self._note(group.children[name], (*key, name), place, child_value)
        for name, child in group.children.items():
            if name not in value:
                self._note_missing(child, (*key, name), place)
        return None

    def _note_missing(self, node: Node, key: Key, place: Place) -> None:
        """A repeat's default is read like a list that was given. A choice's is filled in later."""
        if isinstance(node, Group):
            self._note_group(node, key, place, {})
        elif isinstance(node, Repeat) and node.default is not UNSET:
            self._note(node, key, place, node.default)
            start, row = int(self._tree.by_key[key].columns[place]), len(self._given) - 1
            self._defaulted.update((row, column) for column in range(start, start + node.width))

    def _note_text(self, group: Key, text: str) -> None:
        named, seen = self._tree.names_within(group), set()
        for pair in text.split("|") if text.strip() else ():
            name, equals, value = (part.strip() for part in pair.partition("="))
            if not equals:
                raise ArchError(f"{quoted(pair)} is not of the form name=value.")
            if name not in named:
                raise ArchError(f"unknown choice {quoted(name)}. {suggest(name, named)}")
            if name in seen:
                raise ArchError("it gives a choice twice.")
            seen.add(name)
            field = named[name]
            try:
                items = read_list(value, len(field.repeats)) if field.repeats else value
            except ArchError as error:
                raise ArchError(f"for the choice {name!r}, {error}") from None
            self._note_items(field, (), items)
        for field in self._tree.fields_with_default_lists:
            if field.key[: len(group)] == group:
                self._note_lists_left_out(field)

    def _note_lists_left_out(self, field: Field) -> None:
        for place in np.ndindex(field.columns.shape):
            column = int(field.columns[place])
            if column not in self._given[-1] and column not in self._faults[-1]:
                self._note_missing(field.node, field.key, place)

    def _note_items(self, field: Field, place: Place, items: Any) -> None:
        if items is UNSET:
            return
        if len(place) < len(field.repeats):
            blocks = self._note_length(field.repeats[len(place)], place, items)
            for index, item in enumerate(blocks):
                self._note_items(field, (*place, index), item)
        elif field.choice:
            if (field, items) not in self._genes_of_texts:
                try:
                    self._genes_of_texts[field, items] = field.choice.read(items)
                except ArchError as error:
                    self._genes_of_texts[field, items] = str(error)
            self._note_gene(field, place, self._genes_of_texts[field, items])
        else:
            self._inner[field].append((len(self._given) - 1, place, unquote(items)))

    def _note_length(self, field: Field, place: Place, value: Any) -> Sequence[Any]:
        """The blocks to read next: none, if the list is at fault."""
        repeat = field.repeat
        assert repeat
        try:
            blocks = as_list(value, "its value")
        except ArchError as error:
            self._note_gene(field, place, str(error))
            return ()
        if not repeat.least <= len(blocks) <= repeat.most:
            allowed = length_range(repeat.least, repeat.most)
            self._note_gene(field, place, f"its length is {len(blocks)}, and must be {allowed}.")
            return ()
        gene = len(blocks) - repeat.least
        if self._given[-1].setdefault(int(field.columns[place]), gene) != gene:
            raise ArchError(f"the lists of {_label(field.key, place)!r} differ in length.")
        return blocks

    def _note_gene(self, field: Field, place: Place, gene: int | str) -> None:
        """Note a gene, or the reason why there is none."""
        column = int(field.columns[place])
        if isinstance(gene, str):
            self._faults[-1][column] = gene
        else:
            self._given[-1][column] = gene

    # The second pass.

    def _read_inner_spaces(self, genes: Genes, is_given: Array) -> None:
        for field, noted in self._inner.items():
            assert field.space
            rows, places, archs = zip(*noted, strict=True)
            try:
                inner = field.space._read(archs)
            except ArchError as error:
                label = _label(field.key, places[error.index])
                raise ArchError(f"in the part {label!r}, {error}", rows[error.index]) from None
            where = np.array(rows)[:, None], np.array([field.spans[place] for place in places])
            genes[where], is_given[where] = inner, True

    def _fill_defaults(self, genes: Genes, is_given: Array) -> Array:
        """Returns which genes have a value now."""
        defaults, has_default = self._tree.defaults
        is_filled = has_default & ~is_given
        for row, faults in enumerate(self._faults):
            if faults:
                is_filled[row, list(faults)] = is_given[row, list(faults)] = False
        np.copyto(genes, defaults, where=is_filled)
        return is_given | is_filled

    def _first_fault(self, row: int, lacking: Array) -> str:
        """Parents come first, since a fault of theirs makes others seem to be lacking."""
        field = next(field for field in self._tree.conditions if lacking[field.columns].any())
        place = tuple(np.argwhere(lacking[field.columns])[0].tolist())
        label = _label(field.key, place)
        if field.dimension is None:
            expected = f": {_expected_parts(self._tree.root)}" if self._tree.root.has_parts else "."
            return f"the part {label!r} is missing{expected}"
        reason, default = _NO_VALUE, field.dimension.default
        if default is not UNSET:
            refusal = field.dimension.refusal(default)
            reason = f"it has no value, and the default is outside the space: {refusal}"
        reason = self._faults[row].get(int(field.columns[place]), reason)
        if self._tree.root.has_parts and len(field.path) > 1:
            inner = _label(field.key[1:], place)
            return f"in the part {field.path[0]!r}, for the choice {inner!r}, {reason}"
        return f"for the choice {label!r}, {reason}"


def _label(key: Key, place: Place) -> str:
    """Such as `stages[1].blocks[0].heads`."""
    indices = iter(place)
    steps = [f"[{next(indices)}]" if step is None else f".{step}" for step in key]
    return "".join(steps).removeprefix(".")


def _split_parts(text: str, root: Group) -> dict[str, str]:
    pieces = [piece.partition(":") for piece in text.split(";")]
    parts = {name.strip(): part for name, _, part in pieces}
    if len(parts) < len(pieces) or not parts.keys() <= root.children.keys():
        raise ArchError(_expected_parts(root))
    return parts


def _expected_parts(root: Group) -> str:
    return "expected each part once, as in " + ";".join(f"{name}:..." for name in root.children)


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
            texts = self._inner_texts(field) if field and field.space else self._pairs((name,))
            columns.append([f"{name}:{text}" for text in texts])
        return [";".join(row) for row in zip(*columns, strict=True)]

    def _values(self, node: Node, key: Key) -> Array:
        if isinstance(node, Group):
            children = {
                name: self._values(child, (*key, name)) for name, child in node.children.items()
            }
            shape = next(iter(children.values())).shape
            flat = {name: values.ravel().tolist() for name, values in children.items()}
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
            written = _objects(list(map(_write_list, items[present])))
            texts[present] += f"|{name}=" + written
        return [text[1:] for text in texts]

    def _items(self, field: Field) -> Array:
        """The text of a field's value in each place. Each distinct value is written once."""
        present = self._presence[field]
        write: Callable[[Any], str]
        if field.space:
            write = _bare_item if field.repeats else escape
            return self._scatter(field, list(map(write, self._inner_texts(field)[present])))
        assert field.choice
        write = _write_item if field.repeats else write_value
        distinct, chosen = np.unique(self._genes[:, field.columns][present], return_inverse=True)
        texts = _objects(list(map(write, field.choice.values(distinct))))
        return self._scatter(field, texts[chosen])

    def _inner_texts(self, field: Field) -> Array:
        assert field.space
        inner = field.inner_genes(self._genes, self._presence[field])
        return self._scatter(field, field.space.format(inner))

    def _as_lists(self, length: Field, blocks: Array) -> Array:
        """Turn the last axis into lists, each as long as the repeat is there."""
        present = self._presence[length]
        lengths = length.lengths(self._genes)[present].tolist()
        lists = [row[:count] for row, count in zip(blocks[present].tolist(), lengths, strict=True)]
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


def _write_item(value: Any) -> str:
    text = write_value(value)
    is_bare = isinstance(value, str) and text == escape(value)
    return _bare_item(value) if is_bare else text


def _bare_item(text: str) -> str:
    """Text that has no quotes around it, with all that would end an item percent-encoded."""
    return _ENDS_AN_ITEM.sub(lambda match: quote(match[0]).replace("-", "%2D"), escape(text))


def _write_list(items: Any) -> str:
    """Nested lists of written items, and of UNSET for those that are absent."""
    if isinstance(items, list):
        return f"[{','.join(map(_write_list, items))}]"
    return _ABSENT if items is UNSET else str(items)


def read_list(text: str, depth: int) -> Any:
    """Lists that are nested `depth` deep. Each item is as it would stand outside a list."""
    text = text.strip()
    if text == _ABSENT:
        return UNSET
    if not depth:
        return escape(unquote(text))
    if text[:1] + text[-1:] not in ("[]", "()"):
        raise ArchError(f"expected a list in brackets, such as [2,4], not {quoted(text)}.")
    return [read_list(item, depth - 1) for item in _split_items(text[1:-1])]


def _split_items(text: str) -> list[str]:
    """Cut at the commas that are outside all brackets and quotes."""
    items, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == "," and not depth:
            items.append(text[start : token.start()])
            start = token.end()
    last = text[start:]
    return [*items, last] if last.strip() else items
