"""What a study's results say: whether to go on, how good its predictions were, what matters."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from archsift.analysis.importance import Effect, Effects, effects_of
from archsift.analysis.outlook import Outlook, outlook_of
from archsift.analysis.posterior import Posterior
from archsift.formatting import counted, number
from archsift.runners import Trial
from archsift.search.base import BROKEN_AFTER, History, first_confirmed
from archsift.study import ranking
from archsift.study.display import advice
from archsift.study.gain import Gain, gain_of
from archsift.study.history import history_of, teachers
from archsift.study.scheduling.budget import trainings_saved
from archsift.study.study import Study
from archsift.surrogates.encoding import can_encode
from archsift.surrogates.model import DIRECTIONS, kendall_tau
from archsift.surrogates.threads import one_thread

_ENOUGH_RESULTS = 10
# Fewer predictions than this say nothing about their order, and a higher tau needs no caution.
_ENOUGH_FORESEEN = 5
_USEFUL_TAU = 0.3
_DECIDED = ("complete", "failed")
_ENDED = (*_DECIDED, "stopped", "paused", "short")
_GO_ON = "To go on, run the same search with a larger budget."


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
        """Results that were predicted."""
        return [trial for trial in self.complete if trial.predicted is not None]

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
    def candidates(self) -> list[Candidate] | None:
        """The best untried architectures. None where the score alone cannot tell."""
        model, outlook, goal = self._model, self._outlook, self.snapshot.goal
        if isinstance(model, str) or not outlook or self.front or not goal.is_whole:
            return None
        # Where the results are survivors, the interval of an untried one does not hold.
        if not len(outlook.hopeful) or model.is_of_survivors:
            return []
        with one_thread():
            ranked = outlook.hopeful[np.argsort(-model.quantile(outlook.hopeful))]
            if not len(best := first_confirmed(goal.allowed, ranked, 3)):
                return []
            scores = self.sign * model.draws(best)
        archs = goal.cover.format(best)
        numbers = (np.quantile(own, [0.5, 0.05, 0.95]).tolist() for own in scores)
        return [Candidate(arch, *own) for arch, own in zip(archs, numbers, strict=True)]

    @functools.cached_property
    def prediction_caution(self) -> str | None:
        """Set where the search's predictions have not shown that they can rank."""
        if (count := len(self.foreseen)) < _ENOUGH_FORESEEN:
            return None
        by_chance = math.sqrt((4 * count + 10) / (9 * count * (count - 1)))  # tau's deviation
        if (tau := self.foresight_tau) > min(2 * by_chance, _USEFUL_TAU):
            return None
        figure = "" if math.isnan(tau) else f" (Kendall's tau {tau:.2f})"
        return (
            "Do not rely on the predictor's order: it ranked the trials that it predicted before "
            f"their training hardly better than chance, or worse{figure}."
        )

    @functools.cached_property
    def cautions(self) -> list[str]:
        """What to know before acting on the winner."""
        if not self.best:
            return []
        sentences = (
            advice.how_sure(self.snapshot),
            advice.passed_over(self.snapshot, self.leaders),
            advice.at_an_edge(self.snapshot, self.best, {e.name: e.best_end for e in self.effects}),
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
        with one_thread():
            return effects_of(self.snapshot, self.ranked, self._model)

    @functools.cached_property
    def _history(self) -> History:
        return history_of(self.snapshot, teachers(self.snapshot))

    @functools.cached_property
    def _model(self) -> Posterior | str:
        """Or else why the results allow none."""
        if not can_encode(self.snapshot.goal.cover):
            return "the space is too large for a predictor"
        losses = self._history.losses[self._history.complete]
        if len(losses) < _ENOUGH_RESULTS:
            return f"that takes {_ENOUGH_RESULTS} full trainings, and there are {len(losses)}"
        if losses.min() == losses.max():
            return "all results are the same"
        with one_thread():
            return Posterior(self.snapshot, self._history)

    @functools.cached_property
    def _outlook(self) -> Outlook | None:
        to_beat = self.front if self.snapshot.settings.other_objectives else self.leaders[:1]
        if isinstance(self._model, str) or not to_beat:
            return None
        with one_thread():
            return outlook_of(self.snapshot, self._history, self._model, to_beat)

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
        # What was tried before the space changed says little about its new parts.
        since = self.snapshot.record.space_since
        searched = [trial for trial in self._first_runs if trial.number >= since]
        if {trial.origin for trial in searched} == {"baseline", "enqueued"}:
            reason = (
                "Only what was picked in advance has been tried, which may be the best already."
            )
            return BudgetAdvice("Not known", f"{reason} {_GO_ON}")
        if len(searched) < _ENOUGH_RESULTS or not self.records:
            has_older = bool(self.records) and len(self.complete) > len(searched)
            reason = "The search has tried too little of this space to have found the best."
            return BudgetAdvice("Probably" if has_older else "Yes", f"{reason} {_GO_ON}")
        if (full := len(self.complete)) < _ENOUGH_RESULTS:
            reason = f"Only {counted(full, 'training')} ran to the end, too few to hold the best."
            return BudgetAdvice("Probably", f"{reason} {_GO_ON}")
        if isinstance(model := self._model, str):
            return BudgetAdvice("Not known", f"No gain can be predicted: {model}.")
        if not self._outlook:
            return BudgetAdvice("Not known", "No result has a value for every objective.")
        where = "some point of the front" if self.front else "the best score"
        reason = (
            f"Twice the budget is expected to improve {where} by {number(self._outlook.gain, 2)}, "
            f"and differences below about {number(model.noise, 2)} are noise."
        )
        if self._outlook.gain > model.noise:
            return BudgetAdvice("Probably", f"{reason} {_GO_ON}")
        if model.is_of_survivors:
            reason += " Only full trainings count: slow starters that were cut short may be better."
        return BudgetAdvice("Probably not", reason)
