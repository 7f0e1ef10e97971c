"""A tree's flat layout: one field for each path, with the genes of all its places."""

import collections
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from archsift.errors import InputError
from archsift.spaces.arrays import Array, Genes
from archsift.spaces.base import Space
from archsift.spaces.choices.parameters import Dimension
from archsift.spaces.choices.schema import Group, Node, Repeat, width_of

Key = tuple[str | None, ...]
"""The way from the root: a child's name, or None for a repeat's block."""


@dataclass(frozen=True, eq=False)
class Field:
    """A choice, a repeat's length or an inner space, in all the blocks that have it."""

    key: Key
    node: Dimension | Repeat | Space
    columns: Array
    """Shape (*places), with an axis for each repeat around it: the first gene in each place."""
    repeats: tuple[Field, ...]
    """The lengths of the repeats around it, outermost first."""

    @functools.cached_property
    def path(self) -> tuple[str, ...]:
        return tuple(step for step in self.key if step is not None)

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @functools.cached_property
    def dimension(self) -> Dimension | None:
        """What one gene chooses from. None for an inner space."""
        if isinstance(self.node, Repeat):
            return self.node.lengths
        return self.node if isinstance(self.node, Dimension) else None

    @property
    def choice(self) -> Dimension | None:
        return self.node if isinstance(self.node, Dimension) else None

    @property
    def repeat(self) -> Repeat | None:
        return self.node if isinstance(self.node, Repeat) else None

    @property
    def space(self) -> Space | None:
        return self.node if isinstance(self.node, Space) else None

    @functools.cached_property
    def spans(self) -> Array:
        """Shape (*places, genes): all its own genes in each place."""
        return self.columns[..., None] + np.arange(width_of(self.space) if self.space else 1)

    @functools.cached_property
    def placeholder(self) -> Array:
        """Its genes where it is absent."""
        if isinstance(self.node, Space):
            return self.node.canonical(self.node.sample(1, np.random.default_rng(0)))[0]
        assert self.dimension
        return np.array([self.dimension.placeholder])

    def inner_genes(self, genes: Genes, where: Array) -> Genes:
        """An inner space's own genes: a row for each place where `where` is true."""
        assert self.space
        return genes[:, self.spans][where].astype(self.space.dtype)

    def lengths(self, genes: Genes) -> Array:
        """A repeat's lengths, (n, *places). Where it is absent, they mean nothing."""
        assert self.repeat
        return self.repeat.least + np.minimum(genes[:, self.columns], self.repeat.most)


class Layout:
    """Gives each node its genes. A repeat's are its length, and then one block after another.

    Attributes:
        fields: In the order in which they were declared. Each gene belongs to one.
        given: The groups that were given as spaces, each as one field. These overlap `fields`.
    """

    def __init__(self, root: Group) -> None:
        self.fields: list[Field] = []
        self.given: list[Field] = []
        self._add(root, (), np.array(0), ())

    def _add(self, node: Node, key: Key, starts: Array, repeats: tuple[Field, ...]) -> None:
        if isinstance(node, Group):
            if node.source is not None:
                self.given.append(Field(key, node.source, starts, repeats))
            for name, child in node.children.items():
                self._add(child, (*key, name), starts, repeats)
                starts = np.asarray(starts + width_of(child))
            return
        self.fields.append(field := Field(key, node, starts, repeats))
        if isinstance(node, Repeat):
            blocks = starts[..., None] + 1 + np.arange(node.most) * width_of(node.block)
            self._add(node.block, (*key, None), blocks, (*repeats, field))


def by_full_name(fields: Sequence[Field]) -> dict[str, Field]:
    """A repeat of bare values shares its name with them, and they get it."""
    named: dict[str, Field] = {}
    for field in fields:
        other = named.setdefault(field.name, field)
        if other.path != field.path:
            raise InputError(f"Two choices are called {field.name!r}. Rename one.")
        if not field.repeat:
            named[field.name] = field
    return named


def without_part_names(named: dict[str, Field]) -> dict[str, Field]:
    """A part's name is left out, unless another part has the same name inside it."""
    short = {name: ".".join(field.path[1:]) or name for name, field in named.items()}
    uses = collections.Counter(short.values())
    return {
        name if uses[short[name]] > 1 or short[name] in named else short[name]: field
        for name, field in named.items()
    }
