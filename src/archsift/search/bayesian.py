"""The default search: a few first trials, and then what the refitted predictor likes best."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from archsift.optimizers import RegularizedEvolution
from archsift.optimizers.base import steps
from archsift.search.acquisition import Acquisition
from archsift.search.base import (
    SHORTLIST,
    History,
    Prior,
    Proposal,
    Strategy,
    draw_confirmed,
    is_new,
)
from archsift.search.beliefs import Beliefs
from archsift.search.local_start import LocalAcquisition, around
from archsift.search.pareto import front
from archsift.search.refinement import MOST_FINE_GENES, refined
from archsift.search.start import first_candidates, merit_by_signals
from archsift.search.transfer import signals_from
from archsift.spaces import Array, Genes
from archsift.surrogates import Encoder, encoder_for, encoder_with_signals
from archsift.surrogates.base import Predictor
from archsift.surrogates.predictors import predictor_named
from archsift.surrogates.signals import SCORE
from archsift.surrogates.threads import one_thread

# Trials are drawn at random until so many have a result. A longer or a designed start did worse.
# Each real adds one, since its curve takes more results to make out.
_LEAST_RESULTS, _MOST_RANDOM = 3, 8
# A space of up to the first count is scored whole, while that times the trials stays below the
# second. Evolution is quicker beyond, and may miss the best candidate.
_LISTED, _LISTED_WORK = 20_000, 3_000_000
# Of the evolution on the acquisition. More finds better candidates, and makes a proposal slower.
_POPULATION, _GENERATIONS, _LEADERS = 128, 4, 16
# How many of a shortlist get their slow signals computed. More are slower, and miss less.
_SIGNALLED = 8


class GuidedSearch(Strategy):
    _priors: tuple[Prior, ...] | None = None
    _has_signals = False

    def propose(self, history: History, rng: Generator) -> Proposal:
        # An unknown name is refused before any training is spent.
        predictor = predictor_named(self.predictor)
        with one_thread():
            if history.priors or self._priors or self.space.all_signal_sources:
                self._take_up(history.priors, predictor)
            centre = _centre(history, rng)
            if self._lacks_results(history):
                return Proposal(self._start(history, centre, rng))
            self._take_up(history.priors, predictor)
            acquisition = (
                Acquisition(self._beliefs, history)
                if centre is None
                else LocalAcquisition(self._beliefs, history, centre)
            )
            genes = self.first_new(self._best_candidates(acquisition, history, rng), history, rng)
            return Proposal(genes, acquisition.expected_loss(self._encoder(genes)))

    def _start(self, history: History, centre: Genes | None, rng: Generator) -> Genes:
        """Near a baseline or anywhere, and there at random unless signals can choose."""
        # Past that count, the neighbours have failed or many workers have taken them.
        if centre is not None and len(history.genes) < _MOST_RANDOM:
            candidates = around(centre, self.space, rng)
        elif self._has_signals:
            candidates = first_candidates(self._encoder, history, rng)
        else:
            return draw_confirmed(self.space, 1, history.taken, rng)
        if self._has_signals and len(candidates):
            merit = functools.partial(merit_by_signals, self._encoder)
            order = np.argsort(-merit(self._encoder.rough(candidates)), kind="stable")
            candidates = self._reranked(candidates[order[:_POPULATION]], merit, history)
        return self.first_new(candidates, history, rng)

    def _lacks_results(self, history: History) -> bool:
        results = np.isfinite(history.objectives).all(1).sum()
        reals = 0 if self._has_signals else len(self.space.fine_genes)
        return bool(results < min(_LEAST_RESULTS + reals, _MOST_RANDOM))

    def _best_candidates(self, acquisition: Acquisition, history: History, rng: Generator) -> Genes:
        """Best first, and enough that some are new."""
        listing = _listing(self._encoder)
        if listing and len(listing[0]) * len(history.genes) <= _LISTED_WORK:
            candidates, merits = listing[0], acquisition(listing[1])
        else:
            candidates, merits = self._evolve(acquisition, history, rng)
        if 0 < len(self.space.fine_genes) <= MOST_FINE_GENES and not _is_screening(history):
            finer = refined(candidates[[merits.argmax()]], self._encoder, acquisition)
            candidates = np.concatenate([finer, candidates])
            merits = np.r_[acquisition(self._encoder.rough(finer)), merits]
        ranked = candidates[np.argsort(-merits, kind="stable")[: len(history.genes) + _POPULATION]]
        return self._reranked(ranked, acquisition, history)

    def _reranked(self, ranked: Genes, merit: Callable[[Array], Array], history: History) -> Genes:
        """If they were ranked by estimates: a shortlist, by its exact facts and signals.

        It thins out, so that it reaches well within a limit.
        """
        if not (self._encoder.has_estimates or self._encoder.has_slow_signals):
            return ranked
        new = self.space.distinct(ranked[is_new(self.space, ranked, history.taken)])
        new = new[self.space.is_valid(new)]
        if not len(new):
            return new
        thinned = new[np.unique(np.geomspace(1, len(new), SHORTLIST).astype(int)) - 1]
        if not len(shortlist := thinned[self.space.confirmed(thinned)]):
            return shortlist
        if self._encoder.has_slow_signals:
            shortlist = shortlist[:_SIGNALLED]
        return shortlist[np.argsort(-merit(self._encoder(shortlist)), kind="stable")]

    def _evolve(
        self, acquisition: Acquisition, history: History, rng: Generator
    ) -> tuple[Genes, Array]:
        """Evolution on the acquisition, from the best trials' neighbours and the best of a draw."""

        def demerit(genes: Genes) -> Array:
            new = is_new(self.space, genes, history.taken)
            return np.where(new, -acquisition(self._encoder.rough(genes)), np.inf)

        trained = _best_trials(history, rng)
        # The lesser of two draws favours the best trials.
        places = rng.integers(len(trained), size=(2, _POPULATION)).min(0)
        leaders = history.genes[trained[places]]
        drawn = rng.permutation(len(self._encoder.unlabelled))[: 8 * _POPULATION]
        promising = drawn[np.argsort(-acquisition(self._encoder.unlabelled[drawn]))[:_LEADERS]]
        founders = np.concatenate(
            [self.space.mutate(leaders, rng), self._encoder.unlabelled_genes[promising]]
        )
        met = [(founders, demerit(founders))]
        evaluations = _POPULATION * (1 if _is_screening(history) else _GENERATIONS)
        evolution = RegularizedEvolution(
            self.space, evaluations, population=len(founders), sample=10, children=_POPULATION
        )
        evolution.tell(*met[0], rng)
        met += steps(evolution, demerit, evaluations, rng)
        genes, demerits = map(np.concatenate, zip(*met, strict=True))
        return genes, -demerits

    def _take_up(self, priors: tuple[Prior, ...], predictor: Predictor) -> None:
        """Make the encoder and the beliefs, unless they were made for these priors."""
        if priors != self._priors:
            earlier = signals_from(priors, encoder_for(self.space))
            self._encoder = encoder_with_signals(self.space).with_signals(earlier)
            self._beliefs, self._priors = Beliefs(self._encoder, predictor, self.seed), priors
            self._has_signals = len(self._encoder.signal_columns(SCORE)) > 0


def _is_screening(history: History) -> bool:
    """Most such trials end after a few steps, so a finer choice would cost more than it gains."""
    return history.noisiness is not None and bool((history.noisiness > 1).any())


def _centre(history: History, rng: Generator) -> Genes | None:
    """With a baseline, what to search around: the leader, once a result meets the limits."""
    if history.baseline is None or not history.eligible.any():
        return history.baseline
    return history.genes[_best_trials(history, rng)[:1]]


def _best_trials(history: History, rng: Generator) -> Array:
    """The front in any order, or else the best within the limits and then the nearest to them."""
    rows = np.flatnonzero(history.eligible & np.isfinite(history.objectives).all(1))
    if history.objectives.shape[1] > 1 and len(rows):
        return rng.permutation(rows[front(history.objectives[rows])])
    past = np.maximum(history.excesses, 0).sum(1) + history.ruled_out
    order = np.lexsort((history.losses, past))
    return order[history.complete[order]][:_LEADERS]


@functools.lru_cache(maxsize=2)
def _listing(encoder: Encoder) -> tuple[Genes, Array] | None:
    genes = encoder.space.list_all(_LISTED)
    return None if genes is None else (genes, encoder.rough(genes))
