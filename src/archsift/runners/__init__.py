"""Starting and stopping a training, and passing on what it reports."""

from archsift.runners.base import Assignment, Runner, Training
from archsift.runners.trial import Cause, Form, Outcome, Report, Trial

__all__ = ["Assignment", "Cause", "Form", "Outcome", "Report", "Runner", "Training", "Trial"]
