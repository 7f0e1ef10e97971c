"""The architecture in each row: from an `arch` column, or from one column for each choice."""

import contextlib
import functools
import json
import math
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

import numpy as np

from archsift.errors import ArchError, InputError, suggest
from archsift.spaces import Config, Genes, Space
from archsift.spaces.base import Arch, is_number
from archsift.spaces.choices.codec import read_list
from archsift.spaces.choices.layout import Field, Key
from archsift.spaces.choices.parameters import UNSET, Dimension, Options
from archsift.spaces.choices.values import escape
from archsift.spaces.flat import columns_of, fields_of
from archsift.tables.numbers import read_numbers
from archsift.tables.sheets import Sheet, fold

# What exports put where a run lacks a parameter.
_NOT_GIVEN = {"", "-", "nan"}
_NUMERAL = re.compile(r"\s*[+\u2212-]?\d[\d\s.,'\u2019]*([eE][+-]?\d+)?\s*")
# Rows that are parsed at once. Larger batches are quicker, but one bad row makes its whole batch
# go one by one.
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
    fields = fields_of(space)
    given = [field for name, field in fields.items() if sheet.find(name) is not None]
    absent = {
        name: field for name, field in fields.items() if not field.repeat and field not in given
    }
    whole_lists = {field for field in given if field.repeat and not field.repeats}
    needed = [
        name
        for name, field in absent.items()
        if not whole_lists.intersection(field.repeats) and not _is_optional(field)
    ]
    return needed or ([] if given else list(absent))


def _is_optional(field: Field) -> bool:
    nodes = [level.choice or level.repeat for level in (*field.repeats, field)]
    return any(node and (node.when or node.default is not UNSET) for node in nodes)


def _configs(sheet: Sheet, space: Space) -> list[Config]:
    """A repeat is read from its choices' lists, or else from its own column of JSON."""
    configs: list[Config] = [{} for _ in sheet.rows]
    fields = {
        name: field for name, field in fields_of(space).items() if sheet.find(name) is not None
    }
    for name, field in fields.items():
        if field.repeat and field.repeats:
            continue
        values: Sequence[Any]
        if field.repeat:
            values = list(map(_json, sheet.column(name)))
        elif field.repeats:
            values = [_lists(cell, field) for cell in sheet.column(name)]
        else:
            values = _values(sheet, name, field.choice) if field.choice else sheet.column(name)
        for config, value in zip(configs, values, strict=True):
            _place(config, field.key, value)
    return configs


def _json(cell: str) -> Any:
    """What is not a list stays text, for the space to refuse."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(blocks := json.loads(cell), list):
            return blocks
    # Other tools have a column such as `layers` too, with the number of layers.
    return UNSET if cell.strip().lower() in _NOT_GIVEN or cell.strip().isdigit() else cell


def _lists(cell: str, field: Field) -> Any:
    """The values of a choice in a repeat, from a cell such as `[2,4]`."""

    def values(items: Any) -> Any:
        if isinstance(items, list):
            return list(map(values, items))
        if items is UNSET:
            return UNSET
        return _value(unquote(items), field.choice) if field.choice else unquote(items)

    try:
        return values(read_list(cell, len(field.repeats)))
    except ArchError:
        return UNSET if cell.strip().lower() in _NOT_GIVEN else cell


def _place(into: Any, key: Key, value: Any) -> Any:
    """`into` with a field's value, or its lists of values, at the end of `key`."""
    if value is UNSET:
        return into
    if not key:
        return value
    if key[0] is not None:
        owner = {} if into is UNSET else into
        if isinstance(owner, dict):
            owner[key[0]] = _place(owner.get(key[0], UNSET), key[1:], value)
        return owner
    if not isinstance(value, list):
        return value
    # A block whose choices are all absent is still there.
    empty: list[Any] = [{} if key[1:2] and key[1] else UNSET for _ in value]
    blocks = empty if into is UNSET else into
    if not isinstance(blocks, list):
        return blocks
    if len(blocks) != len(value):
        return "lists of different lengths"
    return [_place(block, key[1:], item) for block, item in zip(blocks, value, strict=True)]


def _values(sheet: Sheet, name: str, dimension: Dimension) -> list[Any]:
    """The value of one choice in each row, with UNSET where a row has none."""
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
