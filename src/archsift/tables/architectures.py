"""The architecture in each row: from an `arch` column, or from one column for each choice."""

import contextlib
import functools
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from archsift.errors import ArchError, InputError, suggest
from archsift.spaces import Config, Genes, Space
from archsift.spaces.base import Arch, is_number
from archsift.spaces.dimensions import UNSET, Dimension, Options, escape
from archsift.spaces.flat import columns_of, dimension_of
from archsift.tables.numbers import read_numbers
from archsift.tables.sheets import Sheet, fold

# What exports put where a run lacks a parameter.
_NOT_GIVEN = {"", "-", "nan"}
_NUMERAL = re.compile(r"\s*[+\u2212-]?\d[\d\s.,'\u2019]*([eE][+-]?\d+)?\s*")
# Rows that are parsed at once. One bad row makes its batch go one by one.
_BATCH = 256


def describing_names(space: Space) -> set[str]:
    """The folded names of the columns that say what was trained."""
    return {"arch", *map(fold, columns_of(space))}


def read_archs(sheet: Sheet, space: Space) -> Sequence[Arch]:
    """Each row's text form or config. Whether it lies in the space is left to `space.parse`."""
    if not len(sheet.rows):
        raise InputError(
            f"{sheet.path} has no rows. It needs a header with `arch`, and rows below it."
        )
    if not columns_of(space):
        return sheet.column("arch")
    lacking = _lacking_columns(sheet, space)
    if sheet.find("arch") is None:
        if lacking:
            raise InputError(
                f"{sheet.path} needs an `arch` column or one for each choice, and has no "
                f"{lacking[0]!r}. {suggest(lacking[0], sheet.columns)}"
            )
        return _configs(sheet, space)
    texts = sheet.column("arch")
    if lacking:
        return texts
    if not _holds_text_forms(texts, space):
        return _configs(sheet, space)
    if all(texts):
        return texts
    return [text or config for text, config in zip(texts, _configs(sheet, space), strict=True)]


def parse_each(archs: Sequence[Arch], space: Space) -> tuple[Genes, dict[int, str]]:
    """The genes of each row, and the reason for each that is outside. Its genes mean nothing."""
    genes, reasons = np.zeros((len(archs), len(space.sizes)), space.dtype), {}
    for start in range(0, len(archs), _BATCH):
        batch = archs[start : start + _BATCH]
        try:
            genes[start : start + _BATCH] = space.parse(batch)
        except ArchError:
            for row, arch in enumerate(batch, start):
                try:
                    genes[row] = space.parse([arch])[0]
                except ArchError as error:
                    reasons[row] = str(error)
    return genes, reasons


def _holds_text_forms(texts: Sequence[str], space: Space) -> bool:
    """Other tools have `arch` columns too, with names such as resnet50."""
    for text in dict.fromkeys(texts):
        with contextlib.suppress(ArchError):
            space.parse([text])
            return True
    return False


def _lacking_columns(sheet: Sheet, space: Space) -> list[str]:
    """A choice with a condition or a default needs no column, as long as some choice has one."""
    columns = columns_of(space)
    absent = [name for name in columns if sheet.find(name) is None]
    dimensions = {name: dimension_of(space, *columns[name]) for name in absent}
    needed = [
        n for n, d in dimensions.items() if d is None or not (d.when or d.default is not UNSET)
    ]
    return needed or (absent if len(absent) == len(columns) else [])


def _configs(sheet: Sheet, space: Space) -> list[Config]:
    configs: list[Config] = [{} for _ in sheet.rows]
    for name, (part, choice) in columns_of(space).items():
        if sheet.find(name) is None:
            continue
        dimension = dimension_of(space, part, choice)
        values = _values(sheet, name, dimension) if dimension else sheet.column(name)
        for config, value in zip(configs, values, strict=True):
            if value is not UNSET:
                owner = config.setdefault(part, {}) if part and choice else config
                owner[choice or str(part)] = value
    return configs


def _values(sheet: Sheet, name: str, dimension: Dimension) -> list[Any]:
    cells = sheet.column(name)
    if dimension.is_numeric:
        numerals = [bool(_NUMERAL.fullmatch(cell)) for cell in cells]
        numbers = read_numbers(sheet, name, numerals).tolist()
        cells = [
            cell if math.isnan(number) else repr(number).removesuffix(".0")
            for cell, number in zip(cells, numbers, strict=True)
        ]
    value_of = functools.cache(lambda cell: _value(cell.strip(), dimension))
    return list(map(value_of, cells))


def _value(cell: str, dimension: Dimension) -> Any:
    """The value that a cell stands for. Where the choice offers none, the cell's own text."""
    with contextlib.suppress(ArchError):
        return dimension.values(np.array([dimension.read(escape(cell))]))[0]
    if cell.lower() in _NOT_GIVEN:
        return UNSET
    with contextlib.suppress(ValueError):
        number = float(cell.replace(",", "."))
        for offered in _numbers_near(number, dimension):
            if _is_same_in_32_bits(number, offered):
                return offered
    return cell


def _numbers_near(number: float, dimension: Dimension) -> list[Any]:
    if isinstance(dimension, Options):
        return list(filter(is_number, dimension.options))
    return dimension.values(np.array([dimension.nearest(number)])) if math.isfinite(number) else []


def _is_same_in_32_bits(number: float, offered: float) -> bool:
    """A tensor that holds 0.1 prints 0.10000000149011612. Whole numbers print as they are."""
    if number.is_integer():
        return number == offered
    with np.errstate(over="ignore"):
        return bool(np.float32(number) == np.float32(offered))
