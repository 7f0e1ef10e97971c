"""The column names of other tools' exports, turned into plain ones."""

import ast
import dataclasses
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from archsift.errors import InputError, quoted
from archsift.spaces import Space
from archsift.spaces.flat import columns_of
from archsift.tables.sheets import Cells, Sheet, check_size, columns_from, fold


class ExportFormat(NamedTuple):
    """How one tool names its columns."""

    marks: set[str]
    """Folded names that only its files have all of."""
    parameter: str
    """A pattern for the prefix of a run's parameters."""
    metric: str
    """A pattern for the prefix of what a run measured."""
    bookkeeping: str
    """A pattern for the folded names of columns that are neither."""


_NO_PREFIX = "(?!)"
FORMATS = {
    "Optuna": ExportFormat(
        {"number", "datetime_start"},
        "params_",
        r"user_attrs_|values?_(?!\d+$)",  # objectives without names stay values_0, values_1
        "number|datetime_.*|duration|(system_attrs|distributions|intermediate_values)_.*",
    ),
    "MLflow search_runs": ExportFormat(
        {"run_id", "experiment_id"},
        r"params\.",
        r"metrics\.",
        r"experiment_id|artifact_uri|start_time|end_time|tags\..*",
    ),
    "MLflow UI": ExportFormat(
        {"run_id", "source_type"},
        _NO_PREFIX,
        _NO_PREFIX,
        "start_time|duration|name|source_type|source_name|user",
    ),
    "Ray Tune": ExportFormat(
        {"trial_id", "training_iteration"},
        "config[/.](train_loop_config[/.])?",
        _NO_PREFIX,
        "timestamp|date|pid|hostname|node_ip|logdir|checkpoint_dir_name|experiment_(id|tag)|"
        "should_checkpoint|time_this_iter_s|.*_since_restore",
    ),
    "W&B API": ExportFormat(
        {"summary", "config"}, r"config\.", r"summary\.", r"name|summary\._wandb.*"
    ),
    "W&B UI": ExportFormat(
        {"name", "runtime"},
        _NO_PREFIX,
        _NO_PREFIX,
        "name|id|notes|user|tags|created|updated|end_time|sweep|group|job_type|hostname|_wandb.*",
    ),
    "archsift": ExportFormat(
        {"arch"},
        _NO_PREFIX,
        _NO_PREFIX,
        "number|dir|predicted|origin|cause|reason|meets_limits|on_front|partial",
    ),
}
# Columns whose cells may each hold a whole dict, as W&B's API and Ray's result.json give them.
_DICT_COLUMNS = ("config", "summary", "params", "metrics")


class Export(NamedTuple):
    sheet: Sheet
    """Choices and metrics are under their plain names."""
    bookkeeping: set[str]
    """The columns that hold no metric, such as dates and parameters that the space lacks."""
    is_from_a_tracker: bool
    """Whether a tool wrote it that also lists the runs that did not finish."""


def is_header(row: Sequence[str], space: Space) -> bool:
    """Whether a row has the name of a choice or `arch`, bare or under some tool's prefix."""
    choices = _choice_names(space)
    names = [cell.strip() for cell in row]
    bare = [_after_prefix(export.parameter, name) for export in FORMATS.values() for name in names]
    return "config" in names or any(_path(name) in choices for name in names + bare)


def plain_names(sheet: Sheet, space: Space, asked: Collection[str]) -> Export:
    """Take off the prefixes. A column that is `asked` for by its full name keeps it."""
    choices, asked = _choice_names(space), set(map(fold, asked))
    columns = _unpacked(sheet, choices)
    folded = {*map(fold, sheet.columns)}
    formats = [
        export
        for export in FORMATS.values()
        if export.marks <= folded
        or any(_path(_after_prefix(export.parameter, name)) in choices for name in columns)
    ]
    parameter = "|".join([_NO_PREFIX, *(export.parameter for export in formats)])
    metric = "|".join([_NO_PREFIX, *(export.metric for export in formats)])
    neither = "|".join([_NO_PREFIX, *(export.bookkeeping for export in formats)])

    # A prefixed parameter is the choice, even where the run also logged a metric of that name.
    sources = {
        choice: name
        for name in columns
        if (choice := choices.get(_path(_after_prefix(parameter, name))))
    }
    renamed = {name: choice for choice, name in sources.items()}
    taken = set(map(fold, renamed.values()))
    columns = {name: cells for name, cells in columns.items() if fold(name) not in taken}
    taken |= set(map(fold, columns))
    bookkeeping = set()
    for name in [name for name in columns if name not in renamed and fold(name) not in asked]:
        plain = choices.get(_path(name)) or _after_prefix(metric, name)
        if re.fullmatch(neither, fold(name)) or _after_prefix(parameter, name):
            bookkeeping.add(name)
        elif plain and fold(plain) not in taken:
            renamed[name] = plain
            taken.add(fold(plain))
    plain_sheet = dataclasses.replace(
        sheet,
        columns={renamed.get(name, name): cells for name, cells in columns.items()},
        objectives={
            renamed.get(name, name): direction for name, direction in sheet.objectives.items()
        },
    )
    is_from_a_tracker = any(export is not FORMATS["archsift"] for export in formats)
    return Export(plain_sheet, bookkeeping, is_from_a_tracker)


def _choice_names(space: Space) -> dict[str, str]:
    """Each choice's column, by that name and by the name of its place in a nested config."""
    columns = columns_of(space)
    nested = {_path(".".join(filter(None, place))): name for name, place in columns.items()}
    return {"arch": "arch"} | nested | {_path(name): name for name in columns}


def _path(name: str) -> str:
    """A folded name, with dots wherever a tool nests by slashes."""
    return fold(name).replace("/", ".")


def _after_prefix(prefix: str, name: str) -> str:
    """What follows the prefix. Nothing, if the name does not have it."""
    match = re.match(prefix, name, re.IGNORECASE)
    return name[match.end() :] if match else ""


def _unpacked(sheet: Sheet, choices: Collection[str]) -> dict[str, Cells]:
    """The columns, with a column of dicts replaced by one for each key, such as `config.lr`."""
    columns = dict(sheet.columns)
    for name in _DICT_COLUMNS:
        if name in choices or name not in columns:
            continue
        if not any(cell.startswith("{") for cell in sheet.column(name)):
            continue
        records = []
        for index, cell in enumerate(sheet.column(name)):
            try:
                records.append(_entries(name, ast.parse(cell or "{}", mode="eval").body))
            except SyntaxError, ValueError, RecursionError, MemoryError:
                raise InputError(
                    f"{sheet.place(index)}: {name} is {quoted(cell)}, which is not a dict like "
                    "the column's others. Mend or remove the row."
                ) from None
        del columns[name]
        columns |= columns_from(sheet.path, records)
    check_size(sheet.path, list(columns), len(sheet.rows))
    return columns


def _entries(name: str, node: ast.expr) -> dict[str, str]:
    """The text of each value in a dict that Python or JSON wrote. Nothing is evaluated."""
    if not isinstance(node, ast.Dict):
        raise ValueError(name)
    entries = {}
    for key, value in zip(node.keys, node.values, strict=True):
        if isinstance(key, ast.Constant):
            path = f"{name}.{key.value!s}"
            entries[path] = (
                str(value.value) if isinstance(value, ast.Constant) else ast.unparse(value)
            )
            if isinstance(value, ast.Dict):
                entries |= _entries(path, value)
    return entries
