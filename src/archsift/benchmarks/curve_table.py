"""A table of learning curves, with each row placed in the unit cube of a space's ranges."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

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
    """Trainings that others measured, each with its score after every step.

    Args:
        path: A file with a column for each choice, and the scores under e1, e2 and so on.
            A training has diverged from its first empty cell on.
        space: Ranges only, without conditions.
        minimize: Whether lower scores are better.
    """

    def __init__(self, path: Path, space: Space, minimize: bool) -> None:
        self.name, self.space, self.minimize = path.name, space, minimize
        self.axes = _axes(space)
        sheet = read_sheet(path, lambda names: "e1" in names)
        self.scores = _scores(sheet)
        """(rows, steps), with NaN once a training has diverged."""
        self.rows, self.steps = self.scores.shape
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
