"""Axes, and marks placed on them. Places are percentages, so a plot takes any width."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from archsift.formatting import counted

_MARGIN = 0.04
"""The share of an axis's range that is added at each end, so that no dot is cut."""
_MOST_TICKS = 5
"""More labels would collide on a phone."""
_LOG_ABOVE = 200
"""The ratio of the largest value to the smallest from which an axis is logarithmic."""
_LARGEST = 1e300
"""Values are clipped to this, so that their differences do not overflow."""
_CROWD = 400
"""Above this many dots of a kind, one is drawn for each cell of a grid."""
_CELL_WIDTH, _CELL_HEIGHT = 0.8, 1.6
"""In percent of the plot. Smaller cells show more dots, and make the page larger."""


class Tick(NamedTuple):
    place: float
    label: str


@dataclass(frozen=True)
class Axis:
    """A scale from `low` to `high`, with its title and ticks."""

    title: str
    low: float
    high: float
    is_log: bool = False
    is_whole: bool = False
    """Whether it counts, and so has no ticks between whole numbers."""
    names: Sequence[str] = ()
    """Labels for the values 0, 1, 2 and so on, in place of numbers."""

    @classmethod
    def over(cls, title: str, values: Iterable[float], *, is_whole: bool = False) -> Self:
        """An axis that holds all the values, with a margin."""
        held = np.clip(list(values), -_LARGEST, _LARGEST)
        low, high = float(held.min()), float(held.max())
        if not is_whole and 0 < low < high / _LOG_ABOVE:
            factor = math.exp(min((math.log(high) - math.log(low)) * _MARGIN, 1))
            return cls(f"{title} (log scale)", max(low / factor, math.ulp(0)), high * factor, True)
        is_flat = high - low <= max(abs(high) * 1e-12, 1 / _LARGEST)
        margin = max(abs(high) * _MARGIN, 0.5) if is_flat else (high - low) * _MARGIN
        return cls(title, low - margin, high + margin, is_whole=is_whole)

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high

    def place(self, value: float) -> float:
        """From 0 to 100. A value beyond an end is put at that end."""
        return round(float(self._places(min(max(value, self.low), self.high))), 2)

    def rough_places(self, values: Sequence[float]) -> list[int]:
        """The whole-numbered places that the values take, each once."""
        places = self._places(np.clip(values, self.low, self.high))
        return np.unique(places.round().astype(int)).tolist()

    def _places(self, values: Any) -> Any:
        low, high = self.low, self.high
        if self.is_log:
            low, high, values = math.log(low), math.log(high), np.log(values)
        return 100 * ((values - low) / (high - low))

    @property
    def ticks(self) -> list[Tick]:
        if self.names:
            return [Tick(self.place(row), name) for row, name in enumerate(self.names)]
        if self.is_log:
            powers = range(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
            values = [10.0**power for power in powers[:: math.ceil(len(powers) / _MOST_TICKS)]]
        else:
            least = max((self.high - self.low) / (_MOST_TICKS + 1), self.is_whole)
            unit = 10.0 ** math.floor(math.log10(least))
            step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least)
            multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
            values = [step * multiple for multiple in multiples]
        return [Tick(self.place(value), _tick_label(value)) for value in values]


def _tick_label(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e12 and value % (size / 100) == 0:
            return f"{value / size:.12g}{suffix}"
    return f"{value:.12g}"


class Point(NamedTuple):
    x: float
    y: float
    hint: str = ""
    """What shows when the pointer rests on it."""
    trial: int | None = None


class Dots(NamedTuple):
    kind: str
    points: list[Point]
    radius: float


class Line(NamedTuple):
    kind: str
    path: str
    hint: str
    trial: int | None


class Band(NamedTuple):
    """The part of a plot that lies past a limit."""

    left: float
    top: float
    right: float
    bottom: float


@dataclass
class Plot:
    """Each mark has a kind, which is its class in `figure.css`."""

    title: str
    x: Axis
    y: Axis
    height: int = 280
    legend: dict[str, str] = field(default_factory=dict)
    """The kind of mark for each label."""
    dots: list[Dots] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    bands: list[Band] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Sentences on what the picture leaves out."""
    width = 640
    """The units in which lines are given, and the pixels of a saved figure."""

    @property
    def left(self) -> int:
        """The pixels that the labels of the vertical axis need."""
        return 14 + 7 * max((len(tick.label) for tick in self.y.ticks), default=0)

    def add_dots(self, kind: str, label: str, points: Sequence[Point], radius: float = 4) -> None:
        if not points:
            return
        placed = [Point(self.x.place(p.x), self._down(p.y), p.hint, p.trial) for p in points]
        if len(points) > _CROWD:
            cells = {(p.x // _CELL_WIDTH, p.y // _CELL_HEIGHT): p for p in placed}
            placed, radius = list(cells.values()), radius * 0.6
            if len(placed) < len(points):
                self.notes.append(
                    f"Dots that overlap are drawn once: {len(placed):,} stand for the "
                    f"{len(points):,} marked “{label}”."
                )
        self.dots.append(Dots(kind, placed, radius))
        self.legend[label] = kind

    def add_line(self, kind: str, label: str, points: Sequence[Point]) -> None:
        """The line takes the hint and the trial of its last point."""
        corners = (
            f"{self.x.place(p.x) * self.width / 100:.1f} {self._down(p.y) * self.height / 100:.1f}"
            for p in points
        )
        self.lines.append(Line(kind, "M" + "L".join(corners), points[-1].hint, points[-1].trial))
        self.legend[label] = kind

    def add_steps(self, kind: str, label: str, points: Sequence[Point]) -> None:
        """A line that keeps each point's height until the next."""
        corners = [points[0]]
        for point in points[1:]:
            corners += [Point(point.x, corners[-1].y), Point(point.x, point.y)]
        self.add_line(kind, label, corners)

    def add_limit(self, label: str, axis: Axis, bound: float, is_upper: bool) -> None:
        """Draw a bound on one of the plot's axes, and shade what lies past it."""
        if not axis.holds(bound):
            self.notes.append(f"The limit {label} lies outside the view.")
            return
        place = axis.place(bound)
        start, end = (place, 100.0) if is_upper else (0.0, place)
        if axis is self.x:
            ends = [Point(bound, self.y.low), Point(bound, self.y.high, label)]
            self.bands.append(Band(start, 0, end, 100))
        else:
            ends = [Point(self.x.low, bound), Point(self.x.high, bound, label)]
            self.bands.append(Band(0, 100 - end, 100, 100 - start))
        self.add_line("limit", label, ends)

    def note_beyond(self, values: Iterable[float]) -> None:
        if count := sum(not self.y.holds(value) for value in values):
            self.notes.append(f"The edge stands in for {counted(count, 'far worse score')}.")

    def _down(self, value: float) -> float:
        """A value's distance from the top, in percent."""
        return round(100 - self.y.place(value), 2)
