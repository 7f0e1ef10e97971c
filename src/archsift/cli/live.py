"""The line that a search prints for each result."""

import logging

from archsift.cli.output import readable
from archsift.runners import Trial
from archsift.study import Study

_log = logging.getLogger(__name__)


def announce(study: Study, trial: Trial) -> None:
    """Say that a trial has finished, stopped or paused. The loop tells of failures itself."""
    if trial.state == "failed":
        return
    named = [study.settings.metric, *study.required_metrics]
    shown = [f"{name} {readable(v)}" for name, v in trial.metrics.items() if name in named]
    if trial.state != "complete":
        shown.append(f"{trial.state} at step {trial.step}")
    elif not study.meets_limits(trial):
        shown.append("past a limit")
    _log.info("Trial %d (%s): %s", trial.number, trial.arch, ", ".join(shown))
