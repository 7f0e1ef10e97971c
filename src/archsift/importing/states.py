"""Whether a run finished: what its source says, and a question where that is not enough."""

import math
import re
from collections.abc import Mapping

from archsift.errors import InputError, quoted
from archsift.tables.numbers import read_numbers
from archsift.tables.sheets import Sheet, fold

STATE_COLUMNS = {"state", "status", "done"}
FEASIBLE_COLUMNS = {"feasible", "is_feasible"}
_FINISHED = {
    *("complete", "completed", "finished", "done", "ok", "success", "successful", "succeeded")
}
# The other states of W&B, MLflow, Optuna, Ray Tune and archsift, and the two that flags become.
_LEFT_OUT = {
    *("crashed", "error", "fail", "failed", "forgotten", "killed", "paused", "pending"),
    *("preempted", "preempting", "pruned", "running", "scheduled", "short", "stopped", "waiting"),
    *("interrupted", "not done", "infeasible"),
}
_YES, _NO = ("true", "yes", "1", "1.0"), ("false", "no", "0", "0.0")
# Ray leaves `done` false both when a function returns and when it crashes.
_RETURNED_OR_CRASHED = "returned or crashed"
# A number in a list as Python prints it, such as `(np.float64(-0.5), inf)`.
_LISTED_NUMBER = re.compile(r"(?<![\w.])-?(?:\d+\.?\d*(?:e[+-]?\d+)?|inf)", re.IGNORECASE)
_MOST_RUNS_NAMED = 20


def left_out(
    sheet: Sheet,
    others: Mapping[str, str],
    lengths: Mapping[int, float],
    candidates: list[int],
    finished: str | None,
) -> dict[int, str]:
    """Why each run that does not count is left out, by its last row.

    `others` are the columns that hold neither a choice nor the score, by their folded names.
    `lengths` has each run's last step, or -inf. Only the `candidates` would count if they finished,
    so no other is worth a question. `finished` is the user's answer.
    """
    every_state = _states(sheet, others)
    states = {row: every_state[row] for row in lengths}
    longest, says_finished = max(lengths.values()), not _FINISHED.isdisjoint(states.values())
    doubts = {}
    for row in candidates:
        state, length = states[row], lengths[row]
        if state in _FINISHED or state in _LEFT_OUT:
            continue
        if says_finished or state not in ("", _RETURNED_OR_CRASHED):
            doubts[row] = f"its state is {quoted(state, 40)}"
        elif -math.inf < length < longest:
            doubts[row] = f"it ends at {length:g}, and the longest at {longest:g}"
        elif state and (length == -math.inf or len(lengths) == 1):
            doubts[row] = "Ray's `done` is false, whether it returned or crashed"
    reasons = {row: state for row, state in states.items() if state in _LEFT_OUT}
    return reasons | dict.fromkeys(_denied(sheet, doubts, finished), "by --finished")


def _denied(sheet: Sheet, doubts: Mapping[int, str], finished: str | None) -> list[int]:
    """The runs in doubt that did not finish, by the user's answer. Without one, ask."""
    rows = {str(sheet.rows[row]): row for row in doubts}
    given = (finished or "").lower().replace(",", " ").split()
    if given == ["all"] or not doubts:
        return []
    if given == ["none"] or (given and rows.keys() >= set(given)):
        return [row for number, row in rows.items() if number not in given]
    lines = [f"  {sheet.row_word} {number}: {doubts[row]}" for number, row in rows.items()]
    if len(lines) > _MOST_RUNS_NAMED:
        lines[_MOST_RUNS_NAMED:] = [f"  and {len(lines) - _MOST_RUNS_NAMED} more"]
    question = f"{sheet.path} does not say whether these runs finished:"
    advice = (
        "Say which of them did: --finished all, --finished none, or their numbers with commas "
        f"between, as in --finished {','.join(list(rows)[:2])}."
    )
    mistake = [f"Cannot use --finished {quoted(finished)}."] if given else []
    raise InputError("\n".join([*mistake, question, *lines, advice]))


def _states(sheet: Sheet, others: Mapping[str, str]) -> list[str]:
    """Each row's state, which is empty where the source does not say."""
    # Ray ends a pruned trial just as it ends one that met a stopping rule, so neither its
    # TERMINATED nor its `done` says that a run finished.
    is_ray = "trial_id" in others or "training_iteration" in others
    names = [others[name] for name in ("state", "status") if name in others]
    meanings = {"terminated": ""} if is_ray else {}
    if not names and "done" in others:
        yes, no = ("", _RETURNED_OR_CRASHED) if is_ray else ("done", "not done")
        names, meanings = [others["done"]], dict.fromkeys(_YES, yes) | dict.fromkeys(_NO, no)
    columns = [[""] * len(sheet.rows)]
    for name in names:
        words = (fold(cell).removeprefix("trialstate.") for cell in sheet.column(name))
        columns.append([meanings.get(word, word) for word in words])
    for name in others.values():
        if marks := _infeasible(sheet, name):
            columns.append(["infeasible" if mark else "" for mark in marks])
    return [max(states, key=_weight) for states in zip(*columns, strict=True)]


def _weight(state: str) -> tuple[bool, bool, bool]:
    """Where columns disagree, a bad state outweighs an unknown one, and that a good one."""
    return state in _LEFT_OUT, bool(state) and state not in _FINISHED, bool(state)


def _infeasible(sheet: Sheet, name: str) -> list[bool] | None:
    """Which rows a column marks as infeasible. Optuna's constraints are broken above 0."""
    if fold(name) in FEASIBLE_COLUMNS:
        return [fold(cell) in _NO for cell in sheet.column(name)]
    if fold(name).startswith("system_attrs_constraints:"):
        return (read_numbers(sheet, name) > 0).tolist()
    if fold(name) == "system_attrs_constraints":
        listed = map(_LISTED_NUMBER.findall, sheet.column(name))
        return [any(float(value) > 0 for value in values) for values in listed]
    return None
