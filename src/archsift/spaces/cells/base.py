"""What cells and chains have in common: they are made of named operations."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from archsift.errors import ArchError, InputError, quoted, suggest
from archsift.spaces.base import Config, Space

MAX_OPERATIONS = 128
_NAME = re.compile(r"[^\s|~+;]+")


class Graph(NamedTuple):
    """A cell or a chain, to be drawn."""

    labels: list[str]
    """In a topological order."""
    edges: list[tuple[int, int]]
    numbers: dict[int, int]
    """For each label that stands for a node of a cell, that node's number in the config."""


class CellOrChain(Space):
    """A space whose architectures are networks of named operations."""

    ops: tuple[str, ...]
    zero: str | None = None
    """The operation that means no edge."""
    identity: str | None = None
    """The operation that changes nothing."""
    slots: range = range(0)
    """Where a list of operations is a whole architecture: how long that list may be."""
    built_in: str | None = None
    """The name under which `load_space` gives it, if there is one."""

    def describe(self) -> dict[str, Any]:
        """A built-in space goes by its name, which also brings its facts back."""
        description = super().describe()
        if not self.built_in:
            return description
        del description[self.kind]
        return {"built_in": self.built_in} | description

    def used_ops(self, config: Config) -> list[str]:
        """The operations that a config has, in turn."""
        return list(config["ops"])

    def config_of(self, ops: Sequence[str]) -> Config:
        """The inverse of `used_ops`, for a space that has `slots`."""
        return {"ops": list(ops)}

    def graph(self, config: Config) -> Graph:
        """A config as boxes and arrows."""
        labels = ["input", *self.used_ops(config), "output"]
        return Graph(labels, [(i, i + 1) for i in range(len(labels) - 1)], {})


def check_operations(ops: Iterable[str], reserved: Iterable[str] = ()) -> tuple[str, ...]:
    """The names as a tuple. Refuses any that the text form could not hold."""
    if isinstance(ops, str) or not isinstance(ops, Iterable):
        raise InputError(f"ops must be a list of names, not {quoted(ops)}.")
    names = tuple(ops)
    if not 1 <= len(names) <= MAX_OPERATIONS:
        raise InputError(f"ops must hold 1 to {MAX_OPERATIONS} names, not {len(names)}.")
    for name in names:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise InputError(
                f"The operation {quoted(name)} must be text without spaces or any of | ~ + ; "
                "since the text form uses those. Rename it."
            )
        if name in reserved:
            raise InputError(f"The name {name!r} is reserved. Leave it out of ops.")
        if names.count(name) > 1:
            raise InputError(f"The operation {name!r} is listed twice. Remove one.")
    return names


def operation_index(name: object, indices: Mapping[str, int]) -> int:
    index = indices.get(name.strip()) if isinstance(name, str) else None
    if index is None:
        raise ArchError(f"unknown operation {quoted(name)}. {suggest(name, indices)}")
    return index


def removed_operations(tried: Iterable[Iterable[str]], known: Iterable[str]) -> list[str]:
    """The operations that tried architectures use, and a space no longer has."""
    return sorted(set(itertools.chain.from_iterable(tried)).difference(known))
