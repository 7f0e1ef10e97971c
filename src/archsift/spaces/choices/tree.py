"""A tree compiled to flat genes. Every operation works on one field at a time, for all blocks."""

import collections
import functools
import graphlib
import math
from collections.abc import Mapping

import numpy as np

from archsift.errors import InputError, located
from archsift.spaces.arrays import Array, Genes
from archsift.spaces.base import Space
from archsift.spaces.choices.conditions import Condition
from archsift.spaces.choices.layout import Field, Key, Layout, by_full_name, without_part_names
from archsift.spaces.choices.parameters import UNSET, Dimension, Range
from archsift.spaces.choices.schema import Group, Node, Repeat
from archsift.spaces.variables import Variable

Presence = Mapping[Field, Array]
"""For each field, booleans of shape (n, *places)."""


class Tree:
    """The fields of a group, and which of them an architecture has.

    Attributes:
        fields: In the order in which they were declared.
        named: Those that have a flat name, by that name.
        ruled: The groups that have constraints of their own.
        parts: The spaces that were put in, outside the repeats and outside one another.
        owners: For each gene, the index of its field.
        placeholders: For each gene, its value where it is absent.
    """

    keeps_what_is_given = False
    """Whether a value that is read counts even where a condition rules it out."""

    def __init__(self, root: Group) -> None:
        self.root = root
        layout = Layout(root)
        self.fields = layout.fields
        inner = [field for field in self.fields if field.space]
        self.ruled = [field for field in layout.given if field.space and field.space.sampler]
        # The fields whose own spaces may find an architecture invalid.
        self._validators = [*inner, *self.ruled]
        self.parts = _outermost([*inner, *layout.given])
        self.by_key = {field.key: field for field in self.fields}
        self.by_full_name = by_full_name(self.fields)
        self.named = without_part_names(self.by_full_name) if root.has_parts else self.by_full_name
        self._names_within: dict[Key, dict[str, Field]] = {}
        self.owners, self.sizes, self.placeholders = np.zeros((3, root.width), np.int64)
        for index, field in enumerate(self.fields):
            self.owners[field.spans] = index
            self.placeholders[field.spans] = field.placeholder
            if field.space:
                self.sizes[field.spans] = field.space.sizes
            elif field.dimension:
                self.sizes[field.spans] = field.dimension.size

    @functools.cached_property
    def conditions(self) -> dict[Field, Condition | None]:
        """Each field's condition, in an order where a field follows all that it depends on."""
        names = self.named | self.by_full_name
        conditions = {
            field: Condition(field, names) if field.dimension and field.dimension.when else None
            for field in self.fields
        }
        parents = {
            field: [*field.repeats, *(condition.parents.values() if condition else ())]
            for field, condition in conditions.items()
        }
        try:
            order = list(graphlib.TopologicalSorter(parents).static_order())
        except graphlib.CycleError as error:
            circle = " -> ".join(field.name for field in error.args[1])
            raise InputError(f"Conditions form a circle: {circle}. Remove one.") from None
        return {field: conditions[field] for field in order}

    def check_conditions(self) -> None:
        """Refuse a condition that names an unknown choice or value."""
        genes = self.placeholders[None]
        presence = self.presence(genes)
        for condition in filter(None, self.conditions.values()):
            condition.check(lambda field: self.variable(field, genes, presence[field]))

    @functools.cached_property
    def defaults(self) -> tuple[Array, Array]:
        """For each gene: its value where none is given, and whether it has one."""
        genes, has_default = self.placeholders.copy(), np.zeros(len(self.sizes), bool)
        for field in self.fields:
            gene = None
            if field.choice and field.choice.default is not UNSET:
                gene = field.choice.find(field.choice.default)
            elif field.repeat and field.repeat.least == field.repeat.most:
                gene = 0
            if gene is not None:
                genes[field.columns], has_default[field.columns] = gene, True
        return genes, has_default

    @functools.cached_property
    def fields_with_default_lists(self) -> list[Field]:
        return [f for f in self.fields if f.repeat and f.repeat.default is not UNSET]

    @functools.cached_property
    def fine_ranges(self) -> dict[int, Range]:
        """By gene, the ranges that are as good as continuous."""
        return {
            column: field.node
            for field in self.fields
            if isinstance(field.node, Range) and field.node.is_fine
            for column in field.columns.ravel().tolist()
        }

    @functools.cached_property
    def alike_choices(self) -> list[list[Field]]:
        """Sets of choices in one group, outside the repeats, that list the same named options."""
        sets = collections.defaultdict(list)
        for field in self.fields:
            if field.choice and not field.choice.is_numeric and not field.repeats:
                options = field.choice.describe()["values"]
                if len(options) > 2:  # switches share their two values by chance
                    sets[field.key[:-1], repr(options)].append(field)
        return [fields for fields in sets.values() if len(fields) > 1]

    def names_within(self, group: Key) -> dict[str, Field]:
        """The fields that a group's text form has, by their names from that group."""
        if group not in self._names_within:
            self._names_within[group] = {
                ".".join(field.path[len(group) :]): field
                for field in self.fields
                if not field.repeat and field.key[: len(group)] == group
            }
        return self._names_within[group]

    def presence(self, genes: Genes) -> Presence:
        """Which fields the architectures have."""
        return self.required(genes)

    def required(self, genes: Genes) -> Presence:
        """Which fields the lengths and conditions call for."""
        present: dict[Field, Array] = {}
        blocks: dict[Field, Array] = {}
        always = np.ones(len(genes), bool)

        def variable(field: Field) -> Variable:
            return self.variable(field, genes, present[field])

        for field, condition in self.conditions.items():
            present[field] = blocks[field.repeats[-1]] if field.repeats else always
            if condition:
                with located(f"The condition of {field.name!r}"):
                    holds = condition.holds(genes, present, variable, self._repeat_names(field))
                present[field] = present[field] & holds
            if field.repeat:
                blocks[field] = blocks_of(field, genes, present[field])
        return present

    def variable(self, field: Field, genes: Genes, present: Array) -> Variable:
        """A field's values, as rules see them. Those of an inner space are its text forms."""
        if field.dimension:
            values = field.dimension.array(genes[:, field.columns])
        else:
            assert field.space
            values = np.full(present.shape, "", object)
            values[present] = field.space.format(field.inner_genes(genes, present))
        columns = field.columns if field.dimension else None
        return Variable(values, present, self._repeat_names(field), columns)

    def active(self, presence: Presence) -> Array:
        """Shape (n, genes): which genes count."""
        active = np.empty((len(presence[self.fields[0]]), len(self.sizes)), bool)
        for field, present in presence.items():
            active[:, field.spans] = present[..., None]
        return active

    def canonical(self, genes: Genes) -> Genes:
        presence = self.presence(genes)
        canonical = np.where(self.active(presence), genes, self.placeholders)
        for field in self.fields:
            if field.space and (present := presence[field]).any():
                inner = field.space.canonical(field.inner_genes(genes, present))
                put(canonical, field, present, inner)
        return canonical

    def is_valid(self, genes: Genes) -> Array:
        """Whether each inner space and each group with rules accepts its share."""
        valid = np.ones(len(genes), bool)
        presence = self.presence(genes) if self._validators else {}
        for field in self._validators:
            assert field.space
            if (present := enclosing_blocks(field, genes, presence)).any():
                is_sound = field.space.is_valid(field.inner_genes(genes, present))
                valid[present.nonzero()[0][~is_sound]] = False
        return valid

    def list_all(self, limit: int) -> Genes | None:
        """Every architecture, or None past `limit`. Each place in turn multiplies the rows."""
        if _fewest(self.root, limit) > limit:
            return None
        genes = self.placeholders[None]
        for field in self.conditions:
            listing = field.space.list_all(limit) if field.space else None
            if field.space and listing is None:
                return None
            for place in np.ndindex(field.columns.shape):
                span = field.spans[place]
                count = int(self.sizes[span[0]]) if listing is None else len(listing)
                active = self.presence(genes)[field][(slice(None), *place)]
                if len(genes) + int(active.sum()) * (count - 1) > limit:
                    return None
                if active.any():
                    expanded = np.repeat(genes[active], count, axis=0)
                    picks = np.arange(len(expanded)) % count
                    expanded[:, span] = picks[:, None] if listing is None else listing[picks]
                    genes = np.concatenate([genes[~active], expanded])
        return genes[self.is_valid(genes)] if self.ruled else genes

    def _repeat_names(self, field: Field) -> tuple[str, ...]:
        return tuple(self._names_of_repeats[length] for length in field.repeats)

    @functools.cached_property
    def _names_of_repeats(self) -> dict[Field, str]:
        """A repeat directly inside the repeat `grid` is called `grid[]`."""
        flat = {field.path: name for name, field in self.named.items()}
        return {
            field: flat.get(field.path, field.name)
            + "[]" * sum(outer.path == field.path for outer in field.repeats)
            for field in self.fields
            if field.repeat
        }


def blocks_of(length: Field, genes: Genes, present: Array) -> Array:
    """Shape (n, *places, blocks): which blocks a repeat has."""
    assert length.repeat
    return present[..., None] & (np.arange(length.repeat.most) < length.lengths(genes)[..., None])


def enclosing_blocks(field: Field, genes: Genes, presence: Presence) -> Array:
    """Shape (n, *places): where there is a block for a field to be in."""
    if not field.repeats:
        return np.ones(len(genes), bool)
    return blocks_of(field.repeats[-1], genes, presence[field.repeats[-1]])


def put(genes: Genes, field: Field, where: Array, rows: Genes) -> None:
    """Write one of `rows` to each of a field's places where `where` is true."""
    places = genes[:, field.spans]
    places[where] = rows
    genes[:, field.spans] = places


def _outermost(spaces: list[Field]) -> list[Field]:
    """Those that lie in no repeat and in none of the others, in the order of their genes."""
    keys = {field.key for field in spaces}

    def is_nested(field: Field) -> bool:
        return any(field.key[:length] in keys for length in range(len(field.key)))

    in_order = sorted(spaces, key=lambda field: field.columns.min())
    return [field for field in in_order if not field.repeats and not is_nested(field)]


def _fewest(node: Node, limit: int) -> int:
    """A lower bound on the number of architectures, so that a huge listing is never begun."""
    if isinstance(node, Group):
        count = math.prod(_fewest(child, limit) for child in node.children.values())
    elif isinstance(node, Space):
        listing = node.list_all(limit)
        count = limit + 1 if listing is None else len(listing)
    elif node.when:
        count = 1
    elif isinstance(node, Dimension):
        count = node.size
    else:
        assert isinstance(node, Repeat)
        count = _fewest(node.block, limit) ** node.most
    return min(count, limit + 1)
