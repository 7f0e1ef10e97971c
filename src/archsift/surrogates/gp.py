"""The Gaussian process, the default predictor."""

import numpy as np
from numpy.typing import DTypeLike

from archsift.spaces import Array
from archsift.surrogates.encoding import Encoder
from archsift.surrogates.kernel import Kernel, inverse_root
from archsift.surrogates.recipes import Recipe

# The kernel's settings are fitted on so many labels. Each step of that fit is cubic in them.
_LABELS_FOR_KERNEL = 1000
# Past the first count, the process is sparse. Its time grows with the square of the second, and
# 2,500 would add only 0.003 to Kendall's tau on NAS-Bench-101.
EXACT_LABELS, _INDUCING_POINTS = 5000, 1500
_LABELS_A_BLOCK = 2000
# Covariances are made in blocks of about this many, which stay in the processor's cache.
_BLOCK = 2**16
# Poor networks vary more between runs: the noise grows by e to this power for each deviation down.
_NOISE_SLOPE = 0.7
# With less noise than this, large weights cancel each other, which takes double precision.
_NOISE_FOR_SINGLE_PRECISION = 1e-3
# A share of the variance. It keeps the covariances of repeated points positive definite.
_JITTER = 1e-6


class GaussianProcess:
    """Exact up to 5,000 labels. Beyond, all labels inform 1,500 of them (inducing points)."""

    def __init__(self, kernel: Kernel, x: Array, y: Array, noisiness: Array | float = 1.0) -> None:
        self.kernel = kernel
        points, noise = kernel.scale(x), np.broadcast_to(kernel.noise * noisiness, len(y))
        self._correction = None
        """In a sparse process, the root of the variance that the inducing points keep."""
        if len(y) <= EXACT_LABELS:
            self._points = points
            self._root = inverse_root(kernel.between(points, points), noise)
            self._weights = self._root.T @ (self._root @ y)
            return
        # The projected process (Rasmussen and Williams, section 8.3.4).
        self._points = points[np.linspace(0, len(y) - 1, _INDUCING_POINTS).astype(int)]
        self._root = inverse_root(kernel.between(self._points, self._points), 0)
        gram, moments = np.zeros_like(self._root), np.zeros(_INDUCING_POINTS)
        for rows in np.array_split(np.arange(len(y)), len(y) // _LABELS_A_BLOCK + 1):
            whitened = kernel.between(points[rows], self._points) / np.sqrt(noise[rows, None])
            gram += whitened.T @ whitened
            moments += whitened.T @ (y[rows] / np.sqrt(noise[rows]))
        self._correction = inverse_root(self._root @ gram @ self._root.T, 1) @ self._root
        self._weights = self._correction.T @ (self._correction @ moments)

    def mean(self, x: Array, dtype: DTypeLike = float) -> Array:
        dtype = self._precision(dtype)
        points, weights = (np.asarray(v, dtype) for v in (self._points, self._weights))
        blocks = self._blocks(x, dtype)
        return np.concatenate([self.kernel.between(a, points) @ weights for a in blocks])

    def predict(self, x: Array) -> tuple[Array, Array]:
        mean, variance = self.belief(x)
        return mean, np.sqrt(variance + self.kernel.noise)

    def belief(self, x: Array, dtype: DTypeLike = float) -> tuple[Array, Array]:
        """The mean and the variance of the true score, without the noise of a training."""
        dtype = self._precision(dtype)
        points, root = (np.asarray(v, dtype) for v in (self._points, self._root))
        means, variances = [], []
        for a in self._blocks(x, dtype):
            covariances = self.kernel.between(a, points)
            variance = self.kernel.variance(a) - np.square(covariances @ root.T).sum(1)
            if self._correction is not None:
                variance += np.square(covariances @ self._correction.T).sum(1)
            means.append(covariances @ self._weights)
            variances.append(np.maximum(variance, 1e-12))
        return np.concatenate(means), np.concatenate(variances)

    def draws(self, x: Array, count: int, rng: np.random.Generator) -> Array:
        """Shape (len(x), count): functions drawn from the exact posterior."""
        scaled = self.kernel.scale(x)
        explained = self.kernel.between(scaled, self._points) @ self._root.T
        covariance = self.kernel.between(scaled, scaled) - explained @ explained.T
        covariance.flat[:: len(x) + 1] += _JITTER * self.kernel.variance(scaled)
        factor = np.linalg.cholesky(covariance)
        return self.mean(x)[:, None] + factor @ rng.normal(size=(len(x), count))

    def log_evidence(self, y: Array) -> float:
        """The log of how much likelier its standardized labels `y` are than as pure noise."""
        log_likelihood = np.log(self._root.diagonal()).sum() - y @ self._weights / 2
        return float(log_likelihood + y @ y / 2)

    def leave_one_out_errors(self) -> Array:
        """Each label less its prediction by the others (Rasmussen and Williams, equation 5.12)."""
        return self._weights / np.square(self._root).sum(0)

    def _precision(self, wanted: DTypeLike) -> DTypeLike:
        return wanted if self.kernel.noise > _NOISE_FOR_SINGLE_PRECISION else float

    def _blocks(self, x: Array, dtype: DTypeLike) -> list[Array]:
        rows = max(256, _BLOCK // len(self._points))
        scaled = self.kernel.scale(x, dtype)
        return [scaled[start : start + rows] for start in range(0, max(len(x), 1), rows)]


def fit_gp(encoder: Encoder, x: Array, y: Array, seed: int, recipe: Recipe) -> GaussianProcess:
    order = np.random.default_rng(seed).permutation(len(y))
    x, y = x[order], y[order]
    noisiness, few = np.exp(-_NOISE_SLOPE * y.clip(-3, 3)), slice(_LABELS_FOR_KERNEL)
    prior = encoder.kernel_prior(recipe.texture)
    kernel, _ = prior.fit(x[few], y[few], noisiness[few], recipe.steps)
    return GaussianProcess(kernel, x, y, noisiness)
