"""A table of learning curves, and its replay, which alone counts the steps for every method."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from archsift.benchmarks.harness import Row
from archsift.errors import InputError
from archsift.spaces import Array, Space
from archsift.tables.files import read_sheet
from archsift.tables.numbers import read_numbers
from archsift.tables.sheets import Sheet

COMPLEMENT = "one_minus_"
"""A choice called `one_minus_beta` ranges over 1 less the table's column `beta`."""


class Axis(NamedTuple):
    """One range of the space."""

    low: float
    high: float
    log: bool
    is_whole: bool

    def level(self, values: Any) -> Array:
        """Where values lie: 0 at `low` and 1 at `high`."""
        scale = np.log if self.log else np.asarray
        return (scale(values) - scale(self.low)) / (scale(self.high) - scale(self.low))


class CurveTable:
    """Trainings that others measured, each placed in the unit cube of a space's plain ranges.

    The file has a column for each choice, and the score after each step under e1, e2 and so on.
    A training has diverged from its first empty cell on. A column such as short4 has the result of
    a separate training with its whole schedule in 4 steps.
    """

    def __init__(self, path: Path, space: Space, minimize: bool) -> None:
        self.name, self.space, self.minimize = path.name, space, minimize
        self.axes = _axes(space)
        sheet = read_sheet(path, lambda names: "e1" in names)
        self.scores = _scores(sheet)
        """(rows, steps), with NaN once a training has diverged."""
        self.rows, self.steps = self.scores.shape
        self.short_scores = {
            int(match[1]): read_numbers(sheet, name)
            for name in sheet.columns
            if (match := re.fullmatch(r"short([1-9]\d*)", name))
        }
        self.points = np.column_stack([_levels(sheet, *named) for named in self.axes.items()])
        """(rows, choices)"""
        finals = self.loss(self.scores[:, -1])
        places = 1 + np.searchsorted(np.sort(finals), finals)
        self.log_ranks = np.log10(np.where(np.isfinite(finals), places, self.rows))
        """By final score. Equal rows share their best place, and diverged ones are last."""

    def loss(self, scores: Any) -> Array:
        """Scores turned so that lower is better, with infinity for a diverged training."""
        return np.where(np.isnan(scores), np.inf, scores if self.minimize else np.negative(scores))

    def distances(self, config: Mapping[str, float]) -> Array:
        """The squared distance from a config to each row."""
        point = np.array([axis.level(config[name]) for name, axis in self.axes.items()])
        return ((self.points - point) ** 2).sum(axis=1)

    def fingerprint(self) -> str:
        """Changes with anything that a run on this table depends on."""
        settings = repr((self.axes, self.minimize)).encode()
        content = settings + self.points.tobytes() + self.scores.tobytes()
        return hashlib.sha256(content).hexdigest()[:12]


def _axes(space: Space) -> dict[str, Axis]:
    choices = space.describe().get("choices")
    if not choices:
        raise InputError("A table of curves needs a space of ranges. List them under [choices].")
    axes = {}
    for name, choice in choices.items():
        is_whole = isinstance(choice.get("low"), int) and choice.get("step") == 1
        if "low" not in choice or "when" in choice or ("step" in choice and not is_whole):
            raise InputError(
                f"A table of curves needs plain ranges, and {name!r} is not one. "
                "Give it only low, high and log."
            )
        axes[name] = Axis(choice["low"], choice["high"], choice["log"], is_whole)
    return axes


def _scores(sheet: Sheet) -> Array:
    steps = sum(bool(re.fullmatch(r"e[1-9]\d*", name)) for name in sheet.columns)
    if steps < 2 or not sheet.rows:
        raise InputError(
            f"{sheet.path} has no curves. It needs a row for each training, "
            "with the score after each step under e1, e2 and so on."
        )
    scores = np.column_stack([read_numbers(sheet, f"e{step}") for step in range(1, steps + 1)])
    has_diverged = np.logical_or.accumulate(~np.isfinite(scores), axis=1)
    return np.where(has_diverged, np.nan, scores)


def _levels(sheet: Sheet, name: str, axis: Axis) -> Array:
    if name.startswith(COMPLEMENT) and not sheet.find(name):
        values = 1 - read_numbers(sheet, name.removeprefix(COMPLEMENT))
    else:
        values = read_numbers(sheet, name)
    if axis.log:
        # Rounding in the file can leave a 0, which a log scale has no place for.
        values = np.where(values == 0, axis.low, values)
    is_usable = np.isfinite(values) & ((values > 0) | (not axis.log))
    if not is_usable.all():
        row = int(is_usable.argmin())
        raise InputError(
            f"{sheet.place(row)}: {name} is {values[row]:g}, which has no place on its range's "
            "scale. Mend or remove the row."
        )
    return axis.level(values)


@dataclass
class Training:
    row: int
    reached: int = 0
    """The furthest step that has been paid for."""


class Ledger(NamedTuple):
    """What a run did. Its clock is the number of steps that were trained before."""

    starts: list[int]
    """When each training began."""
    finishes: list[tuple[int, int]]
    """When a training reached the last step with a score, and its row."""
    spent: int

    def standing(self, table: CurveTable, budget: int) -> Row:
        """Where the run stood after `budget` trainings' worth of steps. Later ones do not count."""
        allowed = budget * table.steps
        finished = [row for clock, row in self.finishes if clock <= allowed]
        return {
            "log_rank": min(table.log_ranks[finished], default=np.log10(table.rows)),
            "started": sum(clock < allowed for clock in self.starts),
            "finished": len(finished),
        }


class Replay:
    """Stands in for the trainings of one run, which may use `budget` full trainings' steps."""

    def __init__(self, table: CurveTable, budget: int) -> None:
        self.table, self.budget = table, budget
        self._is_taken = np.zeros(table.rows, bool)
        self._starts: list[int] = []
        self._finishes: list[tuple[int, int]] = []
        self._spent = 0

    @property
    def is_spent(self) -> bool:
        return self._spent >= self.budget * self.table.steps

    @property
    def ledger(self) -> Ledger:
        return Ledger(self._starts, self._finishes, self._spent)

    def start(self, config: Mapping[str, float]) -> Training:
        """Give a config the nearest row that this run has not had. After the last, all are new."""
        if self._is_taken.all():
            self._is_taken[:] = False
        row = int(np.where(self._is_taken, np.inf, self.table.distances(config)).argmin())
        self._is_taken[row] = True
        self._starts.append(self._spent)
        return Training(row)

    def train(
        self, training: Training, done: int = 0, until: int | None = None
    ) -> Iterator[tuple[int, float]]:
        """Yield each step with its score. A step is paid for when it is drawn, and each time.

        It goes on from the checkpoint at step `done`, and ends at `until` or else at the last step.
        """
        if done > training.reached:
            raise RuntimeError(f"Resumed at step {done}, after only {training.reached} steps.")
        for step in range(done + 1, (until or self.table.steps) + 1):
            score = float(self.table.scores[training.row, step - 1])
            self._spent += 1
            training.reached = max(training.reached, step)
            if step == self.table.steps and not np.isnan(score):
                self._finishes.append((self._spent, training.row))
            yield step, score

    def final_score(self, training: Training, done: int = 0, until: int | None = None) -> float:
        """As `train`, for a method that looks only at the end."""
        *_, (_, score) = self.train(training, done, until)
        return score

    def short_score(self, training: Training, length: int) -> float:
        """It pays for `length` steps, and gets the longest recorded training within those."""
        if length == self.table.steps:
            return self.final_score(training)
        recorded = [steps for steps in self.table.short_scores if steps <= length]
        if not recorded:
            raise InputError(
                f"{self.table.name} has no short training of up to {length} steps, such as a "
                f"column short{length}. Leave out the method shorten."
            )
        self._spent += length
        return float(self.table.short_scores[max(recorded)][training.row])
