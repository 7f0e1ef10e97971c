"""Batches of small acyclic graphs.

A batch has shape (nodes, nodes, graphs), with `[i, j]` nonzero for an edge i -> j and i < j.
The first node is the input and the last is the output. Graphs are the last axis so that NumPy's
inner loops are long.
"""

import functools
import itertools

import numpy as np

from archsift.spaces.base import Array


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
    return graphs[order[:, None], order, np.arange(graphs.shape[2])]


def canonical_order(graphs: Array, labels: Array, live: Array) -> Array:
    """A topological order of pruned graphs that does not depend on how they were numbered.

    Nodes sort by depth, then by a hash of their surroundings (colour refinement). Where live
    nodes tie, one is singled out and the colours are refined again. Dead nodes go late.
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
    for _ in range(nodes):
        colours = _refine(colours, weights)
        order[:, waiting] = ranked = np.lexsort((colours, depth), axis=0)
        ranked_colours = np.take_along_axis(colours, ranked, 0)
        ties = (ranked_colours[1:] == ranked_colours[:-1]) & np.take_along_axis(live, ranked, 0)[1:]
        tied = np.flatnonzero(ties.any(0))
        if not len(tied):
            break
        colours[ranked[ties.argmax(0)[tied], tied], tied] += np.uint64(1)
        waiting, colours, weights = waiting[tied], colours[:, tied], weights[:, :, tied]
        depth, live = depth[:, tied], live[:, tied]
    return order


def _refine(colours: Array, weights: Array) -> Array:
    for _ in range(len(colours) - 2):
        from_sources = (weights * colours[:, None]).sum(0)
        from_targets = (weights * colours).sum(1)
        colours = _scramble(colours + _scramble(from_sources) + from_targets)
    return colours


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
