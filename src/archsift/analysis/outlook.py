"""What the model expects of the architectures that have not been tried."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archsift.analysis.posterior import Posterior
from archsift.runners import Trial
from archsift.search.base import History, is_new
from archsift.search.beliefs import Beliefs
from archsift.spaces import Array, Genes, Space
from archsift.study.snapshot import Snapshot
from archsift.surrogates import encoder_for

# The candidates are so many random draws, and twice as many neighbours of the leaders.
_SAMPLED, _LEADERS = 500, 8
# As many candidates count as the search has tried, up to this. The work is cubic in them.
_MOST_HOPEFUL = 200
# The share of the best candidate's lead that a search comes to have. Noise hides which that is.
_FOUND = 0.5


class Outlook(NamedTuple):
    gain: float
    """What doubling the budget should add to the score, at some point of the front."""
    hopeful: Genes
    """The candidates that this rests on."""


def outlook_of(
    snapshot: Snapshot, history: History, model: Posterior, front: Sequence[Trial]
) -> Outlook:
    """`front` is the trials to beat: with one objective, the winner alone."""
    space, held = snapshot.goal.allowed, snapshot.genes[[trial.number for trial in front]]
    pool = _candidates(space, history, held)
    if not len(pool):
        return Outlook(0, pool)
    # A candidate has to pass each point of the front that is no worse in the other objectives.
    is_rival = np.ones((len(pool), len(held)), bool)
    for objective in range(1, history.objectives.shape[1]):
        other = Posterior(snapshot, history, objective)
        is_rival &= other.quantile(held) >= other.quantile(pool)[:, None] - other.noise

    def leads(merits: Array, of_held: Array, is_rival: Array) -> Array:
        """One that has no rival extends the front, which counts as passing all that was tried."""
        floor = np.full(merits.shape[1], -np.nanmax(history.losses))
        return merits - np.array([np.vstack([floor, of_held[row]]).max(0) for row in is_rival])

    hopes = leads(model.quantile(pool, 1)[:, None], model.quantile(held)[:, None], is_rival)
    rows = np.argsort(-hopes[:, 0])[: min(len(history.genes), _MOST_HOPEFUL)]
    draws = model.draws(np.concatenate([pool[rows], held]), levels_off=True)
    gains = leads(draws[: len(rows)], draws[len(rows) :], is_rival[rows]).max(0)
    return Outlook(_FOUND * max(float(np.median(gains)), 0), pool[rows])


def _candidates(space: Space, history: History, held: Genes) -> Genes:
    """New architectures that are expected to meet the limits, and not to fail."""
    rng = np.random.default_rng(0)
    best = np.argsort(np.where(history.eligible, history.losses, np.inf))[:_LEADERS]
    leaders = np.concatenate([held, history.genes[best]])
    leaders = leaders[space.is_valid(leaders)]
    pool = space.sample(_SAMPLED, rng)
    if len(leaders):
        near = space.mutate(leaders[rng.integers(len(leaders), size=_SAMPLED)], rng)
        pool = np.concatenate([pool, near, space.mutate(near, rng)])
    pool = space.distinct(pool)
    pool = pool[is_new(space, pool, history.taken)]
    beliefs = Beliefs(encoder := encoder_for(space))
    failures = np.where(history.failed, 1.0, np.where(history.complete, -1.0, np.nan))
    for risk in (*np.arcsinh(history.excesses.T), failures):
        if (risk > 0).any() and len(pool):
            belief = beliefs.about("risk", encoder(history.genes), risk)
            pool = pool[belief.predict(encoder.rough(pool), float)[0] <= 0]
    return pool
