"""The best untrained architectures by a fitted model."""

import numpy as np
from numpy.random import Generator

from archsift.optimizers import RegularizedEvolution
from archsift.optimizers.base import steps
from archsift.search.base import SHORTLIST, first_confirmed, is_new
from archsift.spaces import Array, Genes, Space
from archsift.spaces.genome import LISTABLE
from archsift.surrogates import Model, encoder_for

# In a space with a choice of more values than the first, a shortlist keeps its architectures the
# second apart, in deviations of the features.
_FINE_GENE, _TWIN_DISTANCE = 1000, 0.5
# Evolution on a wide space meets more genes than are worth holding.
_MOST_GENES_KEPT = 1_000_000


def evolve_on(
    model: Model, space: Space, rng: Generator, generations: int = 30, population: int = 200
) -> Genes:
    """The best distinct architectures that regularized evolution meets on a model, best first."""
    evaluations = generations * population
    evolution = RegularizedEvolution(
        space, evaluations, population=population, sample=10, children=population
    )

    def loss(genes: Genes) -> Array:
        return -model.sign * model.predict_genes(genes, roughly=True)

    most = max(_MOST_GENES_KEPT // len(space.sizes), 20 * population)
    batches = steps(evolution, loss, evaluations, rng)
    genes, losses = next(batches)
    for new_genes, new_losses in batches:
        genes, losses = np.concatenate([genes, new_genes]), np.concatenate([losses, new_losses])
        kept = np.argsort(losses, kind="stable")[:most]
        genes, losses = genes[kept], losses[kept]
    return space.distinct(genes[np.argsort(losses, kind="stable")])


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
        # A quick pass in single precision drops all but a generous few.
        candidates = candidates[np.argpartition(model.screen(candidates), spare)[spare:]]
    candidates = candidates[is_new(space, candidates, set(space.keys(tried).tolist()))]
    if space.slow_sources or space.all_signal_sources:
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
        kept.append(int(remaining[0]))
        remaining = remaining[np.linalg.norm(x[remaining] - x[kept[-1]], axis=1) > _TWIN_DISTANCE]
    twins = np.setdiff1d(np.arange(len(ranked)), kept)
    chosen = np.concatenate([np.array(kept, int), twins])[:n]  # twins only fill up a short list
    return ranked[np.sort(chosen)]
