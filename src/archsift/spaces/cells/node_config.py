"""The config of a node cell: its operations and its adjacency matrix."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from archsift.errors import ArchError, quoted
from archsift.spaces.arrays import Array
from archsift.spaces.cells.node_text import MAX_NODES, in_batches
from archsift.spaces.cells.operations import operation_index
from archsift.spaces.parsing import config_lists, read_each


class Cell(NamedTuple):
    ops: Sequence[str]
    """Of the inner nodes."""
    matrix: Array


def read(config: Mapping[str, Any]) -> Cell:
    ops, rows = config_lists(config, "ops", "matrix")
    if not 2 <= len(ops) <= MAX_NODES or (ops[0], ops[-1]) != ("input", "output"):
        raise ArchError(
            f"ops must start with 'input', end with 'output' and name {MAX_NODES} nodes at most, "
            f"unlike {quoted(ops)}."
        )
    with contextlib.suppress(ValueError):  # rows of unequal length
        matrix = np.array(rows)
        if matrix.shape == (len(ops), len(ops)) and matrix.dtype.kind in "biuf":
            return Cell(ops[1:-1], matrix)
    raise ArchError(f"matrix must have {len(ops)} rows of {len(ops)} numbers, one for each op.")


def batches(
    cells: Sequence[Cell], indices: Mapping[str, int], least_nodes: int
) -> Iterator[tuple[Array, Array, Array]]:
    """Batches of (rows, edges, operations), padded to at least `least_nodes` nodes."""
    labels = read_each(cells, lambda cell: [operation_index(op, indices) for op in cell.ops])
    sizes = np.array([len(cell.matrix) for cell in cells])
    for size in np.unique(sizes).tolist():
        alike, nodes = np.flatnonzero(sizes == size), max(least_nodes, size)
        places = np.r_[: size - 1, nodes - 1]  # the padding comes before the output
        for rows in in_batches(alike, nodes):
            matrices = np.array([cells[row].matrix for row in rows])
            is_broken = (matrices != np.triu(matrices == 1, 1)).any((1, 2))
            if is_broken.any():
                raise ArchError(
                    "matrix must hold 1 at [i][j] for an edge from node i to a later node j, "
                    "and 0 elsewhere.",
                    int(rows[is_broken.argmax()]),
                )
            linked = np.zeros((nodes, nodes, len(rows)), bool)
            linked[np.ix_(places, places)] = matrices.transpose(1, 2, 0)
            ops = np.zeros((nodes, len(rows)), np.uint8)
            ops[1 : size - 1] = np.transpose([labels[row] for row in rows])
            yield rows, linked, ops
