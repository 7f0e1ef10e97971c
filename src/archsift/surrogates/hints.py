"""Hints: what models of earlier studies predict, as further features with learned weights.

A target is modelled as a weighted sum of its hints plus a Gaussian process, with a normal prior
on the weights (Rasmussen and Williams, section 2.7). Hints that do not match the results lose
their weight, and those that run against them get a negative one.
"""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import DTypeLike

from archsift.spaces import Array, Genes
from archsift.surrogates.encoding import Encoder, FactsOf
from archsift.surrogates.gp import GaussianProcess
from archsift.surrogates.kernel import Kernel

# The sum of a target's weights before any result, and its deviation. A larger sum follows the
# earlier studies for longer, and a larger deviation lets fewer results overturn them.
_WEIGHT, _WEIGHT_DEVIATION = 0.3, 0.7
# Tasks agree on what is poor more than on what is best. So both of those figures fade, to half at
# this many results. Later helps more where the priors are right, and costs more where they are not.
_HALF_LIFE = 9


class HintedEncoder(Encoder):
    """The features of `plain`, and then one column for each of the `processes`.

    Args:
        plain: The encoder on whose features the processes were fitted.
        processes: For each target, such as the score or a limit, the models that hint at it.
    """

    def __init__(self, plain: Encoder, processes: Mapping[str, Sequence[GaussianProcess]]) -> None:
        vars(self).update(vars(plain))
        self._processes = [process for fitted in processes.values() for process in fitted]
        self._targets = np.repeat(list(processes), [len(fitted) for fitted in processes.values()])
        self.unlabelled = self._with_hints(plain.unlabelled)

    def hints_at(self, target: str) -> Array:
        return len(self.groups) + np.flatnonzero(self._targets == target)

    def _encode(self, genes: Genes, facts_of: FactsOf) -> Array:
        return self._with_hints(super()._encode(genes, facts_of))

    def _with_hints(self, x: Array) -> Array:
        return np.column_stack([x, *(process.mean(x, np.float32) for process in self._processes)])


class HintedProcess(GaussianProcess):
    """A process over rows that end in hints.

    Args:
        kernel: Over the leading features.
        hints: The columns that hint at `y`. Any others past the kernel's are ignored.
        x: (labels, features and hints).
        y: (labels,) standardized targets.
        noisiness: How many times the kernel's noise each label has.
    """

    def __init__(
        self, kernel: Kernel, hints: Array, x: Array, y: Array, noisiness: Array | float = 1.0
    ) -> None:
        self._hints = hints
        fading = 1 / (1 + (len(y) / _HALF_LIFE) ** 2)
        self._prior_weights = np.full(len(hints), fading * _WEIGHT / len(hints), np.float32)
        self._deviation = fading * _WEIGHT_DEVIATION / len(hints) ** 0.5
        # Targets are centred on the labels, so the hints must be too.
        self._centre = x[:, hints].mean(0)
        hinted = _HintedKernel(**vars(kernel), hints=hints, deviation=self._deviation)
        super().__init__(hinted, x, y - self._prior_mean(x), noisiness)

    @property
    def hint_weights(self) -> Array:
        """What each hint counts for, given the labels."""
        scaled_hints = self._points[:, len(self.kernel.weights) :]
        return self._prior_weights + self._deviation * self._weights @ scaled_hints

    def mean(self, x: Array, dtype: DTypeLike = float) -> Array:
        return super().mean(x, dtype) + self._prior_mean(x)

    def belief(self, x: Array, dtype: DTypeLike = float) -> tuple[Array, Array]:
        mean, variance = super().belief(x, dtype)
        return mean + self._prior_mean(x), variance

    def _prior_mean(self, x: Array) -> Array:
        return (x[:, self._hints] - self._centre) @ self._prior_weights


@dataclasses.dataclass(frozen=True, kw_only=True)
class _HintedKernel(Kernel):
    """Adds the covariance that uncertain weights give the hints."""

    hints: Array
    deviation: float

    def scale(self, x: Array, dtype: DTypeLike = float) -> Array:
        return np.hstack([super().scale(x, dtype), self.deviation * x[:, self.hints]])

    def between(self, a: Array, b: Array) -> Array:
        end = len(self.weights)
        covariances = super().between(a[:, :end], b[:, :end])
        covariances += a[:, end:] @ b[:, end:].T
        return covariances

    def variance(self, a: Array) -> Array:
        end = len(self.weights)
        return super().variance(a[:, :end]) + np.square(a[:, end:]).sum(1)


def process_for(
    kernel: Kernel, hints: Array, x: Array, y: Array, noisiness: Array | float = 1.0
) -> GaussianProcess:
    """The arguments are those of `HintedProcess`, but there may be no hints."""
    if len(hints):
        return HintedProcess(kernel, hints, x, y, noisiness)
    return GaussianProcess(kernel, x, y, noisiness)
