"""The finished runs in a file: the one reader behind `import` and `predict --labels`."""

import collections
import itertools
import math
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from archsift.errors import InputError, suggest
from archsift.importing import states
from archsift.importing.columns import plain_names
from archsift.spaces import Array, Genes, Space
from archsift.tables.architectures import describing_names, parse_each, read_archs
from archsift.tables.numbers import AmbiguousNumber, is_filled, read_numbers
from archsift.tables.sheets import Sheet, fold

UNNAMED_SCORE = "value"
"""The column of a score without a name, in Optuna and in `archsift trials`."""

_Step = tuple[float, ...]
"""A row's value in each column that counts progress, with -inf where it has none."""

_STEP = re.compile(r"(.*[/.])?_?(epoch|(global_)?step|(training_)?iter(ation)?)")
_TELLS_RUNS_APART = re.compile(r"(.*[/._])?(seed|fold|repeat)|(run|trial)(_id|_name|_number)?")
# Beside a state these name a run. Elsewhere they may only count the rows.
_NAMES_A_RUN = ("name", "id", "number")
_NO_METRICS = {*states.STATE_COLUMNS, *states.FEASIBLE_COLUMNS, "number", "run_id", "trial_id"}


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
    finished: str | None = None,
) -> Runs:
    """Pick the runs out of a sheet. A number or a run's state that is in doubt is refused.

    `metric` names the score, and `column` holds it where that has another name. The `required`
    metrics must be numbers if they are there. `finished` says which of the runs in doubt finished:
    `all`, `none`, or their rows, as in `4,9`.
    """
    export = plain_names(sheet, space, [column or metric or "", *required])
    sheet, bookkeeping = export.sheet, export.bookkeeping
    archs = read_archs(sheet, space)
    score, notes = _score_column(sheet, metric, column)
    describing = describing_names(space)
    others = {fold(n): n for n in sheet.columns if fold(n) not in describing and n != score}
    if export.is_from_a_tracker and not others.keys() & states.STATE_COLUMNS:
        notes.append(
            "The export has no column of states, so a run that crashed counts like any other. "
            "Export the states too, or `archsift forget` such runs."
        )

    genes, outside = parse_each(archs, space)
    trained: list[Hashable] = [
        repr(arch) if row in outside else row_genes.tobytes()
        for row, (arch, row_genes) in enumerate(zip(archs, genes, strict=True))
    ]
    measured = {folded: name for folded, name in others.items() if name not in bookkeeping}
    has_score = is_filled(sheet, score)
    lengths = _lengths(sheet, _run_labels(sheet, others, trained), measured, has_score)
    candidates = [row for row in lengths if has_score[row] and row not in outside]
    why_not = states.left_out(sheet, others, lengths, candidates, finished)
    ended = [row for row in lengths if row not in why_not]
    strays = [row for row in ended if row in outside]
    inside = [row for row in ended if row not in outside]
    scores = read_numbers(sheet, score, _mask(sheet, inside))
    unscored = [row for row in inside if not math.isfinite(scores[row])]
    kept = [row for row in inside if math.isfinite(scores[row])]

    if len(lengths) < len(archs):
        notes.append(
            f"Read {len(archs)} rows as the curves of {len(lengths)} runs, "
            "each scored by its last step."
        )
    if why_not:
        counts = collections.Counter(why_not.values()).most_common()
        listed = ", ".join(f"{count} {why}" for why, count in counts)
        notes.append(
            f"Left out {len(why_not)} runs that did not finish or are infeasible: {listed}."
        )
    if strays:
        first = f"{sheet.place(strays[0])}: {outside[strays[0]]}"
        if not inside:
            raise InputError(f"No finished run lies in the space. The first is {first}")
        notes.append(f"Left out {len(strays)} runs outside the space. The first is {first}")
    if unscored:
        notes.append(
            f"Left out {len(unscored)} rows with no {score}; "
            f"the first is {sheet.place(unscored[0])}."
        )

    names = [name for folded, name in measured.items() if folded not in _NO_METRICS]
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


def _run_numbers(sheet: Sheet, others: dict[str, str]) -> Array:
    if "number" in others and all(map(str.isdigit, sheet.column(others["number"]))):
        return read_numbers(sheet, others["number"])
    return np.full(len(sheet.rows), np.nan)


def _run_labels(sheet: Sheet, others: dict[str, str], archs: list[Hashable]) -> list[Hashable]:
    """For each row, what it shares with the other rows of its run."""
    has_state = "state" in others or "status" in others
    labels = [
        sheet.column(name)
        for folded, name in others.items()
        if _TELLS_RUNS_APART.fullmatch(folded) or (has_state and folded in _NAMES_A_RUN)
    ]
    return list(zip(archs, *labels, strict=True))


def _lengths(
    sheet: Sheet, labels: list[Hashable], measured: dict[str, str], has_score: list[bool]
) -> dict[int, float]:
    """Each run's last step, by its last row. It is -inf where the source counts no steps."""
    counters = [name for folded, name in measured.items() if _STEP.fullmatch(folded)]
    counters.sort(key=lambda name: not fold(name).endswith("epoch"))  # steps may restart each epoch
    columns = []
    for name in counters:
        try:
            columns.append(np.nan_to_num(read_numbers(sheet, name), nan=-math.inf).tolist())
        except InputError:
            # With one row for each run, a `step` such as "finetune" is only a remark.
            if len(set(labels)) < len(labels):
                raise
    if not columns:
        return dict.fromkeys(range(len(labels)), -math.inf)
    steps = list(zip(*columns, strict=True))
    return {row: steps[row][0] for row in _last_rows(labels, steps, has_score)}


def _last_rows(
    groups: Sequence[Hashable], steps: Sequence[_Step], has_score: Sequence[bool]
) -> list[int]:
    """The row of each training's last step, in the file's order.

    A row's group is what it shares with the other rows of its training.
    """
    scored = {(g, step) for g, step, has in zip(groups, steps, has_score, strict=True) if has}
    ends, grouped = [], collections.defaultdict(list)
    for row, (group, step) in enumerate(zip(groups, steps, strict=True)):
        if max(step, default=-math.inf) == -math.inf:
            ends.append(row)
        # Loggers write a step's training and validation metrics on separate rows.
        elif has_score[row] or (group, step) not in scored:
            grouped[group].append(row)
    for rows in grouped.values():
        ends += _ends_of_repeats(rows, steps)
    return sorted(ends)


def _ends_of_repeats(rows: list[int], steps: Sequence[_Step]) -> list[int]:
    """A step that comes twice belongs to two trainings, as with two seeds."""
    by_step = collections.defaultdict(list)
    for row in rows:
        by_step[steps[row]].append(row)
    restarts = [row for row, later in itertools.pairwise(rows) if steps[later] <= steps[row]]
    if len(restarts) + 1 == max(map(len, by_step.values())):
        return [*restarts, rows[-1]]
    # They do not follow one another, so the nth row of a step is the nth training's.
    ends = {nth: row for step in sorted(by_step) for nth, row in enumerate(by_step[step])}
    return list(ends.values())


def _mask(sheet: Sheet, rows: list[int]) -> list[bool]:
    return np.isin(np.arange(len(sheet.rows)), rows).tolist()


def _metrics(
    sheet: Sheet, names: Sequence[str], required: Sequence[str], rows: list[int]
) -> tuple[dict[str, Array], list[str]]:
    """The columns of numbers in those rows, and a note on each column that is left out."""
    is_wanted = _mask(sheet, rows)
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
