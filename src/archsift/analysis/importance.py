"""How much each choice matters, with the uncertainty that the results leave.

Whole functions are drawn from a surrogate of the results, over a sample of the space. Whichever
predictor the search had, this is the Gaussian process, since others give no such draws. Each is
split into main effects, as in an analysis of variance. What most of the draws agree on is stated,
and the rest is left open.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from archsift.formatting import number
from archsift.runners import Trial
from archsift.search.beliefs import Beliefs
from archsift.spaces import Array, Genes
from archsift.spaces.choices.values import write_value
from archsift.spaces.flat import traits
from archsift.study.history import teachers
from archsift.study.scheduling.observations import best_known_history
from archsift.study.snapshot import Snapshot
from archsift.surrogates import encoder_for
from archsift.surrogates.encoding import can_encode
from archsift.surrogates.gp import GaussianSurrogate
from archsift.surrogates.recipes import FOR_RANKING
from archsift.surrogates.threads import one_thread
from archsift.surrogates.warping import HUGE

ENOUGH_RESULTS = 10
# The work is cubic in the sample, and its error falls only with the square root.
_SAMPLED, _DRAWS = 1500, 200
# More numbers than this are put in so many ranges.
_MOST_NUMBERS, _RANGES = 12, 8
# A value with fewer sampled architectures gets no prediction.
_LEAST_SAMPLED = 10
# The share of the draws that must agree for a statement.
_SURE = 0.95
# The draws share the tuned settings, and are spread by this factor for the doubt about those.
# Less states more, and is wrong more often.
_DOUBT = 1.5
# The log of the odds by which the model must explain the results better than pure noise does.
_LEAST_EVIDENCE = 3
# Single choices are ranked only if together they explain this share of the likeliest function.
_LEAST_EXPLAINED = 0.25
# A value that failed in this share of its trials is not recommended, whatever the others scored.
_TOO_MANY_FAILURES = 0.25
_INACTIVE = object()


class Level(NamedTuple):
    """One value of a choice, or one range of its numbers."""

    label: str
    scores: list[float]
    """The measured results that have it."""
    failed: int
    unfinished: int
    predicted: float | None = None
    """The mean score over the space's architectures that have it."""
    low: float | None = None
    high: float | None = None
    """With `low`, a 90% interval of that mean."""
    is_best: bool = False
    """Whether it is clearly better than each other value, and seldom failed."""


class Effect(NamedTuple):
    name: str
    levels: list[Level]
    share: float | None = None
    """Of the variance over the space that the choices explain one by one. They sum to 1."""
    low: float | None = None
    high: float | None = None
    """With `low`, a 90% interval of the share."""


class Effects(NamedTuple):
    effects: list[Effect]
    """The strongest first."""
    verdict: str


class _Factor(NamedTuple):
    """A choice, with the index of each sampled architecture's and each trial's level."""

    name: str
    labels: list[str]
    of_sample: Array
    of_trials: Array
    is_active: Array
    """For each level, whether the choice exists in it."""


class _Draws(NamedTuple):
    """Functions that may be the true one. Both have the shape (sample, draws)."""

    targets: Array
    """On the model's scale, which a few collapsed runs do not rule."""
    scores: Array


def effects_of(snapshot: Snapshot) -> Effects:
    trials = [trial for trial in teachers(snapshot) if trial.state != "waiting"]
    sample = snapshot.goal.allowed.sample(_SAMPLED, np.random.default_rng(0))
    factors = _factors(snapshot, sample, trials)
    counted = [Effect(factor.name, _counted_levels(factor, trials)) for factor in factors]
    if isinstance(draws := _draws(snapshot, sample), str):
        return Effects(counted, f"It cannot tell yet what matters: {draws}.")
    if not factors:
        return Effects([], "The space has no choices to compare.")

    # Each draw also weighs the sample anew, so that the sample's own luck counts as uncertainty.
    weights = np.random.default_rng(0).exponential(size=draws.scores.shape)
    likeliest = draws.targets.mean(1, keepdims=True)
    if _shares(factors, likeliest, np.ones_like(likeliest)).sum() < _LEAST_EXPLAINED:
        reason = "single choices explain little so far, and may act mostly in combination"
        return Effects(counted, f"It cannot tell yet what matters: {reason}.")
    # Draws are vaguer about combinations than about single choices, so those are left out.
    shares, effects = _shares(factors, draws.targets, weights), []
    shares /= np.maximum(shares.sum(0), 1e-300)
    for effect, factor, share in zip(counted, factors, shares, strict=True):
        means = _level_means(factor, draws.scores, weights)
        levels = _predicted_levels(effect, factor, means, snapshot.goal.sign)
        effects.append(Effect(effect.name, levels, *_summary(share)))
    order = np.argsort(-shares.mean(1), kind="stable")
    return Effects([effects[row] for row in order], _verdict(factors, shares, order))


def _draws(snapshot: Snapshot, sample: Genes) -> _Draws | str:
    """Or else why the results allow none."""
    if not can_encode(snapshot.goal.cover):
        return "the space is too large for a predictor"
    if snapshot.trained and not snapshot.in_state("complete"):
        return "no training has run to its end"
    history = best_known_history(snapshot)
    known = history.complete
    if (count := int(known.sum())) < ENOUGH_RESULTS:
        return f"that takes {ENOUGH_RESULTS} results, and there are {count}"
    if not np.ptp(history.losses[known]):
        return "all results are the same"
    results = dataclasses.replace(
        history,
        genes=history.genes[known],
        objectives=history.objectives[known],
        noisiness=None if history.noisiness is None else history.noisiness[known],
        settled_losses=None,
    )
    encoder = encoder_for(snapshot.goal.allowed)
    with one_thread():
        x = encoder(results.genes)
        beliefs = Beliefs(encoder, GaussianSurrogate)
        surrogate, warp = beliefs.about_objective(0, x, results, FOR_RANKING)
        assert isinstance(surrogate, GaussianSurrogate)
        if surrogate.log_evidence() < _LEAST_EVIDENCE:
            return "the results may differ by noise alone"
        targets = surrogate.draws(encoder.rough(sample), _DRAWS, np.random.default_rng(0))
    mean = targets.mean(1, keepdims=True)
    targets = mean + _DOUBT * (targets - mean)
    # A search soon leaves poor regions, so most of the space may lie below its worst result.
    least = warp.targets.min()
    slope = np.ptp(results.losses.clip(-HUGE, HUGE)) / np.ptp(warp.targets)
    merits = warp.to_scores(np.maximum(targets, least).ravel()).reshape(targets.shape)
    merits += slope * np.minimum(targets - least, 0)
    return _Draws(targets, snapshot.goal.sign * merits)


def _factors(snapshot: Snapshot, sample: Genes, trials: Sequence[Trial]) -> list[_Factor]:
    tried = snapshot.genes[[trial.number for trial in trials]]
    rows = traits(snapshot.goal.cover, np.concatenate([sample, tried]))
    factors = []
    for name in dict.fromkeys(name for row in rows for name in row):
        labels, indices = _levels([row.get(name, _INACTIVE) for row in rows], len(sample))
        is_active = np.zeros(len(labels), bool)
        is_active[indices[[name in row for row in rows]]] = True
        if is_active.sum() > 1:
            of_sample, of_trials = np.split(indices, [len(sample)])
            factors.append(_Factor(name, labels, of_sample, of_trials, is_active))
    return factors


def _levels(values: list[Any], sampled: int) -> tuple[list[str], Array]:
    """The labels in order, and each value's index in them. The first `sampled` set the ranges."""
    numbers = np.array([v if type(v) in (int, float) else np.nan for v in values], float)
    is_number = ~np.isnan(numbers)
    distinct, indices = np.unique(numbers[is_number], return_inverse=True)
    labels = [number(value, 5) for value in distinct.tolist()]
    if len(distinct) > _MOST_NUMBERS:
        typical = numbers[:sampled][is_number[:sampled]] if is_number[:sampled].any() else distinct
        starts = np.quantile(typical, np.arange(1, _RANGES) / _RANGES, method="nearest")
        _, ranges = np.unique(np.searchsorted(starts, distinct, "right"), return_inverse=True)
        members = np.split(distinct, np.flatnonzero(np.diff(ranges)) + 1)
        labels, indices = [_range_label(group[0], group[-1]) for group in members], ranges[indices]
    others = [_label(values[row]) for row in np.flatnonzero(~is_number).tolist()]
    places = {label: place for place, label in enumerate(sorted(set(others)), len(labels))}
    all_indices = np.empty(len(values), int)
    all_indices[is_number], all_indices[~is_number] = indices, [places[label] for label in others]
    return [*labels, *places], all_indices


def _range_label(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys(number(end, 3) for end in (low, high)))


def _label(value: Any) -> str:
    if value is _INACTIVE:
        return "inactive"
    return value if isinstance(value, str) else write_value(value)


def _counted_levels(factor: _Factor, trials: Sequence[Trial]) -> list[Level]:
    scores: list[list[float]] = [[] for _ in factor.labels]
    failed, unfinished = [0] * len(scores), [0] * len(scores)
    for trial, index in zip(trials, factor.of_trials.tolist(), strict=True):
        if trial.value is not None:
            scores[index].append(trial.value)
        elif trial.state == "failed":
            failed[index] += 1
        else:
            unfinished[index] += 1
    return [
        Level(*fields) for fields in zip(factor.labels, scores, failed, unfinished, strict=True)
    ]


def _level_means(factor: _Factor, draws: Array, weights: Array) -> Array:
    """Shape (levels, draws). It is 0 for a level that was not sampled."""
    places = factor.of_sample, np.arange(len(draws))
    has_level = scipy.sparse.csr_array(
        (np.ones(len(draws)), places), shape=(len(factor.labels), len(draws))
    )
    return has_level @ (weights * draws) / np.maximum(has_level @ weights, 1e-300)


def _shares(factors: list[_Factor], draws: Array, weights: Array) -> Array:
    """Shape (factors, draws): the share of each draw's variance that each main effect has."""
    centres = np.average(draws, 0, weights)
    variances = np.maximum(np.average((draws - centres) ** 2, 0, weights), 1e-300)
    shares, main_effects = [], []
    for factor in factors:
        # That a choice exists at all is the effect of the choices in its condition.
        is_active = factor.is_active[factor.of_sample, None]
        active_centres = np.average(draws, 0, weights * is_active + 1e-300)
        means = _level_means(factor, draws, weights)[factor.of_sample]
        deviations = (means - active_centres) * is_active
        explained = np.average(deviations**2, 0, weights) / variances
        # Any split into many levels explains something of a sample, and more once it is reweighed.
        chance = min(2 * (len(np.unique(factor.of_sample)) - 1) / len(draws), 0.9)
        shares.append(np.maximum(explained - chance, 0) / (1 - chance))
        main_effects.append(deviations.mean(1))
    # Traits that say the same, such as a length and a count of blocks, split their share.
    units = np.array(main_effects)
    units /= np.maximum(np.linalg.norm(units, axis=1, keepdims=True), 1e-300)
    overlaps = np.maximum((units @ units.T) ** 2 - 4 / len(draws), 0)
    return np.array(shares) / np.maximum(overlaps.sum(1, keepdims=True), 1)


def _predicted_levels(effect: Effect, factor: _Factor, means: Array, sign: int) -> list[Level]:
    is_sampled = np.bincount(factor.of_sample, minlength=len(means)) >= _LEAST_SAMPLED
    merits = np.where((is_sampled & factor.is_active)[:, None], sign * means, -np.inf)
    wins = np.bincount(merits.argmax(0), minlength=len(means)) / _DRAWS
    # What was never tried may be better than the model can know.
    are_all_tried = all(level.scores or level.failed or level.unfinished for level in effect.levels)
    levels, has_rivals = list(effect.levels), (is_sampled & factor.is_active).sum() > 1
    for index in np.flatnonzero(is_sampled).tolist():
        level = levels[index]
        is_reliable = level.failed < _TOO_MANY_FAILURES * (level.failed + len(level.scores))
        is_best = wins[index] >= _SURE and is_reliable and are_all_tried and has_rivals
        predicted, low, high = _summary(means[index])
        levels[index] = level._replace(
            predicted=predicted, low=low, high=high, is_best=bool(is_best)
        )
    return levels


def _summary(draws: Array) -> tuple[float, float, float]:
    low, high = np.quantile(draws, [0.05, 0.95]).tolist()
    mean = float(draws.mean())
    return mean, min(low, mean), max(high, mean)


def _verdict(factors: list[_Factor], shares: Array, order: Array) -> str:
    first, *others = order.tolist()
    rivals = [row for row in others if np.mean(shares[first] > shares[row]) < _SURE]
    if not rivals:
        return f"{factors[first].name} matters most."
    names = [factors[row].name for row in (first, *rivals)]
    listed = ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
    return f"It cannot tell yet which of these matters most: {listed}."
