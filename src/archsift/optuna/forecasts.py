"""One fit of the curve model to an Optuna study, for both the sampler and the pruner."""

from collections.abc import Callable, Sequence

import optuna
from optuna.trial import FrozenTrial

from archsift.optuna.curves import StepScale, curves_of
from archsift.optuna.history import constraint_names, history_of, sign_of, with_forecasts
from archsift.search import History
from archsift.spaces import Config, Genes, Space
from archsift.study.scheduling.stopping import Outlook


class Forecasts:
    """An `Outlook` that speaks of Optuna's trials.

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
    ) -> None:
        self.study_name, self._directions = study.study_name, study.directions
        self._space, self._trials, self._scale, self._config_of = space, trials, scale, config_of
        self._sign = sign_of(study.directions[0])
        self._rows = {trial.number: row for row, trial in enumerate(trials)}
        self._constraints, self._progress = constraint_names(trials), _progress(trials)
        history = history_of(space, genes, trials, self._directions)
        self._outlook = Outlook(space, history, curves_of(trials, scale, self._sign))

    def history(self) -> History:
        """With forecasts for the pruned and running trials that have a curve."""
        return with_forecasts(self._outlook.history, self._trials, self._directions)

    def is_current(self, trials: Sequence[FrozenTrial], scale: StepScale) -> bool:
        """Whether a fit to `trials` would have no more curves to learn from than this one had."""
        return scale == self._scale and _progress(trials) <= self._progress

    def goes_on(self, trial: FrozenTrial) -> bool:
        """Whether a running trial deserves its next rung. It may be newer than the fit."""
        if not (config := self._config_of(trial)):
            return True
        genes = self._space.parse([config])
        history = history_of(self._space, genes, [trial], self._directions, self._constraints)
        (losses,) = curves_of([trial], self._scale, self._sign).losses
        return self._outlook.goes_on(history, losses, self._rows.get(trial.number))


def _progress(trials: Sequence[FrozenTrial]) -> set[tuple[object, ...]]:
    return {
        (trial.number, trial.datetime_start, trial.state, trial.last_step)
        for trial in trials
        if trial.intermediate_values
    }
