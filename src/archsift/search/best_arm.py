"""Which of a few noisy leaders is truly the best, and which of them to train again.

This is Bayesian ranking and selection. Scores are losses: lower is better.

A leader was picked for its first run, so that run is likely to have been lucky. The model
therefore takes the first runs as given, and explains only the repeats:

    true loss ~ Normal(centre + reliability * (first run - centre) + luck, reliability * noise²)
    repeat    ~ Normal(true loss, noise²)

That is regression to the mean. The reliability is the share of the variance between runs that is
due to the architectures, and the luck is what the leaders' first runs have in common. Each
architecture has a noise of its own, scaled inverse chi-squared around a typical one, so its true
loss has a Student's t posterior, and one diverged run does not blur all the others. The typical
noise, the reliability and the luck are averaged over on a grid.
"""

from collections.abc import Sequence

import numpy as np
import scipy

from archsift.spaces import Array

Runs = Sequence[Sequence[float]]
"""The losses of each architecture, in the order in which they were measured."""

# More would reach down to architectures that a common mean no longer describes.
_FIELD_SIZE = 10
# The degrees of freedom of an architecture's own noise. With 4, most lie within a factor of 2.
_NOISE_DEGREES = 4
# The typical noise, as a multiple of a rough estimate. The prior is flat in its logarithm.
_NOISES = np.geomspace(0.1, 10, 15)
# All are alike beforehand. At 1, the architectures differ by far more than the noise.
_RELIABILITIES = np.linspace(0.1, 1, 10)
# How many standard deviations the leaders' first runs lie ahead of the architectures like them.
# The best 10 of 25 normal runs are about 1 ahead, and those of 200 about 2.
_HEAD_STARTS = np.linspace(1, 2, 3)
# A chance from this many draws has a standard error of at most 0.008.
_DRAWS = 4000
# In rough noises. It keeps the square of a diverged loss finite.
_FARTHEST = 1e50


def field(runs: Runs) -> list[int]:
    """Of ranked architectures, the places of the leaders now and of those by their first runs.

    Those whose repeats were poor stay in, or else the noise and the luck would seem too small.
    """
    by_first_run = sorted(range(len(runs)), key=lambda place: runs[place][0])
    return sorted({*range(len(runs))[:_FIELD_SIZE], *by_first_run[:_FIELD_SIZE]})


class Contest:
    """The posterior of the contenders' true losses.

    Args:
        runs: At least one loss for each contender, with the present winner first.
    """

    def __init__(self, runs: Runs) -> None:
        self._counts = np.array([len(losses) for losses in runs])
        self._is_exact = self._counts.max() > 1 and all(
            min(losses) == max(losses) for losses in runs
        )
        """Whether there are repeats, and each gave the very same loss."""
        self._firsts = np.array([losses[0] for losses in runs], float)
        self._centre, self._unit = float(np.median(self._firsts)), _rough_noise(runs)
        scaled = [self._scaled(losses) for losses in runs]
        firsts, repeats = self._scaled(self._firsts), self._counts - 1
        repeat_means = np.array([losses[1:].sum() for losses in scaled]) / np.maximum(repeats, 1)
        scatter = [
            np.square(losses[1:] - mean).sum()
            for losses, mean in zip(scaled, repeat_means, strict=True)
        ]

        # From here on, an array has a row for each point of the grid and a column a contender.
        grid = np.meshgrid(_NOISES, _RELIABILITIES, _HEAD_STARTS)
        noise, reliability, head_start = (axis.reshape(-1, 1) for axis in grid)
        luck = head_start * noise * np.sqrt(1 - reliability)
        expected = reliability * firsts + luck
        surprise = repeat_means - expected
        gain = 1 + repeats * reliability  # of precision, through the repeats
        squares = _NOISE_DEGREES * noise**2 + scatter + repeats * surprise**2 / gain

        self._degrees = _NOISE_DEGREES + repeats
        self._means = expected + surprise * (1 - 1 / gain)
        self._noises = np.sqrt(squares / self._degrees)
        self._worth = gain / reliability
        """How many runs the knowledge of a true loss is worth."""

        fit = _NOISE_DEGREES * np.log(noise) - (np.log(gain) + self._degrees * np.log(squares)) / 2
        # Picking the leaders narrows their spread. So a narrow one says nothing, but a wide one
        # rules out that the architectures are alike and the noise is small.
        too_wide = (1 - reliability) * (firsts / noise) ** 2 / 2
        log_weights = fit.sum(1) - too_wide.sum(1)
        weights = np.exp(log_weights - log_weights.max())
        self._weights = weights / weights.sum()

    @property
    def noises(self) -> Array:
        """The standard deviation between the runs of each contender, as a geometric mean."""
        if self._is_exact:
            return np.zeros_like(self._firsts)
        return self._unit * np.exp(self._averaged(np.log(self._noises)))

    def chances(self) -> tuple[float, Array]:
        """That the winner is truly the best, and that it is better than each contender.

        An exact tie is shared. The draws are seeded, so the same runs give the same chances.
        """
        truths = self._firsts[None] if self._is_exact else self._draw(np.random.default_rng(0))
        is_best = truths == truths.min(1, keepdims=True)
        overall = np.mean(is_best[:, 0] / is_best.sum(1))
        return float(overall), (np.sign(truths - truths[:, :1]).mean(0) + 1) / 2

    def most_telling(self, awaited: Sequence[int]) -> int:
        """The contender whose next run is likeliest to change which one has the best estimate.

        Args:
            awaited: For each contender, the runs that were started and have given no loss. They
                count as if they had confirmed its estimate, so that workers spread out.
        """
        if self._is_exact or len(self._counts) == 1:
            # Only a failure can change the winner now, so the first two take turns.
            return int((self._counts + awaited)[:2].argmin())
        lowest, second = np.sort(self._means)[:, :2].T[:, :, None]
        gaps = np.where(self._means == lowest, second - lowest, self._means - lowest)
        worth = self._worth + awaited
        # The scale of the step that one more run makes an estimate take.
        steps = self._noises / np.sqrt(worth * (worth + 1))
        upsets = self._averaged(scipy.special.stdtr(self._degrees, -gaps / steps))
        return int(upsets.argmax())

    def _scaled(self, losses: Sequence[float] | Array) -> Array:
        farthest = _FARTHEST * self._unit
        return np.clip(np.subtract(losses, self._centre), -farthest, farthest) / self._unit

    def _averaged(self, values: Array) -> Array:
        """Not as a matrix product, which may round equal columns differently."""
        return (self._weights[:, None] * values).sum(0)

    def _draw(self, rng: np.random.Generator) -> Array:
        """(draws, contenders) of the true losses, in rough noises."""
        rows = rng.choice(len(self._weights), _DRAWS, p=self._weights)
        errors = rng.standard_t(self._degrees, (_DRAWS, len(self._degrees)))
        return self._means[rows] + errors * (self._noises / np.sqrt(self._worth))[rows]


def _rough_noise(runs: Runs) -> float:
    """How far repeats lie from their first runs or, with none yet, one leader from the next."""
    distinct = np.unique(np.concatenate(runs))
    if len(distinct) == 1:
        return 1.0
    deviations = [abs(loss - losses[0]) for losses in runs for loss in losses[1:]]
    gaps = np.diff(distinct)
    # Coarse scores, such as the accuracy on a small set, often repeat by chance.
    return float(max(np.median(deviations or gaps), gaps.min()))
