"""What a strategy sees, and what it answers."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Set
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from archsift.errors import InputError, SpaceExhausted
from archsift.spaces import Array, Genes, Space
from archsift.spaces.genome import LISTABLE
from archsift.surrogates.predictors import DEFAULT_PREDICTOR

# What a strategy plans for when it is driven by ask and tell, with no budget.
DEFAULT_BUDGET = 100
# This many failures before any success blame the training script, not the architectures.
BROKEN_AFTER = 5
# How many candidates get their slow facts computed for one proposal.
SHORTLIST = 24
# After so many architectures in a row that fail the exact check, none is taken to be left.
_MOST_REJECTED = 1000


@dataclass(frozen=True, eq=False)
class Prior:
    """An earlier study's results, in this study's space. The fields are as in `History`."""

    genes: Genes
    objectives: Array
    excesses: Array
    noisiness: Array


@dataclass(frozen=True)
class History:
    """Every trial so far, in order."""

    genes: Genes
    objectives: Array
    """(trials, objectives). Lower is better. NaN where unknown."""
    excesses: Array
    """(trials, limits on measured metrics). Above zero breaks the limit."""
    ruled_out: Array
    """Which trials break a limit that was known before training."""
    failed: Array
    taken: Set[bytes]
    """The keys that must not be proposed."""
    added: int
    """How many are results from elsewhere."""
    planned: int
    """How long the history will be when the budget is spent."""
    noisiness: Array | None = None
    """Where some losses are forecasts: how much noisier each is than a measurement."""
    settled_losses: Array | None = None
    """And then the losses of the first `settled_count` trials, as they were forecast back then."""
    seconds: Array | None = None
    """Where time is the budget: how long each trial's full training takes. NaN where unknown."""
    seconds_left: float = math.inf
    priors: tuple[Prior, ...] = ()
    baseline: Genes | None = None
    """Shape (1, genes): an architecture that the user knows to be good."""

    @property
    def losses(self) -> Array:
        return self.objectives[:, 0]

    @property
    def eligible(self) -> Array:
        """Which trials are complete and within every limit."""
        return self.complete & ~self.ruled_out & (self.excesses <= 0).all(1)

    @property
    def complete(self) -> Array:
        return ~np.isnan(self.losses)

    @property
    def unfinished(self) -> Array:
        """Which trials are running, paused or stopped, with a forecast or without."""
        is_forecast = False if self.noisiness is None else self.noisiness > 1
        return ~self.failed & (~self.complete | is_forecast)


@dataclass(frozen=True)
class Proposal:
    genes: Genes
    """Shape (1, genes)."""
    predicted: float | None = None
    """The loss that the strategy expects."""


class Strategy(ABC):
    """A proposal depends only on the history, the seed and `rng`. Anything kept is a cache."""

    def __init__(self, space: Space, seed: int, predictor: str = DEFAULT_PREDICTOR) -> None:
        self.space, self.seed, self.predictor = space, seed, predictor

    @abstractmethod
    def propose(self, history: History, rng: Generator) -> Proposal:
        """A valid architecture whose key is not taken. Raises `SpaceExhausted` if there is none."""

    def first_new(self, candidates: Genes, history: History, rng: Generator) -> Genes:
        """The first candidate that is not taken; failing that, a random one."""
        new = candidates[is_new(self.space, candidates, history.taken)]
        # A mutation can hand back its parent, which may be a result from outside the limits.
        valid = (genes for genes in new[:, None] if self.space.is_valid(genes)[0])
        confirmed = (g for g in itertools.islice(valid, SHORTLIST) if self.space.confirmed(g)[0])
        if (genes := next(confirmed, None)) is None:
            genes = draw_confirmed(self.space, 1, history.taken, rng)
        return self.space.canonical(genes)  # no dead edge is trained


class RandomSearch(Strategy):
    def propose(self, history: History, rng: Generator) -> Proposal:
        return Proposal(draw_confirmed(self.space, 1, history.taken, rng))


def is_new(space: Space, genes: Genes, taken: Set[bytes]) -> Array:
    return np.array([key not in taken for key in space.keys(genes).tolist()], bool)


def first_confirmed(space: Space, candidates: Genes, n: int) -> Genes:
    """The first `n` that pass the exact check, which is made for no more than need be."""
    if not space.slow_sources:
        return candidates[:n]
    rows, rejected = [], 0
    for row in range(len(candidates)):
        if space.confirmed(candidates[[row]])[0]:
            rows.append(row)
            rejected = 0
        elif (rejected := rejected + 1) == _MOST_REJECTED:
            break
        if len(rows) == n:
            break
    return candidates[rows]


def draw_confirmed(space: Space, n: int, taken: Set[bytes], rng: Generator) -> Genes:
    """Like `draw_new`, of those that pass the exact check."""
    if not space.slow_sources:
        return draw_new(space, n, taken, rng)
    found = first_confirmed(space, draw_new(space, 2 * n + SHORTLIST, taken, rng), n)
    if len(found) < n:
        more = draw_new(space, 20 * n + _MOST_REJECTED, taken, rng)
        found = first_confirmed(space, space.distinct(np.concatenate([found, more])), n)
    if not len(found):
        raise SpaceExhausted(
            "No untried architecture was found that builds and meets the limits. "
            "Widen the space or loosen a limit to go on."
        )
    return found


def check_some_confirmed(space: Space) -> None:
    """Estimates may let through what no architecture really meets."""
    try:
        if space.slow_sources:
            draw_confirmed(space, 1, set(), np.random.default_rng(0))
    except SpaceExhausted:
        raise InputError("No architecture was found that meets the limits. Loosen one.") from None


def draw_new(
    space: Space, n: int, taken: Set[bytes], rng: Generator, enough: int | None = None
) -> Genes:
    """`n` random architectures, distinct and not taken; fewer where the space runs out.

    Where they are hard to find, as under a rare predicate, `enough` will do.
    """
    found: Genes = np.empty((0, len(space.sizes)), space.dtype)

    def with_new(drawn: Genes) -> Genes:
        joined = np.concatenate([found, drawn[is_new(space, drawn, taken)]])
        return space.distinct(joined) if len(joined) > 1 else joined

    # Most spaces are so large that the first draws are all new.
    for count in (n, 2 * n + 64):
        if len(found := with_new(space.sample(count, rng))) >= n:
            return found[:n]
    if (listing := space.list_all(LISTABLE)) is not None:
        found = with_new(rng.permutation(listing))
    else:
        for count in (4 * n + 4096, 8 * n + 65536):
            if len(found) < (enough or n):
                found = with_new(space.sample(count, rng))
    if not len(found):
        raise SpaceExhausted(
            "Every distinct architecture has been tried. Widen the space to go on."
        )
    return found[:n]
