"""What may be built: sampling, mutation, crossover, keys, text forms and features."""

from archsift.spaces.arrays import Array, Genes
from archsift.spaces.base import Arch, Config, Space
from archsift.spaces.chain import ChainSpace
from archsift.spaces.choices import ChoiceSpace
from archsift.spaces.dimensions import Options
from archsift.spaces.edge_cell import EdgeCellSpace
from archsift.spaces.files import load_space, space_from_description
from archsift.spaces.nasbench import nasbench101_hashes
from archsift.spaces.node_cell import NodeCellSpace
from archsift.spaces.nodes import Repeat
from archsift.spaces.product import ProductSpace
from archsift.spaces.ranges import Range
from archsift.spaces.vectors import BitSpace, RealSpace

__all__ = [
    "Arch",
    "Array",
    "BitSpace",
    "ChainSpace",
    "ChoiceSpace",
    "Config",
    "EdgeCellSpace",
    "Genes",
    "NodeCellSpace",
    "Options",
    "ProductSpace",
    "Range",
    "RealSpace",
    "Repeat",
    "Space",
    "load_space",
    "nasbench101_hashes",
    "space_from_description",
]
