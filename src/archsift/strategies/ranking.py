"""The best untrained architectures by a fitted model."""

import numpy as np
from numpy.random import Generator

from archsift.optimizers import RegularizedEvolution, explore
from archsift.predictors import Model, encoder_for
from archsift.spaces import Array, Genes, Space
from archsift.spaces.base import LISTABLE
from archsift.strategies.base import SHORTLIST, first_confirmed, is_new

_FINE_GENE, _TWIN_DISTANCE = 1000, 0.5


def evolve_on(
    model: Model, space: Space, rng: Generator, generations: int = 30, population: int = 200
) -> Genes:
    """The distinct architectures that regularized evolution meets on a model, best first."""
    evaluations = generations * population
    evolution = RegularizedEvolution(
        space, evaluations, population=population, sample=10, children=population
    )

    def loss(genes: Genes) -> Array:
        return -model.sign * model.predict_genes(genes, roughly=True)

    return space.distinct(explore(evolution, loss, evaluations, rng))


def best_untrained(
    model: Model, space: Space, n: int, seed: int = 0, tried: Genes | None = None
) -> Genes:
    """The top `n`: of the whole space where it can be listed, else of what evolution meets."""
    tried = model.genes if tried is None else tried
    candidates = space.list_all(LISTABLE)
    if candidates is None:
        generations = min(30 + 2 * len(space.sizes), 200)
        candidates = evolve_on(
            model, space, np.random.default_rng(seed), generations, max(200, n // 10)
        )
    elif (spare := len(candidates) - 2 * n - len(tried) - 100) > 0:
        candidates = candidates[np.argpartition(model.screen(candidates), spare)[spare:]]
    candidates = candidates[is_new(space, candidates, set(space.keys(tried).tolist()))]
    if space.slow_sources:
        rough = -model.sign * model.predict_genes(candidates, roughly=True)
        candidates = first_confirmed(space, candidates[np.argsort(rough)], 2 * n + SHORTLIST)
    ranked = candidates[np.argsort(-model.sign * model.predict_genes(candidates), kind="stable")]
    return _without_near_twins(model, ranked, n) if space.sizes.max() > _FINE_GENE else ranked[:n]


def _without_near_twins(model: Model, ranked: Genes, n: int) -> Genes:
    """A list of one architecture at almost equal learning rates would be no shortlist."""
    x = encoder_for(model.space)(ranked)
    kept: list[int] = []
    remaining = np.arange(len(ranked))
    while len(remaining) and len(kept) < n:
        kept.append(remaining[0])
        remaining = remaining[np.linalg.norm(x[remaining] - x[kept[-1]], axis=1) > _TWIN_DISTANCE]
    return ranked[np.sort(np.r_[kept, np.setdiff1d(np.arange(len(ranked)), kept)][:n]).astype(int)]
