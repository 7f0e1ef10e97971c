"""What a surrogate is: a model of one target, such as the score, over encoded architectures."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import scipy

from archsift.spaces import Array
from archsift.surrogates.encoding import Encoder
from archsift.surrogates.recipes import Recipe, recipes_for
from archsift.surrogates.signals import SCORE


class Surrogate(ABC):
    """A model that can drive a search. Define `fit` and `predict`, and `register_predictor` it.

    A row of `x` is one architecture's standardized features, followed by its signals if there are
    any. It has single or double precision, and answers need be no more precise than that.

    Args:
        encoder: What gives the rows. Its `unlabelled` has some thousands of them.
        recipe: How the targets were made from the scores, and how smooth they are taken to be.
        seed: The source of all its randomness.
        target: What it models, by the name that signals use. The score is the usual one. A study
            with `steps` also makes some for "gain", which is what a curve has still to gain.

    Attributes:
        noise: The variance of a measured target around the true one, if it has learned that.

    Example:
        import numpy as np


        class Average(archsift.Surrogate):
            def fit(self, x, y, noisiness):
                self.average = (y / noisiness).sum() / (1 / noisiness).sum()

            def predict(self, x):
                return np.full(len(x), self.average), np.ones(len(x))
    """

    noise = 0.0

    def __init__(
        self, encoder: Encoder, recipe: Recipe, seed: int = 0, target: str = SCORE
    ) -> None:
        self.encoder, self.recipe, self.seed, self.target = encoder, recipe, seed, target

    def tune(self, x: Array, y: Array, noisiness: Array) -> float:
        """Choose the settings that are slow to find. A search does so far less often than `fit`.

        Args:
            x: As for `fit`, which is always called afterwards.
            y: As for `fit`.
            noisiness: As for `fit`.

        Returns:
            The negative log likelihood of `y`, by which a recipe is chosen. Infinity if unknown.
        """
        return math.inf

    @abstractmethod
    def fit(self, x: Array, y: Array, noisiness: Array) -> None:
        """Learn from these labels, and forget those of any earlier call.

        Args:
            x: One or more rows.
            y: A standardized target for each.
            noisiness: How many times the usual noise each has. A forecast has more than 1.
        """

    @abstractmethod
    def predict(self, x: Array) -> tuple[Array, Array]:
        """Predict the true targets, without the noise of a training.

        Args:
            x: One or more rows. The answer for one must not depend on the others.

        Returns:
            The mean and the variance of each. A search explores where the variance is large.
        """

    def mean(self, x: Array) -> Array:
        """Redefine this if the mean is quicker to find alone.

        Args:
            x: One or more rows.

        Returns:
            The means that `predict` gives.
        """
        return self.predict(x)[0]

    def distances(self, x: Array, others: Array) -> Array:
        """Redefine this if the model knows which features matter. It keeps parallel trials apart.

        Args:
            x: The rows of candidates.
            others: The rows of unfinished trials.

        Returns:
            The mean square differences of their features, of shape (len(x), len(others)).
        """
        return scipy.spatial.distance.cdist(x, others, "sqeuclidean") / x.shape[1]


Predictor = Callable[[Encoder, Recipe, int, str], Surrogate]
"""A kind of surrogate, such as a subclass: it makes one that has not been fitted."""


def tune_and_fit(surrogate: Surrogate, x: Array, y: Array, noisiness: Array) -> None:
    surrogate.tune(x, y, noisiness)
    surrogate.fit(x, y, noisiness)


def measurement(surrogate: Surrogate, x: Array) -> tuple[Array, Array]:
    """The mean, and the deviation of a new measurement from it, which is never 0."""
    mean, variance = surrogate.predict(x)
    return mean, np.sqrt(np.maximum(variance + surrogate.noise, 1e-12))


def likeliest(
    predictor: Predictor,
    encoder: Encoder,
    usual: Recipe,
    x: Array,
    scores: Array,
    seed: int = 0,
    target: str = SCORE,
) -> Surrogate:
    """A surrogate, tuned under whichever recipe makes the scores likeliest. A tie is `usual`."""
    candidates = []
    for recipe in recipes_for(encoder, usual):
        warp, surrogate = recipe.warp(scores), predictor(encoder, recipe, seed, target)
        loss = surrogate.tune(x, warp.targets, np.ones(len(x)))
        candidates.append((loss - warp.log_jacobian + recipe.handicap, surrogate))
    return min(candidates, key=lambda candidate: candidate[0])[1]
