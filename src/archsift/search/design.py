"""`select`: which architectures to train, before any score is known."""

from collections.abc import Iterable

import numpy as np
from numpy.random import Generator

from archsift.errors import InputError, check_count, check_option, quoted
from archsift.search.base import draw_confirmed, draw_new, first_confirmed
from archsift.search.similarity_filter import SimilarityFilter
from archsift.spaces import Genes, Space
from archsift.spaces.base import check_space
from archsift.spaces.constraints.constraint import Predicate
from archsift.surrogates import encoder_with_signals
from archsift.surrogates.coverage import most_informative
from archsift.surrogates.screening import within
from archsift.surrogates.threads import one_thread

# The most that each method selects: the filter compares every pair.
METHODS = {"coverage": 1_000_000, "filter": 20_000, "random": 1_000_000}


class Selection(list[str]):
    """A list of architectures. `dropped` is how many draws the similarity filter left out."""

    def __init__(self, archs: Iterable[str] = (), dropped: int = 0) -> None:
        super().__init__(archs)
        self.dropped = dropped


def select(
    space: Space,
    n: int,
    *,
    seed: int = 0,
    method: str = "coverage",
    threshold: float | None = None,
    limits: Iterable[str | Predicate] = (),
) -> Selection:
    """Choose which architectures to train, before any score is known.

    Args:
        space: What to choose from.
        n: How many to choose. With a `threshold`, how many to draw.
        seed: The same seed gives the same choice.
        method: "coverage" picks those that teach a predictor the most, about the space's signals
            too. "filter" is the published similarity filter,
            which needs PyTorch. "random" draws them.
        threshold: For the filter: the similarity, between 0 and 1, above which a draw is dropped.
        limits: Rules like "params<=5e6", or functions that tell whether a config is allowed.

    Returns:
        A list of distinct text forms, which is shorter than `n` if the space is. Its `dropped`
        says how many draws the filter left out.

    Raises:
        InputError: If an argument is wrong, or nothing meets the limits.

    Example:
        select(load_space("nasbench201"), 5, limits=["params<=1M"])
    """
    check_space(space)
    genes, dropped = select_genes(within(space, limits), n, seed, method, threshold)
    return Selection(space.format(genes), dropped)


def select_genes(
    space: Space, n: int, seed: int, method: str, threshold: float | None = None
) -> tuple[Genes, int]:
    check_option("method", method, METHODS)
    n = check_count("The number to select", n, 1, METHODS[method])
    rng = np.random.default_rng(check_count("seed", seed, 0))
    if threshold is not None and (method != "filter" or not 0 < threshold < 1):
        raise InputError(
            "A threshold is a similarity between 0 and 1, and goes with the method 'filter'. "
            f"Got {quoted(threshold)} with {method!r}."
        )
    if method == "coverage":
        with one_thread():
            # Some may fail the exact check of slow facts, so more are chosen.
            chosen = first_confirmed(
                space, cover(space, 2 * n if space.slow_sources else n, rng), n
            )
        if space.slow_sources and len(chosen) < n:
            chosen = space.distinct(np.concatenate([chosen, draw_confirmed(space, n, set(), rng)]))
        return chosen[:n], 0
    if method == "random":
        return draw_confirmed(space, n, set(), rng), 0
    similar = SimilarityFilter(space, seed)
    drawn = draw_confirmed(space, 2 * n if threshold is None else n, set(), rng)
    kept = (
        similar.by_count(drawn, n) if threshold is None else similar.by_threshold(drawn, threshold)
    )
    return drawn[kept], len(drawn) - len(kept)


# Labels are chosen among so many. The time grows with this.
_CANDIDATES = 3000
# Past this many, a chosen label is worth no more than a random one.
_MOST_CHOSEN = 1000


def cover(space: Space, n: int, rng: Generator, candidates: int = _CANDIDATES) -> Genes:
    """The `n` of a random pool that would teach a predictor the most."""
    encoder = encoder_with_signals(space)
    pool = draw_new(space, max(candidates, n), set(), rng, enough=n)
    chosen = most_informative(encoder, encoder.rough(pool[:candidates]), min(n, _MOST_CHOSEN))
    return np.concatenate([pool[chosen], np.delete(pool, chosen, axis=0)])[:n]
