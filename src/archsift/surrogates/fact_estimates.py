"""Slow facts, computed for a small sample of a space and estimated for the rest."""

import contextlib
import functools
import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from archsift.errors import InputError
from archsift.spaces import Array, Genes, Space
from archsift.spaces.constraints.sampling import walk
from archsift.spaces.facts.sources import is_built
from archsift.surrogates.base import tune_and_fit
from archsift.surrogates.encoding import Encoder, Facts
from archsift.surrogates.gp import GaussianSurrogate
from archsift.surrogates.recipes import FOR_RANKING
from archsift.surrogates.threads import one_thread

Excess = Callable[[Genes, Facts], Array]
"""How far architectures with these facts lie past the limits. Zero meets them."""

# All of these are calls of the user's function before the first trial, at perhaps 25 ms each.
FIRST_SAMPLE, MOST_TRIES, _ROUND = 48, 400, 16
# In a space of at most so many, computing every fact takes no more calls than a sample would.
_COMPUTED_WHOLE = 100
# Under a tight limit, the sample is extended towards it until this many are known to meet it.
_ENOUGH_WITHIN, _MOST_ROUNDS = 6, 8
# The walks towards a limit use estimates only. Longer ones trust those further from the sample.
_WALKERS, _WALK_STEPS = 128, 24
# Estimates that leave more than this share of a fact's deviation cannot screen for a limit.
_USELESS = 0.6
# How many facts of a stored sample are computed again, to see whether the function has changed.
_PROBES = 3


class Estimate(NamedTuple):
    """A model of one slow number, which gives it for any features."""

    surrogate: GaussianSurrogate
    is_logarithmic: bool
    centre: float
    scale: float
    unexplained: float
    """The deviation of the leave-one-out errors, as a share of the fact's own."""
    error: float
    """That deviation as a share of a typical value."""

    def __call__(self, x: Array) -> Array:
        values = self.centre + self.scale * self.surrogate.mean(x)
        return np.exp(values) if self.is_logarithmic else values


class FactEstimator:
    """The sample depends on the space alone, so that a resumed search estimates alike.

    Args:
        space: It has the facts, and samples only what its rules and predicates allow.
        excess: The limits on facts, if there are any. The sample is then made to reach them.
    """

    def __init__(self, space: Space, excess: Excess | None = None) -> None:
        self._space, self._excess, self._names = space, excess, space.fact_names
        self.file: Path | None = None
        """Where the sample is kept between searches."""
        self._is_stored = False

    def exact(self, genes: Genes) -> Facts:
        """NaN for what cannot be built, and where the user's function must not be called."""
        allowed = self._space.is_valid(genes)
        facts = {name: np.full(len(genes), np.nan) for name in self._names}
        for name, values in self._space.facts(genes[allowed]).items() if allowed.any() else ():
            facts[name][allowed] = values
        return facts

    def estimate(self, genes: Genes) -> Facts:
        return self.exact(genes) if self._fits is None else self._predict(self._fits, genes)

    def best_known(self, genes: Genes) -> Facts:
        """Exact where that is possible, and estimated elsewhere."""
        facts = self.exact(genes)
        if (unknown := ~is_built(facts)).any():
            fits = self._fits or self._fit(*self.sample)
            for name, values in self._predict(fits, genes[unknown]).items():
                facts[name][unknown] = values
        return facts

    def check(self) -> None:
        """Raise if no architecture can be built. Store the sample, once its folder is there."""
        genes, facts = self.sample
        if self.file and not self._is_stored and self.file.parent.is_dir():
            self._is_stored = True
            with contextlib.suppress(OSError):
                self.file.write_text(json.dumps(self._as_stored(genes, facts)))

    @property
    def is_exact(self) -> bool:
        """Whether even `estimate` computes the facts."""
        return self._fits is None

    def error(self, names: list[str]) -> float:
        """The typical relative error of the estimates of these facts."""
        return max(
            (fit.error for name, fit in (self._fits or {}).items() if name in names), default=0
        )

    @functools.cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self._space, facts=lambda _: {})

    @functools.cached_property
    def _fits(self) -> dict[str, Estimate] | None:
        """None where every fact is computed: in a small space, or where estimates are useless."""
        if self._space.list_all(_COMPUTED_WHOLE) is not None:
            self.check()
            return None
        fits = self._fit(*self.sample)
        if self._excess is None:
            return fits
        genes, facts = self.sample
        unknowable = {name for name, fit in fits.items() if fit.unexplained > _USELESS}
        shuffled = {n: np.roll(v, 1) if n in unknowable else v for n, v in facts.items()}
        is_limited = (self._excess(genes, facts) != self._excess(genes, shuffled)).any()
        return None if is_limited else fits

    @functools.cached_property
    def sample(self) -> tuple[Genes, Facts]:
        """Architectures that could be built, and their exact facts."""
        if stored := self._load():
            self._is_stored = True
            return stored
        rng = np.random.default_rng(0)
        genes, facts = self._first_sample(rng)
        for _ in range(_MOST_ROUNDS if self._excess else 0):
            assert self._excess
            if (self._excess(genes, facts) == 0).sum() >= _ENOUGH_WITHIN:
                break
            more = self._towards_the_limits(self._fit(genes, facts), genes, facts, rng)
            genes, facts = self._built(np.concatenate([genes, more]))
        return genes, facts

    def _first_sample(self, rng: np.random.Generator) -> tuple[Genes, Facts]:
        space = self._space
        drawn = space.canonical(space.distinct(space.sample(MOST_TRIES, rng)))
        for count in range(FIRST_SAMPLE, MOST_TRIES + _ROUND, _ROUND):
            genes, facts = self._built(drawn[:count])
            if len(genes) >= FIRST_SAMPLE or count >= len(drawn):
                break
        if not len(genes):
            failures = filter(None, (source.last_failure for source in space.slow_sources))
            raise InputError(
                f"No model could be built, of {len(drawn)} that were tried. {next(failures, '')}\n"
                "Check that build takes a config, and that the model takes the example input."
            )
        return genes, facts

    def _towards_the_limits(
        self, fits: dict[str, Estimate], genes: Genes, facts: Facts, rng: np.random.Generator
    ) -> Genes:
        """Walk from the nearest of the sample, by the estimates."""
        excess_given = self._excess
        assert excess_given
        nearest = np.argsort(excess_given(genes, facts), kind="stable")[:_ROUND]
        path = walk(
            genes[rng.choice(nearest, _WALKERS)],
            np.full(_WALKERS, np.inf),
            move=lambda walkers: self._space.canonical(self._space.mutate(walkers, rng)),
            excess_of=lambda moved: excess_given(moved, self._predict(fits, moved)),
        )
        *_, (walkers, excess) = itertools.islice(path, _WALK_STEPS)
        return self._space.distinct(walkers[np.argsort(excess, kind="stable")])[:_ROUND]

    def _built(self, genes: Genes) -> tuple[Genes, Facts]:
        genes = self._space.distinct(genes)
        facts = self.exact(genes)
        built = is_built(facts)
        return genes[built], {name: values[built] for name, values in facts.items()}

    def _fit(self, genes: Genes, facts: Facts) -> dict[str, Estimate]:
        x = self._encoder(genes)
        with one_thread():
            return {name: fit_estimate(self._encoder, x, values) for name, values in facts.items()}

    def _predict(self, fits: dict[str, Estimate], genes: Genes) -> Facts:
        x = self._encoder.of_canonical(genes).astype(float)
        return {name: fit(x) for name, fit in fits.items()}

    def _load(self) -> tuple[Genes, Facts] | None:
        """A stored sample, unless the space or the facts have changed. It is only a cache."""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            stored = json.loads(self.file.read_bytes()) if self.file else {}
            genes = self._space.canonical(self._space.parse(stored["archs"]))
            facts = {name: np.array(values) for name, values in stored["facts"].items()}
            fresh = self.exact(genes[:_PROBES])
            is_same = all((fresh[name] == values[:_PROBES]).all() for name, values in facts.items())
            if (
                is_same
                and fresh.keys() == facts.keys()
                and stored["of"] == self._identity(genes, facts)
            ):
                return genes, facts
        return None

    def _as_stored(self, genes: Genes, facts: Facts) -> dict[str, object]:
        return {
            "of": self._identity(genes, facts),
            "archs": self._space.format(genes),
            "facts": {name: values.tolist() for name, values in facts.items()},
        }

    def _identity(self, genes: Genes, facts: Facts) -> list[object]:
        """What a sample depends on: the draws that the space gives, and the limits' verdicts."""
        draws = self._space.format(self._space.sample(MOST_TRIES, np.random.default_rng(0))[:8])
        return [draws, self._excess(genes, facts).tolist() if self._excess else None]


def fit_estimate(encoder: Encoder, x: Array, values: Array) -> Estimate:
    # Sizes and costs are products of their choices.
    is_logarithmic = bool(values.min() > 0)
    targets = np.log(values) if is_logarithmic else values
    centre, scale = float(targets.mean()), float(targets.std()) or 1e-12
    y = (targets - centre) / scale
    surrogate = GaussianSurrogate(encoder, FOR_RANKING._replace(steps=25))
    tune_and_fit(surrogate, x, y, np.ones(len(y)))
    unexplained = float(np.sqrt(np.mean(surrogate.leave_one_out_errors() ** 2)))
    typical = 1 if is_logarithmic else float(np.abs(values).mean()) or 1
    return Estimate(
        surrogate, is_logarithmic, centre, scale, unexplained, unexplained * scale / typical
    )
