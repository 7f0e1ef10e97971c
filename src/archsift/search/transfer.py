"""What earlier studies tell a search: signals for its targets, and where to start."""

from collections.abc import Sequence

import numpy as np

from archsift.search.base import History, Prior
from archsift.search.beliefs import Beliefs, lowest_and_spread
from archsift.spaces import Array, Genes
from archsift.surrogates import Encoder, Signal
from archsift.surrogates.base import tune_and_fit
from archsift.surrogates.gp import GaussianSurrogate
from archsift.surrogates.recipes import FOR_RANKING
from archsift.surrogates.signals import SCORE, limit_name, loss_name
from archsift.surrogates.threads import one_thread

# Every candidate is compared with each result of each prior, so this bounds a proposal's time.
_MOST_RESULTS = 200


class EarlierStudy(Signal):
    """What a model of an earlier study's results predicts for one target."""

    is_standardized = True

    def __init__(
        self, encoder: Encoder, target: str, x: Array, values: Array, noisiness: Array
    ) -> None:
        self.target, self._surrogate = target, GaussianSurrogate(encoder, FOR_RANKING)
        tune_and_fit(self._surrogate, x, FOR_RANKING.warp(values).targets, noisiness)

    def __call__(self, genes: Genes, features: Array) -> Array:
        return self._surrogate.mean(features)


def signals_from(priors: Sequence[Prior], encoder: Encoder) -> list[Signal]:
    """One from each prior for each target that it has measured."""
    signals: list[Signal] = []
    for prior in priors:
        x = np.nan_to_num(encoder.rough(prior.genes))  # what cannot be built has no facts
        # Signed as the search's own surrogates have them.
        targets = {loss_name(index): -column for index, column in enumerate(prior.objectives.T)}
        targets |= {limit_name(index): column for index, column in enumerate(prior.excesses.T)}
        for name, values in targets.items():
            if len(rows := lowest_and_spread(-values, _MOST_RESULTS)):
                noisiness = prior.noisiness[rows]
                signals.append(EarlierStudy(encoder, name, x[rows], values[rows], noisiness))
    return signals


def favourites(encoder: Encoder, priors: Sequence[Prior]) -> Genes:
    """Candidates for a search's first trial, those that the priors like best first."""
    drawn, known = encoder.unlabelled_genes, np.concatenate([*map(_best_of, priors)])
    genes = np.concatenate([drawn, known])
    x = np.concatenate([encoder.unlabelled, encoder.rough(known)])
    merits = x[:, encoder.signal_columns(SCORE)].sum(1)
    merits[np.isnan(x).any(1)] = -np.inf  # it cannot be built
    # Where the priors measured our limits, only their own results are known to meet them.
    has_limits = any(np.isfinite(prior.excesses).any() for prior in priors)
    is_doubtful = has_limits & (np.arange(len(genes)) < len(drawn))
    return genes[np.lexsort((-merits, is_doubtful))]


def trust(plain: Encoder, history: History) -> tuple[Array, Array]:
    """How much each prior counts in a Gaussian process over the scores, and what it foresaw.

    Returns:
        The weights, of shape (priors,), and the signals of each trial, of shape (trials, priors).
        The history needs a result.
    """
    with one_thread():
        encoder = plain.with_signals(signals_from(history.priors, plain))
        x = encoder(history.genes)
        surrogate, _ = Beliefs(encoder, GaussianSurrogate).about_objective(0, x, history)
    assert isinstance(surrogate, GaussianSurrogate)
    return surrogate.signal_weights(), x[:, encoder.signal_columns(SCORE)]


def _best_of(prior: Prior) -> Genes:
    """The better half of those that kept to our measured limits."""
    losses = prior.objectives[:, 0]
    rows = np.flatnonzero(~np.isnan(losses) & ~(prior.excesses > 0).any(1))
    return prior.genes[rows[losses[rows] <= np.median(losses[rows])] if len(rows) else rows]
