"""`fit`, and the model that it returns: a surrogate that speaks in architectures and scores."""

import contextlib
import functools
import math
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import scipy
from numpy.typing import ArrayLike

from archsift.errors import InputError, check_count, check_option
from archsift.spaces import Arch, Array, Genes, Space
from archsift.spaces.base import check_space
from archsift.surrogates.base import Predictor, Surrogate, likeliest, measurement, tune_and_fit
from archsift.surrogates.encoding import CHUNK
from archsift.surrogates.gp import EXACT_LABELS
from archsift.surrogates.predictors import predictor_named
from archsift.surrogates.recipes import FOR_RANKING, Recipe
from archsift.surrogates.signals import SCORE
from archsift.surrogates.space_signals import encoder_with_signals
from archsift.surrogates.threads import one_thread

DIRECTIONS = {"maximize": 1, "minimize": -1}
_FOLDS = 5
# Each fold is a refit, so folds are run only until so many labels have been held out.
_ENOUGH_HELD_OUT = 500
# Kendall's tau compares all pairs of so many values. More would change only its third digit.
_MOST_COMPARED = 2000
# So many errors of a normal distribution steady an interval's width where labels are few.
_TEXTBOOK_ERRORS = 10
# Below so many labels, several BLAS threads are slower than one.
_MANY_LABELS = 1500
# Each recipe is fitted to so many labels, to choose among them. More would seldom choose another.
_LABELS_FOR_RECIPE = 200
# In deviations of the targets: enough to rank an invalid architecture below every valid one.
_FAR_BELOW = 20
# Poor networks vary more between runs: the noise grows by e to this power for each deviation down.
_NOISE_SLOPE = 0.7


class Model:
    """Predicts scores, in their own unit. Made by `archsift.fit`."""

    def __init__(
        self,
        space: Space,
        genes: Genes,
        scores: Array,
        predictor: Predictor,
        sign: int = 1,
        seed: int = 0,
    ) -> None:
        self.space, self.genes, self.sign = space, genes, sign
        self._predictor, self._seed = predictor, seed
        self._encoder = encoder_with_signals(space)
        self._x = self._encoder(genes)
        self._recipe = self._choose_recipe(sign * scores)
        self._warp = self._recipe.warp(sign * scores)
        self._identity = np.unique(space.keys(genes), return_inverse=True)[1]
        """Equal for the labels of one architecture."""
        # Of very many architectures, holding a few out for good costs less than fitting twice.
        distinct = int(self._identity.max()) + 1
        self._has_many, self._held_out = distinct > EXACT_LABELS, np.empty(0, int)
        if self._has_many:
            self._held_out = self._folds(distinct // _ENOUGH_HELD_OUT)[0]
        self._surrogate = self._fit(np.delete(np.arange(len(genes)), self._held_out))
        # A cell with no path learns nothing. Unless labels say otherwise, it ranks last.
        self._invalid_is_worst = bool(space.is_valid(space.nearest(genes)).all())

    def predict(self, archs: Iterable[Arch]) -> Array:
        """Predict the scores of architectures.

        Args:
            archs: Each is a text form or a config.

        Returns:
            The median score of each, in the unit of the labels.

        Raises:
            InputError: If one is not an architecture of the space.
        """
        return self.predict_genes(self.space.parse(archs))

    def interval(self, archs: Iterable[Arch], level: float = 0.9) -> tuple[Array, Array]:
        """Predict the range in which a training's score should fall.

        Args:
            archs: Each is a text form or a config.
            level: The probability of the range, between 0 and 1.

        Returns:
            The lower bounds and the upper bounds.

        Raises:
            InputError: If an architecture cannot be read, or `level` is no probability.
        """
        return self.interval_of_genes(self.space.parse(archs), level)

    def interval_of_genes(self, genes: Genes, level: float) -> tuple[Array, Array]:
        if not 0 < level < 1:
            raise InputError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")
        if not len(genes):
            return np.empty(0), np.empty(0)
        rows = map(self._encoder, _chunks(genes))
        mean, spread = np.hstack([measurement(self._surrogate, x.astype(float)) for x in rows])
        _, _, errors = self._cross_validation
        textbook = scipy.special.ndtri(np.linspace(0.55, 0.975, _TEXTBOOK_ERRORS))
        width = np.quantile(np.r_[np.abs(errors), textbook], level, method="weibull") * spread
        low, high = self._warp.to_range(self._with_invalid_last(genes, mean), width)
        return (low, high) if self.sign > 0 else (-high, -low)

    @property
    def cross_validated_tau(self) -> float:
        """Kendall's tau between labels and their predictions from the other labels, or NaN."""
        targets, predicted, _ = self._cross_validation
        return kendall_tau(targets, predicted)

    def predict_genes(self, genes: Genes, *, roughly: bool = False) -> Array:
        """`roughly` suits a long list: slow facts and signals are then estimated."""
        if not len(genes):
            return np.empty(0)
        encode = self._encoder.rough if roughly else self._encoder
        targets = self._with_invalid_last(genes, self._means(map(encode, _chunks(genes))))
        return self.sign * self._warp.to_scores(targets)

    def predict_features(self, chunks: Iterable[Array]) -> Array:
        """For valid architectures that were encoded before."""
        return self.sign * self._warp.to_scores(self._means(chunks))

    def screen(self, canonical: Genes) -> Array:
        """Quick, single-precision merits of many valid architectures. Higher is better."""

        def merits(genes: Genes) -> Array:
            return self._surrogate.mean(self._encoder.of_canonical(genes))

        with one_thread(), ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            return np.concatenate(list(pool.map(merits, _chunks(canonical))))

    @functools.cached_property
    def _cross_validation(self) -> tuple[Array, Array, Array]:
        """Held-out targets, their predictions, and the errors in units of the predicted spread."""
        if self._has_many:
            held = self._held_out
            mean, spread = measurement(self._surrogate, self._x[held].astype(float))
        else:
            held, mean, spread = self._predict_folds()
        targets = self._warp.targets[held]
        return targets, mean, (targets - mean) / spread

    def _predict_folds(self) -> tuple[Array, Array, Array]:
        """Rows that were held out, and the mean and spread that the other labels give for them."""
        held, means, spreads = np.empty(0, int), np.empty(0), np.empty(0)
        for fold in self._folds(_FOLDS):
            others = np.delete(np.arange(len(self.genes)), fold)
            if len(fold) and len(others) > 1 and len(held) < _ENOUGH_HELD_OUT:
                mean, spread = measurement(self._fit(others), self._x[fold].astype(float))
                held, means, spreads = np.r_[held, fold], np.r_[means, mean], np.r_[spreads, spread]
        return held, means, spreads

    def _folds(self, count: int) -> list[Array]:
        """Repeats of one architecture stay in one fold, or they would vouch for each other."""
        fold_of_distinct = np.random.default_rng(self._seed).permutation(self._identity.max() + 1)
        folds = fold_of_distinct[self._identity] % count
        return [np.flatnonzero(folds == fold) for fold in range(count)]

    def _fit(self, rows: Array) -> Surrogate:
        x, y = self._x[rows], self._warp.targets[rows]
        surrogate = self._predictor(self._encoder, self._recipe, self._seed, SCORE)
        with one_thread() if len(rows) < _MANY_LABELS else contextlib.nullcontext():
            tune_and_fit(surrogate, x, y, noisiness=np.exp(-_NOISE_SLOPE * y.clip(-3, 3)))
        return surrogate

    def _choose_recipe(self, scores: Array) -> Recipe:
        # Labels in which no real varies say nothing about smoothness.
        if not np.ptp(self.space.fine_levels(self.genes), axis=0).any():
            return FOR_RANKING
        rows = np.random.default_rng(self._seed).permutation(len(scores))[:_LABELS_FOR_RECIPE]
        x, scores = self._x[rows], scores[rows]
        with one_thread():
            tuned = likeliest(self._predictor, self._encoder, FOR_RANKING, x, scores, self._seed)
        return tuned.recipe

    def _means(self, chunks: Iterable[Array]) -> Array:
        return np.concatenate([self._surrogate.mean(x.astype(float)) for x in chunks])

    def _with_invalid_last(self, genes: Genes, targets: Array) -> Array:
        if not self._invalid_is_worst:
            return targets
        is_valid = self.space.is_valid(self.space.nearest(genes))
        return np.where(is_valid, targets, targets - _FAR_BELOW)


def kendall_tau(a: Array, b: Array) -> float:
    """On up to about 2,000 of the values, pair by pair: importing scipy.stats takes longer."""
    step = len(a) // _MOST_COMPARED + 1
    first, second = (np.sign(v[::step, None] - v[::step]) for v in (a, b))
    pairs = np.count_nonzero(first) * np.count_nonzero(second)
    return float(np.vdot(first, second) / math.sqrt(pairs)) if pairs else math.nan


def _chunks(genes: Genes) -> list[Genes]:
    return np.array_split(genes, len(genes) // CHUNK + 1)


def fit(
    space: Space,
    archs: Iterable[Arch],
    scores: ArrayLike,
    *,
    predictor: str = "gp",
    direction: str = "maximize",
    seed: int = 0,
) -> Model:
    """Learn to predict scores from labelled architectures.

    Args:
        space: The space that they are from. The model learns from its facts and signals too.
        archs: Two or more, each a text form or a config. One may occur several times.
        scores: One finite number for each. Leave failed runs out.
        predictor: "gp", a Gaussian process; "assessor", the published network, which needs
            PyTorch; or a name that was given to `register_predictor`.
        direction: "maximize" or "minimize". The model is most exact among the good scores.
        seed: The same seed gives the same model.

    Returns:
        The fitted model.

    Raises:
        InputError: If an architecture cannot be read, or the scores do not match them.

    Example:
        space = ChoiceSpace({"depth": [2, 4, 8, 16]})
        model = fit(space, [{"depth": 2}, {"depth": 4}, {"depth": 16}], [0.80, 0.85, 0.91])
        model.predict([{"depth": 8}])
    """
    check_space(space)
    kind = predictor_named(predictor)
    check_option("direction", direction, DIRECTIONS)
    genes = space.parse(archs)
    values = _check_scores(scores, len(genes))
    seed = check_count("seed", seed, 0)
    return Model(space, genes, values, kind, DIRECTIONS[direction], seed)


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
