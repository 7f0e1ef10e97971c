"""Whether a result meets the measured limits in truth, where a measurement such as a time varies.

Everything here is a share of the limit, and 0 or less meets it.
"""

import functools
from collections.abc import Sequence

import numpy as np

from archsift.runners import Trial
from archsift.search.beliefs import Beliefs
from archsift.spaces import Array
from archsift.study.snapshot import Snapshot
from archsift.surrogates import encoder_for
from archsift.surrogates.encoding import can_encode

# In standard errors. The leaders are the luckiest of many, so the usual 1.6 is too few.
_SURE = 2.3
# Until a repeat shows how much a measurement varies, it is taken to be this much.
_ASSUMED_NOISE = 0.1
# A result that would need more runs than this to be sure of lies too near its limit.
_MOST_RUNS = 4


class Margins:
    """`runs` has the complete runs of each architecture.

    Attributes:
        is_known: Whether a result was measured again, which shows how much the measurements vary.
    """

    def __init__(self, snapshot: Snapshot, runs: Sequence[Sequence[Trial]]) -> None:
        self._snapshot, self._runs = snapshot, [run for group in runs for run in group]
        repeated = [snapshot.goal.excesses(group) for group in runs if len(group) > 1]
        # A time varies by a share of itself, so one that is far past the limit varies more.
        shares = [group / np.maximum(1 + group.mean(0), 1) for group in repeated]
        shares = [group for group in shares if np.isfinite(group).all()]
        squares = sum((((group - group[0]).var(0) * len(group)) for group in shares), np.zeros(1))
        repeats = sum(len(group) - 1 for group in shares)
        self.is_known = repeats > 0 and any(run.origin == "remeasuring" for run in self._runs)
        # A few repeats may agree by chance, unless they agree to the last digit.
        pooled = np.sqrt((squares + _ASSUMED_NOISE**2) / (repeats + 1))
        self._noise: Array = np.where(squares > 0, pooled, 0 if repeats else _ASSUMED_NOISE)

    @property
    def room(self) -> Array:
        """How far within each limit a search must aim, so that its results can be settled."""
        return self.is_known * _SURE * self._noise / np.sqrt(_MOST_RUNS)

    def are_sure(self, means: Sequence[Trial], further_runs: int = 0) -> Array:
        """Which are clear of every limit, or would be if so many more runs went as expected."""
        measured = self._snapshot.goal.excesses(means)
        runs = np.array([[mean.runs] for mean in means]).reshape(-1, 1)
        later = np.maximum(np.minimum(runs + further_runs, _MOST_RUNS), runs)
        if not self.is_known or not self._noise.any() or not can_encode(self._snapshot.goal.cover):
            return (measured + _SURE * self._noise / np.sqrt(later) <= 0).all(1)
        # Similar architectures tell whether a measurement was lucky, as far as they agree.
        rows = [mean.number for mean in means]
        expected, doubt, scatter = (part[rows] for part in self._by_neighbours)
        noise = self._noise**2
        particular = np.maximum(scatter - noise, 0) + 1e-12
        weight = particular / (particular + noise / runs)
        estimate = expected + weight * (measured - expected)
        variance = doubt * (1 - weight) ** 2 + weight * noise / runs
        variance = variance * noise / (noise + variance * (later - runs) + 1e-300)
        return (estimate + _SURE * np.sqrt(variance) <= 0).all(1)

    @functools.cached_property
    def _by_neighbours(self) -> Array:
        """For each trial and limit: a smooth fit, its variance, and that of the runs around it."""
        encoder = encoder_for(self._snapshot.goal.cover)
        x, rows = encoder(self._snapshot.genes), [run.number for run in self._runs]
        fits = []
        for excess in np.arcsinh(self._snapshot.goal.excesses(self._runs)).T:
            belief = Beliefs(encoder).about("limit", x[rows], excess)
            mean, deviation = belief.predict(x, float)
            scatter = np.full(len(x), belief.noise)
            fits.append([np.sinh(mean), deviation**2 - scatter, scatter])
        return np.transpose(fits, (1, 2, 0))
