"""What a predictor is."""

from collections.abc import Callable
from typing import Protocol

from numpy.typing import DTypeLike

from archsift.predictors.encoder import Encoder
from archsift.predictors.recipes import Recipe
from archsift.spaces import Array


class Predictor(Protocol):
    """Fitted on features (n, d) and standardized targets (n,)."""

    def mean(self, x: Array, dtype: DTypeLike = float) -> Array:
        """With `dtype=np.float32` it may trade precision for speed."""

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The mean, and the deviation of a new measurement from it."""


Fitter = Callable[[Encoder, Array, Array, int, Recipe], Predictor]
"""Takes the encoder, features, targets, a seed, and the recipe that the targets follow."""
