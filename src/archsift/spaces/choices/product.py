"""Spaces made of several parts, such as a cell plus a learning rate."""

from collections.abc import Mapping
from typing import Any

from archsift.errors import InputError, located, quoted
from archsift.spaces.base import Space
from archsift.spaces.choices.schema import NAME, Group, Node, read_group, read_node
from archsift.spaces.choices.space import ChoiceSpace

MAX_PARTS = 64


class ProductSpace(ChoiceSpace):
    """One architecture from each named part.

    A config has one entry for each part, and the text form is `name:text;name:text`.

    Args:
        parts: Maps each of up to 64 names to a space, or to a dict of choices.

    Raises:
        InputError: If a name or a part is not allowed.

    Example:
        cell = archsift.load_space("nasbench201")
        space = archsift.ProductSpace({"cell": cell, "training": {"lr": [0.1, 0.01]}})
    """

    def __init__(self, parts: Mapping[str, Space | Mapping[str, Any]]) -> None:
        if not isinstance(parts, Mapping) or not 1 <= len(parts) <= MAX_PARTS:
            raise InputError(f"Give 1 to {MAX_PARTS} named parts, not {quoted(parts)}.")
        children: dict[str, Node] = {}
        for name, part in parts.items():
            if not isinstance(name, str) or not NAME.fullmatch(name):
                raise InputError(
                    f"A part's name is letters, digits or _ . - /, not {quoted(name)}."
                )
            if not isinstance(part, Space | Mapping):
                raise InputError(f"The part {name!r} must be a space or a dict of choices.")
            with located(f"Part {name!r}"):
                children[name] = read_node(part) if isinstance(part, Space) else read_group(part)
        self.parts = dict(parts)
        self._compile(Group(children, has_parts=True))
