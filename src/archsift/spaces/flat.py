"""An architecture as a flat row: one value for each choice, and one text for each other part."""

import collections
from typing import Any

from archsift.spaces.base import Genes, Space
from archsift.spaces.choices import ChoiceSpace
from archsift.spaces.dimensions import Dimension
from archsift.spaces.product import ProductSpace

_Columns = dict[str, tuple[str | None, str | None]]


def columns_of(space: Space) -> _Columns:
    """Each column's (part, choice). A name that two parts share becomes `part.choice`."""
    space = space.declared
    if isinstance(space, ChoiceSpace):
        return {choice: (None, choice) for choice in space.choices}
    places: list[tuple[str, str | None]] = []
    for name, part in space.parts.items() if isinstance(space, ProductSpace) else ():
        places += [(name, c) for c in (part.choices if isinstance(part, ChoiceSpace) else [None])]
    uses = collections.Counter(choice or part for part, choice in places)
    return {
        f"{part}.{choice}" if choice and uses[choice] > 1 else choice or part: (part, choice)
        for part, choice in places
    }


def dimension_of(space: Space, part: str | None, choice: str | None) -> Dimension | None:
    space = space.declared
    owner = space.parts[part] if part and isinstance(space, ProductSpace) else space
    return owner.choices[choice] if choice and isinstance(owner, ChoiceSpace) else None


def numeric_columns(space: Space) -> list[str]:
    dimensions = {name: dimension_of(space, *place) for name, place in columns_of(space).items()}
    return [name for name, dimension in dimensions.items() if dimension and dimension.is_numeric]


def flatten(space: Space, genes: Genes) -> list[dict[str, Any]]:
    """One row for each architecture. Inactive choices are absent."""
    columns = columns_of(space)
    return space.per_row(genes, lambda plain, own: _flatten(plain, own, columns))


def _flatten(space: Space, genes: Genes, columns: _Columns) -> list[dict[str, Any]]:
    values: dict[str | None, list[dict[Any, Any]]] = {
        name or None: part.configs(own)
        if isinstance(part, ChoiceSpace)
        else [{None: text} for text in part.format(own)]
        for name, part, own in space.split(genes)
    }
    return [
        {
            name: values[part][row][c]
            for name, (part, c) in columns.items()
            if c in values[part][row]
        }
        for row in range(len(genes))
    ]


def traits(space: Space, genes: Genes) -> list[dict[str, Any]]:
    """What a person would compare: each choice's value, and how often each operation is used."""
    columns = columns_of(space)
    return space.per_row(genes, lambda plain, own: _traits(plain, own, columns))


def _traits(space: Space, genes: Genes, columns: _Columns) -> list[dict[str, Any]]:
    rows = _flatten(space, genes, columns)
    for name, part, own in space.split(genes):
        if isinstance(part, ChoiceSpace):
            continue
        for row, config in zip(rows, part.configs(part.canonical(own)), strict=True):
            row.pop(name, None)
            used = config.get("ops") or [op for *_, op in config.get("edges", [])]
            row |= {f"{name} {op} count".strip(): used.count(op) for op in getattr(part, "ops", ())}
    return rows
