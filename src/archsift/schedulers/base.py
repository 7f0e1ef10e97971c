"""What a scheduler sees, and what it answers."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from archsift.search import History
from archsift.spaces import Array, Space
from archsift.surrogates.base import Predictor
from archsift.surrogates.gp import GaussianSurrogate

# The first rung is so many halvings of a full training. A further one only makes more trials.
_HALVINGS = 4
# A short training is this share of a full one. Several lengths did worse than one.
_SHORT_SHARE = 0.2


class Mode(enum.Enum):
    """How a training can cost less than a full one.

    Attributes:
        STOP: It is ended on the way, for good.
        PAUSE: It ends at a rung, and may go on from there.
        SHORTEN: Its whole schedule is shorter, and a longer one starts from scratch.
    """

    STOP = enum.auto()
    PAUSE = enum.auto()
    SHORTEN = enum.auto()


def rungs_for(steps: int, mode: Mode = Mode.STOP, warmup: int = 0, start_up: float = 0) -> Array:
    """The steps at which trainings are compared. The last is a full training.

    None lies within the `warmup`, and the steps up to each take longer than a `start_up`, which is
    also counted in steps.
    """
    # A short training must outlast its warm-up.
    short_share = max(_SHORT_SHARE, 2 * warmup / steps)
    shares = [short_share] if mode is Mode.SHORTEN else 0.5 ** np.arange(_HALVINGS, 0, -1)
    rungs = [0]
    for rung in (max(round(share * steps), 1) for share in shares):
        if max(warmup, rungs[-1]) < rung < steps and rung - rungs[-1] >= start_up:
            rungs.append(rung)
    return np.array([*rungs[1:], steps])


def at_rungs(rungs: Array, steps: Sequence[int], losses: Sequence[float]) -> Array:
    """A curve's loss at each rung that it has reached, and NaN at the others."""
    if not len(steps):
        return np.full(len(rungs), np.nan)
    return np.interp(rungs, steps, losses, right=np.nan)


@dataclass(frozen=True)
class Observations:
    """Finished, stopped, paused, running and failed trials alike. Each array has a row for each."""

    space: Space
    history: History
    """The score of an unfinished trial is ignored. Its other metrics are its latest reports."""
    rungs: Array
    losses: Array
    """(trials, rungs), NaN where not seen. A result from elsewhere has only the last."""
    seen_at: Array
    """(trials, rungs). How many rows there were when each loss was recorded."""
    steps: Array
    """Those that it has taken. One that is running holds all that it may take."""
    is_audit: Array
    """Whether it was started to reach the end, whatever it would show."""
    is_running: Array
    can_go_on: Array
    """Whether it is paused or, with short trainings, waits for a longer one."""
    is_given_up: Array
    """Whether it was paused, and will not go on. It holds no place that another could use."""
    predictor: Predictor = GaussianSurrogate
    """The study's kind of surrogate, which also forecasts the curves."""


class Budget(Protocol):
    """What a search has left."""

    steps: float

    def fits(self, steps: int, row: int | None = None) -> bool:
        """Whether that trial, or else a typical one, can still train so many steps."""

    def leaves_room(self, steps: int, leaders: Sequence[int]) -> bool:
        """Whether after so many steps, a full training of any of those rows still fits."""


class Move(NamedTuple):
    """A training for a free worker."""

    until: int
    """The step at which it ends, at the latest."""
    row: int | None = None
    """The trial that goes on. With None, a strategy proposes an architecture from `history`."""
    history: History | None = None
    is_audit: bool = False


class Scheduler(ABC):
    """It decides on the observations of one moment. Its first answer fits models, and is slow."""

    def __init__(self, observations: Observations, mode: Mode) -> None:
        self.observations, self.mode = observations, mode

    @abstractmethod
    def next_move(self, budget: Budget) -> Move | None:
        """What a free worker should train. None if nothing could reach the end any more."""

    @abstractmethod
    def goes_on(self, trial: History, losses: Array) -> bool:
        """Whether a running training, which is not among the observations, deserves its next rung.

        Args:
            trial: A history of that trial alone, with its latest reports.
            losses: (rungs,), its curve so far.
        """

    @abstractmethod
    def best_first(self, rows: Array) -> Array:
        """Unfinished trials, by their expected final result."""
