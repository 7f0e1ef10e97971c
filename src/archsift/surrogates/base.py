"""What a predictor is."""

from collections.abc import Callable
from typing import Protocol

from numpy.typing import DTypeLike

from archsift.spaces import Array
from archsift.surrogates.encoding import Encoder
from archsift.surrogates.recipes import Recipe


class Predictor(Protocol):
    """Fitted on features (n, d) and standardized targets (n,)."""

    def mean(self, x: Array, dtype: DTypeLike = float) -> Array:
        """With `dtype=np.float32` it may trade precision for speed."""

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The mean, and the deviation of a new measurement from it."""


Fitter = Callable[[Encoder, Array, Array, int, Recipe], Predictor]
"""Takes the encoder, features, targets, a seed, and the recipe that the targets follow."""
