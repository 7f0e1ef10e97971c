"""Successive halving on forecasts, kept honest by audits.

Trials are screened as in asynchronous successive halving (Li et al., 2020), on forecasts of their
final scores, and must keep a chance to win.

If only favourites finished, nothing could contradict a wrong forecast. So a share of the steps goes
to audits: full trainings, chosen from finished results alone. The worse early steps have ranked the
finished trials, the larger that share is. Where they mislead, the search thus becomes one of full
trainings.
"""

import dataclasses
import functools
import math

import numpy as np
import scipy

from archsift.schedulers.base import Budget, Mode, Move, Scheduler
from archsift.schedulers.forecasts import Forecasts, with_failures_last
from archsift.search.base import History
from archsift.spaces import Array
from archsift.surrogates.curves import Forecast, levels_of
from archsift.surrogates.warping import mid_ranks

# One in this many of a rung's trials goes on.
_REDUCTION = 3
# A training goes on while its chance to win is its share of steps done, to this power. At 1, noisy
# curves lose too many winners.
_PATIENCE = 2
# Deviations taken off a forecast loss, so that an uncertain curve gets its chance. Without
# them, a search is slower to leave early leaders that overfit.
_OPTIMISM = 0.5
# The audits' share of the steps: before any evidence, and its bounds. Neither side may starve, or
# it could never show that it was right.
_FIRST_SHARE, _LEAST_SHARE, _MOST_SHARE = 0.4, 0.15, 0.9
# Screening pays where early and final ranks correlate by more than this.
_USEFUL_CORRELATION = 0.5


class AuditedHalving(Scheduler):
    @functools.cached_property
    def forecasts(self) -> Forecasts:
        return Forecasts(self.observations)

    @functools.cached_property
    def audit_share(self) -> float:
        """The probability that early steps rank too poorly to be of use, within bounds."""
        losses = with_failures_last(self.observations)
        finished = losses[~np.isnan(losses[:, -1])]
        pairs = []
        for early in finished.T[:-1]:
            if (known := ~np.isnan(early)).sum() > 2:  # two trials always correlate perfectly
                pairs.append((early[known], finished[known, -1]))
        if not pairs:
            return _FIRST_SHARE
        correlation = np.mean([_spearman(early, last) for early, last in pairs])
        # Fisher's transformation, kept finite where a few trials agree perfectly.
        shortfall = _USEFUL_CORRELATION - math.atanh(0.95 * correlation)
        count = max(len(early) for early, _ in pairs)
        chance = scipy.special.ndtr(shortfall * math.sqrt(count - 2))
        return float(np.clip(chance, _LEAST_SHARE, _MOST_SHARE))

    @property
    def is_audit_due(self) -> bool:
        """Whether the audits would still be within their share halfway through another.

        The first comes early, since it also shows what a full training costs.
        """
        seen = self.observations
        half = seen.rungs[-1] / 2
        audited, spent = seen.steps[seen.is_audit].sum(), seen.steps.sum()
        if len(seen.rungs) == 1 or (spent and not audited):
            return True
        return bool(audited + half <= self.audit_share * (spent + half))

    @property
    def audit_history(self) -> History:
        """What a search of full trainings would know. It may propose what was cut short."""
        seen, history = self.observations, self.observations.history
        is_on_its_way = seen.is_running & (seen.steps >= seen.rungs[-1])
        rows = history.complete | history.failed | is_on_its_way
        keys = seen.space.keys(history.genes)
        cut_short = set(keys[~rows & ~seen.is_running].tolist())
        cut_short -= set(keys[rows | seen.is_running].tolist())
        return dataclasses.replace(
            history,
            genes=history.genes[rows],
            objectives=history.objectives[rows],
            excesses=history.excesses[rows],
            ruled_out=history.ruled_out[rows],
            failed=history.failed[rows],
            seconds=None if history.seconds is None else history.seconds[rows],
            taken=history.taken - cut_short,
        )

    def next_move(self, budget: Budget) -> Move | None:
        seen = self.observations
        first, full = seen.rungs[[0, -1]].tolist()
        waiting = np.flatnonzero(seen.can_go_on & ~seen.history.ruled_out)
        is_trusted = self.audit_share < 0.5 and first < full
        # An audit must not take the steps that would finish a trusted leader.
        needed = 2 * full if is_trusted and len(waiting) else full
        if self.is_audit_due and budget.fits(needed):
            return Move(full, history=self.audit_history, is_audit=True)
        if self.mode is not Mode.STOP:
            leaders = self.best_first(waiting)[:_REDUCTION].tolist()
            promotion = self._promotion(waiting)
            if promotion and promotion.until == full and budget.fits(self._cost(promotion)):
                return promotion
            if budget.leaves_room(first, leaders):
                return promotion or Move(first, history=self.forecasts.history)
            if is_trusted or not budget.fits(full):
                return self._finishing(budget)
        return Move(full, history=self.forecasts.history) if budget.fits(full) else None

    def goes_on(self, trial: History, losses: Array) -> bool:
        if (forecast := self.forecasts.of_another(trial, losses)) is None:
            return True
        level = int(levels_of(losses[None])[0])
        if not self._has_a_chance(forecast, trial.objectives[:, 1:], level)[0]:
            return False
        rivals = self._rivals(level)
        bounds = np.r_[self._lower_bounds[rivals], _lower_bounds(forecast)]
        # A stopped trial is gone for good, so the number of places is rounded up.
        places = math.ceil(len(bounds) / _REDUCTION)
        return bool(self.forecasts.ranks(rivals, bounds, trial)[-1] <= places)

    def best_first(self, rows: Array) -> Array:
        losses = np.nan_to_num(self.forecasts.final.mean[rows], nan=np.inf)
        return rows[np.argsort(self.forecasts.ranks(rows, losses))]

    def _promotion(self, waiting: Array) -> Move | None:
        """The furthest trial that is among the best of those that reached its rung."""
        seen, levels = self.observations, self.forecasts.levels
        for level in reversed(range(len(seen.rungs) - 1)):
            rivals = self._rivals(level)
            ranks = self.forecasts.ranks(rivals, self._lower_bounds[rivals])
            # Audits compete for the places, but they did not pass this rung, and so add none.
            places = (~seen.is_audit[rivals]).sum() // _REDUCTION
            is_due = np.isin(rivals, waiting) & (levels[rivals] == level) & (ranks <= places)
            due = rivals[is_due][ranks[is_due].argsort()]
            forecast = Forecast(self.forecasts.final.mean[due], self.forecasts.final.variance[due])
            due = due[self._has_a_chance(forecast, self.forecasts.others[due], level)]
            if len(due):
                return Move(int(seen.rungs[level + 1]), int(due[0]))
        return None

    def _has_a_chance(self, forecast: Forecast, others: Array, level: int) -> Array:
        """The more of a training is done, the likelier it must be to win."""
        rungs = self.observations.rungs
        return (
            self.forecasts.chances_to_win(forecast, others)
            >= (rungs[level] / rungs[-1]) ** _PATIENCE
        )

    def _finishing(self, budget: Budget) -> Move | None:
        """The best trial that can still end, or else a new one. A running one keeps its steps."""
        seen, kept = self.observations, 0
        is_open = (seen.can_go_on | seen.is_running) & ~seen.history.ruled_out
        for row in self.best_first(np.flatnonzero(is_open)).tolist():
            move = Move(int(seen.rungs[-1]), row)
            cost = self._cost(move)
            if budget.fits(cost, row) and kept + cost <= budget.steps:
                if seen.can_go_on[row]:
                    return move
                kept += cost if self.forecasts.levels[row] >= 0 else 0
        full = int(seen.rungs[-1])
        has_room = budget.fits(full) and kept + full <= budget.steps
        return Move(full, history=self.forecasts.history) if has_room else None

    def _cost(self, move: Move) -> int:
        """The steps by which a trial gets to `until`, beyond those that it holds."""
        held = int(self.observations.steps[move.row])
        starts_over = self.mode is Mode.SHORTEN and held < move.until
        return move.until if starts_over else max(move.until - held, 0)

    def _rivals(self, level: int) -> Array:
        """The trials that reached a rung, those that went further included."""
        seen = self.observations
        has_curve = ~np.isnan(seen.losses[:, 0]) & ~seen.history.ruled_out
        return np.flatnonzero(has_curve & (self.forecasts.levels >= level))

    @functools.cached_property
    def _lower_bounds(self) -> Array:
        return np.where(self.observations.is_given_up, np.inf, _lower_bounds(self.forecasts.final))


def _lower_bounds(forecast: Forecast) -> Array:
    """Lower confidence bounds of the final losses."""
    return forecast.mean - _OPTIMISM * np.sqrt(forecast.variance)


def _spearman(first: Array, second: Array) -> float:
    """0 where either is constant."""
    a, b = mid_ranks(first) - 0.5, mid_ranks(second) - 0.5
    return float(a @ b / math.sqrt((a @ a) * (b @ b) + 1e-12))
