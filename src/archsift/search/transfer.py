"""Earlier studies as signals."""

from collections.abc import Sequence

import numpy as np

from archsift.search.base import Prior
from archsift.search.beliefs import MOST_FOR_TUNING, lowest_and_spread
from archsift.spaces import Array, Genes
from archsift.surrogates import Encoder, Signal
from archsift.surrogates.base import tune_and_fit
from archsift.surrogates.gp import GaussianSurrogate
from archsift.surrogates.recipes import FOR_RANKING
from archsift.surrogates.signals import limit_name, loss_name


class EarlierStudy(Signal):
    """What a model of an earlier study's results predicts for one target."""

    def __init__(self, encoder: Encoder, prior: Prior, target: str, values: Array) -> None:
        rows = lowest_and_spread(-values, MOST_FOR_TUNING)
        x = np.nan_to_num(encoder.rough(prior.genes[rows]))  # what cannot be built has no facts
        targets = FOR_RANKING.warp(values[rows]).targets
        self._surrogate = GaussianSurrogate(encoder, FOR_RANKING)
        tune_and_fit(self._surrogate, x, targets, prior.noisiness[rows])
        sample = self.values(encoder.unlabelled_genes, encoder.unlabelled)
        super().__init__(sample, target, examples=_best_of(prior))

    def values(self, genes: Genes, features: Array) -> Array:
        return self._surrogate.mean(features)[:, None]


def signals_from(priors: Sequence[Prior], encoder: Encoder) -> list[Signal]:
    """One from each prior for each target that it has measured. `encoder` has no signals."""
    signals: list[Signal] = []
    for prior in priors:
        # Signed as the search's own surrogates have them.
        targets = {loss_name(index): -column for index, column in enumerate(prior.objectives.T)}
        targets |= {limit_name(index): column for index, column in enumerate(prior.excesses.T)}
        for name, values in targets.items():
            if not np.isnan(values).all():
                signals.append(EarlierStudy(encoder, prior, name, values))
    return signals


def _best_of(prior: Prior) -> Genes:
    """The better half of those that kept to our measured limits."""
    losses = prior.objectives[:, 0]
    rows = np.flatnonzero(~np.isnan(losses) & ~(prior.excesses > 0).any(1))
    return prior.genes[rows[losses[rows] <= np.median(losses[rows])] if len(rows) else rows]
