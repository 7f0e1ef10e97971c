"""One scheduler on an Optuna study, for both the sampler and the pruner."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from archsift.optuna.curves import IS_AUDIT, StepScale, observations_of, values_of
from archsift.optuna.history import constraint_names, history_of, sign_of, with_forecasts
from archsift.schedulers import AuditedHalving, Mode
from archsift.search import History
from archsift.spaces import Config, Genes, Space
from archsift.surrogates.base import Predictor


class Scheduling:
    """A scheduler that speaks of Optuna's trials.

    The study has one objective. `genes` has a row for each of the `trials` to learn from, and
    `config_of` places any further trial in `space`, or answers with an empty config.
    """

    def __init__(
        self,
        study: optuna.Study,
        space: Space,
        genes: Genes,
        trials: Sequence[FrozenTrial],
        scale: StepScale,
        config_of: Callable[[FrozenTrial], Config],
        predictor: Predictor,
    ) -> None:
        self.study_name, self._directions = study.study_name, study.directions
        self._space, self._trials, self._scale, self._config_of = space, trials, scale, config_of
        self._sign = sign_of(study.directions[0])
        self.numbers = {trial.number for trial in trials}
        self._constraints, self._progress = constraint_names(trials), _progress(trials)
        history = history_of(space, genes, trials, self._directions)
        self._history = history
        # A pruned trial has no result, though a sampler without forecasts takes it for the worst.
        is_pruned = [[trial.state == TrialState.PRUNED] for trial in trials]
        results = np.where(is_pruned, np.nan, history.objectives)
        history = dataclasses.replace(history, objectives=results)
        observations = observations_of(space, history, trials, scale, self._sign)
        observations = dataclasses.replace(observations, predictor=predictor)
        self._scheduler = AuditedHalving(observations, Mode.STOP)

    def is_audit(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        """Whether a running trial is to reach its end. The first answer is stored with it."""
        # Optuna gives samplers and pruners no public way to a trial's system attributes.
        storage, key = study._storage, trial._trial_id
        if (is_audit := storage.get_trial_system_attrs(key).get(IS_AUDIT)) is None:
            storage.set_trial_system_attr(key, IS_AUDIT, is_audit := self._scheduler.is_audit_due)
        return bool(is_audit)

    def history(self, is_audit: bool) -> History:
        """Of the finished trials, or else with forecasts for those that have a curve."""
        if is_audit:
            return self._scheduler.audit_history
        if np.isnan(self._scheduler.observations.losses).all():
            return self._history
        return with_forecasts(self._scheduler.forecasts.history, self._trials, self._directions)

    def is_current(self, trials: Sequence[FrozenTrial], scale: StepScale) -> bool:
        """Whether a fit to `trials` would have no more curves to learn from than this one had."""
        return scale == self._scale and _progress(trials) <= self._progress

    def goes_on(self, trial: FrozenTrial) -> bool:
        """Whether a running trial deserves its next rung. It may be newer than the fit."""
        if not (config := self._config_of(trial)):
            return True
        genes = self._space.parse([config])
        history = history_of(self._space, genes, [trial], self._directions, self._constraints)
        values = values_of(trial, self._scale, self._scheduler.observations.rungs)
        return self._scheduler.goes_on(history, self._sign * values)


def _progress(trials: Sequence[FrozenTrial]) -> set[tuple[object, ...]]:
    return {
        (trial.number, trial.datetime_start, trial.state, trial.last_step)
        for trial in trials
        if trial.intermediate_values
    }
