"""The finished runs in a file: the one reader behind `import` and `predict --labels`."""

import collections
import math
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from archsift.errors import InputError, suggest
from archsift.spaces import Array, Genes, Space
from archsift.spaces.flat import columns_of
from archsift.tables import curves, states
from archsift.tables.architectures import describing_names, parse_each, read_archs
from archsift.tables.exports import plain_names
from archsift.tables.numbers import AmbiguousNumber, read_numbers
from archsift.tables.sheets import Sheet, fold

UNNAMED_SCORE = "value"
"""The column of a score without a name, in Optuna and in `archsift trials`."""

_STEP = re.compile(r"(.*[/.])?_?(epoch|(global_)?step|(training_)?iter(ation)?)")
_TELLS_RUNS_APART = re.compile(r"(.*[/._])?(seed|fold|repeat)|(run|trial)(_id|_name|_number)?")
# Beside a state these name a run. Elsewhere they may only count the rows.
_NAMES_A_RUN = ("name", "id", "number")
_MOST_REASONS_SHOWN = 8


@dataclass(frozen=True)
class Runs:
    """One entry for each finished run that has a score and lies in the space."""

    genes: Genes
    scores: Array
    metrics: dict[str, Array]
    """The other columns of numbers, with NaN where a run has none."""
    numbers: Array
    """Each run's number in its own study, or NaN."""
    score_column: str
    direction: str | None
    """Which way the source optimized the score, if it says."""
    notes: list[str]
    """What was set aside or assumed, in sentences for the user."""


def read_runs(
    sheet: Sheet,
    space: Space,
    metric: str | None,
    required: Sequence[str] = (),
    column: str | None = None,
) -> Runs:
    """Pick the runs out of a sheet.

    Args:
        sheet: A file or a stored study, with its columns as its tool names them.
        space: Rows outside it are set aside.
        metric: The name of the score, if it has one.
        required: Other metrics, whose columns must be numbers if they are there.
        column: The column that holds the score, where it has another name than `metric`.

    Returns:
        The runs, with notes on what was left out.

    Raises:
        InputError: If a number cannot be read for sure, or no finished run is in the space.
    """
    export = plain_names(sheet, space, [column or metric or "", *required])
    sheet, bookkeeping = export.sheet, export.bookkeeping
    archs = read_archs(sheet, space)
    score, notes = _score_column(sheet, metric, column)
    others = _other_columns(sheet, space, score)
    if export.is_from_a_tracker and not others.keys() & {*states.STATE_COLUMNS, "done"}:
        notes.append(
            "The export has no column of states, so a run that crashed counts like any other. "
            "Export the states too, or `archsift forget` such runs."
        )

    unfinished = _states(sheet, others, export.is_from_a_tracker)
    genes, outside = parse_each(archs, space)
    is_wanted = [why is None and row not in outside for row, why in enumerate(unfinished)]
    scores = read_numbers(sheet, score, is_wanted)
    groups: list[Hashable] = [
        repr(arch) if row in outside else own.tobytes()
        for row, (arch, own) in enumerate(zip(archs, genes, strict=True))
    ]
    ends, stopped, about_curves = _last_rows(sheet, space, others, groups, scores)
    why_not = {row: why for row in ends if (why := unfinished[row] or stopped.get(row))}
    finished = [row for row in ends if row not in why_not]
    strays = [row for row in finished if row in outside]
    unscored = [row for row in finished if row not in outside and not math.isfinite(scores[row])]
    kept = [row for row in finished if math.isfinite(scores[row])]

    notes += about_curves
    if why_not:
        notes.append(_unfinished_note(list(why_not.values())))
    if strays:
        first = f"{sheet.place(strays[0])}: {outside[strays[0]]}"
        if len(strays) == len(finished):
            raise InputError(f"No finished run lies in the space. The first is {first}")
        notes.append(f"Left out {len(strays)} runs outside the space. The first is {first}")
    if unscored:
        notes.append(
            f"Left out {len(unscored)} rows with no {score}; "
            f"the first is {sheet.place(unscored[0])}."
        )

    names = [n for folded, n in others.items() if n not in bookkeeping and not _is_label(folded)]
    metrics, unread = _metrics(sheet, names, required, kept)
    numbers = _run_numbers(sheet, others)
    direction = sheet.objectives.get(score)
    return Runs(genes[kept], scores[kept], metrics, numbers[kept], score, direction, notes + unread)


def _score_column(sheet: Sheet, metric: str | None, column: str | None) -> tuple[str, list[str]]:
    """The column, and a note if it is not the one that was named."""
    name = column or metric
    if name is None:
        candidates = list(sheet.objectives) or [n for n in sheet.columns if n == UNNAMED_SCORE]
        if len(candidates) != 1:
            raise InputError(
                "Say which column is the score, with --metric. "
                f"{suggest('', candidates or sheet.columns)}"
            )
        return candidates[0], []
    if found := sheet.find(name):
        return found, []
    if column is None and list(sheet.objectives) == [UNNAMED_SCORE]:
        return UNNAMED_SCORE, [f"The score in {sheet.path} has no name, and is taken as {name}."]
    raise InputError(
        f"{sheet.path} has no column {name!r}. {suggest(name, sheet.columns)} "
        "If the score has another name there, use that name, or import with --column."
    )


def _other_columns(sheet: Sheet, space: Space, score: str) -> dict[str, str]:
    """The columns that hold neither a choice nor the score, by their folded names."""
    describing = describing_names(space)
    names = [name for name in sheet.columns if fold(name) not in describing and name != score]
    others = {fold(name): name for name in names}
    # Outside Ray's exports, `done` is a state only if it holds nothing but yes and no.
    if "done" in others and "trial_id" not in others and not _is_flag(sheet, others["done"]):
        del others["done"]
    return others


def _unfinished_note(reasons: list[str]) -> str:
    counts = collections.Counter(reasons).most_common(_MOST_REASONS_SHOWN)
    listed = ", ".join(f"{count} {why}" for why, count in counts)
    return f"Left out {len(reasons)} runs that did not finish: {listed}."


def _run_numbers(sheet: Sheet, others: dict[str, str]) -> Array:
    if "number" in others and all(map(str.isdigit, sheet.column(others["number"]))):
        return read_numbers(sheet, others["number"])
    return np.full(len(sheet.rows), np.nan)


def _is_label(folded: str) -> bool:
    """Whether a column names a run or gives its state, and so is no metric."""
    return folded in (*states.STATE_COLUMNS, "done", "number", "run_id", "trial_id")


def _is_flag(sheet: Sheet, name: str) -> bool:
    return {fold(cell) for cell in sheet.column(name)} <= {"true", "false", "yes", "no", "0", "1"}


def _states(sheet: Sheet, others: dict[str, str], is_export: bool) -> list[str | None]:
    """Why each row's run is unfinished, by any of its columns of states."""
    reasons: list[str | None] = [None] * len(sheet.rows)
    for name in filter(None, map(others.get, states.STATE_COLUMNS)):
        own = states.by_state(sheet.column(name), is_export, is_ray="trial_id" in others)
        reasons = [earlier or why for earlier, why in zip(reasons, own, strict=True)]
    return reasons


def _last_rows(
    sheet: Sheet, space: Space, others: dict[str, str], archs: Sequence[Hashable], scores: Array
) -> tuple[list[int], dict[int, str], list[str]]:
    """The row that ends each run, why some of those ended too soon, and notes on that."""
    has_state = any(name in others for name in states.STATE_COLUMNS)
    labels = [
        sheet.column(name)
        for folded, name in others.items()
        if _TELLS_RUNS_APART.fullmatch(folded) or (has_state and folded in _NAMES_A_RUN)
    ]
    groups = list(zip(archs, *labels, strict=True))
    ends, reasons, notes = _ends_of_curves(sheet, space, others, groups, scores, has_state)
    if "done" in others and not has_state:
        reasons, about_ray = _ended_by_ray(sheet, others, ends)
        notes += about_ray
    return ends, {row: why for row, why in zip(ends, reasons, strict=True) if why}, notes


def _ends_of_curves(
    sheet: Sheet,
    space: Space,
    others: dict[str, str],
    groups: Sequence[Hashable],
    scores: Array,
    has_state: bool,
) -> tuple[list[int], list[str | None], list[str]]:
    """The last row of each learning curve, why it is unfinished or None, and notes.

    In a file with one row for each run, every row is the last of its own.
    """
    counters = [name for folded, name in others.items() if _STEP.fullmatch(folded)]
    counters.sort(key=lambda name: not fold(name).endswith("epoch"))  # steps may restart each epoch
    if not counters or len(set(groups)) == len(groups):
        return list(range(len(groups))), [None] * len(groups), []
    steps = list(zip(*(_progress(sheet, name) for name in counters), strict=True))
    found = curves.split_curves(groups, steps, np.isfinite(scores).tolist())
    ends = [curve[-1] for curve in found]
    reasons: list[str | None] = [None] * len(ends)
    if len(ends) == len(groups):
        return ends, reasons, []

    lengths = [steps[row][0] for row in ends]
    notes = [
        f"Read {len(groups)} rows as the curves of {len(ends)} runs, "
        f"each scored by its last {counters[0]}."
    ]
    if not has_state:
        short = curves.cut_short(lengths, columns_of(space))
        reasons = ["ended early" if is_short else None for is_short in short]
    if _finished_lengths_differ(lengths, reasons):
        notes.append("The curves differ in length. Remove any that did not finish.")
    return ends, reasons, notes


def _ended_by_ray(
    sheet: Sheet, others: dict[str, str], ends: list[int]
) -> tuple[list[str | None], list[str]]:
    """Why each run is unfinished by the `done` in its last row, and notes."""
    done, iterations = sheet.column(others["done"]), None
    if "training_iteration" in others:
        iterations = np.take(_progress(sheet, others["training_iteration"]), ends).tolist()
    reasons = states.by_done([done[row] for row in ends], iterations)
    if iterations and _finished_lengths_differ(iterations, reasons):
        return reasons, ["Ray ended some runs sooner than others. Remove any that it pruned."]
    return reasons, []


def _finished_lengths_differ(lengths: Sequence[float], reasons: Sequence[str | None]) -> bool:
    return len({length for length, why in zip(lengths, reasons, strict=True) if not why}) > 1


def _progress(sheet: Sheet, name: str) -> list[float]:
    """A column that counts steps, with -inf where a row has none."""
    return np.nan_to_num(read_numbers(sheet, name), nan=-math.inf).tolist()


def _metrics(
    sheet: Sheet, names: Sequence[str], required: Sequence[str], rows: list[int]
) -> tuple[dict[str, Array], list[str]]:
    """The columns of numbers in those rows, and a note on each column that is left out."""
    is_wanted = np.isin(np.arange(len(sheet.rows)), rows).tolist()
    spelled = {found: name for name in required if (found := sheet.find(name))}
    metrics, notes = {}, []
    for name in dict.fromkeys([*spelled, *names]):
        try:
            metrics[spelled.get(name, name)] = read_numbers(sheet, name, is_wanted)[rows]
        except InputError as error:
            if name in spelled or isinstance(error, AmbiguousNumber):
                raise
            notes.append(f"Left out a column. {error}")
    return metrics, notes
