"""The record of a search, what follows from it, and the one loop."""

from archsift.study.gain import Gain
from archsift.study.ranking import Certainty
from archsift.study.study import Study
from archsift.study.trust import Trust

__all__ = ["Certainty", "Gain", "Study", "Trust"]
