"""Annealing, the genetic algorithm and regularized evolution, as batch ask and tell."""

from archsift.optimizers.annealing import Annealing
from archsift.optimizers.base import Optimizer
from archsift.optimizers.evolution import RegularizedEvolution
from archsift.optimizers.genetic import GeneticAlgorithm
from archsift.optimizers.minimizing import Result, minimize

__all__ = [
    "Annealing",
    "GeneticAlgorithm",
    "Optimizer",
    "RegularizedEvolution",
    "Result",
    "minimize",
]
