"""The configs on which a choice's values are compared: the same ones, but for that choice."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from archsift.formatting import number
from archsift.runners import Trial
from archsift.spaces import Array, Genes
from archsift.spaces.choices.values import write_value
from archsift.spaces.flat import trait_sources, traits_from, with_absent_from
from archsift.study.snapshot import Snapshot

# The sample of the space that gives the values.
_SAMPLED = 500
# A choice is varied in up to so many configs, and in fewer where that would make more variants
# than the second number. The work is cubic in those.
_MOST_BASES, _MOST_VARIANTS = 16, 600
# More numbers than this are put in so many ranges.
_MOST_NUMBERS, _RANGES = 12, 8
_INACTIVE = object()


class Trait(NamedTuple):
    """A choice, or a count, total or mean over a repeat or a cell."""

    name: str
    labels: list[str]
    of_trials: Array
    """The index of each trial's label."""
    of_variants: Array
    weights: Array
    """(labels, variants). It turns the variants' scores into each value's mean on equal terms."""


class Comparison(NamedTuple):
    """Good configs, each with other values for one choice, length, cell or chain."""

    variants: Genes
    bases: Array
    """For each variant, the index of the config that it was made from."""
    traits: list[Trait]

    def within_bases(self, values: Array) -> Array:
        """Each row, less the mean of the rows that were made from the same config."""
        is_sibling = self.bases[:, None] == self.bases
        return values - is_sibling @ values / is_sibling.sum(1, keepdims=True)

    def variances(self, scores: Array) -> Array:
        """For each column: the variance between a config's variants, and then each trait's part."""
        fitted = (np.nan_to_num(t.weights @ scores)[t.of_variants] for t in self.traits)
        whole, *parts = (np.square(self.within_bases(own)).mean(0) for own in (scores, *fitted))
        # Traits that say the same, such as the counts of two operations, split their part.
        overlap = np.maximum(np.sum(parts, 0) / np.maximum(whole, 1e-300), 1)
        return np.vstack([whole, parts / overlap])


def comparisons(
    snapshot: Snapshot, trials: Sequence[Trial], ranked: Sequence[Trial]
) -> Iterator[Comparison]:
    """On the better half of the `ranked` results, where the model knows the most."""
    space, rng = snapshot.goal.allowed, np.random.default_rng(0)
    sample, tried = space.sample(_SAMPLED, rng), snapshot.genes[[t.number for t in trials]]
    good = snapshot.genes[[t.number for t in ranked[: min((len(ranked) + 1) // 2, _MOST_BASES)]]]
    good = with_absent_from(space, good, sample[: len(good)])
    for source, columns in trait_sources(space).items():
        rows = traits_from(snapshot.goal.cover, source, np.concatenate([sample, tried]))
        offered = _columns(rows[:_SAMPLED])
        givers = [members for values in offered.values() for members in _by_level(values)]
        count = min(len(good), max(_MOST_VARIANTS // max(len(givers), 1), 1))
        # Each value is given to each config. The numbers of a range are spread evenly over them.
        places = (rng.permutation(count) + 0.5) / max(count, 1)
        given = np.array([members[(places * len(members)).astype(int)] for members in givers], int)
        bases = np.tile(np.arange(count), len(givers))
        variants = good[bases]
        variants[:, columns] = sample[given.ravel()][:, columns]
        more = traits_from(snapshot.goal.cover, source, variants)
        kept = np.flatnonzero(space.is_valid(variants) & np.array(list(map(bool, more)), bool))
        comparison = Comparison(variants[kept], bases[kept], [])
        for name, values in _columns(rows + [more[row] for row in kept]).items():
            labels, indices = _levels(values)
            _, of_trials, of_variants = np.split(indices, [_SAMPLED, len(rows)])
            # With a fixed length, a mean says what the total does.
            is_known = any(np.array_equal(of_trials, t.of_trials) for t in comparison.traits)
            if len(labels) - (_INACTIVE in values) > 1 and not (is_known and name.endswith("mean")):
                weights = _weights(comparison, np.eye(len(labels))[of_variants])
                comparison.traits.append(Trait(name, labels, of_trials, of_variants, weights))
        if comparison.traits:
            yield comparison


def _weights(comparison: Comparison, has_level: Array) -> Array:
    """Least squares, with a term for each config and each value. NaN for a value not compared.

    Where every config can take every value, that is the plain mean over the configs.
    """
    contrasts = comparison.within_bases(has_level)
    weights = np.full(has_level.T.shape, np.nan)
    if (is_compared := contrasts.any(0)).any():
        effects = np.linalg.pinv(contrasts, rtol=1e-8)
        weights[is_compared] = (effects - has_level.mean(0) @ effects)[is_compared]
    return weights + 1 / max(len(has_level), 1)


def _columns(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    names = dict.fromkeys(name for row in rows for name in row)
    # A value that a repeat never took in some rows has no count there.
    return {name: [row.get(name, 0 if row else _INACTIVE) for row in rows] for name in names}


def _by_level(values: list[Any]) -> list[Array]:
    """The rows that have each value or range, in rising order."""
    order = np.argsort(_numbers(values), kind="stable")
    order = order[[values[row] is not _INACTIVE for row in order]]
    indices = _levels(values)[1][order]
    return [order[indices == index] for index in np.unique(indices)]


def _numbers(values: list[Any]) -> Array:
    return np.array([v if type(v) in (int, float) else np.nan for v in values], float)


def _levels(values: list[Any]) -> tuple[list[str], Array]:
    """The labels in order, and each value's index in them. The sample sets the ranges."""
    numbers = _numbers(values)
    is_number = ~np.isnan(numbers)
    distinct, indices = np.unique(numbers[is_number], return_inverse=True)
    labels = [number(value, 5) for value in distinct.tolist()]
    if len(distinct) > _MOST_NUMBERS:
        sampled = numbers[:_SAMPLED][is_number[:_SAMPLED]]
        typical = sampled if len(sampled) else distinct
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
