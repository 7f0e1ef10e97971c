"""An architecture as a flat row: a value for each choice, and a text for each cell or chain."""

import collections
import itertools
import statistics
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from archsift.spaces.arrays import Array, Genes
from archsift.spaces.base import Space, is_number
from archsift.spaces.cells.base import CellOrChain
from archsift.spaces.choices.layout import Field, Key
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

    That is each choice's value, each repeat's length, the mean of each number in a repeat and the
    total of each whole one, and how often each other value in a repeat and each operation is used.
    """
    rows: list[dict[str, Any]] = [{} for _ in genes]
    for source in trait_sources(space):
        for row, more in zip(rows, traits_from(space, source, genes), strict=True):
            row |= more
    return rows


def trait_sources(space: Space) -> dict[Key, Array]:
    """Each choice, length, cell or chain, with the columns of its genes."""
    declared = space.declared
    if isinstance(declared, ChoiceSpace):
        return {field.key: field.spans.ravel() for field in declared.tree.fields}
    return {(): np.arange(len(declared.sizes))}


def traits_from(space: Space, source: Key, genes: Genes) -> list[dict[str, Any]]:
    """The traits that one of the `trait_sources` sets. One that is absent sets none."""

    def show(plain: Space, genes: Genes) -> list[dict[str, Any]]:
        if isinstance(plain, ChoiceSpace):
            return _field_traits(plain, plain.tree.by_key[source], genes)
        return _operation_counts("", plain, genes)

    return space.per_row(genes, show)


def with_absent_from(space: Space, genes: Genes, others: Genes) -> Genes:
    """The same architectures. What a longer repeat or another branch would add is from `others`."""
    filled, declared = genes.copy(), space.declared
    if isinstance(declared, ChoiceSpace):
        own = slice(len(declared.sizes))
        is_absent = ~declared.tree.active(declared.tree.presence(genes[:, own]))
        np.copyto(filled[:, own], others[:, own], where=is_absent)
    return filled


def _operation_counts(name: str, part: Space, genes: Genes) -> list[dict[str, Any]]:
    if not isinstance(part, CellOrChain):
        return [{} for _ in genes]
    configs = part.configs(part.canonical(genes.astype(part.dtype)))
    counts = (collections.Counter(part.used_ops(config)) for config in configs)
    return [{f"{name} {op} count".strip(): count[op] for op in part.ops} for count in counts]


def _field_traits(space: ChoiceSpace, field: Field, genes: Genes) -> list[dict[str, Any]]:
    # Repeats of bare values share one name with those, and the outermost gives its count.
    is_named = not field.repeat or field.key[-1] is not None
    if not is_named or (field.space and field.repeats):
        return [{} for _ in genes]
    if field.space:
        return _operation_counts(field.name, field.space, genes[:, field.spans])
    assert field.dimension
    name = next(name for name, named in space.fields.items() if named.path == field.path)
    present = space.tree.presence(genes)[field]
    values = iter(field.dimension.values(genes[:, field.columns][present]))
    # For each architecture, the values in the blocks that it has.
    counts = present.reshape(len(genes), field.columns.size).sum(1).tolist()
    used = [list(itertools.islice(values, count)) for count in counts]
    if field.repeat:
        return [{f"{name} count": sum(blocks)} for blocks in used]
    if not field.repeats:
        return [{name: blocks[0]} if blocks else {} for blocks in used]
    if field.dimension.is_numeric:
        numbers = [list(filter(is_number, blocks)) for blocks in used]
        summaries: dict[str, Callable[[list[Any]], float]] = {"mean": statistics.fmean}
        if all(isinstance(value, int) for blocks in numbers for value in blocks):
            summaries = {"total": sum, **summaries}
        return [
            {f"{name} {word}": summary(blocks) for word, summary in summaries.items() if blocks}
            for blocks in numbers
        ]
    tallies = [collections.Counter(map(write_value, blocks)) for blocks in used]
    seen = sorted(set().union(*tallies))
    return [{f"{name} {value} count": tally[value] for value in seen} for tally in tallies]
