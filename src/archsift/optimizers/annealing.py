"""Simulated annealing, on many chains at once."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from archsift.errors import check_count, check_number, check_option
from archsift.optimizers.base import Optimizer
from archsift.spaces import Array, Genes, Space

# A rise dE is accepted when it is at most T times such a draw.
ACCEPTANCES: dict[str, Callable[[Generator, int], Array]] = {
    "sigmoid": lambda rng, n: rng.logistic(size=n),  # 1 / (1 + exp(dE / T))
    "metropolis": lambda rng, n: rng.standard_exponential(n),  # exp(-dE / T)
}
# By default each chain gets to try every gene this often, since many short chains do worse.
_SWEEPS, _MOST_CHAINS = 12, 64
# The temperature starts and ends at these shares of a small rise, their lower tercile.
_FIRST_HEAT, _LAST_HEAT = 0.9, 0.09
_FALL_FROM_A_GIVEN_TEMPERATURE = 0.001
# After each stage the rises are measured anew, and this share of the chains is replaced.
_STAGES, _CULLED, _RISES_MEASURED = 25, 0.15, 500


def small_rise(changes: Array) -> float:
    """The lower tercile of the finite rises among changes of value, or 0 if there is none."""
    rises = np.sort(changes[(changes > 0) & (changes < np.inf)])
    return float(rises[len(rises) // 3]) if len(rises) else 0.0


class Annealing(Optimizer):
    """Change one gene. Accept an improvement, and a rise with a chance that falls as it cools.

    Row `i` of a batch belongs to chain `i`, and each chain takes its genes in turn. Without a
    `temperature`, the scale follows the rises that the chains meet. `cooling` multiplies the
    temperature at each step; by default it suits the `evaluations`. With `resample`, the worst
    chains are now and then replaced by copies of the best.
    """

    def __init__(
        self,
        space: Space,
        evaluations: int,
        *,
        chains: int | None = None,
        temperature: float | None = None,
        cooling: float | None = None,
        acceptance: str = "sigmoid",
        resample: bool = True,
    ) -> None:
        check_option("acceptance", acceptance, ACCEPTANCES)
        genes = len(space.sizes)
        suiting = min(max(1, evaluations // (_SWEEPS * genes)), _MOST_CHAINS)
        self.space, self.batch = space, check_count("chains", suiting if chains is None else chains)
        steps = max(1, evaluations // self.batch)
        self._draw, self._resamples = ACCEPTANCES[acceptance], resample
        self._adapts = temperature is None
        self._scale = 0 if temperature is None else check_number("temperature", temperature, 0)
        self._heat = _FIRST_HEAT if self._adapts else 1.0
        fall = _LAST_HEAT / _FIRST_HEAT if self._adapts else _FALL_FROM_A_GIVEN_TEMPERATURE
        self._cooling = (
            fall ** (1 / steps) if cooling is None else check_number("cooling", cooling, 0, 1)
        )
        self._stage_steps = max(steps // _STAGES, 4 // self.batch, 1)
        self._step = 0
        self._rises: list[tuple[Array, Array]] = []
        self._turns = self._places = np.empty(0, int)
        self.genes: Genes = np.empty((0, genes), space.dtype)
        self.values = np.empty(0)

    @property
    def temperature(self) -> float:
        return self._heat * self._scale

    def ask(self, n: int, rng: Generator) -> Genes:
        if not len(self.values):
            return self.space.sample(n, rng)
        if n > len(self.values):
            return self.space.mutate(self.genes[np.arange(n) % len(self.values)], rng)
        return self.space.mutate(
            self.genes[:n], rng, self._turns.take(self._places[:n] + self._step, mode="wrap")
        )

    def tell(self, genes: Genes, values: Array, rng: Generator) -> None:
        if not len(self.values):
            self.genes, self.values = genes.copy(), values.astype(float)
            self._turns = rng.permutation(genes.shape[1])
            self._places = np.arange(len(genes)) * len(self._turns) // len(genes)
            return
        current = self.values[: len(values)]
        if self._adapts and len(self._rises) * self.batch < _RISES_MEASURED:
            self._rises.append((values, current.copy()))
        allowed = current + self.temperature * self._draw(rng, len(values))
        accepted = ((values < current) | (values <= allowed)).nonzero()[0]
        self.genes[accepted], self.values[accepted] = genes[accepted], values[accepted]
        self._heat *= self._cooling
        self._step += 1
        if self._step % self._stage_steps == 0:
            self._end_stage()

    def _end_stage(self) -> None:
        if self._rises:
            after, before = map(np.concatenate, zip(*self._rises, strict=True))
            is_finite = np.isfinite(after) & np.isfinite(before)
            self._scale = small_rise(after[is_finite] - before[is_finite]) or self._scale
            self._rises = []
        if self._resamples and (culled := round(_CULLED * len(self.values))):
            order = np.argsort(self.values, kind="stable")
            best, worst = order[:culled], order[-culled:]
            self.genes[worst], self.values[worst] = self.genes[best], self.values[best]
