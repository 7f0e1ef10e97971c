"""What a study's results say: whether to go on, how good its predictions were, what matters."""

import functools
import logging
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from archsift.analysis.importance import ENOUGH_RESULTS, Effect, Effects, effects_of
from archsift.runners import Trial
from archsift.search.base import BROKEN_AFTER
from archsift.search.beliefs import lowest_and_spread
from archsift.search.top_predicted import best_untrained
from archsift.study import ranking
from archsift.study.display import advice
from archsift.study.gain import Gain, gain_of
from archsift.study.history import teachers
from archsift.study.scheduling.budget import trainings_saved
from archsift.study.study import Study
from archsift.surrogates import Model, fit
from archsift.surrogates.encoding import can_encode
from archsift.surrogates.model import DIRECTIONS, kendall_tau
from archsift.surrogates.predictors import DEFAULT_PREDICTOR, PREDICTORS

# The report's predictor learns from so many results. More would make writing it slow.
_MOST_LABELS = 400
# Fewer predictions than this say nothing about their order, and a lower tau is as good as chance.
_ENOUGH_FORESEEN = 5
_USELESS_TAU = 0.1
_DECIDED = ("complete", "failed")
_ENDED = (*_DECIDED, "stopped", "paused", "short")
_GO_ON = "To go on, run the same search with a larger budget."
_log = logging.getLogger(__name__)


class Candidate(NamedTuple):
    arch: str
    predicted: float
    low: float
    high: float


@dataclass(frozen=True)
class BudgetAdvice:
    """Whether more budget is likely to help."""

    answer: str
    reason: str


class Analysis:
    """A snapshot: it does not follow a search that goes on."""

    def __init__(self, study: Study) -> None:
        self.study, self.snapshot = study, study.snapshot()
        self.trials = self.snapshot.trials
        self.sign = DIRECTIONS[study.settings.direction]
        self.complete = [trial for trial in self.trials if trial.state == "complete"]

    @functools.cached_property
    def ranked(self) -> list[Trial]:
        """Each architecture with a result, best first. Those past a limit come last."""
        return ranking.ranked(self.snapshot)

    @functools.cached_property
    def leaders(self) -> list[Trial]:
        return ranking.within_limits(self.ranked, self.snapshot.goal)

    @property
    def best(self) -> Trial | None:
        return next(iter(self.leaders), None)

    @functools.cached_property
    def front(self) -> list[Trial]:
        """With one objective there is none."""
        is_several = self.snapshot.settings.other_objectives
        return ranking.front(self.leaders, self.snapshot.goal) if is_several else []

    @functools.cached_property
    def records(self) -> list[Trial]:
        """Each architecture's first result that beat all before it, within the limits."""
        records: list[Trial] = []
        results = (trial for trial in self._first_runs if trial.state == "complete")
        for trial in filter(self.study.meets_limits, results):
            if not records or self.sign * ((trial.value or 0) - (records[-1].value or 0)) > 0:
                records.append(trial)
        return records

    @functools.cached_property
    def foreseen(self) -> list[Trial]:
        """Results that were predicted. Until one ends, predictions are of early steps instead."""
        first_end = min((trial.finished or 0 for trial in self.complete), default=0)
        predicted = (trial for trial in self.complete if trial.predicted is not None)
        return [trial for trial in predicted if (trial.started or 0) >= first_end]

    @property
    def saved(self) -> float:
        return trainings_saved(self.snapshot)

    @property
    def foresight_error(self) -> float:
        return float(np.median([abs((t.predicted or 0) - (t.value or 0)) for t in self.foreseen]))

    @property
    def foresight_tau(self) -> float:
        """Kendall's tau between scores and the predictions made before their trainings."""
        return kendall_tau(
            *np.array([(t.predicted, t.value) for t in self.foreseen]).reshape(-1, 2).T
        )

    @functools.cached_property
    def model(self) -> Model | None:
        if len(self.complete) < ENOUGH_RESULTS or not can_encode(self.snapshot.goal.cover):
            return None
        losses = -self.sign * np.array([trial.value for trial in self.complete], float)
        labels = [self.complete[row] for row in lowest_and_spread(losses, _MOST_LABELS).tolist()]
        scores = np.array([trial.value for trial in labels], float)
        if (predictor := self.study.settings.predictor) not in PREDICTORS:
            _log.info("The predictor %r is not registered, so the default predicts.", predictor)
            predictor = DEFAULT_PREDICTOR
        return fit(
            self.snapshot.goal.cover,
            [t.config for t in labels],
            scores,
            predictor=predictor,
            direction=self.study.settings.direction,
        )

    @functools.cached_property
    def candidates(self) -> list[Candidate] | None:
        """The best untried architectures. None where the score alone cannot tell."""
        study, goal = self.study, self.snapshot.goal
        if (
            not self.model
            or not goal.is_whole
            or study.required_metrics
            or study.settings.other_objectives
        ):
            return None
        archs = goal.cover.format(
            best_untrained(self.model, goal.allowed, 3, tried=self.snapshot.genes)
        )
        numbers = np.column_stack([self.model.predict(archs), *self.model.interval(archs)]).tolist()
        return [Candidate(arch, *scores) for arch, scores in zip(archs, numbers, strict=True)]

    @functools.cached_property
    def prediction_caution(self) -> str | None:
        """Set where the predictions have not shown that they can rank."""
        taus = {}
        if len(self.foreseen) >= _ENOUGH_FORESEEN:
            taus["the trials that it predicted before their training"] = self.foresight_tau
        if self.model:
            taus["results that it was not shown"] = self.model.cross_validated_tau
        for what, tau in taus.items():
            if not tau > _USELESS_TAU:
                figure = "" if math.isnan(tau) else f" (Kendall's tau {tau:.2f})"
                return (
                    f"Do not rely on the predictor's order: it ranked {what} hardly better than "
                    f"chance, or worse{figure}."
                )
        return None

    @functools.cached_property
    def cautions(self) -> list[str]:
        """What to know before acting on the winner."""
        if not self.best:
            return []
        sentences = (
            advice.how_sure(self.snapshot),
            advice.passed_over(self.snapshot, self.leaders),
            advice.at_an_edge(self.snapshot, self.best),
        )
        return list(filter(None, sentences))

    @functools.cached_property
    def gain(self) -> Gain | None:
        return gain_of(self.snapshot)

    @functools.cached_property
    def winner_decimals(self) -> int | None:
        return advice.meaningful_decimals(self.snapshot)

    @property
    def effects(self) -> list[Effect]:
        """Each choice's effect on the score, strongest first."""
        return self._effects.effects

    @property
    def effects_verdict(self) -> str:
        return self._effects.verdict

    @functools.cached_property
    def budget_advice(self) -> BudgetAdvice:
        return self._obstacle() or self._prospect()

    @functools.cached_property
    def _effects(self) -> Effects:
        return effects_of(self.snapshot)

    @functools.cached_property
    def _first_runs(self) -> list[Trial]:
        """Repeats are left out: a lucky one is no progress, and none is a try at progress."""
        first: dict[bytes, Trial] = {}
        for trial in teachers(self.snapshot):
            key = self.snapshot.keys[trial.number]
            if key not in first or (first[key].value is None and trial.value is not None):
                first[key] = trial
        return sorted(first.values(), key=lambda trial: trial.number)

    def _obstacle(self) -> BudgetAdvice | None:
        """What more budget would not get past."""
        ended = [t for t in self.trials if t.state in _ENDED and t.origin != "added"]
        if ended and all(trial.state == "failed" for trial in ended[-BROKEN_AFTER:]):
            is_all = all(trial.state == "failed" for trial in ended)
            which = "Every training has" if is_all else f"The last {BROKEN_AFTER} trainings have"
            remedy = "Mend the cause, and `archsift retry` gives their budget back."
            return BudgetAdvice("Not as things are", f"{which} failed. {remedy}")
        if self.ranked and not self.leaders:
            if self.study.unmeasured:
                reason = "Results lack a metric for the limits. Supply it with `archsift amend`."
            else:
                reason = (
                    "No result meets the limits, and it may be that none can. "
                    "Compare the nearest with the limits, and loosen them if it is far off."
                )
            return BudgetAdvice("Not known", reason)
        tried = [t for t in self._first_runs if not t.ruled_out and t.state in _DECIDED]
        listing = self.snapshot.goal.allowed.list_all(max(len(tried), 1))
        if listing is not None and len(tried) >= len(listing):
            return BudgetAdvice(
                "No", "Every architecture of the space has been tried. Widen the space."
            )
        return None

    def _prospect(self) -> BudgetAdvice:
        searched = [trial.number for trial in self._first_runs if trial.origin != "added"]
        # What was tried before the space changed says little about its new parts.
        searched = [number for number in searched if number >= self.snapshot.record.space_since]
        if len(searched) < ENOUGH_RESULTS or not self.records:
            has_older = bool(self.records) and len(self.complete) > len(searched)
            reason = "The search has tried too little of this space to have found the best."
            return BudgetAdvice("Probably" if has_older else "Yes", f"{reason} {_GO_ON}")
        last = max(trial.number for trial in self.front or self.records)
        idle = sum(number > last for number in searched)
        since = (
            f"The {'front' if self.front else 'best score'} last improved at trial {last}. "
            f"New architectures tried since then: {idle}."
        )
        if idle < max(len(searched) / 4, ENOUGH_RESULTS):
            return BudgetAdvice("Probably", f"{since} {_GO_ON}")
        if not self.candidates or self.prediction_caution:
            return BudgetAdvice("Probably not", since)
        hope = max(self.sign * end for c in self.candidates for end in (c.low, c.high))
        if idle < 0.6 * len(searched) and hope > self.sign * (self.records[-1].value or 0):
            return BudgetAdvice("Perhaps", f"{since} An untried one may still pass it. {_GO_ON}")
        return BudgetAdvice("Probably not", f"{since} No untried one is a clear improvement.")
