"""The Gaussian process's kernel, and the fit of its settings to labels."""

import collections
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import DTypeLike

from archsift.spaces import Array

# Every setting has a log-normal prior: these are the centres and deviations.
_TOTAL_WEIGHT = 0.12
_MATERN, _LINEAR, _NOISE = 1.0, 0.3, 0.05
_SHARED_DEVIATION, _GROUP_DEVIATION, _OWN_DEVIATION = 0.5, 0.3, 1.2
# A score may rise and fall along one ordered choice, which takes a shorter length scale.
_LEVELS_FACTOR = 8
_LEAST_NOISE = 1e-4
_BOUND = 5.0


@dataclass(frozen=True)
class Kernel:
    """Matern-3/2 plus linear plus constant, on features scaled by `sqrt(weights)`."""

    weights: Array
    matern: float
    linear: float
    noise: float

    def scale(self, x: Array, dtype: DTypeLike = float) -> Array:
        return x * np.sqrt(self.weights).astype(dtype)

    def between(self, a: Array, b: Array) -> Array:
        """Covariances of scaled features, (len(a), len(b)). Written in place: this is hot."""
        products = a @ b.T
        distances = _distances(products, a, b)
        decay = np.exp(np.negative(distances, out=distances))
        np.subtract(1, distances, out=distances)
        decay *= distances
        decay *= self.matern
        products *= self.linear
        products += 1
        products += decay
        return products

    def variance(self, a: Array) -> Array:
        return self.matern + 1 + self.linear * _norms(a)


class KernelPrior:
    """Kernels as standard normal vectors: 3 scalars, then shared, group and own log weights.

    Each part of a space starts with an equal share of the weight, each group of features with an
    equal share of its part's, and each feature with an equal share of its group's.
    """

    def __init__(self, groups: Array) -> None:
        names, self._group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        parts = [name.rpartition(".")[0] for name in names.tolist()]
        groups_in = collections.Counter(parts)
        shares = 1 / (sizes * [groups_in[part] for part in parts] * len(groups_in))
        self._weights = _TOTAL_WEIGHT * shares[self._group_of]
        self._weights[np.strings.endswith(groups, "levels")] *= _LEVELS_FACTOR
        self._groups = len(names)
        self.size = 4 + self._groups + len(groups)
        self.centre = self.kernel(np.zeros(self.size))

    def kernel(self, z: Array) -> Kernel:
        by_group, own = z[4 : 4 + self._groups][self._group_of], z[4 + self._groups :]
        logs = _SHARED_DEVIATION * z[3] + _GROUP_DEVIATION * by_group + _OWN_DEVIATION * own
        matern, linear, noise = (np.exp(z[:3]) * (_MATERN, _LINEAR, _NOISE)).tolist()
        return Kernel(self._weights * np.exp(logs), matern, linear, noise)

    def fit(self, x: Array, y: Array, noisiness: Array, steps: int) -> Kernel:
        """The likeliest kernel. Label `i` has `noisiness[i]` times the kernel's noise."""
        x = np.ascontiguousarray(x, float)
        found = scipy.optimize.minimize(
            self.loss,
            np.zeros(self.size),
            args=(x, y, noisiness),
            method="L-BFGS-B",
            jac=True,
            bounds=scipy.optimize.Bounds(-_BOUND, _BOUND),
            options={"maxfun": steps, "ftol": 1e-4},
        )
        return self.kernel(found.x)

    def loss(self, z: Array, x: Array, y: Array, noisiness: Array) -> tuple[float, Array]:
        """The negative log posterior, and its gradient (Rasmussen and Williams, equation 5.9)."""
        kernel = self.kernel(z)
        a = kernel.scale(x)
        products = a @ a.T
        distances = _distances(products, a, a)
        decay = kernel.matern * np.exp(-distances)
        smooth = decay * (1 + distances)
        root = inverse_root(smooth + kernel.linear * products + 1, kernel.noise * noisiness)
        inverse = root.T @ root
        alpha = inverse @ y
        pull = (inverse - np.outer(alpha, alpha)) / 2
        by_weight = np.einsum("nd,nd->d", a, (pull * (3 * decay + kernel.linear)) @ a)
        by_weight -= 3 * (pull * decay).sum(1) @ (a * a)
        gradient = np.r_[
            np.vdot(pull, smooth),
            np.vdot(pull, products) * kernel.linear,
            pull.diagonal() @ noisiness * kernel.noise,
            _SHARED_DEVIATION * by_weight.sum(),
            _GROUP_DEVIATION * np.bincount(self._group_of, by_weight, self._groups),
            _OWN_DEVIATION * by_weight,
        ]
        loss = y @ alpha / 2 - np.log(root.diagonal()).sum() + z @ z / 2
        return loss, gradient + z


def inverse_root(covariance: Array, noise: Array | float) -> Array:
    """The inverse of the Cholesky factor of `covariance` plus noise. Overwrites `covariance`."""
    # The floor keeps duplicates from making the matrix singular.
    covariance.flat[:: len(covariance) + 1] += noise + _LEAST_NOISE
    factor = scipy.linalg.cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
    return scipy.linalg.lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]


def _norms(a: Array) -> Array:
    return np.einsum("nd,nd->n", a, a)


def _distances(products: Array, a: Array, b: Array) -> Array:
    """sqrt(3) times the Euclidean distances."""
    squares = products * -6
    squares += 3 * _norms(a)[:, None]
    squares += 3 * _norms(b)
    return np.sqrt(np.abs(squares, out=squares), out=squares)
