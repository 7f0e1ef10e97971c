"""Numbers that describe a tree's architectures to a predictor."""

import collections
from collections.abc import Sequence

import numpy as np

from archsift.spaces.arrays import Array, Genes
from archsift.spaces.base import OF_A_CHOICE, Features
from archsift.spaces.choices.layout import Field
from archsift.spaces.choices.repeat_features import repeat_features
from archsift.spaces.choices.tree import Tree

# The choices of a group share this many features, and none gets more than the second number.
# Past that, options share a feature: fits stay quick, and cannot tell those options apart.
_CATEGORY_FEATURES, _MOST_CATEGORIES = 4096, 256


def tree_features(tree: Tree, genes: Genes) -> Features:
    """Each group, repeat and inner space is a part of its own, named before the last dot."""
    presence = tree.presence(genes)
    outermost = [field for field in tree.fields if not field.repeats]
    siblings = collections.Counter(field.key[:-1] for field in outermost)
    features: Features = {}
    for field in outermost:
        if field.space:
            own = field.space.features(field.inner_genes(genes, presence[field]))
        elif field.repeat:
            own = repeat_features(tree, field, genes, presence)
        else:
            most = min(_MOST_CATEGORIES, _CATEGORY_FEATURES // siblings[field.key[:-1]])
            own = _of_choice(field, genes, presence[field], most)
        features |= {_name(field, group): block for group, block in own.items()}
    for alike in tree.alike_choices:
        features[_name(alike[0], "totals")] = _totals(alike, features)
    # Of two features that are the same, a predictor keeps the first.
    order = sorted(features, key=lambda name: f"active{OF_A_CHOICE}" in name)
    return {name: features[name] for name in order}


def _name(field: Field, group: str) -> str:
    if field.choice:
        return ".".join([*field.path[:-1], f"{group}{OF_A_CHOICE}{field.columns}"])
    return ".".join([*field.path, group])


def _of_choice(field: Field, genes: Genes, present: Array, most: int) -> Features:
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
