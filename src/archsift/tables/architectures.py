"""The architecture in each row: from an `arch` column, or from one column for each choice."""

import collections
import contextlib
import math
from collections.abc import Sequence

from archsift.errors import InputError, suggest
from archsift.spaces import Space
from archsift.spaces.dimensions import escape
from archsift.spaces.flat import columns_of, dimension_of
from archsift.tables.numbers import read_numbers
from archsift.tables.sheets import Sheet


def read_archs(sheet: Sheet, space: Space) -> Sequence[str]:
    columns = columns_of(space)
    if not columns or (sheet.find("arch") and "arch" not in columns):
        return sheet.column("arch")
    pieces: dict[str | None, list[Sequence[str]]] = collections.defaultdict(list)
    for name, (part, choice) in columns.items():
        dimension = dimension_of(space, part, choice)
        if sheet.find(name) is None:
            if dimension and dimension.when:
                continue
            raise InputError(
                f"{sheet.path} needs an `arch` column or one for each choice, and has no {name!r}. "
                f"{suggest(name, sheet.columns)}"
            )
        cells = sheet.column(name)
        if dimension:
            if dimension.is_numeric and any("," in cell for cell in cells):
                with contextlib.suppress(InputError):
                    cells = ["" if math.isnan(n) else str(n) for n in read_numbers(sheet, name)]
            cells = [f"{choice}={escape(cell.strip())}" for cell in cells]
        pieces[part].append(cells)
    parts = [
        [(f"{part}:" if part else "") + "|".join(row) for row in zip(*cells, strict=True)]
        for part, cells in pieces.items()
    ]
    return [";".join(row) for row in zip(*parts, strict=True)]
