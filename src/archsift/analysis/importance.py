"""How much each choice matters, and which of its values are good."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archsift.analysis.comparisons import Trait, comparisons
from archsift.analysis.posterior import Posterior
from archsift.runners import Trial
from archsift.spaces import Array
from archsift.study.history import teachers
from archsift.study.snapshot import Snapshot

# The share of the draws that must agree for a statement.
_SURE = 0.95
# And for a choice to matter, where any two of its values may differ by chance.
_CLEAR = 0.98
# The factor by which a share must lead. The sample of the space moves each by less.
_MARGIN = 1.2
# Single choices are ranked only if they explain this share of what varying them changes.
_LEAST_EXPLAINED = 0.25
# A value that failed in this share of its trials is not recommended, whatever the others scored.
_TOO_MANY_FAILURES = 0.25
# Where trials were cut short, only the best remain. A value then needs so many to be known.
_FULL_TRAININGS = 2
_NOT_KNOWN = "Others may too: what a value scores is not known while its trials were cut short."


class Level(NamedTuple):
    """One value of a choice, or one range of its numbers."""

    label: str
    scores: list[float]
    """The measured results that have it."""
    failed: int
    unfinished: int
    past_a_limit: int
    """How many of the results break a limit."""
    predicted: float | None = None
    """The mean final score of the better configs, had they all this value. None if not known."""
    low: float | None = None
    high: float | None = None
    """With `low`, a 90% interval of that mean."""
    is_good: bool = False
    """Whether the choice matters, and no usable value is clearly better."""
    is_best: bool = False
    """Whether it is the only good one, and every other was tried."""

    @property
    def is_usable(self) -> bool:
        is_reliable = self.failed < _TOO_MANY_FAILURES * (self.failed + len(self.scores))
        return is_reliable and self.past_a_limit < len(self.scores)


class Effect(NamedTuple):
    name: str
    levels: list[Level]
    matters: bool = False
    """Whether some value is clearly better than another."""
    share: float | None = None
    """Of the variance that the choices explain one by one. They sum to 1."""
    low: float | None = None
    high: float | None = None
    """With `low`, a 90% interval of the share."""
    best_end: str | None = None
    """Where it matters and its first or last value leads: "bottom" or "top"."""


class Effects(NamedTuple):
    effects: list[Effect]
    """The strongest first."""
    verdict: str


def effects_of(snapshot: Snapshot, ranked: Sequence[Trial], model: Posterior | str) -> Effects:
    """In place of a model, there may be the reason why there is none."""
    trials = [trial for trial in teachers(snapshot) if trial.state != "waiting"]
    compared = list(comparisons(snapshot, trials, ranked))
    is_past = [bool(t.value is not None and snapshot.goal.shortfall(t)) for t in trials]
    counted = {t.name: _counted(t, trials, is_past) for c in compared for t in c.traits}

    def unknown(reason: str) -> Effects:
        return Effects(list(counted.values()), f"It cannot tell yet what matters: {reason}.")

    if isinstance(model, str):
        return unknown(model)
    if not model.has_pattern:
        return unknown("the results follow no clear pattern so far")
    if not compared:
        return Effects([], "The space has no choices to compare.")
    least_results = _FULL_TRAININGS * model.is_of_survivors
    variances: list[Array] = []
    effects, explained, changed = [], 0.0, 0.0
    for comparison in compared:
        if not len(comparison.variants):
            continue
        draws = model.draws(comparison.variants)
        for trait in comparison.traits:
            means = trait.weights @ draws
            effects.append(_judged(counted[trait.name], means, snapshot.goal.sign, least_results))
        variances.extend(comparison.variances(draws)[1:])
        whole, *parts = comparison.variances(draws.mean(1, keepdims=True))[:, 0]
        explained, changed = explained + sum(parts), changed + whole
    if explained < _LEAST_EXPLAINED * changed:
        return unknown("single choices explain little so far, and may act mostly in combination")
    if not any(effect.matters for effect in effects):
        return unknown("no value is clearly better than another so far")
    # A share would rest on the values that are not known.
    if model.is_of_survivors:
        by_name = counted | {effect.name: effect for effect in effects}
        effects = sorted(by_name.values(), key=lambda effect: not effect.matters)
        return Effects(effects, f"{_which_matter(effects)} {_NOT_KNOWN}")
    shares = np.array(variances) / np.maximum(np.sum(variances, 0), 1e-300)
    for row, share in enumerate(shares):
        mean, low, high = _summary(share)
        effects[row] = effects[row]._replace(share=mean, low=low * effects[row].matters, high=high)
    order = sorted(range(len(effects)), key=lambda r: (not effects[r].matters, -shares[r].mean()))
    effects, shares = [effects[row] for row in order], shares[order]
    uncompared = counted.keys() - {effect.name for effect in effects}
    rest = [effect for name, effect in counted.items() if name in uncompared]
    return Effects(effects + rest, _verdict(effects, shares))


def _summary(draws: Array) -> tuple[float, float, float]:
    """The mean, and a 90% interval."""
    low, high = np.quantile(draws, [0.05, 0.95]).tolist()
    mean = float(draws.mean())
    return mean, min(low, mean), max(high, mean)


def _counted(trait: Trait, trials: Sequence[Trial], is_past: list[bool]) -> Effect:
    scores: list[list[float]] = [[] for _ in trait.labels]
    counts: collections.Counter[tuple[int, str]] = collections.Counter()
    for trial, index, past in zip(trials, trait.of_trials.tolist(), is_past, strict=True):
        if trial.value is None:
            counts[index, "failed" if trial.state == "failed" else "unfinished"] += 1
        else:
            scores[index].append(trial.value)
            counts[index, "past"] += past
    levels = [
        Level(label, scores[i], counts[i, "failed"], counts[i, "unfinished"], counts[i, "past"])
        for i, label in enumerate(trait.labels)
    ]
    return Effect(trait.name, levels)


def _judged(effect: Effect, means: Array, sign: int, least_results: int) -> Effect:
    """`means` has each value's merit in each draw."""
    levels, compared = list(effect.levels), np.flatnonzero(~np.isnan(means[:, 0])).tolist()
    known = [index for index in compared if len(levels[index].scores) >= least_results]
    if not known:
        return effect
    chances = (means[:, None] > means).mean(2)  # that one value is better than another
    matters = bool(chances[np.ix_(known, known)].max() >= _CLEAR)
    usable = [index for index in known if levels[index].is_usable and matters]
    good = [index for index in usable if chances[usable, index].max() < _SURE]
    # What was never tried may be better than the model can know.
    are_all_tried = known == compared and all(
        level.scores or level.failed or level.unfinished for level in levels
    )
    for index in known:
        predicted, low, high = _summary(sign * means[index])
        is_good, is_best = index in good, good == [index] and are_all_tried
        levels[index] = levels[index]._replace(
            predicted=predicted, low=low, high=high, is_good=is_good, is_best=is_best
        )
    ends = {compared[0]: "bottom", compared[-1]: "top"}
    leader = max(good, key=lambda index: means[index].mean(), default=-1)
    return Effect(effect.name, levels, matters, best_end=ends.get(leader))


def _verdict(effects: list[Effect], shares: Array) -> str:
    is_rival = (shares[0] > _MARGIN * shares).mean(1) < _SURE
    names = [effect.name for effect, rival in zip(effects, is_rival, strict=True) if rival]
    if len(names) == 1:
        return f"{names[0]} matters most."
    return f"{_which_matter(effects)} It cannot tell yet which choice matters most."


def _which_matter(effects: list[Effect]) -> str:
    names = [effect.name for effect in effects if effect.matters]
    listed = ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
    return f"{listed} {'matters' if len(names) == 1 else 'matter'}."
