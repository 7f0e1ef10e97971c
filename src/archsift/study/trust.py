"""What a study's results say about its signals, earlier studies included."""

import dataclasses
import logging
import math
from pathlib import Path

import numpy as np

from archsift.search.beliefs import Beliefs
from archsift.search.transfer import signals_from
from archsift.spaces import Array, Genes
from archsift.study.scheduling.observations import best_known_history
from archsift.study.snapshot import Snapshot
from archsift.surrogates import Signal, encoder_for
from archsift.surrogates.encoding import can_encode
from archsift.surrogates.gp import GaussianSurrogate
from archsift.surrogates.model import kendall_tau
from archsift.surrogates.signals import SCORE
from archsift.surrogates.threads import one_thread

# With fewer results, any ranking may agree with them by chance.
_RESULTS_TO_JUDGE = 5
# An agreement is beyond chance if it lies so many standard errors from 0.
_CLEAR = 2.0
_log = logging.getLogger(__name__)
_IN_WORDS = {
    "helps": "helped: what it favours scored better here",
    "reversed": "pointed the wrong way: what it favours scored worse here",
    "unclear": "has not been shown to help: what it favours did not score clearly better here",
}


@dataclasses.dataclass(frozen=True)
class Trust:
    """How well one signal, or one earlier study, goes with a study's results.

    Attributes:
        name: The signal's name, or the folder that the earlier study was read from.
        results: How many of the earlier study's results guide this search. None for a signal.
        weight: How much it counts in a model of this study's results. Near 0 it is ignored, and
            below 0 it is followed in reverse. Those that agree share their weight. None until this
            study has five results.
        agreement: Kendall's tau between it and this study's results: 1 is the same ranking, 0 is
            chance and -1 the reverse. None until there are five results that differ.
        verdict: "helps" or "reversed" if the agreement is beyond chance, and else "unclear". None
            while there is no agreement.
    """

    name: str
    results: int | None = None
    weight: float | None = None
    agreement: float | None = None
    verdict: str | None = None

    def __str__(self) -> str:
        subject = f"The signal {self.name}"
        if self.results is not None:
            # The sentence goes into reports, which should not tell where the user's files lie.
            folder = Path(self.name)
            shown = folder.name if folder.is_absolute() else folder
            subject = f"The prior {shown}, with {self.results} results,"
        if self.verdict is None:
            return f"{subject} cannot be judged until there are five results that it tells apart."
        return f"{subject} {_IN_WORDS[self.verdict]}."


def trust_in(snapshot: Snapshot) -> list[Trust]:
    """One for each prior, in the order in which they were given, and then one for each signal."""
    pairs = zip(snapshot.settings.priors, snapshot.goal.priors, strict=True)
    names = list(dict.fromkeys(name for entry in snapshot.record.entries for name in entry.signals))
    untested = [*(Trust(s["name"], len(prior.genes)) for s, prior in pairs), *map(Trust, names)]
    if not untested or not can_encode(snapshot.goal.allowed):
        return untested
    history = best_known_history(snapshot)
    if history.complete.sum() < _RESULTS_TO_JUDGE:
        return untested

    with one_thread():
        plain, recorded = encoder_for(snapshot.goal.allowed), _Recorded(snapshot, names)
        encoder = plain.with_signals([*signals_from(history.priors, plain), recorded])
        x = encoder(history.genes)
        surrogate, _ = Beliefs(encoder, GaussianSurrogate).about_objective(0, x, history)
        assert isinstance(surrogate, GaussianSurrogate)
        of_score = [signal for signal in encoder.signals if signal.target == SCORE]
        weights = np.zeros(len(untested))
        weights[[v for signal in of_score for v in signal.varies]] = surrogate.signal_weights()
        genes = snapshot.goal.cover.canonical(history.genes)
        values = np.hstack([signal.values(genes, x[:, : len(plain.groups)]) for signal in of_score])
    return [
        _judged(trust, weight, column, -history.losses)
        for trust, weight, column in zip(untested, weights.tolist(), values.T, strict=True)
    ]


def warn_of_lost_signals(snapshot: Snapshot) -> None:
    """Python code is not stored. Unlike a limit, a signal can be done without."""
    had_some = any(entry.signals for entry in snapshot.record.entries)
    if had_some and not snapshot.goal.space.all_signal_sources:
        _log.warning(
            "This study's space had signals, and the search goes on without them. "
            "To keep them, resume it on the space that has them."
        )


def _judged(trust: Trust, weight: float, values: Array, merits: Array) -> Trust:
    is_known = np.isfinite(values) & ~np.isnan(merits)
    count = int(is_known.sum())
    if count < _RESULTS_TO_JUDGE or math.isnan(
        tau := kendall_tau(values[is_known], merits[is_known])
    ):
        return dataclasses.replace(trust, weight=weight)
    error = math.sqrt(2 * (2 * count + 5) / (9 * count * (count - 1)))  # of tau, by chance alone
    verdict = "unclear" if abs(tau) < _CLEAR * error else "helps" if tau > 0 else "reversed"
    return dataclasses.replace(trust, weight=weight, agreement=tau, verdict=verdict)


class _Recorded(Signal):
    """The space's signals as the trials recorded them, so that no function of the user's is run."""

    def __init__(self, snapshot: Snapshot, names: list[str]) -> None:
        self._space, self._unknown = snapshot.goal.cover, [math.nan] * len(names)
        self._by_key = {
            key: [entry.signals.get(name, math.nan) for name in names]
            for key, entry in zip(snapshot.keys, snapshot.record.entries, strict=True)
        }
        super().__init__(np.array(list(self._by_key.values())))

    def values(self, genes: Genes, features: Array) -> Array:
        keys = self._space.keys(genes).tolist()
        return np.array([self._by_key.get(key, self._unknown) for key in keys])
