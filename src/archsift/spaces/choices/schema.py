"""A space as its user declares it: a tree of choices, groups, repeats and other spaces."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from archsift.errors import InputError, call_with, check_count, located, quoted
from archsift.spaces.base import Space
from archsift.spaces.choices.parameters import UNSET, Dimension, Options, Range, read_when
from archsift.spaces.choices.values import plain_value, read_literals, with_literals

MAX_CHOICES = 1000
MAX_LENGTH = 1000
MAX_DEPTH = 12
"""How many groups and repeats may lie inside one another."""
MAX_REPEATED_GENES = 10_000
MAX_GENES = 2_000_000
NAME = re.compile(r"[^\W\d][\w.\-/]*")

type Node = Dimension | Group | Repeat | Space
SpaceReader = Callable[[Mapping[str, Any]], Space | None]
"""Gives the space that a table describes, or None if it describes none."""

_RANGE_KEYS = {"low", "high", "log", "step", "min", "max"}
_SHARED_KEYS = {"when", "default", "python"}


class Group:
    """Named children, which are a dict in the config.

    Attributes:
        source: The space that was given for this group, whose facts and rules come along.
        has_parts: Whether the children are a `ProductSpace`'s parts.
    """

    def __init__(
        self, children: dict[str, Node], source: Space | None = None, has_parts: bool = False
    ) -> None:
        self.children, self.source, self.has_parts = children, source, has_parts
        self.widths: list[int] = [width_of(child) for child in children.values()]
        self.width: int = sum(self.widths)
        self.depth: int = _checked_depth(1 + max(map(_depth_of, children.values())))
        if self.width > MAX_GENES:
            raise InputError(f"a space may have {MAX_GENES:,} genes at most. Make it smaller.")


class Branching(Space):
    """A space that is a group. Inside another space, its children join that space's tree."""

    root: Group


class Repeat:
    """A list of blocks, each chosen on its own.

    Args:
        repeat: What one block is: a list of values, a `Range` or `Options`, a dict of named
            choices, another `Repeat`, or a space such as a cell.
        length: The number of blocks, or `(least, most)`. The least may be 0, and the most
            is up to 1,000.
        when: The condition under which the list exists, as for `Options`.
        default: The list that earlier trials had, before this one existed.

    Raises:
        InputError: If the block, the length or the default is not allowed.

    Example:
        layers = archsift.Repeat({"heads": [2, 4]}, length=(1, 6))  # a list of dicts
        widths = archsift.Repeat([32, 64], length=4)  # a list of four numbers
    """

    def __init__(
        self,
        repeat: Any,
        length: int | Sequence[int],
        *,
        when: Mapping[str, Any] | str | None = None,
        default: Any = UNSET,
    ) -> None:
        with located("In a repeat"):
            self.block: Node = read_node(repeat)
        self.least, self.most = _bounds(length)
        self.when = read_when(when)
        self.default = UNSET if default is UNSET else plain_value(default)
        if self.default is not UNSET and not isinstance(self.default, list | tuple):
            raise InputError(f"a repeat's default must be a list of blocks, not {quoted(default)}.")
        self.lengths: Dimension = Options(range(self.least, self.most + 1), self.when)
        self.width: int = 1 + self.most * width_of(self.block)
        self.depth: int = _checked_depth(1 + _depth_of(self.block))
        if self.width > MAX_REPEATED_GENES:
            raise InputError(
                f"a repeat may have {MAX_REPEATED_GENES:,} genes, and this one has "
                f"{self.width:,}. Give it a smaller length, or fewer choices in a block."
            )

    def __repr__(self) -> str:
        return f"Repeat({describe_node(self)})"


def width_of(node: Node) -> int:
    """How many genes a node takes."""
    if isinstance(node, Space):
        return len(node.sizes)
    return 1 if isinstance(node, Dimension) else node.width


def read_group(choices: Any, read_space: SpaceReader | None = None, depth: int = 1) -> Group:
    """The group of a mapping from names to whatever `read_node` reads."""
    if not isinstance(choices, Mapping) or not 1 <= len(choices) <= MAX_CHOICES:
        raise InputError(f"Give 1 to {MAX_CHOICES:,} named choices, not {quoted(choices)}.")
    children = {}
    for name, child in choices.items():
        with located(f"Choice {quoted(name)}"):
            if not isinstance(name, str) or not NAME.fullmatch(name):
                raise InputError("a name starts with a letter, then letters, digits or _ . - /")
            children[name] = read_node(child, read_space, depth)
    return Group(children)


def read_node(given: Any, read_space: SpaceReader | None = None, depth: int = 0) -> Node:
    """The node for whatever may stand under a name: an object, a list or a table."""
    _checked_depth(depth)
    if isinstance(given, Space) and isinstance(plain := given.without_rules, Branching):
        return Group(plain.root.children, given, plain.root.has_parts)
    if isinstance(given, Dimension | Group | Repeat | Space):
        return given
    if not isinstance(given, Mapping):
        return Options(given)
    if given.keys() == {"choices"} and isinstance(given["choices"], Mapping):
        return read_group(given["choices"], read_space, depth + 1)
    if read_space and (space := read_space(given)):
        return read_node(space)
    if _is_repeat(given):
        arguments = read_literals(given)
        if "repeat" in arguments:
            arguments["repeat"] = read_node(arguments["repeat"], read_space, depth + 1)
        return call_with(Repeat, arguments)
    if _is_choice(given):
        arguments = read_literals(given)
        is_range = arguments.keys() & _RANGE_KEYS
        return call_with(Range, arguments) if is_range else call_with(Options, arguments)
    return read_group(given, read_space, depth + 1)


def describe_node(node: Node) -> dict[str, Any]:
    """The table that `read_node` reads back."""
    if isinstance(node, Space):
        return node.describe()
    if isinstance(node, Group):
        if node.source is not None:
            return node.source.describe()
        tables = {name: describe_node(child) for name, child in node.children.items()}
        return {"parts" if node.has_parts else "choices": tables}
    when = {"when": node.when} if node.when else {}
    default = {} if node.default is UNSET else {"default": node.default}
    if isinstance(node, Dimension):
        return with_literals(node.describe() | when | default)
    length = node.most if node.least == node.most else [node.least, node.most]
    return {"repeat": describe_node(node.block), "length": length} | with_literals(when | default)


def _is_repeat(table: Mapping[Any, Any]) -> bool:
    """A group may have a choice called `repeat` or one called `length`, but not both."""
    if "repeat" in table:
        return bool(table.keys() & {"length", "when"}) or not all(map(_may_be_node, table.values()))
    return "length" in table and not _may_be_node(table["length"])


def _is_choice(table: Mapping[Any, Any]) -> bool:
    """Whether a table is the arguments of a choice. One with a bare value cannot be a group."""
    if not table or table.keys() & {"values", "when", "python"}:
        return True
    specific = table.keys() - _SHARED_KEYS
    scalars = [key for key, value in table.items() if not _may_be_node(value)]
    # A bare number beside lists is a mistake in a group, which names the child.
    is_one_choice = len(scalars) >= len(specific) or bool(
        table.keys() & (_RANGE_KEYS | _SHARED_KEYS)
    )
    return bool(scalars) and is_one_choice


def _may_be_node(value: Any) -> bool:
    """A list or a table may declare a choice, and a bare value cannot."""
    return not (value is None or np.isscalar(value))


def _bounds(length: Any) -> tuple[int, int]:
    if isinstance(length, range) and length.step == 1 and length:
        length = length[0], length[-1]
    if not isinstance(length, list | tuple):
        count = check_count("length", length, 1, MAX_LENGTH)
        return count, count
    if len(length) != 2:
        raise InputError(f"length must be a number or [least, most], not {quoted(length)}.")
    least = check_count("The least length", length[0], 0, MAX_LENGTH)
    return least, check_count("The greatest length", length[1], max(least, 1), MAX_LENGTH)


def _depth_of(node: Node) -> int:
    return node.depth if isinstance(node, Group | Repeat) else 0


def _checked_depth(depth: int) -> int:
    if depth > MAX_DEPTH:
        raise InputError(f"groups and repeats may nest {MAX_DEPTH} levels deep. Flatten some.")
    return depth
