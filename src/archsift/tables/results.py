"""A table of results, read against a space."""

import contextlib
import functools
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from archsift.errors import ArchError, InputError
from archsift.spaces import Array, Genes, Space
from archsift.spaces.arrays import spellings
from archsift.tables.architectures import describing_names, read_archs
from archsift.tables.files import read_sheet
from archsift.tables.numbers import read_numbers
from archsift.tables.sheets import Sheet, fold


@dataclass(frozen=True)
class Results:
    """A table of architectures, one a row, and the columns beside them.

    Attributes:
        space: The space of the architectures.
        genes: One row for each. `space.format(genes)` gives their texts, and `space.configs(genes)`
            their configs.
    """

    space: Space
    genes: Genes
    sheet: Sheet

    def numbers(self, column: str) -> Array:
        """Read one column as numbers.

        Args:
            column: The column's name, in any letter case.

        Returns:
            One float for each row, with NaN where a value is missing. `93.1%` is 93.1.

        Raises:
            InputError: If there is no such column, or a cell is not plainly one number.
        """
        return read_numbers(self.sheet, column)

    @functools.cached_property
    def metrics(self) -> dict[str, Array]:
        """Every column of numbers, by its name. Choices and other columns are left out."""
        found, describing = {}, describing_names(self.space)
        for name in self.sheet.columns:
            if fold(name) not in describing:
                with contextlib.suppress(InputError):
                    found[name] = self.numbers(name)
        return found

    def metrics_with(self, required: Iterable[str]) -> dict[str, Array]:
        """The `required` columns, under the names as given, and then the other metrics."""
        named = {name: self.numbers(name) for name in required}
        spoken_for = {self.sheet.find(name) for name in named}
        return named | {name: v for name, v in self.metrics.items() if name not in spoken_for}

    def rows_of(self, genes: Genes) -> Array:
        """Each architecture's row: that of its spelling if there is one, else an equivalent's."""
        rows = _look_up(self._by_spelling, spellings(genes))
        if (rows < 0).any():
            rows = np.where(rows < 0, _look_up(self._by_key, self.space.keys(genes)), rows)
        if (rows < 0).any():
            arch = self.space.format(genes[rows < 0][:1])[0]
            raise InputError(
                f"{self.sheet.path} has no row for {arch}. A table must cover its whole space: "
                "add the row, or search a narrower space in a new folder. "
                "To learn from part of a space, use `predict`."
            )
        return rows

    @functools.cached_property
    def _by_spelling(self) -> dict[bytes, int]:
        return _first_rows(spellings(self.genes))

    @functools.cached_property
    def _by_key(self) -> dict[bytes, int]:
        return _first_rows(self.space.keys(self.genes))


def read_results(path: str | os.PathLike[str], space: Space) -> Results:
    r"""Read a table in which every row is an architecture of the space.

    Args:
        path: A file of CSV (plain or gzip), JSON, JSON Lines, Parquet or Excel. It has an `arch`
            column, or one column for each choice.
        space: The space of its architectures.

    Returns:
        The table, as `Results`.

    Raises:
        InputError: If the file or one of its architectures cannot be read.

    Example:
        >>> from pathlib import Path
        >>> from archsift.tables import read_results
        >>> _ = Path("results.csv").write_text("depth,accuracy\n2,0.91\n4,0.93\n")
        >>> read_results("results.csv", archsift.ChoiceSpace({"depth": [2, 4]})).numbers("accuracy")
        array([0.91, 0.93])
    """
    describing = describing_names(space)
    sheet = read_sheet(Path(path), lambda row: any(fold(cell) in describing for cell in row))
    try:
        return Results(space, space.parse(read_archs(sheet, space)), sheet)
    except ArchError as error:
        raise InputError(f"{sheet.place(error.index)}: {error}") from None


def _first_rows(keys: Array) -> dict[bytes, int]:
    """The first row of each key. Going backwards lets it overwrite the later ones."""
    return dict(zip(keys[::-1].tolist(), range(len(keys) - 1, -1, -1), strict=True))


def _look_up(rows: dict[bytes, int], keys: Array) -> Array:
    return np.array([rows.get(key, -1) for key in keys.tolist()], int)
