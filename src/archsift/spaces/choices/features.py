"""Numbers that describe a tree's architectures to a predictor.

A repeat's features follow from its declared structure. Each block is first described by a few
numbers, its signals. Features then sum those up along the repeat, so that what is learned about
one block holds for the others too. An inner repeat gives its totals as signals to the block around
it.
"""

import collections
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archsift.spaces.arrays import Array, Genes
from archsift.spaces.base import OF_A_CHOICE, Features
from archsift.spaces.choices.layout import Field
from archsift.spaces.choices.tree import Presence, Tree, blocks_of

# The choices of a group share this many features, and none gets more than the second number.
# Past that, options share a feature: fits stay quick, and cannot tell those options apart.
_CATEGORY_FEATURES, _MOST_CATEGORIES = 4096, 256

# Each of these ceilings keeps fits quick, and gives up some detail of a large repeat.
# The options of one choice in a block that are told apart.
_MOST_BLOCK_CATEGORIES = 16
# Of the features of a cell in a block, these many are kept, from its smallest groups.
_MOST_OF_INNER_SPACE = 48
# A longer repeat is pooled in stretches, since neighbouring blocks tend to matter alike.
_MOST_POSITIONS = 8
# The sizes in a block that are multiplied in pairs, and the sizes outside that scale them.
_MOST_FACTORS, _MOST_OUTER_FACTORS = 6, 4
# The last blocks, which get features of their own whatever the length is.
_FROM_THE_END = 2

# No size is this many times its least value, and products of such numbers cannot overflow.
_GREATEST_FACTOR = 1e12


def tree_features(tree: Tree, genes: Genes) -> Features:
    """Each group, repeat and inner space is a part of its own, named before the last dot."""
    presence = tree.presence(genes)
    outermost = [field for field in tree.fields if not field.repeats]
    siblings = collections.Counter(field.key[:-1] for field in outermost)
    features: Features = {}
    for field in outermost:
        if field.space:
            groups = field.space.features(field.inner_genes(genes, presence[field]))
        elif field.repeat:
            groups = _repeat_features(tree, field, genes, presence)
        else:
            most = min(_MOST_CATEGORIES, _CATEGORY_FEATURES // siblings[field.key[:-1]])
            groups = _choice_features(field, genes, presence[field], most)
        features |= {_name(field, group): block for group, block in groups.items()}
    for alike in tree.alike_choices:
        features[_name(alike[0], "totals")] = _totals(alike, features)
    # Of two features that are the same, a predictor keeps the first.
    order = sorted(features, key=lambda name: f"active{OF_A_CHOICE}" in name)
    return {name: features[name] for name in order}


def _name(field: Field, group: str) -> str:
    if field.choice:
        return ".".join([*field.path[:-1], f"{group}{OF_A_CHOICE}{field.columns}"])
    return ".".join([*field.path, group])


def _choice_features(field: Field, genes: Genes, present: Array, most: int) -> Features:
    assert field.choice
    column = genes[:, field.columns].copy()
    features = {}
    if (levels := field.choice.levels(column)) is not None:
        kind = "reals" if field.choice.is_fine else "levels"
        features[kind] = np.where(present, levels, 0.5)[None]
    if len(categories := field.choice.categories(column, most)):
        features["categories" if levels is None else "values"] = categories & present
    return features | {"active": present[None]}


def _totals(alike: Sequence[Field], features: Features) -> Array:
    """How often each option is chosen. An option tends to act alike wherever it is offered."""
    blocks = [features[_name(field, "categories")] for field in alike]
    shared = min(map(len, blocks))
    return np.sum([block[:shared] for block in blocks], axis=0)


class _Signals(NamedTuple):
    """Each has the shape (signals, n, *places, blocks), and is zero where a block is absent."""

    local: Array
    """What may matter by its position: ordered values, from -0.5 to 0.5, and categories."""
    counted: Array
    """What matters by its total alone, such as each value of an ordered choice."""
    factors: Array
    """Sizes such as a width, as multiples of their least. A block's cost is a product of them."""


def _repeat_features(tree: Tree, length: Field, genes: Genes, presence: Presence) -> Features:
    """For an outermost repeat."""
    blocks = blocks_of(length, genes, presence[length])
    local, counted, factors = _signals(tree, length, genes, presence)
    count, most = blocks.sum(-1), blocks.shape[-1]
    divisor = np.maximum(count, 1).astype(np.float32)
    # From -1 at the first block to 1 at the last.
    depth = (2 * np.arange(most, dtype=np.float32) + 1) / divisor[:, None] - 1
    from_end = count[:, None] - 1 - np.arange(_FROM_THE_END)
    last = np.take_along_axis(local, from_end.clip(0)[None], -1) * (from_end >= 0)
    features = {
        "size": count[None],
        "totals": local.sum(-1),
        "counts": counted.sum(-1),
        "positions": np.concatenate([_by_stretch(local), _side_by_side(last)]),
        "trends": _weighted_sums(local, depth) / divisor,
        "neighbours": _weighted_sums(np.abs(np.diff(local)), blocks[:, 1:].astype(np.float32)),
    }
    if len(factors):
        costs = _products(factors[:_MOST_FACTORS])
        totals = costs.sum(-1)
        with_outer = [outer * totals[-1] for outer in _outer_factors(tree, genes, presence)]
        features["products"] = np.log1p([*totals, *with_outer])
        features["costs"] = np.log1p(_by_stretch(costs[-1:]))
        features["cost trends"] = _weighted_sums(costs, depth) / (1 + totals)
    return features


def _signals(tree: Tree, length: Field, genes: Genes, presence: Presence) -> _Signals:
    blocks = blocks_of(length, genes, presence[length])
    none = np.zeros((0, *blocks.shape), np.float32)
    found = [_Signals(none, none, none)]
    for field in tree.fields:
        if field.repeats[-1:] != (length,):
            continue
        if field.repeat:
            found.append(_inner_repeat_signals(tree, field, genes, presence))
        elif field.space:
            found.append(_Signals(_inner_space_signals(field, genes, presence[field]), none, none))
        else:
            found.append(_choice_signals(field, genes, presence[field]))
    local, counted, factors = zip(*found, strict=True)
    return _Signals(
        np.concatenate(local, dtype=np.float32),
        np.concatenate(counted, dtype=np.float32),
        np.concatenate(factors, dtype=float) * blocks,
    )


def _choice_signals(field: Field, genes: Genes, present: Array) -> _Signals:
    choice = field.choice
    assert choice
    column = genes[:, field.columns].ravel()
    levels = choice.levels(column)
    categories = choice.categories(column, _MOST_BLOCK_CATEGORIES)
    if levels is None and len(categories) == 2:  # a switch is as good as ordered
        levels = categories[1]
    local = [*categories] if levels is None else [levels - 0.5]
    if choice.when:
        local.append(np.ones(len(column)))
    counted = categories if levels is not None and len(categories) > 2 else categories[:0]
    return _Signals(
        np.array(local, np.float32).reshape(len(local), *present.shape) * present,
        counted.reshape(len(counted), *present.shape) & present,
        _factor(field, genes, present),
    )


def _factor(field: Field, genes: Genes, present: Array) -> Array:
    """Shape (1, n, *places) for a choice of positive numbers, and otherwise (0, n, *places)."""
    if not field.choice or not field.choice.least > 0:
        return np.zeros((0, *present.shape))
    with np.errstate(over="ignore"):
        multiples = field.choice.array(genes[:, field.columns]) / field.choice.least
    return np.where(present & (multiples >= 0), np.minimum(multiples, _GREATEST_FACTOR), 1)[None]


def _outer_factors(tree: Tree, genes: Genes, presence: Presence) -> list[Array]:
    """Sizes outside all repeats, such as a model's width. What may be below 1 is a rate."""
    sizes = [f for f in tree.fields if not f.repeats and f.choice and f.choice.least >= 1]
    return [_factor(field, genes, presence[field])[0] for field in sizes[:_MOST_OUTER_FACTORS]]


def _inner_repeat_signals(tree: Tree, length: Field, genes: Genes, presence: Presence) -> _Signals:
    """Its length, and the means and totals of its blocks' signals."""
    assert length.repeat
    inner = _signals(tree, length, genes, presence)
    count = blocks_of(length, genes, presence[length]).sum(-1)
    divisor = np.maximum(count, 1)
    level = (count / length.repeat.most - 0.5) * presence[length]
    return _Signals(
        np.concatenate([level[None], inner.local.sum(-1) / divisor]),
        np.concatenate([inner.counted.sum(-1), inner.local.sum(-1)]),
        np.concatenate([count[None], inner.factors.sum(-1) / divisor]),
    )


def _inner_space_signals(field: Field, genes: Genes, present: Array) -> Array:
    assert field.space
    # The placeholder's features say how many there are, even where no block is present.
    inner = np.vstack([field.placeholder, field.inner_genes(genes, present)])
    groups = field.space.features(inner.astype(field.space.dtype)).values()
    features = np.concatenate(sorted(groups, key=len))[:_MOST_OF_INNER_SPACE, 1:]
    signals = np.zeros((len(features), *present.shape), np.float32)
    signals[:, present] = features
    return signals


def _products(factors: Array) -> Array:
    """Of each pair of a block's sizes, and last of them all."""
    pairs = [a * b for a, b in itertools.combinations(factors, 2)]
    return np.array([*pairs, factors.prod(0)])


def _weighted_sums(signals: Array, weights: Array) -> Array:
    return np.einsum("snb,nb->sn", signals, weights)


def _by_stretch(signals: Array) -> Array:
    """Each signal's total in each stretch of blocks. In a short repeat, a stretch is one block."""
    starts = np.unique(np.arange(_MOST_POSITIONS) * signals.shape[-1] // _MOST_POSITIONS)
    return _side_by_side(np.add.reduceat(signals, starts, -1))


def _side_by_side(by_position: Array) -> Array:
    """Shape (signals, n, positions) to (signals * positions, n)."""
    signals, n, positions = by_position.shape
    return by_position.transpose(0, 2, 1).reshape(signals * positions, n)
