"""A node cell's two written forms, read and written in batches.

Its text is like `conv~0|pool~0+1|output~2`. Its config has its operations and its adjacency matrix.
"""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from archsift.errors import ArchError, quoted
from archsift.spaces.arrays import Array
from archsift.spaces.cells.base import operation_index
from archsift.spaces.parsing import config_lists, read_each

MAX_NODES = 64
_NODE = re.compile(r"([^~]*)~\s*((?:[0-9]{1,3}\s*(?:\+\s*[0-9]{1,3}\s*)*)?)")
_OUTPUT = 255
# The entries of the adjacency matrices in one batch. More take fewer calls and more memory.
_BATCH_ENTRIES = 2_000_000


def _in_batches(rows: Array, nodes: int) -> list[Array]:
    """Split the rows of cells of `nodes` nodes, so that each batch's matrices fit in memory."""
    return np.array_split(rows, len(rows) * nodes**2 // _BATCH_ENTRIES + 1)


def read_texts(
    texts: Sequence[str], indices: Mapping[str, int], least_nodes: int
) -> Iterator[tuple[Array, Array, Array]]:
    """Batches of (rows, edges, operations), padded to at least `least_nodes` nodes."""
    lengths = np.array([text.count("|") + 1 for text in texts])
    if lengths.max() >= MAX_NODES:
        raise ArchError(
            f"a cell may be written with {MAX_NODES} nodes at most.", int(lengths.argmax())
        )
    for length in np.unique(lengths).tolist():
        alike = np.flatnonzero(lengths == length)
        nodes = max(least_nodes, length + 1)
        for rows in _in_batches(alike, nodes):
            tokens = "|".join([texts[row] for row in rows.tolist()]).split("|")
            linked = np.zeros((nodes, nodes, len(rows)), bool)
            ops = np.zeros((nodes, len(rows)), np.uint8)
            for node in range(1, length + 1):
                place = node if node < length else nodes - 1
                try:
                    sources, ops[place] = _read_nodes(
                        tokens[node - 1 :: length], node, length, indices
                    )
                except ArchError as error:
                    raise ArchError(str(error), int(rows[error.index])) from None
                linked[:node, place] = sources
            yield rows, linked, ops


def _read_nodes(
    tokens: list[str], node: int, last: int, indices: Mapping[str, int]
) -> tuple[Array, Array]:
    """Read one position of many cells. Few tokens are distinct, so each is read once."""
    codes = {token: code for code, token in enumerate(dict.fromkeys(tokens))}
    sources, ops = np.zeros((node, len(codes)), bool), np.zeros(len(codes), np.uint8)
    for token, code in codes.items():
        try:
            ops[code], inputs = _read_node(token, node, last, indices)
        except ArchError as error:
            raise ArchError(str(error), tokens.index(token)) from None
        sources[inputs, code] = True
    chosen = np.fromiter(map(codes.__getitem__, tokens), int, len(tokens))
    return sources[:, chosen], ops[chosen]


def _read_node(
    token: str, node: int, last: int, indices: Mapping[str, int]
) -> tuple[int, list[int]]:
    match = _NODE.fullmatch(token)
    if not match:
        raise ArchError(
            f"node {node}, {quoted(token)}, is not of the form op~inputs, as in op~0+1."
        )
    inputs = [int(number) for number in match[2].split("+") if number]
    if inputs and max(inputs) >= node:
        raise ArchError(
            f"node {node} reads node {max(inputs)}, but may only read earlier nodes (input: 0)."
        )
    if len(set(inputs)) < len(inputs):
        raise ArchError(f"node {node}, {quoted(token)}, lists an input twice.")
    if (match[1].strip() == "output") != (node == last):
        raise ArchError("the last node, and no other, must be 'output'.")
    return _OUTPUT if node == last else operation_index(match[1], indices), inputs


def write_texts(linked: Array, live: Array, ops: Array, names: Sequence[str]) -> list[str]:
    """Write pruned cells whose live inner nodes come first."""
    nodes = len(linked)
    texts = np.full(live.shape[1], "", object)
    for node in range(1, nodes):
        masks = np.uint64(1) << np.arange(node, dtype=np.uint64)
        distinct, chosen = np.unique(masks @ linked[:node, node], return_inverse=True)
        inputs = ["+".join(map(str, np.flatnonzero(mask & masks))) for mask in distinct]
        is_output = node == nodes - 1
        prefixes = np.array([f"{name}~" for name in (*names, "output")], object)
        suffixes = np.array([text if is_output else f"{text}|" for text in inputs], object)
        shown = live[node] | is_output
        texts[shown] += prefixes[ops[node, shown]] + suffixes[chosen[shown]]
    return texts.tolist()


class Cell(NamedTuple):
    ops: Sequence[str]
    """Of the inner nodes."""
    matrix: Array


def read_config(config: Mapping[str, Any]) -> Cell:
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
        for rows in _in_batches(alike, nodes):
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
