"""What may be built: sampling, mutation, crossover, keys, text forms and features."""

from archsift.spaces.base import Array, Config, Genes, Space
from archsift.spaces.files import load_space, space_from_description
from archsift.spaces.nasbench import nasbench101_hashes
from archsift.spaces.node_cell import NodeCellSpace

__all__ = [
    "Array",
    "Config",
    "Genes",
    "NodeCellSpace",
    "Space",
    "load_space",
    "nasbench101_hashes",
    "space_from_description",
]
