"""Getting a trial its score."""

from archsift.runners.base import Runner
from archsift.runners.trial import Outcome, Trial

__all__ = ["Outcome", "Runner", "Trial"]
