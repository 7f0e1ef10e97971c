"""Early stopping behind Optuna's pruner interface."""

import datetime
import threading
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import optuna
from optuna.trial import FrozenTrial

from archsift.errors import check_count
from archsift.optuna.curves import (
    PrunerWithSteps,
    StepScale,
    has_diverged,
    has_whole_curve,
    scale_of,
)
from archsift.optuna.sampler import Sampler, all_trials
from archsift.schedulers.base import rungs_for

# A study's name, a trial's number and its start. Studies in memory may share a name.
_TrialKey = tuple[str, int, datetime.datetime | None]
# Rungs are computed in floats, which hold whole numbers exactly up to here.
_MOST_STEPS = 2**53
# Pruners get pickled, and a lock cannot be.
_LOCK = threading.Lock()


class _Verdict(NamedTuple):
    rungs_passed: int
    is_pruned: bool


class Pruner(PrunerWithSteps):
    """Prunes the trials whose forecast final value is poor, beside any sampler.

    A trial that reports NaN or an infinity is pruned at once. None is pruned at its last step.
    Some run to their end whatever they report, and more of them where early steps mislead.

    Args:
        steps: The steps of a full training, in the unit of `trial.report`'s `step`, which may
            count from 0 or from 1. By default it is the length of the longest complete trial,
            and nothing is pruned before there is one.

    Raises:
        InputError: If `steps` is not a whole number above 0.

    Example:
        import optuna

        study = optuna.create_study(pruner=archsift.optuna.Pruner(steps=50))
    """

    def __init__(self, steps: int | None = None) -> None:
        self.steps = None if steps is None else check_count("steps", steps, 1, _MOST_STEPS)
        self._verdicts: dict[_TrialKey, _Verdict] = {}
        self._reader = Sampler(seed=0)
        """Reads the space from the trials when the study has another sampler. It never samples."""

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        if trial.last_step is None:
            return False
        trials = all_trials(study)
        if self.steps is None and not any(map(has_whole_curve, trials)):
            return False
        if self.steps is not None and trial.last_step > self.steps:
            warnings.warn(
                f"A trial reports past Pruner(steps={self.steps}), where nothing is pruned. "
                "Give the steps of a full training in the unit of trial.report, or leave them out.",
                stacklevel=3,
            )
        scale = scale_of([*trials, trial], self.steps)
        done = scale.done(trial)
        if _is_last_report(done, scale):
            return False
        if has_diverged(trial):
            return True

        # Verdicts are kept, since a script may ask twice for one report, or once for several.
        earlier = self._verdicts.get(_key(study, trial), _Verdict(0, False))
        rungs_passed = int((rungs_for(scale.full) <= done[-1]).sum())
        if earlier.is_pruned or rungs_passed <= earlier.rungs_passed:
            return earlier.is_pruned
        sampler = study.sampler if isinstance(study.sampler, Sampler) else self._reader
        scheduling = sampler._scheduling_for(study, trial, scale, refresh=not earlier.rungs_passed)
        is_pruned = scheduling is not None and not (
            scheduling.is_audit(study, trial) or scheduling.goes_on(trial)
        )
        finished = {_key(study, other) for other in trials if other.state.is_finished()}
        with _LOCK:
            running = {
                key: verdict for key, verdict in self._verdicts.items() if key not in finished
            }
            self._verdicts = running | {_key(study, trial): _Verdict(rungs_passed, is_pruned)}
        return is_pruned


def _key(study: optuna.Study, trial: FrozenTrial) -> _TrialKey:
    return study.study_name, trial.number, trial.datetime_start


def _is_last_report(done: Sequence[int], scale: StepScale) -> bool:
    """Whether one more stride like the latest would pass the end of the training."""
    previous, latest = [0, *done][-2:]
    return latest + (latest - previous) > scale.full
