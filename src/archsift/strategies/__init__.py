"""What to train next, given the history."""

from collections.abc import Callable

from archsift.spaces import Space
from archsift.strategies.base import History, Proposal, RandomSearch, Strategy
from archsift.strategies.direct import AnnealingSearch, EvolutionSearch, GeneticSearch
from archsift.strategies.guided import GuidedSearch
from archsift.strategies.published import PublishedSearch
from archsift.strategies.selection import Selection, select

STRATEGIES: dict[str, Callable[[Space, int], Strategy]] = {
    "guided": GuidedSearch,
    "published": PublishedSearch,
    "evolution": EvolutionSearch,
    "genetic": GeneticSearch,
    "annealing": AnnealingSearch,
    "random": RandomSearch,
}

__all__ = ["STRATEGIES", "History", "Proposal", "Selection", "Strategy", "select"]
