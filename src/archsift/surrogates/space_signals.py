"""The signals that a user gave a space with `with_signals`."""

import itertools
import weakref

import numpy as np

from archsift.errors import InputError
from archsift.spaces import Array, Genes, Space
from archsift.spaces.facts.sources import PerArchSignals
from archsift.surrogates.encoding import Encoder
from archsift.surrogates.fact_estimates import FIRST_SAMPLE, MOST_TRIES, fit_estimate
from archsift.surrogates.screening import encoder_for, without_limits_on_facts
from archsift.surrogates.signals import Signal
from archsift.surrogates.threads import one_thread

_ENCODERS: weakref.WeakKeyDictionary[Space, Encoder] = weakref.WeakKeyDictionary()


def encoder_with_signals(space: Space) -> Encoder:
    """`encoder_for`, with the space's own signals after the features."""
    plain = encoder_for(space)
    if not space.all_signal_sources:
        return plain
    if space not in _ENCODERS:
        _ENCODERS[space] = plain.with_signals([SpaceSignals(plain)])
    return _ENCODERS[space]


def signals_of(space: Space, genes: Genes) -> dict[str, Array]:
    """Those of canonical genes. The function is spared what may be no network, which gets NaN.

    Whether a model builds is slow to find out, so that is asked only for signals that are slow too.
    """
    space = without_limits_on_facts(space)
    is_network = space.is_valid(genes).copy()
    if is_network.any() and _are_slow(space):
        is_network[is_network] = space.confirmed(genes[is_network])
    count, signals = int(is_network.sum()), {}
    for name, values in space.signals(genes[is_network]).items() if count else ():
        if values.shape != (count,):
            raise InputError(
                f"With batch=True, a signals function must give one number for each architecture. "
                f"For {count} of them, {name!r} has the shape {values.shape}."
            )
        signals[name] = np.full(len(genes), np.nan)
        signals[name][is_network] = values
    return signals


def _are_slow(space: Space) -> bool:
    return any(isinstance(source, PerArchSignals) for source in space.all_signal_sources)


class SpaceSignals(Signal):
    """Like slow facts, they are estimated from a small sample wherever they are not at hand.

    That is where one is unknown, and on long lists if they are slow. The sample depends on the
    space alone, so that a resumed search estimates alike.
    """

    def __init__(self, encoder: Encoder) -> None:
        self._space, self.is_slow = encoder.space, _are_slow(encoder.space)
        genes, x = self._space.canonical(encoder.unlabelled_genes), encoder.unlabelled
        if self.is_slow:
            whole, tries = without_limits_on_facts(self._space), range(min(len(x), MOST_TRIES))
            built = (row for row in tries if whole.confirmed(genes[[row]])[0])
            rows = list(itertools.islice(built, FIRST_SAMPLE))
            genes, x = genes[rows], x[rows]
        self._names = list(signals_of(self._space, genes))
        super().__init__(sample := self.values(genes, x))
        scores, self._estimates = self._scores(sample).astype(float), {}
        with one_thread():
            for column in np.flatnonzero(self.varies):
                known = np.flatnonzero(~np.isnan(scores[:, column]))[:FIRST_SAMPLE]
                self._estimates[column] = fit_estimate(encoder, x[known], scores[known, column])

    def values(self, genes: Genes, features: Array) -> Array:
        signals = signals_of(self._space, genes)
        columns = [signals.get(name, np.full(len(genes), np.nan)) for name in self._names]
        return np.reshape(columns, (len(columns), len(genes))).T

    def __call__(self, genes: Genes, features: Array) -> Array:
        return self._filled(self._scores(self.values(genes, features)), features)

    def estimate(self, genes: Genes, features: Array) -> Array:
        if not self.is_slow:
            return self(genes, features)
        return self._filled(np.full((len(genes), len(self._names)), np.nan, np.float32), features)

    def _filled(self, scores: Array, features: Array) -> Array:
        for column, estimate in self._estimates.items():
            if (is_unknown := np.isnan(scores[:, column])).any():
                scores[is_unknown, column] = estimate(features[is_unknown])
        return np.nan_to_num(scores)
