"""The Gaussian process's kernel, and the fit of its settings to labels."""

import collections
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import DTypeLike

from archsift.spaces import Array
from archsift.spaces.base import OF_A_CHOICE

# Every setting has a log-normal prior. A deviation says how readily labels may move the setting:
# a wider one finds the few features that matter sooner, and is fooled by chance more often.
# The features' weights sum to about this. More means shorter length scales, and less sharing.
_TOTAL_WEIGHT = 0.12
# The variances of the polynomial's terms. The stationary term has that of the targets, which is 1.
_LINEAR, _QUADRATIC = 0.3, 0.8
# The polynomial carries what is learned about a value to all architectures that have it. Over reals
# it mostly sends a search to the corners, so there it starts with this share of its variance.
_POLYNOMIAL_ON_REALS = 0.03
_SHARED_DEVIATION = 0.5
# Deviations of a group's weight, and of each feature's own within it. A choice matters or not as
# a whole. A group such as a cell's counts has a few features that matter, and many that do not.
_CHOICE_DEVIATIONS, _STRUCTURE_DEVIATIONS = (1.3, 0.3), (0.3, 1.2)
# A score may rise and fall along one choice, which takes a shorter length scale than a count does.
# The single values of an ordered choice seldom stray far from that curve.
_WEIGHT_FACTORS = {"reals": 7, "levels": 3, "categories": 2, "values": 0.2, "totals": 8}
# Keeps duplicates from making a matrix singular, and bounds how finely an optimum is resolved.
_LEAST_NOISE = 1e-8
# In prior deviations. It keeps a line search from overflowing.
_BOUND = 5.0
_SCALARS = 5


class Texture(NamedTuple):
    """What is expected of a function before any label is seen."""

    is_smooth: bool
    """Whether the stationary term is the squared exponential, and not the rougher Matern-3/2."""
    noise: float
    """The variance of a label's noise."""
    noise_deviation: float
    """That of the noise's logarithm."""


RUGGED = Texture(is_smooth=False, noise=0.08, noise_deviation=1.3)
SMOOTH = Texture(is_smooth=True, noise=1e-4, noise_deviation=3.0)


@dataclass(frozen=True)
class Kernel:
    """A stationary term plus a polynomial of degree two, on features scaled by `sqrt(weights)`."""

    weights: Array
    stationary: float
    linear: float
    noise: float
    quadratic: float = 0
    is_smooth: bool = False

    def scale(self, x: Array, dtype: DTypeLike = float) -> Array:
        """Columns past the features, such as signals, are left out."""
        return x[:, : len(self.weights)] * np.sqrt(self.weights).astype(dtype)

    def between(self, a: Array, b: Array) -> Array:
        """Covariances of scaled features, (len(a), len(b)). Written in place: this is hot."""
        products = a @ b.T
        covariances = _correlations(_squared_distances(products, a, b), self.is_smooth)
        covariances *= self.stationary
        covariances += 1
        polynomial = products * self.quadratic
        polynomial += self.linear
        polynomial *= products
        covariances += polynomial
        return covariances

    def mean_square_distances(self, x: Array, others: Array, dtype: DTypeLike) -> Array:
        """Shape (len(x), len(others)). The mean is over unscaled features, by their weights."""
        a, b = (Kernel.scale(self, rows, dtype) for rows in (x, others))
        return _squared_distances(a @ b.T, a, b) / float(self.weights.sum())

    def variance(self, a: Array) -> Array:
        norms = _norms(a)
        return self.stationary + 1 + norms * (self.linear + self.quadratic * norms)


class KernelPrior:
    """Kernels as standard normal vectors: 5 scalars, then each group's and feature's log weight.

    Each part of a space starts with an equal share of the weight, each choice or other group of
    features with an equal share of its part's, and each feature with an equal share of its group's.

    Args:
        groups: (features,) the name of each feature's group.
        texture: How smooth and how noisy the function is taken to be.
    """

    def __init__(self, groups: Array, texture: Texture = RUGGED) -> None:
        names, self._group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        self._texture, self._groups = texture, len(names)
        self._weights = _TOTAL_WEIGHT * (_shares(names.tolist()) / sizes)[self._group_of]
        is_real = np.strings.find(groups, f"reals{OF_A_CHOICE}") >= 0
        share_of_reals = float(self._weights @ is_real / self._weights.sum())
        self._polynomial = _POLYNOMIAL_ON_REALS**share_of_reals
        is_of_a_choice = np.strings.find(groups, OF_A_CHOICE) >= 0
        self._by_group, self._by_feature = np.where(
            is_of_a_choice[:, None], _CHOICE_DEVIATIONS, _STRUCTURE_DEVIATIONS
        ).T
        self.size = _SCALARS + self._groups + len(groups)
        self.centre = self.kernel(np.zeros(self.size))

    def kernel(self, z: Array) -> Kernel:
        stationary, linear, quadratic, noise, shared = z[:_SCALARS].tolist()
        groups, features = z[_SCALARS : _SCALARS + self._groups], z[_SCALARS + self._groups :]
        logs = self._by_group * groups[self._group_of] + self._by_feature * features
        return Kernel(
            weights=self._weights * np.exp(_SHARED_DEVIATION * shared + logs),
            stationary=math.exp(stationary),
            linear=_LINEAR * self._polynomial * math.exp(linear),
            quadratic=_QUADRATIC * self._polynomial * math.exp(quadratic),
            noise=self._texture.noise * math.exp(self._texture.noise_deviation * noise),
            is_smooth=self._texture.is_smooth,
        )

    def fit(self, x: Array, y: Array, noisiness: Array, steps: int) -> tuple[Kernel, float]:
        """The likeliest kernel that `steps` evaluations find, and its negative log posterior.

        Label `i` has `noisiness[i]` times the kernel's noise.
        """
        found = scipy.optimize.minimize(
            self.loss,
            np.zeros(self.size),
            args=(np.ascontiguousarray(x, float), y, noisiness),
            method="L-BFGS-B",
            jac=True,
            bounds=scipy.optimize.Bounds(-_BOUND, _BOUND),
            options={"maxfun": steps, "ftol": 1e-4},
        )
        return self.kernel(found.x), found.fun

    def loss(self, z: Array, x: Array, y: Array, noisiness: Array) -> tuple[float, Array]:
        """The negative log posterior, and its gradient (Rasmussen and Williams, equation 5.9)."""
        kernel = self.kernel(z)
        a = kernel.scale(x)
        products = a @ a.T
        squares = _squared_distances(products, a, a)
        slopes = kernel.stationary * _slopes(squares, kernel.is_smooth)
        stationary = kernel.stationary * _correlations(squares, kernel.is_smooth)
        linear, quadratic = kernel.linear * products, kernel.quadratic * products**2
        root = inverse_root(stationary + linear + quadratic + 1, kernel.noise * noisiness)
        inverse = root.T @ root
        alpha = inverse @ y
        loss = y @ alpha / 2 - np.log(root.diagonal()).sum() + z @ z / 2

        by_covariance = (inverse - np.outer(alpha, alpha)) / 2
        by_product = by_covariance * (slopes + kernel.linear + 2 * kernel.quadratic * products)
        by_weight = np.einsum("nd,nd->d", a, by_product @ a)
        by_weight -= (by_covariance * slopes).sum(1) @ (a * a)
        by_noise = by_covariance.diagonal() @ noisiness * kernel.noise
        by_scalar = [
            *(np.vdot(by_covariance, term) for term in (stationary, linear, quadratic)),
            self._texture.noise_deviation * by_noise,
            _SHARED_DEVIATION * by_weight.sum(),
        ]
        by_group = np.bincount(self._group_of, self._by_group * by_weight, self._groups)
        return loss, np.concatenate([by_scalar, by_group, self._by_feature * by_weight]) + z


def inverse_root(covariance: Array, noise: Array | float) -> Array:
    """The inverse of the Cholesky factor of `covariance` plus noise. Overwrites `covariance`."""
    diagonal = slice(None, None, len(covariance) + 1)
    covariance.flat[diagonal] += noise + _LEAST_NOISE * covariance.flat[diagonal]
    factor, failure = scipy.linalg.lapack.dpotrf(covariance.T, lower=1, overwrite_a=1)
    if failure:
        raise np.linalg.LinAlgError("The covariances are not positive definite.")
    return scipy.linalg.lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]


def _shares(names: list[str]) -> Array:
    """Each group's share of the weight. The groups of one choice count as one."""
    members: dict[str, set[str]] = collections.defaultdict(set)
    parts, factors = [], []
    for name in names:
        part, _, group = name.rpartition(".")
        kind, _, choice = group.partition(OF_A_CHOICE)
        members[part].add(choice or kind)
        parts.append(part)
        factors.append(_WEIGHT_FACTORS.get(kind, 1) if choice else 1)
    return np.array(factors) / [len(members[part]) for part in parts] / len(members)


def _norms(a: Array) -> Array:
    return np.einsum("nd,nd->n", a, a)


def _squared_distances(products: Array, a: Array, b: Array) -> Array:
    squares = products * -2
    squares += _norms(a)[:, None]
    squares += _norms(b)
    return np.abs(squares, out=squares)


def _correlations(squares: Array, is_smooth: bool) -> Array:
    """Rasmussen and Williams, equations 4.9 and 4.17. Overwrites the squared distances."""
    if is_smooth:
        squares *= -0.5
        return np.exp(squares, out=squares)
    exponents = np.sqrt(squares, out=squares)
    exponents *= -math.sqrt(3)
    correlations = np.exp(exponents)
    correlations *= np.subtract(1, exponents, out=exponents)
    return correlations


def _slopes(squares: Array, is_smooth: bool) -> Array:
    """The correlations' derivatives by the squared distance, times -2."""
    return np.exp(-0.5 * squares) if is_smooth else 3 * np.exp(-np.sqrt(3 * squares))
