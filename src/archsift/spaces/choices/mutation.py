"""Drawing a tree's architectures, and stepping from one to a neighbour."""

import numpy as np
from numpy.random import Generator

from archsift.spaces.arrays import Array, Genes
from archsift.spaces.choices.layout import Field
from archsift.spaces.choices.schema import width_of
from archsift.spaces.choices.tree import Tree

# The share of inserted blocks that copy a neighbour.
# A copy keeps rules such as rising widths, and a fresh block explores.
_COPIED_SHARE = 0.5


def sample(tree: Tree, n: int, rng: Generator) -> Genes:
    """Blocks past the length are drawn too, so that crossover can reveal them."""
    _ = tree.conditions  # raises if one names a part that is not there
    genes = np.empty((n, len(tree.sizes)), np.int64)
    # A group with rules comes after all that is inside it, and draws those genes anew.
    for field in (*tree.fields, *reversed(tree.ruled)):
        source = field.space or field.dimension
        assert source
        drawn = source.sample(n * field.columns.size, rng)
        genes[:, field.spans] = drawn.reshape(n, *field.spans.shape)
    return genes


def redraw(tree: Tree, values: Array, columns: Array, rng: Generator) -> Array:
    """Another value for each of the given genes, drawn by the field that it belongs to."""
    redrawn, owners = values.copy(), tree.owners[columns]
    for owner in np.unique(owners):
        field, chosen = tree.fields[owner], owners == owner
        if field.dimension:
            redrawn[chosen] = field.dimension.redraw(values[chosen], rng)
        elif field.space:
            offsets = np.searchsorted(field.spans.ravel(), columns[chosen]) % width_of(field.space)
            before = values[chosen].astype(field.space.dtype)
            redrawn[chosen] = field.space.redraw(before, offsets, rng)
    return redrawn


def step(tree: Tree, genes: Genes, rng: Generator, columns: Array | None) -> Genes:
    """Change one gene that counts. Where that is a length, insert or remove a block."""
    if columns is None:
        columns = _draw_columns(tree, genes, rng)
    children, rows = genes.copy(), np.arange(len(genes))
    children[rows, columns] = redraw(tree, genes[rows, columns], columns, rng)
    for index, field in enumerate(tree.fields):
        if field.repeat and field.repeat.least < field.repeat.most:
            chosen = tree.owners[columns] == index
            if chosen.any():
                children[chosen] = _resize(tree, field, genes[chosen], columns[chosen], rng)
    return children


def _draw_columns(tree: Tree, genes: Genes, rng: Generator) -> Array:
    """A field's chance grows with the root of its places, so that a long repeat leaves some."""
    by_field = np.array([field.columns.size**-0.5 for field in tree.fields])
    weights = by_field[tree.owners] * (tree.sizes > 1)
    totals = (tree.active(tree.presence(genes)) * weights).cumsum(1)
    return (totals > rng.random((len(genes), 1)) * totals[:, -1:]).argmax(1)


def _resize(tree: Tree, field: Field, genes: Genes, columns: Array, rng: Generator) -> Genes:
    """Insert or remove one block, anywhere in the repeat whose length is in `columns`."""
    repeat, n, rows = field.repeat, len(genes), np.arange(len(genes))
    assert repeat
    lengths = repeat.least + genes[rows, columns]
    must_grow, may_grow = lengths == repeat.least, lengths < repeat.most
    grows = must_grow | (may_grow & (rng.random(n) < 0.5))
    places = rng.integers(lengths + grows)

    # Shape (n, blocks, genes of a block).
    spans = columns[:, None, None] + np.arange(1, repeat.width).reshape(repeat.most, -1)
    order = np.arange(repeat.most)
    is_shifted = order >= places[:, None]
    # Each block's former position. A block that is inserted starts as a copy of its neighbour.
    sources = order + is_shifted * np.where(grows, -1, 1)[:, None]
    sources = sources.clip(0, repeat.most - 1)
    blocks = genes[rows[:, None, None], spans[rows[:, None], sources]]

    fresh = np.flatnonzero(grows & ((lengths == 0) | (rng.random(n) >= _COPIED_SHARE)))
    drawn = sample(tree, len(fresh), rng)
    blocks[fresh, places[fresh]] = np.take_along_axis(drawn, spans[fresh, places[fresh]], 1)

    children = genes.copy()
    children[rows[:, None, None], spans] = blocks
    children[rows, columns] += np.where(grows, 1, -1)
    return children
