"""Batches of small acyclic graphs.

A batch has shape (nodes, nodes, graphs), with `[i, j]` nonzero for an edge i -> j and i < j.
The first node is the input and the last is the output. Graphs are the last axis so that NumPy's
inner loops are long.
"""

import functools
import itertools

import numpy as np

from archsift.spaces.arrays import Array


@functools.cache
def edge_ends(nodes: int) -> tuple[Array, Array]:
    """The sources and targets of all possible edges: i -> j is number i + j(j-1)/2."""
    targets, sources = np.tril_indices(nodes, -1)
    return sources, targets


def from_edges(edges: Array, nodes: int) -> Array:
    """Shape (graphs, edges) to (nodes, nodes, graphs)."""
    graphs = np.zeros((nodes, nodes, len(edges)), edges.dtype)
    graphs[edge_ends(nodes)] = edges.T
    return graphs


def to_edges(graphs: Array) -> Array:
    """The inverse of `from_edges`."""
    return graphs[edge_ends(len(graphs))].T


def prune(graphs: Array) -> tuple[Array, Array]:
    """Drop what lies on no path from input to output. Also returns which nodes are live."""
    linked = graphs != 0
    nodes = len(graphs)
    reached, reaching = np.zeros((2, nodes, graphs.shape[2]), bool)
    reached[0] = reaching[-1] = True
    for early, late in zip(range(nodes - 1), range(nodes - 1, 0, -1), strict=True):
        reached |= linked[early] & reached[early]
        reaching |= linked[:, late] & reaching[late]
    live = reached & reaching
    return graphs * (live[:, None] & live), live


def reorder(graphs: Array, order: Array) -> Array:
    """Put node `order[k, g]` of graph `g` in place `k`."""
    places, (sources, targets, which) = np.argsort(order, axis=0), np.nonzero(graphs)
    moved = np.zeros_like(graphs)
    moved[places[sources, which], places[targets, which], which] = graphs[sources, targets, which]
    return moved


def canonical_order(graphs: Array, labels: Array, live: Array) -> Array:
    """A topological order of pruned graphs that does not depend on how they were numbered.

    Nodes sort by depth, then by a hash of their surroundings (colour refinement). Where live
    nodes stay tied, one is singled out and the refining goes on. Dead nodes go late.
    """
    nodes = len(graphs)
    linked = graphs != 0
    depth = np.zeros(live.shape, np.int64)
    for node in range(1, nodes):
        depth[node] = ((depth[:node] + 1) * linked[:node, node]).max(0)
    depth[~live] = nodes
    depth[0], depth[-1] = 0, nodes + 1
    weights = _scramble(np.arange(256, dtype=np.uint64))[graphs.view(np.uint8)]
    colours = _scramble((depth * 256 + labels).astype(np.uint64) + np.uint64(1))
    order = np.empty(live.shape, int)
    waiting = np.arange(live.shape[1])
    ties_before = np.full(len(waiting), nodes)
    while len(waiting):
        from_sources = np.einsum("ijg,ig->jg", weights, colours)
        from_targets = np.einsum("ijg,jg->ig", weights, colours)
        colours = _scramble(colours + _scramble(from_sources) + from_targets)
        order[:, waiting] = ranked = np.lexsort((colours, depth), axis=0)
        sorted_colours, sorted_live = (
            np.take_along_axis(array, ranked, 0) for array in (colours, live)
        )
        ties = (sorted_colours[1:] == sorted_colours[:-1]) & sorted_live[1:]
        # Where a round has broken no tie, the first tied node gets a colour of its own.
        stable = np.flatnonzero(ties.sum(0) == ties_before)
        singled_out = ranked[ties.argmax(0)[stable], stable]
        colours[singled_out, stable] += np.uint64(1)
        tied = ties.any(0)
        waiting, ties_before = waiting[tied], ties.sum(0)[tied]
        colours, weights, depth, live = (
            array[..., tied] for array in (colours, weights, depth, live)
        )
    return order


def _scramble(values: Array) -> Array:
    """A bijection of 64-bit integers that mixes their bits, and keeps zero at zero."""
    values = (values ^ (values >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(29))) * np.uint64(0xD6E8FEB86659FD93)
    return values ^ (values >> np.uint64(32))


@functools.cache
def inner_permutations(nodes: int) -> Array:
    """Every order of the nodes that keeps the input first and the output last."""
    inner = itertools.permutations(range(1, nodes - 1))
    return np.array([(0, *middle, nodes - 1) for middle in inner])
