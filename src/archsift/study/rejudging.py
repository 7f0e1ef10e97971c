"""Stored trials under a goal that may have changed."""

from archsift.errors import InputError, did_you_mean
from archsift.runners import Trial
from archsift.study.goal import Goal
from archsift.study.ledger import Ledger
from archsift.study.results import NOT_REPORTED, respelled
from archsift.study.store import Store


def rejudge(store: Store, ledger: Ledger, goal: Goal, metric: str | None) -> None:
    """Apply the known limits, and recover trainings that failed only for a misspelled name."""
    trials = ledger.refresh()
    _refuse_slips(trials, goal)
    verdicts = goal.before_training(ledger.genes)
    for trial, known in zip(trials, verdicts, strict=True):
        metrics = known["metrics"] | trial.metrics
        ruled_out = known["ruled_out"] if goal.is_whole else trial.ruled_out
        if (metrics, ruled_out) != (trial.metrics, trial.ruled_out):
            store.update(trial.number, metrics=metrics, ruled_out=ruled_out)
        if metric and (trial.reason or "").startswith(NOT_REPORTED):
            metrics = respelled(metrics, [metric])
            if {metric, *goal.measured} <= metrics.keys():
                recovered = {"state": "complete", "value": metrics[metric], "reason": None}
                store.update(trial.number, metrics=metrics, **recovered)


def _refuse_slips(trials: list[Trial], goal: Goal) -> None:
    complete = [trial for trial in trials if trial.state == "complete" and trial.origin != "added"]
    reported = {name for trial in complete for name in trial.metrics}
    for name in goal.measured:
        if name not in reported and (hint := did_you_mean(name, reported, 0.75)):
            raise InputError(
                f"No trial has reported {name!r}. {hint}"
                "If it is new, run one more trial that reports it first."
            )
