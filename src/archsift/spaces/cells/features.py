"""One recipe that describes any cell, given as a pruned graph with operations on its nodes."""

import functools
import itertools

import numpy as np

from archsift.spaces.arrays import Array
from archsift.spaces.base import Features

# Subsets and pairs of operations explode in number, so each family has a ceiling. A higher one
# tells more cells apart, and makes every fit and prediction slower.
_MAX_SUBSETS = 32
_MAX_PAIRED_OPERATIONS = 16


def cell_features(linked: Array, has_op: Array, is_identity: Array) -> Features:
    """Counts, path lengths and signal flow.

    Args:
        linked: Booleans of shape (nodes, nodes, n), for the edges.
        has_op: Booleans of shape (nodes, operations, n). All are false for the input, the output,
            dead nodes and identities.
        is_identity: Booleans of shape (nodes, n).
    """
    with_identity = np.concatenate([has_op, is_identity[:, None]], axis=1)
    return {
        **_counts(linked, with_identity),
        **_paths(linked, has_op),
        **_flow(linked, has_op.astype(np.float32)),
    }


@functools.cache
def _subsets(kinds: int) -> Array:
    """(subsets, operations) booleans: all of them, each alone, then other sizes while they fit."""
    chosen = {tuple(range(kinds)): None} | {(op,): None for op in range(kinds)}
    for size in (kinds - 1, 2, kinds - 2):
        is_feasible = 1 < size < kinds <= _MAX_SUBSETS
        family = list(itertools.combinations(range(kinds), size)) if is_feasible else []
        if len(chosen) + len(family) <= _MAX_SUBSETS:
            chosen |= dict.fromkeys(family)
    return np.array([np.isin(np.arange(kinds), subset) for subset in chosen])


def _counts(linked: Array, has_op: Array) -> Features:
    links, ops = linked.astype(np.int16), has_op.astype(np.int16)
    fan_in, fan_out = links.sum(0, dtype=np.int16), links.sum(1, dtype=np.int16)
    from_input, to_output = links[0], links[:, -1]
    places = np.stack([from_input, to_output, from_input & to_output, fan_in, fan_out], axis=1)
    return {
        "size": np.stack([fan_in.sum(0, dtype=np.int16), fan_out[0], fan_in[-1], links[0, -1]]),
        "counts": ops.sum(0, dtype=np.int16),
        "places": _by_operation(places, ops),
        "pairs": _pairs(np.einsum("uvn,ukn->vkn", links, ops), ops),
    }


def _paths(linked: Array, has_op: Array) -> Features:
    """For each subset: the most and the least of it on a path, and the paths that avoid it."""
    nodes, kinds, n = has_op.shape
    in_subset = np.stack([has_op[:, members].any(1) for members in _subsets(kinds)], axis=1)
    links, hits = linked.view(np.uint8)[:, :, None], in_subset.view(np.uint8)
    # `spare` is `nodes` less the least, so that a missing edge's zero never wins either maximum.
    most, spare = np.zeros((2, *hits.shape), np.uint8)
    spare[0] = nodes
    avoiding = np.ones((nodes, hits.shape[1] + 1, n), np.float32)
    for node in range(1, nodes):
        sources = links[:node, node]
        most[node] = (most[:node] * sources).max(0) + hits[node]
        spare[node] = (spare[:node] * sources).max(0) - hits[node]
        avoiding[node] = _from_neighbours(sources[:, 0].astype(np.float32), avoiding)
        avoiding[node, 1:] *= ~in_subset[node]
    return {
        "present": most[-1] > 0,
        "most": most[-1],
        "least": (nodes - spare[-1]) * (spare[-1] > 0),
        "avoidable": avoiding[-1, 1:] > 0,
        "avoiding": np.log1p(avoiding[-1]),
    }


def _flow(linked: Array, ops: Array) -> Features:
    """Each node averages its inputs: what share of the output came through each operation?"""
    nodes, _, n = ops.shape
    links = linked.astype(np.float32)
    weights = links / np.maximum(links.sum(0), 1)
    # `last` is the share of a node's value that each operation was the last to act on.
    before, last, transparent = np.zeros_like(ops), np.zeros_like(ops), 1 - ops.sum(1)
    share, paths_to, paths_from = np.ones((3, nodes, 1, n), np.float32)
    for node, mirror in zip(range(1, nodes), range(nodes - 2, -1, -1), strict=True):
        before[node] = _from_neighbours(weights[:node, node], last)
        last[node] = before[node] * transparent[node] + ops[node]
        paths_to[node] = _from_neighbours(links[:node, node], paths_to)
        share[mirror] = _from_neighbours(weights[mirror, mirror + 1 :], share[mirror + 1 :])
        paths_from[mirror] = _from_neighbours(links[mirror, mirror + 1 :], paths_from[mirror + 1 :])
    on_a_path = paths_to * paths_from / np.maximum(paths_to[-1], 1)
    passes, per_path = _by_operation(share, ops), _by_operation(on_a_path, ops)
    return {
        "passes": np.sqrt(np.vstack([passes, passes.sum(0)])),
        "per_path": np.vstack([per_path, per_path.sum(0)]),
        "bottlenecks": _by_operation(share * share, ops),
        "last": last[-1],
        "sequences": _pairs(before * share, ops),
    }


def _from_neighbours(weights: Array, states: Array) -> Array:
    """The weighted sum of the first nodes' states: shape (values of a state, n)."""
    return np.einsum("un,udn->dn", weights, states[: len(weights)])


def _by_operation(traits: Array, ops: Array) -> Array:
    """Each trait of the nodes, summed by operation: shape (traits * operations, n)."""
    return np.einsum("vtn,vkn->tkn", traits, ops).reshape(-1, ops.shape[2])


def _pairs(before: Array, ops: Array) -> Array:
    return _by_operation(before if ops.shape[1] <= _MAX_PAIRED_OPERATIONS else before[:, :0], ops)
