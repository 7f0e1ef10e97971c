"""Cells with an operation on each edge, as in NAS-Bench-201."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from archsift.errors import ArchError, InputError, check_count, check_option, quoted
from archsift.spaces.arrays import Array, Genes, one_hot
from archsift.spaces.base import Carried, Config, Configs, Features, is_number
from archsift.spaces.cells import graphs
from archsift.spaces.cells.base import (
    CellOrChain,
    Graph,
    check_operations,
    operation_index,
    removed_operations,
)
from archsift.spaces.cells.features import cell_features
from archsift.spaces.parsing import as_list, config_lists, read_each

MAX_NODES = 16
# Up to here, a draw is kept only if it is canonical, which makes all distinct cells as likely.
# In a larger cell so few draws are canonical that this would be too slow.
_MOST_NODES_DRAWN_EVENLY = 6
# A listing goes through every spelling. It is tried where there are up to this many for each cell
# that is allowed: a higher number lists more spaces, and wastes more time on those too large.
_SPELLINGS_PER_CELL = 4
_EDGE = re.compile(r"([^~]*)~\s*([0-9]{1,3})\s*")


class EdgeCellSpace(CellOrChain):
    """Cells with an operation on each edge, as in NAS-Bench-201.

    Each node is the sum of one operation on every earlier node. A config is
    `{"edges": [[source, target, op], ...]}`, and the text form is like `|conv~0|+|none~0|skip~1|`.

    Args:
        ops: The names of the operations, without spaces or any of `| ~ + ;`. The attribute `ops`
            holds them as a tuple.
        nodes: The number of nodes, with the input and the output, from 2 to 16.
        zero: The operation that means no edge, if there is one.
        identity: The operation that changes nothing, if there is one.

    Raises:
        InputError: If a name or the size is not allowed, or `zero` or `identity` is not in `ops`.

    Example:
        archsift.EdgeCellSpace(["none", "skip", "conv3x3"], nodes=4, zero="none", identity="skip")
    """

    def __init__(
        self,
        ops: Iterable[str],
        nodes: int = 4,
        zero: str | None = None,
        identity: str | None = None,
    ) -> None:
        self.ops = check_operations(ops)
        self.nodes = check_count("nodes", nodes, 2, MAX_NODES)
        self.zero, self.identity = zero, identity
        for role, op in (("zero", zero), ("identity", identity)):
            if op is not None:
                check_option(f"{role} operation", op, self.ops)
        if zero is not None and (zero == identity or len(self.ops) == 1):
            raise InputError(
                f"{zero!r} means no edge, so it cannot be the identity or the only op."
            )
        self.sizes = np.full(self.nodes * (self.nodes - 1) // 2, len(self.ops))
        self.slots = range(len(self.sizes), len(self.sizes) + 1)
        # In a graph, an edge is labelled with its operation plus one, and no edge with zero.
        self._labels = np.array([(op != zero) * (i + 1) for i, op in enumerate(self.ops)], np.uint8)
        self._genes = np.array([self._labels.argmin(), *range(len(self.ops))], np.uint8)

    def _describe(self) -> dict[str, Any]:
        roles = {"zero": self.zero, "identity": self.identity}
        given = {role: op for role, op in roles.items() if op is not None}
        return {"edge_cell": {"ops": list(self.ops), "nodes": self.nodes, **given}}

    def _is_valid(self, genes: Genes) -> Array:
        _, live = self._pruned(genes)
        return live[0]  # the input is live if any path leads to the output

    def canonical(self, genes: Genes) -> Genes:
        if self.zero is None:
            return genes
        cells, live = self._pruned(genes)
        # Where each node feeds the next, no other order is possible.
        loose = ~np.diagonal(cells, 1).all(1)
        order = graphs.canonical_order(cells[:, :, loose], np.zeros(1, int), live[:, loose])
        cells[:, :, loose] = graphs.reorder(cells[:, :, loose], order)
        return self._genes[graphs.to_edges(cells)]

    def _sample(self, n: int, rng: Generator) -> Genes:
        """In the spelling that has no dead edge. Up to 6 nodes, even over distinct cells."""
        found = np.empty((0, len(self.sizes)), self.dtype)
        while len(found) < n:
            drawn = super()._sample(2 * n + 8, rng)
            if self.nodes <= _MOST_NODES_DRAWN_EVENLY:
                kept = self._representatives(drawn)
            else:
                kept = self.canonical(drawn[self.is_valid(drawn)])
            found = np.concatenate([found, kept])
        return found[:n]

    def _list_all(self, limit: int) -> Genes | None:
        spelled = super()._list_all(_SPELLINGS_PER_CELL * limit)
        cells = None if spelled is None else self._representatives(spelled)
        return cells if cells is not None and len(cells) <= limit else None

    def features(self, genes: Genes) -> Features:
        """Those of the line graph, in which each edge is a node, so that `cell_features` fits."""
        sources, targets = graphs.edge_ends(self.nodes)
        ops = np.full((len(sources) + 2, len(genes)), len(self.ops), np.uint8)
        ops[1:-1] = genes.T
        has_op = one_hot(ops, len(self.ops))
        live = np.ones(ops.shape, bool)
        live[1:-1] = self._labels[genes.T] > 0
        # One edge feeds another that starts where it ends. Negative numbers match no node.
        ends, starts = np.r_[0, targets, -1], np.r_[-2, sources, self.nodes - 1]
        follows = ends[:, None] == starts
        linked = follows[:, :, None] & live[:, None] & live
        acting = [op not in (self.zero, self.identity) for op in self.ops]
        skips = ops == (self.ops.index(self.identity) if self.identity else -1)
        by_position = {"positions": has_op[1:-1].reshape(-1, len(genes))}
        if not any(acting):
            return by_position
        return cell_features(linked, has_op[:, acting], skips) | by_position

    def configs(self, genes: Genes) -> list[Config]:
        ends = np.transpose(graphs.edge_ends(self.nodes)).tolist()
        return [
            {"edges": [[*pair, self.ops[op]] for pair, op in zip(ends, row, strict=True)]}
            for row in genes.tolist()
        ]

    def used_ops(self, config: Config) -> list[str]:
        return [op for *_, op in config["edges"]]

    def config_of(self, ops: Sequence[str]) -> Config:
        (example,) = self.configs(np.zeros((1, len(self.sizes)), self.dtype))
        return {"edges": [[i, j, op] for (i, j, _), op in zip(example["edges"], ops, strict=True)]}

    def graph(self, config: Config) -> Graph:
        labels, edges, places = ["input"], [], {0: 0}
        for node in range(1, self.nodes):
            arriving = [(i, op) for i, j, op in config["edges"] if j == node and op != self.zero]
            ops = range(len(labels), len(labels) + len(arriving))
            labels += [op for _, op in arriving]
            edges += [(places[source], op) for (source, _), op in zip(arriving, ops, strict=True)]
            places[node] = len(labels)
            edges += [(op, places[node]) for op in ops]
            sum_label = "+" if len(ops) > 1 else ""
            labels.append("output" if node == self.nodes - 1 else sum_label)
        return Graph(labels, edges, {place: node for node, place in places.items()})

    def format(self, genes: Genes) -> list[str]:
        nodes = ("|".join(f"%s~{source}" for source in range(j)) for j in range(1, self.nodes))
        template = f"|{'|+|'.join(nodes)}|"
        return [template % tuple(row) for row in np.array(self.ops, object)[genes].tolist()]

    def _parse(self, texts: Sequence[str]) -> Genes:
        read_node = functools.cache(self._read_node)

        def read(text: str) -> list[int]:
            nodes = text.split("+")
            if len(nodes) != self.nodes - 1:
                raise ArchError(f"expected {self.nodes - 1} nodes joined by '+', not {len(nodes)}.")
            return [op for node, part in enumerate(nodes, 1) for op in read_node(node, part)]

        return np.array(read_each(texts, read), self.dtype)

    def _parse_configs(self, configs: Configs) -> Genes:
        indices = {op: index for index, op in enumerate(self.ops)}

        def read(ops: list[str]) -> list[int]:
            return [operation_index(op, indices) for op in ops]

        return np.array(read_each(self._edge_ops(configs), read), self.dtype)

    def _carry(self, configs: Configs, earlier: Sequence[Self]) -> Carried:
        for before in earlier:
            if before.nodes != self.nodes:
                raise InputError(f"the cell had {before.nodes} nodes, and has {self.nodes}.")
        zero = self._lasting_role("zero", self.zero, [before.zero for before in earlier])
        identity = self._lasting_role("identity", self.identity, [b.identity for b in earlier])
        if not removed_operations(tried := self._edge_ops(configs), self.ops):
            return super()._carry(configs, earlier)
        removed = removed_operations([*tried, filter(None, (zero, identity))], self.ops)
        cover = EdgeCellSpace([*self.ops, *removed], self.nodes, zero, identity)
        genes = cover._parse_configs(configs)
        # A removed operation on a dead edge is no part of the network.
        uses_removed = (genes >= len(self.ops)).any(1)
        genes[uses_removed] = cover.canonical(genes[uses_removed])
        is_kept = genes < len(self.ops)
        substitute = next(index for index, op in enumerate(self.ops) if op != self.zero)
        return Carried(cover, np.where(is_kept, genes, substitute), np.all(is_kept, axis=1))

    def _lasting_role(self, role: str, op: str | None, earlier: list[str | None]) -> str | None:
        """The operation that has a role, or had it until it was removed from the space."""
        for before in filter(None, reversed(earlier)):
            if before != op and (op is not None or before in self.ops):
                raise InputError(
                    f"{role} was {before!r} and is {op!r}, so the tried cells would mean "
                    "other networks."
                )
            op = before
        return op

    def _edge_ops(self, configs: Configs) -> list[list[str]]:
        """Each config's operations, in the order of the genes."""
        ends = list(zip(*(nodes.tolist() for nodes in graphs.edge_ends(self.nodes)), strict=True))

        def read(config: Mapping[str, Any]) -> list[str]:
            (edges,) = config_lists(config, "edges")
            ops = dict(map(_read_edge, edges))
            if len(edges) != len(ends) or not all(pair in ops for pair in ends):
                raise ArchError(
                    "edges must have one [source, target, op] for each source < target, "
                    f"from 0 to {self.nodes - 1}."
                )
            return [ops[pair] for pair in ends]

        return read_each(configs, read)

    def _read_node(self, node: int, text: str) -> list[int]:
        indices = {op: index for index, op in enumerate(self.ops)}
        matches = [_EDGE.fullmatch(token) for token in text.strip().strip("|").split("|")]
        edges = sorted((int(match[2]), match[1]) for match in matches if match)
        if len(matches) != node or [source for source, _ in edges] != list(range(node)):
            raise ArchError(
                f"node {node}, {quoted(text)}, must have one op~source for each earlier node, "
                f"0 to {node - 1}."
            )
        return [operation_index(op, indices) for _, op in edges]

    def _pruned(self, genes: Genes) -> tuple[Array, Array]:
        return graphs.prune(graphs.from_edges(self._labels[genes], self.nodes))

    def _representatives(self, genes: Genes) -> Genes:
        """The rows that are valid and canonical."""
        return genes[(self.canonical(genes) == genes).all(1) & self.is_valid(genes)]


def _read_edge(edge: object) -> tuple[tuple[int, int], str]:
    match as_list(edge, "an edge"):
        case [source, target, op] if is_number(source) and is_number(target):
            return (source, target), op
    raise ArchError(f"the edge {quoted(edge)} is not of the form [source, target, op].")
