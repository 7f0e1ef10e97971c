"""A space's features on one scale, learned from unlabelled architectures."""

import copy
import weakref
from collections.abc import Callable, Sequence

import numpy as np

from archsift.errors import InputError
from archsift.spaces import Array, Genes, Space
from archsift.spaces.base import OF_A_CHOICE
from archsift.surrogates.kernel import RUGGED, KernelPrior, Texture
from archsift.surrogates.signals import Signal

Facts = dict[str, Array]
FactsOf = Callable[[Genes], Facts]

MAX_FEATURES = 10_000
# The sample that sets each feature's scale. More finds rarer features, and starts more slowly.
_UNLABELLED = 3000
# Bounds the memory that scaling takes, where a study has many results outside its space.
_MOST_OUTSIDE = 2 * _UNLABELLED
# In deviations. A freak of structure says little, but one option chosen everywhere says much.
_CLIP, _CLIP_OF_CHOICES = 4.0, 8.0
# Architectures are encoded so many at a time, which bounds the memory.
CHUNK = 4096


class Encoder:
    """Standardizes and clips features, and drops those that are constant or repeated.

    Args:
        space: Gives the features, and the architectures that set their scale.
        facts: Gives the facts of canonical genes. By default the space does.
        estimates: Stands in for `facts` on long lists, where those are slow.
    """

    def __init__(
        self, space: Space, facts: FactsOf | None = None, estimates: FactsOf | None = None
    ) -> None:
        # A proxy, or the cache of encoders would keep every space alive.
        self.space: Space = weakref.proxy(space)
        self._facts = facts or self._own_facts
        self._estimates, self.has_estimates = estimates or self._facts, estimates is not None
        if (count := _feature_count(space)) > MAX_FEATURES:
            raise InputError(
                f"This space has {count:,} features, and a predictor takes {MAX_FEATURES:,}. "
                "Make it smaller, or use the strategy 'evolution', which needs none."
            )
        self.unlabelled_genes = space.distinct(space.sample(_UNLABELLED, np.random.default_rng(0)))
        genes = space.canonical(self.unlabelled_genes)
        # Sizes and costs span orders of magnitude, so they count by their logarithm.
        self._floors = {
            name: values.min() / 10
            for name, values in self._estimates(genes).items()
            if values.min() > 0
        }
        scaled_on = _with_outside(genes, space.canonical(space.outside))
        features = self._features(scaled_on, self._estimates)
        raw = np.concatenate(list(features.values()), dtype=float)
        groups = np.repeat(list(features), [len(block) for block in features.values()])
        centre, deviation = raw.mean(1, keepdims=True), raw.std(1, keepdims=True)
        self._kept = _informative(raw, centre, deviation)
        self.groups: Array = groups[self._kept]
        is_of_a_choice = np.strings.find(self.groups, OF_A_CHOICE)[:, None] >= 0
        # The options of a choice share one scale. Else those that happened to be rare in the
        # sample would look the most novel, and every search would try them first.
        centre, deviation = (
            np.where(
                is_of_a_choice, _group_means(values[self._kept], self.groups), values[self._kept]
            )
            for values in (centre, deviation)
        )
        self._centre = centre.astype(np.float32)
        self._scale = (1 / np.maximum(deviation, 1e-30)).astype(np.float32)
        self._clip = np.where(is_of_a_choice, _CLIP_OF_CHOICES, _CLIP).astype(np.float32)
        self._kernel_priors: dict[Texture, KernelPrior] = {}
        self.signals: tuple[Signal, ...] = ()
        self.unlabelled = self.of_canonical(genes)

    def __call__(self, genes: Genes) -> Array:
        """Shape (n, features and then signals)."""
        genes = self.space.canonical(genes)
        features = self._encode(genes, self._facts)
        return _joined(features, [signal(genes, features) for signal in self.signals])

    def kernel_prior(self, texture: Texture = RUGGED) -> KernelPrior:
        if texture not in self._kernel_priors:
            self._kernel_priors[texture] = KernelPrior(self.groups, texture)
        return self._kernel_priors[texture]

    def with_signals(self, signals: Sequence[Signal]) -> Encoder:
        """A copy whose rows end in these signals, after any that it has."""
        if not signals:
            return self
        genes = self.space.canonical(self.unlabelled_genes)
        features = self.unlabelled[:, : len(self.groups)]
        encoder = copy.copy(self)
        encoder.signals = (*self.signals, *signals)
        encoder.unlabelled = _joined(
            self.unlabelled, [s.estimate(genes, features) for s in signals]
        )
        return encoder

    def signal_columns(self, target: str) -> Array:
        """Those of a target's signals, but for any that is constant or never known."""
        counts = [s.target == target and varies for s in self.signals for varies in s.varies]
        return len(self.groups) + np.flatnonzero(counts)

    @property
    def has_slow_signals(self) -> bool:
        return any(signal.is_slow for signal in self.signals)

    def rough(self, genes: Genes) -> Array:
        """For long lists: slow facts and signals are estimated."""
        return self.of_canonical(self.space.canonical(genes))

    def of_canonical(self, genes: Genes) -> Array:
        """Like `rough`, for genes that are canonical already."""
        features = self._encode(genes, self._estimates)
        return _joined(features, [signal.estimate(genes, features) for signal in self.signals])

    def _own_facts(self, genes: Genes) -> Facts:
        return self.space.facts(genes)

    def _encode(self, genes: Genes, facts_of: FactsOf) -> Array:
        encoded = np.empty((len(self._kept), len(genes)), np.float32)
        for start in range(0, len(genes), CHUNK):
            blocks = list(self._features(genes[start : start + CHUNK], facts_of).values())
            raw = np.concatenate(blocks, dtype=np.float32)[self._kept]
            raw -= self._centre
            raw *= self._scale
            np.clip(raw, -self._clip, self._clip, out=encoded[:, start : start + CHUNK])
        return encoded.T

    def _features(self, genes: Genes, facts_of: FactsOf) -> dict[str, Array]:
        # An architecture outside the space has no facts, so it borrows those of a similar one.
        facts = [
            np.log(np.maximum(values, self._floors[name])) if name in self._floors else values
            for name, values in facts_of(self.space.nearest(genes)).items()
        ]
        return ({"facts": np.array(facts)} if facts else {}) | self.space.features(genes)


def can_encode(space: Space) -> bool:
    return _feature_count(space) <= MAX_FEATURES


def _joined(features: Array, signals: list[Array]) -> Array:
    return np.hstack([features, *signals]) if signals else features


def _feature_count(space: Space) -> int:
    one = space.canonical(space.sample(1, np.random.default_rng(0)))
    return sum(map(len, space.features(one).values()))


def _informative(raw: Array, centre: Array, deviation: Array) -> Array:
    """The rows of `raw` that vary, and are no linear function of an earlier one. At least one."""
    varying = np.flatnonzero(deviation > 1e-6 * np.abs(centre))
    standardized = (raw[varying] - centre[varying]) / deviation[varying]
    # Two random projections tell equal rows, far sooner than comparing all pairs would.
    projections = np.random.default_rng(0).normal(size=(raw.shape[1], 2))
    fingerprints = np.abs(standardized @ projections).round(3)
    first = np.unique(fingerprints, axis=0, return_index=True)[1]
    return varying[np.sort(first)] if len(varying) else np.zeros(1, int)


def _group_means(column: Array, groups: Array) -> Array:
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return (np.bincount(group_of, column[:, 0]) / sizes)[group_of, None]


def _with_outside(inside: Genes, outside: Genes) -> Genes:
    """As many rows from outside the space as from inside it.

    Then the features that tell the two apart are kept, and values outside are not clipped.
    """
    if not len(outside):
        return inside
    count = min(max(len(inside), len(outside)), _MOST_OUTSIDE)
    return np.concatenate(
        [values[np.arange(count) * len(values) // count] for values in (inside, outside)]
    )
