"""Where a search starts, if it has signals and too few results to fit a surrogate."""

import numpy as np
from numpy.random import Generator

from archsift.search.base import History, is_new
from archsift.spaces import Array, Genes
from archsift.surrogates import Encoder
from archsift.surrogates.signals import SCORE, consensus, limit_name

# After their favourite, each trial is the signals' best of so many draws. With more, the trials
# are too alike to show what the signals are worth.
_DRAWS = 16


def merit_by_signals(encoder: Encoder, x: Array) -> Array:
    merits = consensus(x[:, encoder.signal_columns(SCORE)])
    return np.where(np.isnan(x).any(1), -np.inf, merits)  # what cannot be built has no facts


def first_candidates(encoder: Encoder, history: History, rng: Generator) -> Genes:
    """What the signals choose among, for one of the first trials."""
    limits = {limit_name(index) for index in range(history.excesses.shape[1])}
    # Where a signal knows a measured limit, only its own examples are sure to meet that.
    on_limits = [signal for signal in encoder.signals if signal.target in limits]
    examples = [s.examples for s in on_limits or encoder.signals if s.examples is not None]
    genes = _new(encoder, examples if on_limits else [encoder.unlabelled_genes, *examples], history)
    if not len(genes):
        genes = _new(encoder, [encoder.unlabelled_genes], history)
    return rng.permutation(genes)[:_DRAWS] if len(history.genes) else genes


def _new(encoder: Encoder, batches: list[Genes], history: History) -> Genes:
    """Those that are valid and not taken."""
    space = encoder.space
    genes = np.concatenate([encoder.unlabelled_genes[:0], *batches])
    genes = space.distinct(genes[is_new(space, genes, history.taken)])
    return genes[space.is_valid(genes)]
