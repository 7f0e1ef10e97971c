"""How each kind of cell or chain becomes a network, and where its parameters lie."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from torch import nn

from archsift.errors import InputError
from archsift.nets import networks
from archsift.nets.operations import (
    Operation,
    conv_bn_relu,
    identity,
    named_operation,
    relu_conv_bn,
)
from archsift.spaces import Array, ChainSpace, Config, EdgeCellSpace, Genes, NodeCellSpace, Space
from archsift.spaces.cells.nasbench import node_widths, projection_parameters

Plan = partial[nn.Module]
Counts = Callable[[int], list[int]]
"""For a width: each operation's parameters, and then 0 for a place that has none."""


class Family[Kind: Space](ABC):
    """The networks of one cell or chain. `ops` are the user's own operations, by name."""

    width = 16
    """The first stage's channels in the benchmark that the family comes from."""
    depth: int
    """The cells in each stage there."""

    def __init__(self, space: Kind, ops: Mapping[str, Operation] | None) -> None:
        self.space, self._ops = space, ops or {}

    def operation(self, name: str) -> Operation:
        """The user's operation of that name, or else the built-in one."""
        return self._ops[name] if name in self._ops else self._named(name)

    @abstractmethod
    def plan(self, config: Config, width: int, stages: int, **sizes: int) -> Plan:
        """The call that makes the network. Its arguments are plain, for export as code."""

    @abstractmethod
    def stage_parameters(
        self, genes: Genes, counts: Counts, width: int, stage: int, stages: int, depth: int | Array
    ) -> Array:
        """The parameters in one stage's cells, where the first stage is `width` wide."""

    def check_width(self, width: int) -> None:
        """Refuse a width that is too narrow for some architecture of the space."""
        return

    def _named(self, name: str) -> Operation:
        return named_operation(name, conv_bn_relu)


class _NodeCells(Family[NodeCellSpace]):
    width, depth = 128, 3

    def plan(self, config: Config, width: int, stages: int, **sizes: int) -> Plan:
        linked = np.array(config["matrix"], bool)
        _check_width(width, branches=int(linked[1:, -1].sum()))
        return partial(
            networks.node_cell_network,
            ops=[self.operation(name) for name in config["ops"][1:-1]],
            sources=[np.flatnonzero(column).tolist() for column in linked.T[1:]],
            stage_widths=[
                node_widths(linked[..., None], width << s)[1:, 0].tolist() for s in range(stages)
            ],
            **sizes,
        )

    def stage_parameters(
        self, genes: Genes, counts: Counts, width: int, stage: int, stages: int, depth: int | Array
    ) -> Array:
        linked, _, ops = self.space.unpack(genes)
        widths = node_widths(linked, width << stage)
        distinct, places = np.unique(widths, return_inverse=True)
        by_node = np.array(list(map(counts, distinct.tolist())))[places, ops]
        input_width = width << max(stage - 1, 0)
        return projection_parameters(linked, widths, input_width, depth) + depth * by_node.sum(0)

    def check_width(self, width: int) -> None:
        _check_width(width, branches=min(self.space.max_nodes - 2, self.space.max_edges // 2))


class _EdgeCells(Family[EdgeCellSpace]):
    depth = 5

    def plan(self, config: Config, width: int, stages: int, **sizes: int) -> Plan:
        edges = [
            (i, j, self.operation(op)) for i, j, op in config["edges"] if op != self.space.zero
        ]
        return partial(networks.edge_cell_network, edges=edges, width=width, stages=stages, **sizes)

    def stage_parameters(
        self, genes: Genes, counts: Counts, width: int, stage: int, stages: int, depth: int | Array
    ) -> Array:
        return depth * np.array(counts(width << stage))[genes].sum(1)

    def _named(self, name: str) -> Operation:
        return identity if name == self.space.identity else named_operation(name, relu_conv_bn)


class _Chains(Family[ChainSpace]):
    depth = 1

    def plan(self, config: Config, width: int, stages: int, **sizes: int) -> Plan:
        layers = [self.operation(name) for name in config["ops"]]
        return partial(networks.chain_network, ops=layers, width=width, stages=stages, **sizes)

    def stage_parameters(
        self, genes: Genes, counts: Counts, width: int, stage: int, stages: int, depth: int | Array
    ) -> Array:
        lengths, layers = self.space.lengths(genes)[:, None], np.arange(self.space.max_length)
        start, end = lengths * stage // stages, lengths * (stage + 1) // stages
        by_layer = np.array(counts(width << stage))[genes[:, layers]]
        is_in_stage = (start <= layers) & (layers < end)
        return depth * (by_layer * is_in_stage).sum(1)


_FAMILIES: dict[str, type[Family[Any]]] = {
    "node_cell": _NodeCells,
    "edge_cell": _EdgeCells,
    "chain": _Chains,
}
"""By the name of the space's table in a file."""


def family_of(space: Space, ops: Mapping[str, Operation] | None) -> Family[Any]:
    return _FAMILIES[space.kind](space, ops)


def _check_width(width: int, branches: int) -> None:
    if width < branches:
        raise InputError(
            f"A width of {width} is too narrow for a cell whose output joins {branches} nodes, "
            f"each with a share of it. Use a width of {branches} or more."
        )
