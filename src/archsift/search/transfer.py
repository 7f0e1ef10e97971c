"""What earlier studies tell a search: hints at its targets, and where to start."""

from collections.abc import Sequence

import numpy as np

from archsift.search.base import History, Prior
from archsift.search.beliefs import Beliefs, limit_name, loss_name, lowest_and_spread
from archsift.spaces import Array, Genes
from archsift.surrogates import Encoder
from archsift.surrogates.gp import GaussianProcess
from archsift.surrogates.hints import HintedEncoder, HintedProcess
from archsift.surrogates.recipes import FOR_RANKING
from archsift.surrogates.threads import one_thread

# Every candidate is compared with each result of each prior, so this bounds a proposal's time.
_MOST_RESULTS = 200


def with_hints(encoder: Encoder, priors: Sequence[Prior]) -> Encoder:
    """`encoder`, with a hint from each prior at each target that it has measured."""
    processes: dict[str, list[GaussianProcess]] = {}
    for prior in priors:
        x = np.nan_to_num(encoder.rough(prior.genes))  # what cannot be built has no facts
        # Signed as the search's own models have them.
        targets = {loss_name(index): -column for index, column in enumerate(prior.objectives.T)}
        targets |= {limit_name(index): column for index, column in enumerate(prior.excesses.T)}
        for name, values in targets.items():
            if len(rows := lowest_and_spread(-values, _MOST_RESULTS)):
                process = _fit(encoder, x[rows], values[rows], prior.noisiness[rows])
                processes.setdefault(name, []).append(process)
    return HintedEncoder(encoder, processes) if processes else encoder


def favourites(encoder: Encoder, priors: Sequence[Prior]) -> Genes:
    """Candidates for a search's first trial, those that the priors like best first."""
    drawn, known = encoder.unlabelled_genes, np.concatenate([*map(_best_of, priors)])
    genes = np.concatenate([drawn, known])
    x = np.concatenate([encoder.unlabelled, encoder.rough(known)])
    merits = x[:, encoder.hints_at(loss_name(0))].sum(1)
    # Where the priors measured our limits, only their own results are known to meet them.
    has_limits = any(np.isfinite(prior.excesses).any() for prior in priors)
    is_doubtful = has_limits & (np.arange(len(genes)) < len(drawn))
    return genes[np.lexsort((-np.nan_to_num(merits, nan=-np.inf), is_doubtful))]


def trust(plain: Encoder, history: History) -> tuple[Array, Array]:
    """How much each prior counts in the search's model of the score, and what it foresaw.

    Returns:
        The weights, of shape (priors,), and the hints at each trial, of shape (trials, priors).
        The history needs a result.
    """
    with one_thread():
        encoder = with_hints(plain, history.priors)
        x = encoder(history.genes)
        model, _ = Beliefs(encoder).about_objective(0, x, history)
    assert isinstance(model, HintedProcess)
    return model.hint_weights, x[:, encoder.hints_at(loss_name(0))]


def _fit(encoder: Encoder, x: Array, values: Array, noisiness: Array) -> GaussianProcess:
    targets, prior = FOR_RANKING.warp(values).targets, encoder.kernel_prior(FOR_RANKING.texture)
    kernel, _ = prior.fit(x, targets, noisiness, FOR_RANKING.steps)
    return GaussianProcess(kernel, x, targets, noisiness)


def _best_of(prior: Prior) -> Genes:
    """The better half of those that kept to our measured limits."""
    losses = prior.objectives[:, 0]
    rows = np.flatnonzero(~np.isnan(losses) & ~(prior.excesses > 0).any(1))
    return prior.genes[rows[losses[rows] <= np.median(losses[rows])] if len(rows) else rows]
