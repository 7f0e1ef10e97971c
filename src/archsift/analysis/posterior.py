"""The one model behind every conclusion: the search's Gaussian process, fitted to the results.

A conclusion is read from whole functions that are drawn from it. What nearly all of them agree on
is stated, and the rest is left open. Other predictors give no such draws.

Only full trainings count. The forecasts of unfinished ones serve a search well, but they err
together: where shallow networks lead at first, they all say that depth does harm.
"""

import numpy as np

from archsift.search.base import History
from archsift.search.beliefs import MOST_FOR_TUNING, lowest_and_spread
from archsift.spaces import Array, Genes
from archsift.study.snapshot import Snapshot
from archsift.surrogates import encoder_for
from archsift.surrogates.gp import GaussianSurrogate
from archsift.surrogates.kernel import Texture
from archsift.surrogates.recipes import FOR_RANKING, Recipe
from archsift.surrogates.signals import loss_name
from archsift.surrogates.warping import HUGE, Warp

DRAWS = 200
# The results choose among these. A small effect shows best in nearly raw scores, unless some runs
# collapsed. The fit is made once, so it takes more steps than the search's.
_RECIPES = [
    FOR_RANKING._replace(steps=40),
    *(Recipe(0.9, 30, Texture(is_smooth, 0.02, 1.3), 40) for is_smooth in (False, True)),
]
# The draws share the tuned settings, and are spread by this factor for the doubt about those.
# Less states more, and is wrong more often.
_DOUBT = 1.5
# Where poor trials were cut short, the results understate how much scores vary.
_DOUBT_OF_SURVIVORS = 2.0
_CUT_SHORT = ("paused", "stopped", "short")
# The log of the odds by which the model must explain the results better than pure noise does.
_LEAST_EVIDENCE = 1.5
# Later results crowd at an optimum, so the spread of scores is from the first so many to the best.
_FIRST = 10
# Shares of that spread. The warp may not zoom in further than the first, and where there is no
# noise, the second stands in.
_LEAST_WAY, _FINEST = 0.5, 0.01


class Posterior:
    """Of one objective, as merits: they have its unit, and higher is better.

    Attributes:
        noise: The deviation between runs of a good architecture. Less than that is no gain.
        has_pattern: Whether the model explains the results clearly better than chance does.
        is_of_survivors: Whether some trials were cut short, and so left no result.
    """

    def __init__(self, snapshot: Snapshot, history: History, objective: int = 0) -> None:
        self.is_of_survivors = any(t.state in _CUT_SHORT for t in snapshot.trials)
        self._doubt = _DOUBT_OF_SURVIVORS if self.is_of_survivors else _DOUBT
        rows = lowest_and_spread(history.objectives[:, objective], MOST_FOR_TUNING)
        losses, noisiness = (
            history.objectives[rows, objective].clip(-HUGE, HUGE),
            np.ones(len(rows)),
        )
        spread = float(np.median(losses[:_FIRST]) - losses.min())
        self._encoder, self._rng = encoder_for(snapshot.goal.allowed), np.random.default_rng(0)
        x, fits = self._encoder(history.genes[rows]), []
        for recipe in _RECIPES:
            warp = Warp(-losses, recipe.focus, recipe.width, _LEAST_WAY * spread)
            surrogate = GaussianSurrogate(self._encoder, recipe, 0, loss_name(objective))
            misfit = surrogate.tune(x, warp.targets, noisiness) - warp.log_jacobian
            fits.append((misfit, surrogate, warp))
        _, surrogate, self._warp = min(fits, key=lambda fit: fit[0])
        surrogate.fit(x, self._warp.targets, noisiness)
        self._surrogate = surrogate
        self._slope = np.ptp(losses) / (np.ptp(self._warp.targets) or 1)
        self.has_pattern = surrogate.log_evidence() >= _LEAST_EVIDENCE
        good = np.quantile(self._warp.targets, 0.75) + np.array([-0.5, 0.5]) * surrogate.noise**0.5
        self.noise = float(max(np.ptp(self._merits(good)), _FINEST * spread))

    def quantile(self, genes: Genes, deviations: float = 0) -> Array:
        """Each architecture's true merit, so many deviations above the likeliest."""
        mean, variance = self._surrogate.predict(self._encoder.rough(genes).astype(float))
        return self._merits(mean + deviations * self._doubt * np.sqrt(variance))

    def draws(self, genes: Genes, levels_off: bool = False) -> Array:
        """Shape (len(genes), DRAWS): the merits under functions that may be the true one.

        Scores often level off past the best result. An interval must not count on that, while a
        promised gain should, with `levels_off`.
        """
        x = self._encoder.rough(genes).astype(float)
        mean = self._surrogate.mean(x)[:, None]
        deviations = self._surrogate.draws(x, DRAWS, self._rng) - mean
        return self._merits(mean + self._doubt * deviations, levels_off)

    def _merits(self, targets: Array, levels_off: bool = True) -> Array:
        to_scores = self._warp.to_scores if levels_off else self._warp.extrapolated
        # A search soon leaves poor regions, so much of the space may lie below its worst result.
        below = np.minimum(targets - self._warp.targets.min(), 0)
        return to_scores(targets - below) + self._slope * below
