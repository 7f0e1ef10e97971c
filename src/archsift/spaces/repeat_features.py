"""A repeat's features."""

from archsift.spaces.base import Features, Genes
from archsift.spaces.fields import Field
from archsift.spaces.tree import Presence, Tree


def repeat_features(tree: Tree, length: Field, genes: Genes, presence: Presence) -> Features:
    return {"size": length.lengths(genes)[None], "genes": genes.T % 1000}
