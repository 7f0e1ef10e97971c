"""Spaces from names, from TOML files and from plain data."""

import os
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from archsift.errors import InputError, call_with, check_option, located, quoted, suggest
from archsift.spaces.base import Space
from archsift.spaces.chain import ChainSpace
from archsift.spaces.choices import ChoiceSpace
from archsift.spaces.edge_cell import EdgeCellSpace
from archsift.spaces.nasbench import nasbench101, nasbench201
from archsift.spaces.node_cell import NodeCellSpace
from archsift.spaces.product import ProductSpace
from archsift.spaces.vectors import BitSpace, RealSpace

MAX_FILE_BYTES = 2**20
BUILT_IN: dict[str, Callable[[], Space]] = {"nasbench101": nasbench101, "nasbench201": nasbench201}


def _built_in(name: str) -> Space:
    check_option("built-in space", name, BUILT_IN)
    return BUILT_IN[name]()


def _parts(parts: Any) -> Space:
    if not isinstance(parts, Mapping):
        raise InputError(f"expected tables such as [parts.cell.edge_cell], not {quoted(parts)}.")
    built = {}
    for name, part in parts.items():
        with located(f"Part {name!r}"):
            if isinstance(part, Mapping) and "parts" in part:
                raise InputError("parts do not nest. List them side by side.")
            built[name] = space_from_description(part)
    return ProductSpace(built)


KINDS: dict[str, Callable[[Any], Space]] = {
    "choices": ChoiceSpace,
    "chain": lambda table: call_with(ChainSpace, table),
    "edge_cell": lambda table: call_with(EdgeCellSpace, table),
    "node_cell": lambda table: call_with(NodeCellSpace, table),
    "bits": lambda table: call_with(BitSpace, table),
    "reals": lambda table: call_with(RealSpace, table),
    "built_in": _built_in,
    "parts": _parts,
}


def load_space(source: str | os.PathLike[str]) -> Space:
    """`"nasbench101"`, `"nasbench201"`, or the path of a TOML file."""
    if str(source).lower() in BUILT_IN:
        return _built_in(str(source).lower())
    if not Path(source).is_file():
        raise InputError(
            f"The space {str(source)!r} is neither a file nor built in. {suggest(source, BUILT_IN)}"
        )
    with located(str(source)):
        if Path(source).stat().st_size > MAX_FILE_BYTES:
            raise InputError("a space file may be 1 MB at most. Is this the right file?")
        try:
            description = tomllib.loads(Path(source).read_text("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise InputError(f"this is not TOML in UTF-8: {error}.") from None
        return space_from_description(description)


def space_from_description(description: Any) -> Space:
    """The inverse of `Space.describe`. Several kinds side by side are parts named by their kind."""
    if not isinstance(description, Mapping) or not description:
        raise InputError(f"expected one of these tables: {', '.join(KINDS)}.")
    spaces = {}
    for kind, table in description.items():
        check_option("key", kind, KINDS)
        with located(f"[{kind}]"):
            spaces[kind] = KINDS[kind](table)
    return ProductSpace(spaces) if len(spaces) > 1 else spaces[kind]
