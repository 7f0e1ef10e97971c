"""What may be built: sampling, mutation, crossover, keys, text forms and features."""

from archsift.spaces.arrays import Array, Genes
from archsift.spaces.base import Arch, Config, Space
from archsift.spaces.cells.chain import ChainSpace
from archsift.spaces.cells.edge import EdgeCellSpace
from archsift.spaces.cells.nasbench import nasbench101_hashes
from archsift.spaces.cells.node import NodeCellSpace
from archsift.spaces.choices.parameters import Options, Range
from archsift.spaces.choices.schema import Repeat
from archsift.spaces.choices.space import ChoiceSpace, ProductSpace
from archsift.spaces.loading import load_space, space_from_description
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
