"""Annealing on one chain that tries many changes at once, and makes all that it accepts.

One long chain finds better values than many short ones, and a batch is far quicker to evaluate than
its candidates one by one. This has both, as long as most changes do not interact.
"""

import collections

import numpy as np
from numpy.random import Generator

from archsift.optimizers.annealing import small_rise
from archsift.optimizers.base import Optimizer
from archsift.spaces import Array, Genes, Space

# A step tries this share of the genes, within these bounds. More is quicker, but more clash.
_SHARE_TRIED, _LEAST_TRIED, _MOST_TRIED = 0.25, 4, 64
# Few genes do not need more steps than this, so each step then tries more.
_ENOUGH_STEPS = 250
# The temperature starts and ends at these shares of a small rise. Hotter escapes more, and settles
# later.
_FIRST_HEAT, _LAST_HEAT = 0.9, 0.08
# A small rise is measured over so many steps, and that often.
_STEPS_MEASURED = 8
# Changes have clashed if together they are worse than their sum by so many temperatures.
_CLASH = 20
# After a clash half as many changes are made at once, and after any other step this many more.
_RECOVERY = 0.25


class SynchronousAnnealing(Optimizer):
    """The first row of a batch is the chain's state, and each other row changes one gene of it.

    It cools over `evaluations`, from a temperature of `heat` times a small rise. The first state is
    `start`, of shape (genes,), or else a random one.
    """

    def __init__(
        self, space: Space, evaluations: int, start: Genes | None = None, heat: float = _FIRST_HEAT
    ) -> None:
        wanted = max(round(_SHARE_TRIED * len(space.sizes)), evaluations // _ENOUGH_STEPS)
        tried = min(max(wanted, _LEAST_TRIED), _MOST_TRIED)
        self.space, self.batch, self._state = space, 1 + tried, start
        self._heat, self._scale = heat, 0.0
        self._cooling = (_LAST_HEAT / heat) ** (self.batch / max(evaluations, self.batch))
        self._most_at_once, self._step = float(tried), 0
        self._turns = np.empty(0, int)
        self._rises: collections.deque[Array] = collections.deque(maxlen=_STEPS_MEASURED)
        # Where several changes were made: the best of them alone, and the most that they may give.
        self._fallback: tuple[Genes, float] | None = None

    def ask(self, n: int, rng: Generator) -> Genes:
        if self._state is None:
            self._state = self.space.sample(1, rng)[0]
        while len(self._turns) < n - 1:
            self._turns = np.concatenate([self._turns, rng.permutation(len(self._state))])
        columns, self._turns = self._turns[: n - 1], self._turns[n - 1 :]
        genes = self._state[None].repeat(n, 0)
        genes[1:] = self.space.mutate(genes[1:], rng, columns)
        return genes

    def tell(self, genes: Genes, values: Array, rng: Generator) -> None:
        self._heat *= self._cooling
        fallback, self._fallback = self._fallback, None
        if fallback and values[0] > fallback[1]:
            self._state, self._most_at_once = fallback[0], max(self._most_at_once / 2, 1)
            return
        if not np.isfinite(values[0]):
            self._state = genes[values.argmin() or -1]  # where all fail, it walks on
            return
        self._most_at_once = min(self._most_at_once + _RECOVERY, self.batch)
        rises = values[1:] - values[0]
        self._measure(rises)
        margins = rises - self._heat * self._scale * rng.logistic(size=len(rises))
        accepted = (margins <= 0).nonzero()[0]
        if len(accepted):
            accepted = accepted[margins[accepted].argsort()[: int(self._most_at_once)]]
            self._make(genes[0], genes[1 + accepted], values[0], rises[accepted])

    def _measure(self, rises: Array) -> None:
        self._rises.append(rises)
        if self._step % _STEPS_MEASURED == 0:
            self._scale = small_rise(np.abs(np.concatenate(self._rises))) or self._scale
        self._step += 1

    def _make(self, state: Genes, neighbours: Genes, value: float, rises: Array) -> None:
        """Make the changes of all the neighbours, or only the first if they give nothing valid."""
        self._state = neighbours[0]
        if len(neighbours) > 1:
            rows, columns = (neighbours != state).nonzero()
            joint = state.copy()
            # Of two changes to one gene, the last assigned stays, and the first is the better.
            joint[columns[::-1]] = neighbours[rows, columns][::-1]
            if self.space.is_valid(joint[None])[0]:
                most = value + max(rises.sum(), 0) + _CLASH * self._heat * self._scale
                self._state, self._fallback = joint, (neighbours[0], most)
