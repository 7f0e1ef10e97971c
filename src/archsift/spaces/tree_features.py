"""Numbers that describe a tree's architectures to a predictor."""

import collections

import numpy as np

from archsift.spaces.base import Array, Features, Genes
from archsift.spaces.fields import Field
from archsift.spaces.repeat_features import repeat_features
from archsift.spaces.tree import Tree

_CATEGORY_FEATURES = 4096
_MOST_CATEGORIES = 256


def tree_features(tree: Tree, genes: Genes) -> Features:
    """Each group, repeat and inner space is a part of its own, named before the last dot."""
    presence = tree.presence(genes)
    outermost = [field for field in tree.fields if not field.repeats]
    siblings = collections.Counter(field.key[:-1] for field in outermost)
    blocks: dict[str, list[Array]] = collections.defaultdict(list)
    for field in outermost:
        if field.space:
            part, own = field.path, field.space.features(field.inner_genes(genes, presence[field]))
        elif field.repeat:
            part, own = field.path, repeat_features(tree, field, genes, presence)
        else:
            most = min(_MOST_CATEGORIES, _CATEGORY_FEATURES // siblings[field.key[:-1]])
            part, own = field.path[:-1], _of_choice(field, genes, presence[field], most)
        for group, block in own.items():
            blocks[".".join([*part, group])].append(block)
    # Of two features that are the same, a predictor keeps the first.
    order = sorted(blocks, key=lambda name: name.rpartition(".")[2] == "active")
    return {name: np.concatenate(blocks[name]) for name in order}


def _of_choice(field: Field, genes: Genes, present: Array, most: int) -> Features:
    assert field.choice
    column = genes[:, field.columns].copy()
    features = {"categories": field.choice.categories(column, most) & present}
    if (levels := field.choice.levels(column)) is not None:
        features["levels"] = np.where(present, levels, 0.5)[None]
    return features | {"active": present[None]}
