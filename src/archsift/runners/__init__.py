"""Starting and stopping a training, and passing on what it reports."""

from archsift.runners.base import Assignment, Runner, Training
from archsift.runners.trial import Cause, Outcome, Report, Trial

__all__ = ["Assignment", "Cause", "Outcome", "Report", "Runner", "Training", "Trial"]
