"""What to train next, given the history."""

from archsift.search.base import History, Proposal, RandomSearch, Strategy
from archsift.search.baselines import AnnealingSearch, EvolutionSearch, GeneticSearch
from archsift.search.bayesian import GuidedSearch
from archsift.search.design import Selection, select
from archsift.search.published import PublishedSearch

STRATEGIES: dict[str, type[Strategy]] = {
    "guided": GuidedSearch,
    "published": PublishedSearch,
    "evolution": EvolutionSearch,
    "genetic": GeneticSearch,
    "annealing": AnnealingSearch,
    "random": RandomSearch,
}

__all__ = ["STRATEGIES", "History", "Proposal", "Selection", "Strategy", "select"]
