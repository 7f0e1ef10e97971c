"""The spaces of the public benchmarks: ordinary spaces, plus facts about their networks."""

import functools
import hashlib

import numpy as np

from archsift.spaces.arrays import Array, Genes
from archsift.spaces.cells.edge import EdgeCellSpace
from archsift.spaces.cells.node import NodeCellSpace

_CELL_101 = NodeCellSpace(
    ["conv3x3", "conv1x1", "maxpool3x3"],
    max_nodes=7,
    max_edges=9,
    aliases={"conv3x3-bn-relu": "conv3x3", "conv1x1-bn-relu": "conv1x1"},
)
# For each operation, and last for a node that has none.
_KERNEL_AREAS = np.array([9, 1, 0, 0], np.int32)
_STACK_WIDTHS = (128, 256, 512)
_CELLS_PER_STACK = 3
_CLASSES = 10
# NAS-Bench-201's parameters for CIFAR-10: of each operation on one edge of all cells, and others.
_EDGE_PARAMS_201 = np.array([0, 0, 28_000, 243_040, 0])
_OTHER_PARAMS_201 = 73_306


@functools.cache
def nasbench101() -> NodeCellSpace:
    space = _CELL_101.with_facts(_facts_101, batch=True)
    space.built_in = "nasbench101"
    return space


@functools.cache
def nasbench201() -> EdgeCellSpace:
    ops = ["none", "skip_connect", "nor_conv_1x1", "nor_conv_3x3", "avg_pool_3x3"]
    cell = EdgeCellSpace(ops, nodes=4, zero="none", identity="skip_connect")
    space = cell.with_facts(
        lambda genes: {"params": _OTHER_PARAMS_201 + _EDGE_PARAMS_201[genes].sum(1)}, batch=True
    )
    space.built_in = "nasbench201"
    return space


def node_widths(linked: Array, width: int) -> Array:
    """(nodes, n): the channels of each node of pruned cells, by NAS-Bench-101's rule."""
    feeds_output = linked[:, -1].copy()
    feeds_output[0] = False
    widths = np.zeros(feeds_output.shape, np.int32)
    share, remainder = np.divmod(width, np.maximum(feeds_output.sum(0, dtype=np.int32), 1))
    for node in range(1, len(linked) - 1):
        widths[node] = feeds_output[node] * (share + (remainder > 0))
        remainder -= feeds_output[node]
    for node in range(len(linked) - 3, 0, -1):
        widths[node] += ~feeds_output[node] * (widths * linked[node]).max(0)
    widths[-1] = width
    return widths


def projection_parameters(linked: Array, widths: Array, inputs: int, cells: int | Array) -> Array:
    """Of the 1x1 convolutions from a cell's input, in a stack that gets `inputs` channels."""
    all_inputs = inputs + (cells - 1) * widths[-1].astype(np.int64)
    return (widths * linked[0]).sum(0) * (all_inputs + 2 * cells)


def _facts_101(genes: Genes) -> dict[str, Array]:
    linked, _, ops = _CELL_101.unpack(genes)
    areas = _KERNEL_AREAS[ops]
    previous = _STACK_WIDTHS[0]
    stem = (3 * 9 + 2) * previous  # a 3x3 convolution of three colours, and batch norm
    head = (_STACK_WIDTHS[-1] + 1) * _CLASSES
    params = np.full(len(genes), stem + head)
    for width in _STACK_WIDTHS:
        widths = node_widths(linked, width)
        # Batch norm adds two parameters to each channel of a convolution.
        params += _CELLS_PER_STACK * (widths * (areas * widths + 2 * (areas > 0))).sum(0)
        params += projection_parameters(linked, widths, previous, _CELLS_PER_STACK)
        previous = width
    by_op = {f"width_{op}": (widths * (ops == i)).sum(0) for i, op in enumerate(_CELL_101.ops)}
    return {"params": params, **by_op}


def nasbench101_hashes(archs: list[str]) -> list[str]:
    """The official hashes of NAS-Bench-101's cells. They are slow, so compare cells by their keys.

    Args:
        archs: The text forms of cells of the space `nasbench101`.

    Returns:
        One hash for each cell, as 32 hexadecimal digits.

    Raises:
        InputError: If a text is not a cell of that space.
    """
    labels = {"input": -1, "output": -2} | {op: i for i, op in enumerate(_CELL_101.ops)}
    return [
        _graph_hash(config["matrix"], [labels[op] for op in config["ops"]])
        for config in _CELL_101.configs(_CELL_101.parse(archs))
    ]


def _graph_hash(matrix: list[list[int]], labels: list[int]) -> str:
    nodes = range(len(matrix))
    sources = [[other for other in nodes if matrix[other][node]] for node in nodes]
    targets = [[other for other in nodes if matrix[node][other]] for node in nodes]
    hashes = [_md5(str((len(targets[node]), len(sources[node]), labels[node]))) for node in nodes]
    for _ in nodes:
        hashes = [
            _md5(
                "".join(sorted([hashes[other] for other in sources[node]]))
                + "|"
                + "".join(sorted([hashes[other] for other in targets[node]]))
                + "|"
                + hashes[node]
            )
            for node in nodes
        ]
    return _md5(str(sorted(hashes)))


def _md5(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()
