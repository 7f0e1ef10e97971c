"""One recipe that describes any cell, given as a pruned graph with operations on its nodes."""

import functools
import itertools

import numpy as np

from archsift.spaces.base import Array, Features

# Subsets and sequences of operations explode in number, so each family has a ceiling.
_MAX_SUBSETS = 32
_MAX_SEQUENCES = 160


def cell_features(linked: Array, has_op: Array, is_identity: Array) -> Features:
    """Counts, path lengths and signal flow.

    linked: (nodes, nodes, n) booleans. has_op: (nodes, operations, n) booleans, all false for the
    input, the output, dead nodes and identities. is_identity: (nodes, n) booleans.
    """
    kinds = has_op.shape[1]
    members = _subsets(kinds)
    in_subset = members.astype(np.float32) @ has_op.astype(np.float32) > 0
    return {
        **_counts(linked, np.concatenate([has_op, is_identity[:, None]], axis=1)),
        **_paths(linked, in_subset),
        **_flow(linked, has_op, in_subset),
    }


@functools.cache
def _subsets(kinds: int) -> Array:
    """(subsets, operations) booleans: all of them, each alone, then other sizes while they fit."""
    chosen = {tuple(range(kinds)): None} | {(op,): None for op in range(kinds)}
    for size in (kinds - 1, 2, kinds - 2):
        family = list(itertools.combinations(range(kinds), size)) if 1 < size < kinds < 33 else []
        if len(chosen) + len(family) <= _MAX_SUBSETS:
            chosen |= dict.fromkeys(family)
    return np.array([np.isin(np.arange(kinds), subset) for subset in chosen])


def _counts(linked: Array, has_op: Array) -> Features:
    links, ops = linked.view(np.uint8), has_op.astype(np.int16)
    n = links.shape[2]
    fan_in, fan_out = links.sum(0, dtype=np.int16), links.sum(1, dtype=np.int16)
    ends = np.stack([links[0], links[:, -1], links[0] & links[:, -1], fan_in, fan_out])
    features = {
        "size": np.stack([fan_in.sum(0), fan_out[0], fan_in[-1], links[0, -1]]),
        "counts": ops.sum(0, dtype=np.int16),
        "places": np.einsum("evn,vkn->ekn", ends, ops).reshape(-1, n),
    }
    if ops.shape[1] ** 2 <= _MAX_SEQUENCES + 40:
        before = np.einsum("uvn,ukn->vkn", links.astype(np.int16), ops)
        features["pairs"] = np.einsum("vkn,vln->kln", before, ops).reshape(-1, n)
    return features


def _paths(linked: Array, in_subset: Array) -> Features:
    """For each subset: the most and the least of it on a path, and the paths that avoid it."""
    nodes, subsets, n = in_subset.shape
    links, hits = linked.view(np.uint8)[:, :, None], in_subset.view(np.uint8)
    # `spare` is `nodes` less the least, so that a missing edge's zero never wins either maximum.
    most, spare = np.zeros((2, nodes, subsets, n), np.uint8)
    spare[0] = nodes
    avoiding = np.ones((nodes, subsets + 1, n), np.float32)
    for node in range(1, nodes):
        sources = links[:node, node]
        most[node] = (most[:node] * sources).max(0) + hits[node]
        spare[node] = (spare[:node] * sources).max(0) - hits[node]
        avoiding[node] = _gather(sources[:, 0].astype(np.float32), avoiding)
        avoiding[node, 1:] *= ~in_subset[node]
    return {
        "most": most[-1],
        "least": np.where(spare[-1] > 0, nodes - spare[-1], 0),
        "avoiding": np.log1p(avoiding[-1]),
    }


def _flow(linked: Array, has_op: Array, in_subset: Array) -> Features:
    """Each node averages its inputs: what share of the output came which way?"""
    nodes, kinds, n = has_op.shape
    longest = max(length for length in (1, 2, 3) if length == 1 or kinds**length <= _MAX_SEQUENCES)
    routes = sum(kinds**length for length in range(longest + 1))
    extendable = routes - kinds**longest
    bounds = np.cumsum([0, kinds, in_subset.shape[1], min(nodes - 1, 8), routes])
    passes, bypass, depth, route = (slice(*pair) for pair in itertools.pairwise(bounds))
    shares = linked / np.maximum(linked.sum(0, dtype=np.float32), 1)
    state = np.zeros((nodes, bounds[-1], n), np.float32)
    state[0, bypass] = state[0, depth.start] = state[0, route.start] = 1
    for node in range(1, nodes):
        arriving, leaving = _gather(shares[:node, node], state), state[node]
        op = has_op[node].astype(np.float32)
        acts = op.sum(0)
        np.multiply(arriving, 1 - acts, out=leaving)
        leaving[passes] = arriving[passes] + op
        leaving[bypass] = arriving[bypass] * ~in_subset[node]
        leaving[depth][1:] += arriving[depth][:-1] * acts
        # Routes are numbered like the nodes of a tree: the children of r start at r * kinds + 1.
        leaving[route][1:] += (arriving[route][:extendable, None] * op).reshape(-1, n)
    output = state[-1]
    by_length = np.split(output[route], np.cumsum(kinds ** np.arange(longest + 1))[:-1])
    return {
        "passes": np.vstack([output[passes], output[passes].sum(0)]),
        "bypass": output[bypass],
        "depth": output[depth],
        **{f"routes{length}": by_length[length] for length in range(1, longest + 1)},
    }


def _gather(weights: Array, state: Array) -> Array:
    return np.einsum("un,udn->dn", weights, state[: len(weights)])
