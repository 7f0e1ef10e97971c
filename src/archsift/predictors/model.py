"""`fit`, and the model that it returns: a predictor that speaks in architectures and scores."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from archsift.errors import InputError, check_count, check_option, import_extra
from archsift.predictors.base import Fitter, Predictor
from archsift.predictors.encoder import Encoder, encoder_for
from archsift.predictors.warping import RankWarp
from archsift.spaces import Array, Genes, Space

DIRECTIONS = {"maximize": 1, "minimize": -1}
_FOLDS = 5
_CHUNK = 4096


def fit_assessor(encoder: Encoder, x: Array, y: Array, seed: int) -> Predictor:
    import_extra("torch", "torch", "The assessor")
    from archsift.predictors.assessor import Assessor

    return Assessor(encoder, x, y, seed)


PREDICTORS: dict[str, Fitter] = {"assessor": fit_assessor}


class Model:
    """Predicts scores, in their own unit. Made by `archsift.fit`."""

    def __init__(
        self,
        space: Space,
        genes: Genes,
        scores: Array,
        fitter: Fitter,
        sign: int = 1,
        seed: int = 0,
    ) -> None:
        self.space, self.genes, self.sign = space, genes, sign
        self._encoder = encoder_for(space)
        self._fitter, self._seed = fitter, seed
        self._x = self._encoder(genes)
        self._warp = RankWarp(sign * scores)
        self._predictor = fitter(self._encoder, self._x, self._warp.targets, seed)

    def predict(self, archs: Iterable[str]) -> Array:
        """The likeliest score of each architecture."""
        return self.predict_genes(self.space.parse(archs))

    def predict_genes(self, genes: Genes) -> Array:
        chunks = np.array_split(genes, len(genes) // _CHUNK + 1)
        return self.predict_features(self._encoder(chunk) for chunk in chunks)

    def predict_features(self, chunks: Iterable[Array]) -> Array:
        return self._to_scores(np.concatenate([self._predictor.mean(x) for x in chunks]))

    def _to_scores(self, targets: Array) -> Array:
        return self.sign * self._warp.to_scores(targets)


def fit(
    space: Space,
    archs: Iterable[str],
    scores: ArrayLike,
    *,
    predictor: str = "assessor",
    direction: str = "maximize",
    seed: int = 0,
) -> Model:
    """Learn to predict scores from two or more labelled architectures."""
    check_option("predictor", predictor, PREDICTORS)
    check_option("direction", direction, DIRECTIONS)
    genes = space.parse(archs)
    values = _check_scores(scores, len(genes))
    seed = check_count("seed", seed, 0)
    return Model(space, genes, values, PREDICTORS[predictor], DIRECTIONS[direction], seed)


def _check_scores(scores: ArrayLike, count: int) -> Array:
    try:
        values = np.asarray(scores, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"Scores must be a list of numbers: {error}.") from None
    if values.shape != (count,):
        raise InputError(
            f"Give one score for each architecture: there are {count} architectures, "
            f"and the scores have shape {values.shape}."
        )
    if count < 2:
        raise InputError(f"A predictor needs 2 or more labelled architectures, not {count}.")
    for index in np.flatnonzero(~np.isfinite(values)):
        raise InputError(
            f"Scores must be finite, but scores[{index}] is {values[index]}. Leave failed runs out."
        )
    return values
