"""An architecture as a flat row: a value for each choice, and a text for each cell or chain."""

import collections
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from archsift.spaces.arrays import Genes
from archsift.spaces.base import Space
from archsift.spaces.cells.base import CellOrChain
from archsift.spaces.choices.layout import Field
from archsift.spaces.choices.space import ChoiceSpace
from archsift.spaces.choices.values import write_value


def fields_of(space: Space) -> Mapping[str, Field]:
    """What stands behind each flat name."""
    declared = space.declared
    return declared.fields if isinstance(declared, ChoiceSpace) else {}


def columns_of(space: Space) -> dict[str, tuple[str, ...]]:
    """Each flat name's path in the config. A name that two parts share becomes `part.choice`."""
    return {name: field.path for name, field in fields_of(space).items()}


def numeric_columns(space: Space) -> list[str]:
    """The choices that have one number for each architecture."""
    return [
        name
        for name, field in fields_of(space).items()
        if field.choice and field.choice.is_numeric and not field.repeats
    ]


def as_cell_or_chain(space: Space) -> CellOrChain | None:
    """The space as its user wrote it, if the whole of it is one cell or chain."""
    declared = space.declared
    return declared if isinstance(declared, CellOrChain) else None


def cells_and_chains(space: Space, genes: Genes) -> Iterator[tuple[str, CellOrChain, Genes]]:
    """The name, space and genes of each cell or chain that is not in a repeat.

    One that is the whole space has no name.
    """
    if isinstance(space, CellOrChain):
        yield "", space, genes
    elif isinstance(space, ChoiceSpace):
        for field in space.tree.fields:
            if isinstance(part := field.node, CellOrChain) and not field.repeats:
                yield field.name, part, genes[:, field.spans].astype(part.dtype)


def has_network(space: Space) -> bool:
    """Whether a space is, or has outside its repeats, a cell or a chain."""
    no_genes = np.zeros((0, len(space.declared.sizes)), space.declared.dtype)
    return any(cells_and_chains(space.declared, no_genes))


def flatten(space: Space, genes: Genes) -> list[dict[str, Any]]:
    """One row for each architecture. Inactive choices are absent, or None within a list."""
    return space.per_row(genes, _flatten)


def _flatten(space: Space, genes: Genes) -> list[dict[str, Any]]:
    plain = space.declared
    return plain.flat_rows(genes) if isinstance(plain, ChoiceSpace) else [{} for _ in genes]


def traits(space: Space, genes: Genes) -> list[dict[str, Any]]:
    """What a person would compare.

    That is each choice's value, each repeat's length, the mean of each number in a repeat, and
    how often each other value in a repeat and each operation is used.
    """
    return space.per_row(genes, _traits)


def _traits(space: Space, genes: Genes) -> list[dict[str, Any]]:
    single = {
        name for name, field in fields_of(space).items() if field.choice and not field.repeats
    }
    rows = [{k: v for k, v in row.items() if k in single} for row in _flatten(space, genes)]
    for name, values in (*_operation_counts(space, genes), *_repeat_summaries(space, genes)):
        for row, value in zip(rows, values, strict=True):
            if value is not None:
                row[name] = value
    return rows


def _operation_counts(space: Space, genes: Genes) -> Iterator[tuple[str, list[Any]]]:
    for name, part, part_genes in cells_and_chains(space, genes):
        configs = part.configs(part.canonical(part_genes))
        counts = [collections.Counter(part.used_ops(config)) for config in configs]
        for op in part.ops:
            yield f"{name} {op} count".strip(), [count[op] for count in counts]


def _repeat_summaries(space: Space, genes: Genes) -> Iterator[tuple[str, list[Any]]]:
    variables = space.variables(genes)
    for name, field in fields_of(space).items():
        if not field.repeat and not field.repeats:
            continue
        variable = variables[name]
        # For each architecture, the values in the blocks that it has.
        used = [row[on] for row, on in zip(variable.values, variable.present, strict=True)]
        if field.repeat:
            yield f"{name} count", [int(blocks.sum()) for blocks in used]
        elif field.choice and field.choice.is_numeric:
            yield (
                f"{name} mean",
                [float(np.mean(blocks)) if len(blocks) else None for blocks in used],
            )
        elif field.choice:
            counts = [collections.Counter(map(write_value, blocks)) for blocks in used]
            for value in sorted(set().union(*counts)):
                yield f"{name} {value} count", [count[value] for count in counts]
        # A repeat of bare values has no field of its own under its name, to give its length.
        if len(field.repeats) == 1 and field.key[-1] is None:
            yield f"{name} count", [len(blocks) for blocks in used]
