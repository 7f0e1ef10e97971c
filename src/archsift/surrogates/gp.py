"""The Gaussian process, the default predictor."""

import math

import numpy as np
import scipy
from numpy.typing import DTypeLike

from archsift.spaces import Array
from archsift.surrogates.base import Surrogate
from archsift.surrogates.kernel import Kernel, inverse_root
from archsift.surrogates.signals import consensus

# The kernel's settings are fitted on so many labels. Each step of that fit is cubic in them.
_LABELS_FOR_KERNEL = 1000
# Past the first count, the process is sparse. Its time grows with the square of the second, and
# 2,500 would add only 0.003 to Kendall's tau on NAS-Bench-101.
EXACT_LABELS, _INDUCING_POINTS = 5000, 1500
_LABELS_A_BLOCK = 2000
# Covariances are made in blocks of about this many, which stay in the processor's cache.
_BLOCK = 2**16
# With less noise than this, large weights cancel each other, which takes double precision.
_NOISE_FOR_SINGLE_PRECISION = 1e-3
# A share of the variance. It keeps the covariances of repeated points positive definite.
_JITTER = 1e-6
# The deviation of the signals' summed weights. A larger one lets fewer labels set them.
SIGNAL_DEVIATION = 0.7
# What the signals may be worth. Each row has the weight of their consensus, the share of that
# deviation that applies, and the chance of this before any label.
_HYPOTHESES = np.array(
    [
        [1, 1, 0.45],  # they are about right
        [0, 1, 0.10],  # they say something, but only labels can tell what
        [0, 0, 0.45],  # they are useless
    ]
)


class GaussianProcess:
    """Exact up to 5,000 labels. Beyond, all labels inform 1,500 of them (inducing points).

    Each column of `x` past the kernel's features adds a linear term, with a standard normal weight.
    """

    def __init__(self, kernel: Kernel, x: Array, y: Array, noisiness: Array | float = 1.0) -> None:
        self.kernel, self._features = kernel, len(kernel.weights)
        self._has_terms = x.shape[1] > self._features
        points, noise = self._scale(x), np.broadcast_to(kernel.noise * noisiness, len(y))
        self._correction = None
        """In a sparse process, the root of the variance that the inducing points keep."""
        if len(y) <= EXACT_LABELS:
            self._points = points
            self._root = inverse_root(self._between(points, points), noise)
            self._weights = self._root.T @ (self._root @ y)
            return
        # The projected process (Rasmussen and Williams, section 8.3.4).
        self._points = points[np.linspace(0, len(y) - 1, _INDUCING_POINTS).astype(int)]
        self._root = inverse_root(self._between(self._points, self._points), 0)
        gram, moments = np.zeros_like(self._root), np.zeros(_INDUCING_POINTS)
        for rows in np.array_split(np.arange(len(y)), len(y) // _LABELS_A_BLOCK + 1):
            whitened = self._between(points[rows], self._points) / np.sqrt(noise[rows, None])
            gram += whitened.T @ whitened
            moments += whitened.T @ (y[rows] / np.sqrt(noise[rows]))
        self._correction = inverse_root(self._root @ gram @ self._root.T, 1) @ self._root
        self._weights = self._correction.T @ (self._correction @ moments)

    def mean(self, x: Array, dtype: DTypeLike = float) -> Array:
        dtype = self._precision(dtype)
        points, weights = (np.asarray(v, dtype) for v in (self._points, self._weights))
        blocks = self._blocks(x, dtype)
        return np.concatenate([self._between(a, points) @ weights for a in blocks])

    def belief(self, x: Array, dtype: DTypeLike = float) -> tuple[Array, Array]:
        """The mean and the variance of the true score, without the noise of a training."""
        dtype = self._precision(dtype)
        points, root = (np.asarray(v, dtype) for v in (self._points, self._root))
        means, variances = [], []
        for a in self._blocks(x, dtype):
            covariances = self._between(a, points)
            variance = self._variance(a) - np.square(covariances @ root.T).sum(1)
            if self._correction is not None:
                variance += np.square(covariances @ self._correction.T).sum(1)
            means.append(covariances @ self._weights)
            variances.append(np.maximum(variance, 1e-12))
        return np.concatenate(means), np.concatenate(variances)

    def draws(self, x: Array, count: int, rng: np.random.Generator) -> Array:
        """Shape (len(x), count): functions drawn from the exact posterior."""
        scaled = self._scale(x)
        explained = self._between(scaled, self._points) @ self._root.T
        covariance = self._between(scaled, scaled) - explained @ explained.T
        covariance.flat[:: len(x) + 1] += _JITTER * self._variance(scaled)
        factor = np.linalg.cholesky(covariance)
        return self.mean(x)[:, None] + factor @ rng.normal(size=(len(x), count))

    def log_likelihood(self, y: Array) -> float:
        """Of its labels `y`, up to a constant. The process must be exact."""
        return float(np.log(self._root.diagonal()).sum() - y @ self._weights / 2)

    def log_evidence(self, y: Array) -> float:
        """The log of how much likelier its standardized labels `y` are than as pure noise."""
        return self.log_likelihood(y) + float(y @ y) / 2

    def leave_one_out_errors(self) -> Array:
        """Each label less its prediction by the others (Rasmussen and Williams, equation 5.12)."""
        return self._weights / np.square(self._root).sum(0)

    def linear_weights(self) -> Array:
        """The posterior means of the linear terms' weights."""
        return self._weights @ self._points[:, self._features :]

    def _scale(self, x: Array, dtype: DTypeLike = float) -> Array:
        scaled = self.kernel.scale(x, dtype)
        return np.hstack([scaled, x[:, self._features :]]) if self._has_terms else scaled

    def _between(self, a: Array, b: Array) -> Array:
        end = self._features
        covariances = self.kernel.between(a[:, :end], b[:, :end])
        if self._has_terms:
            covariances += a[:, end:] @ b[:, end:].T
        return covariances

    def _variance(self, a: Array) -> Array:
        end = self._features
        return self.kernel.variance(a[:, :end]) + np.square(a[:, end:]).sum(1)

    def _precision(self, wanted: DTypeLike) -> DTypeLike:
        return wanted if self.kernel.noise > _NOISE_FOR_SINGLE_PRECISION else float

    def _blocks(self, x: Array, dtype: DTypeLike) -> list[Array]:
        rows = max(256, _BLOCK // len(self._points))
        scaled = self._scale(x, dtype)
        return [scaled[start : start + rows] for start in range(0, max(len(x), 1), rows)]


class GaussianSurrogate(Surrogate):
    """A target is the signals' consensus, plus a weighted sum of them, plus a Gaussian process.

    The weights have a normal prior (Rasmussen and Williams, section 2.7). Signals that do not match
    the labels lose their weight, and those that run against them get a negative one. How much the
    first two terms count is averaged over `_HYPOTHESES`, by their chances given the labels.
    """

    def tune(self, x: Array, y: Array, noisiness: Array) -> float:
        prior = self.encoder.kernel_prior(self.recipe.texture)
        self._kernel, self.noise = prior.centre, prior.centre.noise
        self._signals = self.encoder.signal_columns(self.target)
        self._say, self._signal_weights = _HYPOTHESES[1, :2], np.zeros(0)
        if not self.recipe.steps:
            return math.inf
        if len(y) > _LABELS_FOR_KERNEL:
            x, y, noisiness = (v[:_LABELS_FOR_KERNEL] for v in self._shuffled(x, y, noisiness))
        features = x[:, : len(self.encoder.groups)]
        self._kernel, loss = prior.fit(features, y, noisiness, self.recipe.steps)
        self.noise = self._kernel.noise
        if len(self._signals):
            self._weigh_hypotheses(x, y, noisiness)
        return loss

    def fit(self, x: Array, y: Array, noisiness: Array) -> None:
        if len(y) > EXACT_LABELS:
            x, y, noisiness = self._shuffled(x, y, noisiness)
        self._condition(x, y, noisiness, self._say)

    def predict(self, x: Array) -> tuple[Array, Array]:
        mean, variance = self._process.belief(self._inputs(x), x.dtype)
        return mean + self._prior_mean(x), variance

    def mean(self, x: Array) -> Array:
        return self._process.mean(self._inputs(x), x.dtype) + self._prior_mean(x)

    def distances(self, x: Array, others: Array) -> Array:
        return self._kernel.mean_square_distances(x, others, x.dtype)

    def draws(self, x: Array, count: int, rng: np.random.Generator) -> Array:
        """Shape (len(x), count): whole functions that may be the true one."""
        return self._process.draws(self._inputs(x), count, rng) + self._prior_mean(x)[:, None]

    def log_evidence(self) -> float:
        """The log of how much likelier the labels are than as pure noise."""
        return self._process.log_evidence(self._unexplained)

    def leave_one_out_errors(self) -> Array:
        return self._process.leave_one_out_errors()

    def signal_weights(self) -> Array:
        """What each of the target's signals counts for, by the labels that it was tuned on."""
        return self._signal_weights

    def _weigh_hypotheses(self, x: Array, y: Array, noisiness: Array) -> None:
        says, logs, weights = _HYPOTHESES[:, :2], np.log(_HYPOTHESES[:, 2]), []
        for index, say in enumerate(says):
            self._condition(x, y, noisiness, say)
            logs[index] += self._process.log_likelihood(self._unexplained)
            own = self._deviation * self._process.linear_weights()
            weights.append(own + self._weight / len(own))
        chances = scipy.special.softmax(logs)
        self._say, self._signal_weights = chances @ says, chances @ np.array(weights)

    def _condition(self, x: Array, y: Array, noisiness: Array, say: Array) -> None:
        """Fit the process, where `say` has the first two numbers of a hypothesis."""
        signals = x[:, self._signals]
        self._weight, share = say.tolist()
        self._deviation = share * SIGNAL_DEVIATION / max(len(self._signals), 1) ** 0.5
        # Targets are centred on the labels, so the signals must be too.
        self._centre, self._usual_consensus = signals.mean(0), float(consensus(signals).mean())
        self._unexplained = y - self._prior_mean(x)
        self._process = GaussianProcess(self._kernel, self._inputs(x), self._unexplained, noisiness)

    def _shuffled(self, *columns: Array) -> list[Array]:
        """Where some labels stand for all, those must not be the first of a sorted file."""
        order = np.random.default_rng(self.seed).permutation(len(columns[0]))
        return [column[order] for column in columns]

    def _inputs(self, x: Array) -> Array:
        features = x[:, : len(self.encoder.groups)]
        if not len(self._signals):
            return features
        return np.hstack([features, self._deviation * (x[:, self._signals] - self._centre)])

    def _prior_mean(self, x: Array) -> Array:
        return self._weight * (consensus(x[:, self._signals]) - self._usual_consensus)
