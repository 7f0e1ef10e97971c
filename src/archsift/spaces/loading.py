"""Spaces from names, from TOML files and from plain data."""

import contextlib
import os
import re
import runpy
import sys
import tomllib
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from archsift.errors import InputError, call_with, check_option, located, quoted, suggest
from archsift.spaces.base import Space, checked
from archsift.spaces.cells.chain import ChainSpace
from archsift.spaces.cells.edge import EdgeCellSpace
from archsift.spaces.cells.nasbench import nasbench101, nasbench201
from archsift.spaces.cells.node import NodeCellSpace
from archsift.spaces.choices.schema import MAX_DEPTH, read_group
from archsift.spaces.choices.space import ChoiceSpace, ProductSpace
from archsift.spaces.vectors import BitSpace, RealSpace

MAX_FILE_BYTES = 2**20
"""Far above any space that is written by hand, and low enough to refuse a data file at once."""
_IN_PYTHON = re.compile(r"(?P<file>.+\.py)(?::(?P<name>\w+))?")
BUILT_IN: dict[str, Callable[[], Space]] = {"nasbench101": nasbench101, "nasbench201": nasbench201}


def _built_in(name: str) -> Space:
    check_option("built-in space", name, BUILT_IN)
    return BUILT_IN[name]()


def _choices(table: Any) -> Mapping[str, Any]:
    return read_group(table, _inner_space).children


def _inner_space(table: Mapping[str, Any]) -> Space | None:
    """A group's choice may be called `bits` or `chain`, but then it holds a choice's keys."""
    if not table or not table.keys() <= {*KINDS, "rules"}:
        return None
    for kind, arguments in table.items():
        if kind == "rules" or (kind == "built_in" and isinstance(arguments, str)):
            continue
        if not isinstance(arguments, Mapping):
            return None
        keys_of_a_choice = {"values", "repeat"} if kind == "reals" else {"values", "repeat", "low"}
        if kind != "choices" and arguments.keys() & keys_of_a_choice:
            return None
    return None if table.keys() == {"rules"} else space_from_description(table)


def _parts(parts: Any) -> Space:
    if not isinstance(parts, Mapping):
        raise InputError(f"expected tables such as [parts.cell.edge_cell], not {quoted(parts)}.")
    built: dict[str, Space | Mapping[str, Any]] = {}
    for name, part in parts.items():
        with located(f"Part {name!r}"):
            # Choices are left to the whole, since their conditions may name those of other parts.
            is_choices = isinstance(part, Mapping) and part.keys() == {"choices"}
            built[name] = _choices(part["choices"]) if is_choices else space_from_description(part)
    return ProductSpace(built)


KINDS: dict[str, Callable[[Any], Space]] = {
    "choices": lambda table: ChoiceSpace(_choices(table)),
    "chain": lambda table: call_with(ChainSpace, table),
    "edge_cell": lambda table: call_with(EdgeCellSpace, table),
    "node_cell": lambda table: call_with(NodeCellSpace, table),
    "bits": lambda table: call_with(BitSpace, table),
    "reals": lambda table: call_with(RealSpace, table),
    "built_in": _built_in,
    "parts": _parts,
}


def load_space(source: str | os.PathLike[str]) -> Space:
    """Get a space by its name, or from a file.

    Args:
        source: "nasbench101", "nasbench201", the path of a TOML file, or "model.py:name". The last
            runs that file as an import would, and takes the space of that name from it. The name
            is `space` by default.

    Returns:
        The space.

    Raises:
        InputError: There is no such space, or its file has a mistake. The message says where.

    Example:
        space = archsift.load_space("nasbench201")
    """
    if str(source).lower() in BUILT_IN:
        return _built_in(str(source).lower())
    if match := _IN_PYTHON.fullmatch(str(source)):
        return _from_python(Path(match["file"]), match["name"] or "space")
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
        try:
            # A draw also finds a condition that names a part which the file lacks.
            return checked(space_from_description(description))
        except RecursionError:
            raise InputError(f"parts may nest {MAX_DEPTH} levels deep. Flatten some.") from None


def has_own_facts(space: Space) -> bool:
    """Whether a space has facts from the user's code, which its description lacks."""
    sources = space.all_fact_sources
    return bool(sources) and sources != space_from_description(space.describe()).all_fact_sources


def redefined_facts(space: Space) -> list[str]:
    """The names of the built-in facts to which the user's code gives other values.

    One architecture is drawn, and its facts are compared.
    """
    plain = space_from_description(space.describe()) if has_own_facts(space) else space
    if plain is space or not plain.all_fact_sources:
        return []
    genes = space.canonical(space.sample(1, np.random.default_rng(0)))
    given = space.facts(genes)
    return [name for name, values in plain.facts(genes).items() if given[name] != values]


def _from_python(file: Path, name: str) -> Space:
    if not file.is_file():
        raise InputError(f"There is no file {file}. Give it as FILE.py:NAME.")
    # As for `python FILE`, so that it finds its neighbours, and later so does its `build`.
    sys.path.insert(0, str(file.resolve().parent))
    arguments, sys.argv = sys.argv, [str(file)]
    try:
        # What it prints must not end up among a command's results.
        with contextlib.redirect_stdout(sys.stderr):
            names = runpy.run_path(str(file), run_name=file.stem)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(file)]
        place = f"{file}, line {lines[-1]}" if lines else file
        raise InputError(
            f"{place}: {type(error).__name__}: {error}\nThe file is run to get its space. Keep any "
            'training under `if __name__ == "__main__":`.'
        ) from error
    finally:
        sys.argv = arguments
    spaces = {key: value for key, value in names.items() if isinstance(value, Space)}
    if name not in spaces:
        hint = suggest(name, spaces) if spaces else "Define one at its top level."
        raise InputError(f"{file} has no space called {name!r}. {hint}")
    return spaces[name]


def space_from_description(description: Any) -> Space:
    """The inverse of `Space.describe`.

    Args:
        description: The tables of a space file. Several kinds side by side are parts, each named
            by its kind.

    Returns:
        The space, with its rules.

    Raises:
        InputError: A table or a key is unknown, or has a bad value.
    """
    if not isinstance(description, Mapping) or not description:
        raise InputError(f"expected one of these tables: {', '.join(KINDS)}.")
    if "rules" in description:
        tables = {kind: table for kind, table in description.items() if kind != "rules"}
        return space_from_description(tables).with_unchecked_rules(description["rules"])
    spaces = {}
    for kind, table in description.items():
        check_option("key", kind, [*KINDS, "rules"])
        with located(f"[{kind}]"):
            spaces[kind] = KINDS[kind](table)
    return ProductSpace(spaces) if len(spaces) > 1 else spaces[kind]
