"""Cells with an operation on each node, as in NAS-Bench-101."""

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from archsift.errors import ArchError, check_count, check_option
from archsift.spaces.arrays import Array, Genes, all_combinations, one_hot
from archsift.spaces.base import Carried, Config, Configs, Features
from archsift.spaces.cells import graphs, node_codec
from archsift.spaces.cells.base import CellOrChain, Graph, check_operations, removed_operations
from archsift.spaces.cells.features import cell_features
from archsift.spaces.parsing import read_each

# The cells that are made canonical at once. Larger chunks save calls, and fall out of the cache.
_CHUNK = 4096
# Up to these sizes all orders of the nodes can be tried, and their ranks are exact in a double.
_MOST_SMALL_NODES, _MOST_SMALL_OPERATIONS = 7, 64
# Added to the rank of an order for each edge that it turns backwards, so that it never wins.
_BACKWARD_PENALTY = 2.0**70
# The chance that a drawn cell has all the nodes that it may, since most distinct cells are large.
_FULL_SIZE_CHANCE = 0.75


class NodeCellSpace(CellOrChain):
    """Acyclic cells with an operation on each node, as in NAS-Bench-101.

    A config is `{"ops": [...], "matrix": [...]}`, with the adjacency matrix. The text form is like
    `conv~0|pool~0+1|output~2`, which gives each node after the input as `op~inputs`.

    Args:
        ops: The names of the operations, without spaces or any of `| ~ + ;`. The attribute `ops`
            holds them as a tuple. "input" and "output" are reserved.
        max_nodes: The most nodes, with the input and the output, from 2 to 64.
        max_edges: The most edges. By default there is no limit.
        aliases: Maps other names that a text or config may use to those in `ops`.

    Raises:
        InputError: If a name or a size is not allowed.

    Example:
        archsift.NodeCellSpace(["conv3x3", "conv1x1", "maxpool3x3"], max_nodes=7, max_edges=9)
    """

    def __init__(
        self,
        ops: Iterable[str],
        max_nodes: int = 7,
        max_edges: int | None = None,
        *,
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        self.ops = check_operations(ops, reserved=("input", "output"))
        self.max_nodes = check_count("max_nodes", max_nodes, 2, node_codec.MAX_NODES)
        self._edge_genes = self.max_nodes * (self.max_nodes - 1) // 2
        self.max_edges = check_count(
            "max_edges", self._edge_genes if max_edges is None else max_edges
        )
        self.aliases = dict(aliases or {})
        for op in self.aliases.values():
            check_option("operation", op, self.ops)
        self._indices = {op: index for index, op in enumerate(self.ops)}
        self._indices |= {alias: self._indices[op] for alias, op in self.aliases.items()}
        # The genes are one bit for each possible edge, and then each inner node's operation.
        self.sizes = np.array([2] * self._edge_genes + [len(self.ops)] * (self.max_nodes - 2))
        self._is_small = (
            self.max_nodes <= _MOST_SMALL_NODES and len(self.ops) <= _MOST_SMALL_OPERATIONS
        )

    def _describe(self) -> dict[str, Any]:
        cell = {"ops": list(self.ops), "max_nodes": self.max_nodes, "max_edges": self.max_edges}
        return {"node_cell": cell | ({"aliases": self.aliases} if self.aliases else {})}

    def unpack(self, genes: Genes) -> tuple[Array, Array, Array]:
        """Pruned edges (nodes, nodes, n), live nodes (nodes, n) and operations (nodes, n).

        The input, the output and dead nodes have the operation `len(ops)`.
        """
        edges = genes[:, : self._edge_genes].astype(bool)
        linked, live = graphs.prune(graphs.from_edges(edges, self.max_nodes))
        ops = np.full(live.shape, len(self.ops), np.uint8)
        np.copyto(ops[1:-1], genes[:, self._edge_genes :].T, where=live[1:-1], casting="unsafe")
        return linked, live, ops

    def _is_valid(self, genes: Genes) -> Array:
        linked, live, _ = self.unpack(genes)
        return live[0] & (linked.sum((0, 1)) <= self.max_edges)

    def canonical(self, genes: Genes) -> Genes:
        if len(genes) > _CHUNK:
            chunks = np.array_split(genes, len(genes) // _CHUNK + 1)
            return np.concatenate([self.canonical(chunk) for chunk in chunks])
        linked, live, ops = self.unpack(genes)
        if not self._is_small:
            order = graphs.canonical_order(linked, ops, live)
            return self._pack(graphs.reorder(linked, order), np.take_along_axis(ops, order, 0))
        pruned = self._pack(linked, ops)
        _, origins = self._orders
        best_orders = self._rank_orders(pruned).argmin(1)
        return np.take_along_axis(pruned, origins[best_orders], 1)

    def _sample(self, n: int, rng: Generator) -> Genes:
        """Even over distinct cells up to 7 nodes, and a spread of wirings beyond."""
        draw = self._draw_small if self._is_small else self._draw_large
        found = draw(n + 8, rng)
        while len(found) < n:
            found = np.concatenate([found, draw(n + 8, rng)])
        return found[:n]

    def _list_all(self, limit: int) -> Genes | None:
        if not self._is_small:
            return None
        wirings, inner = self._wirings
        ranks = self._rank_orders(wirings)
        symmetries = (ranks == ranks[:, :1]).sum(1)
        # A cell has at most as many labellings as its wiring has symmetries.
        if (float(len(self.ops)) ** inner / symmetries).sum() > limit:
            return None
        cells = []
        for count in range(self.max_nodes - 1):
            labellings = all_combinations([len(self.ops)] * count).astype(self.dtype)
            chosen = inner == count
            block = np.repeat(wirings[chosen, None], len(labellings), axis=1)
            block[:, :, self._edge_genes : self._edge_genes + count] = labellings
            keep = np.ones(block.shape[:2], bool)
            symmetric = symmetries[chosen] > 1
            rivals = block[symmetric].reshape(-1, len(self.sizes))
            keep[symmetric] = (self.canonical(rivals) == rivals).all(1).reshape(-1, len(labellings))
            cells.append(block[keep])
        return np.concatenate(cells) if sum(map(len, cells)) <= limit else None

    def features(self, genes: Genes) -> Features:
        linked, live, ops = self.unpack(genes)
        return cell_features(linked, one_hot(ops, len(self.ops)), np.zeros_like(live))

    def configs(self, genes: Genes) -> list[Config]:
        linked, live, ops = self.unpack(self.canonical(genes))
        return [
            {
                "ops": ["input", *(self.ops[op] for op in cell_ops[kept][1:-1]), "output"],
                "matrix": cell[kept][:, kept].astype(int).tolist(),
            }
            for cell, kept, cell_ops in zip(linked.transpose(2, 0, 1), live.T, ops.T, strict=True)
        ]

    def graph(self, config: Config) -> Graph:
        edges = [(i, j) for i, j in np.argwhere(config["matrix"]).tolist()]
        return Graph(config["ops"], edges, {node: node for node in range(len(config["ops"]))})

    def format(self, genes: Genes) -> list[str]:
        return node_codec.write_texts(*self.unpack(self.canonical(genes)), self.ops)

    def _parse(self, texts: Sequence[str]) -> Genes:
        batches = node_codec.read_texts(texts, self._indices, self.max_nodes)
        return self._from_graphs(batches, len(texts))

    def _parse_configs(self, configs: Configs) -> Genes:
        cells = read_each(configs, node_codec.read_config)
        batches = node_codec.batches(cells, self._indices, self.max_nodes)
        return self._from_graphs(batches, len(cells))

    def _carry(self, configs: Configs, earlier: Sequence[Self]) -> Carried:
        cells = read_each(configs, node_codec.read_config)
        removed = removed_operations((cell.ops for cell in cells), self._indices)
        nodes = np.array([len(cell.matrix) for cell in cells])
        edges = np.array([np.count_nonzero(cell.matrix) for cell in cells])
        fits = (nodes <= self.max_nodes) & (edges <= self.max_edges)
        inside = fits & [set(removed).isdisjoint(cell.ops) for cell in cells]

        nearest = np.empty((len(cells), len(self.sizes)), self.dtype)
        fitting = list(itertools.compress(cells, fits))
        indices = self._indices | dict.fromkeys(removed, 0)
        batches = node_codec.batches(fitting, indices, self.max_nodes)
        nearest[fits] = self._from_graphs(batches, len(fitting))
        if inside.all():
            return Carried(self, nearest, inside)
        # No one cell is the natural stand-in for a cell that is too large.
        nearest[~fits] = self.sample(int((~fits).sum()), np.random.default_rng(0))
        size = max(self.max_nodes, int(nodes.max())), max(self.max_edges, int(edges.max()))
        cover = NodeCellSpace([*self.ops, *removed], *size, aliases=self.aliases)
        return Carried(cover, nearest, inside)

    def _from_graphs(self, batches: Iterable[tuple[Array, Array, Array]], count: int) -> Genes:
        """Canonical genes from batches of (rows, edges, operations), which may have dead nodes."""
        genes = np.empty((count, len(self.sizes)), self.dtype)
        for rows, linked, ops in batches:
            linked, live = graphs.prune(linked)
            nodes, edges = live.sum(0), linked.sum((0, 1))
            is_refused = ~live[0] | (nodes > self.max_nodes) | (edges > self.max_edges)
            if is_refused.any():
                row = is_refused.argmax()
                reason = (
                    f"after pruning it has {nodes[row]} nodes and {edges[row]} edges, and the "
                    f"space allows {self.max_nodes} and {self.max_edges}."
                )
                raise ArchError(
                    reason if live[0, row] else "no path leads from the input to the output.",
                    int(rows[row]),
                )
            if len(linked) > self.max_nodes:
                live[-1] = False
                order = np.argsort(~live, axis=0, kind="stable")
                kept = np.r_[: self.max_nodes - 1, -1]  # live nodes first, and the output last
                linked = graphs.reorder(linked, order)[kept][:, kept]
                ops = np.take_along_axis(ops, order, 0)[kept]
            genes[rows] = self._pack(linked, ops)
        return self.canonical(genes)

    def _pack(self, linked: Array, ops: Array) -> Genes:
        return np.hstack([graphs.to_edges(linked), ops[1:-1].T % len(self.ops)]).astype(self.dtype)

    def _rank_orders(self, pruned: Genes) -> Array:
        """(n, orders). The lowest is NAS-Bench-101's order: least adjacency, then least ops."""
        weights, _ = self._orders
        return pruned.astype(float) @ weights

    @functools.cached_property
    def _orders(self) -> tuple[Array, Array]:
        """For each node order: what each gene adds to its rank, and where each gene comes from."""
        sources, targets = graphs.edge_ends(self.max_nodes)
        inner = self.max_nodes - 2
        base = float(len(self.ops))
        # A rank is a number whose high digits are the edges, and whose low ones the operations.
        edge_values = 2.0 ** np.arange(self._edge_genes) * base**inner
        place_values = np.r_[edge_values, base ** np.arange(inner)[::-1]]
        orders = graphs.inner_permutations(self.max_nodes)
        low = np.minimum(orders[:, sources], orders[:, targets])
        high = np.maximum(orders[:, sources], orders[:, targets])
        edge_origins = low + high * (high - 1) // 2  # as in `graphs.edge_ends`
        origins = np.hstack([edge_origins, self._edge_genes + orders[:, 1:-1] - 1])
        values = np.tile(place_values, (len(orders), 1))
        is_backward = orders[:, sources] > orders[:, targets]
        values[:, : self._edge_genes][is_backward] = _BACKWARD_PENALTY
        weights = np.empty_like(values)
        np.put_along_axis(weights, origins, values, 1)
        return weights.T.copy(), origins

    @functools.cached_property
    def _wirings(self) -> tuple[Genes, Array]:
        """Every distinct wiring, with the first operation on all nodes, and its inner nodes."""
        found, counts = [], []
        for inner in range(self.max_nodes - 1):
            # Each node in turn picks a nonempty set of sources, as a bit mask.
            edges, feeding = np.zeros((2, 1), np.int32)
            for step, node in enumerate([*range(1, inner + 1), self.max_nodes - 1], 1):
                masks = np.arange(1, 2**step, dtype=np.int32)
                edges = (edges[:, None] | masks << node * (node - 1) // 2).ravel()
                feeding = (feeding[:, None] | masks).ravel()
            has_no_dead_node = feeding == masks[-1]
            edges = edges[has_no_dead_node & (np.bitwise_count(edges) <= self.max_edges)]
            genes = (edges[:, None] >> np.arange(len(self.sizes)) & 1).astype(self.dtype)
            found.append(genes[self._rank_orders(genes).argmin(1) == 0])
            counts += [inner] * len(found[-1])
        return np.concatenate(found), np.array(counts)

    def _draw_small(self, n: int, rng: Generator) -> Genes:
        """Up to `n` cells, each distinct one as likely."""
        wirings, inner = self._wirings
        labellings = float(len(self.ops)) ** inner
        chosen = rng.choice(len(wirings), n, p=labellings / labellings.sum())
        genes = wirings[chosen]
        used = np.arange(self.max_nodes - 2) < inner[chosen, None]
        genes[:, self._edge_genes :] = rng.integers(len(self.ops), size=used.shape) * used
        # A symmetric wiring spells one cell in several ways; only one of them may count.
        return genes[(self.canonical(genes) == genes).all(1)]

    def _draw_large(self, n: int, rng: Generator) -> Genes:
        """Up to `n` cells, from plain chains to densely wired ones."""
        nodes, cells = self.max_nodes, np.arange(n)
        most_inner = min(nodes - 2, self.max_edges - 1)
        left_out = (rng.geometric(_FULL_SIZE_CHANCE, n) - 1) % (most_inner + 1)
        inner = most_inner - left_out
        live = np.arange(nodes)[:, None] <= inner
        live[-1] = True
        linked = np.zeros((nodes, nodes, n), bool)

        # Each inner node gets a source: the node before it, or in a branch any earlier one.
        branching = rng.random(n) * min(1, 2 * self.max_edges / nodes - 1)
        for node in range(1, nodes - 1):
            source = np.where(rng.random(n) < branching, rng.integers(node, size=n), node - 1)
            linked[source, node, cells] = live[node]

        # Each node that feeds none gets a target, so that no node is dead.
        for node in range(nodes - 1):
            target = rng.integers(node + 1, np.maximum(inner, node) + 2)
            target[target > inner] = nodes - 1
            linked[node, target, cells] |= live[node] & ~linked[node].any(0)

        # A random share of the edges that are still allowed is added.
        edges = graphs.to_edges(linked)
        free = graphs.to_edges(live[:, None] & live) & ~edges
        extra = (min(self.max_edges, self._edge_genes) - edges.sum(1)) * np.sqrt(rng.random(n))
        edges |= free & (rng.random(free.shape) * free.sum(1)[:, None] < extra[:, None])
        genes = super()._sample(n, rng)
        genes[:, : self._edge_genes] = edges
        return self.canonical(genes[self.is_valid(genes)])
