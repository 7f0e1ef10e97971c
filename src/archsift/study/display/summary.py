"""A study in brief: a line for `repr`, and a table for notebooks. No model is fit."""

import collections
import html
from collections.abc import Iterable, Sequence
from pathlib import Path

from archsift.errors import quoted
from archsift.runners import Trial
from archsift.study import owners, ranking
from archsift.study.display.advice import how_sure
from archsift.study.display.screens import as_output
from archsift.study.display.wording import share_of, what_stopping_saved
from archsift.study.snapshot import Snapshot

_MOST_LEADERS, _MOST_OF_FRONT, _MOST_METRICS = 5, 20, 6
_LONGEST_TEXT = 300


def as_line(snapshot: Snapshot, path: Path | None) -> str:
    parts = [_goal(snapshot), _counts(snapshot)]
    if leaders := ranking.leaders(snapshot):
        best = leaders[0]
        parts.append(f"best {best.value:.6g} (trial {best.number}, {quoted(best.arch, 80)})")
    if leaders and snapshot.settings.other_objectives:
        parts.append(f"{len(ranking.front(leaders, snapshot.goal))} on the front")
    if path:
        parts.append(f"in {path}")
    return f"<Study: {'; '.join(parts)}>"


def as_html(snapshot: Snapshot, path: Path | None) -> str:
    """It sets no colour, so it takes those of the notebook's theme."""
    settings = snapshot.settings
    spent = f"Trainings spent: {share_of(snapshot.spent, settings.budget)}"
    state = [f"{_counts(snapshot)}. {spent}."]
    if saving := what_stopping_saved(snapshot):
        state.append(f"{saving}.")
    if settings.limits:
        state.append(f"Limits: {' and '.join(settings.limits)}")
    if path:
        state.append(f"Folder: {path}")
    heading = f"<p><b>Study: {_text(_goal(snapshot))}</b><br>{'<br>'.join(map(_text, state))}</p>"
    failures = [
        _paragraph(f"The latest failure is trial {trial.number}: {trial.reason}")
        for trial in snapshot.in_state("failed")[-1:]
    ]
    return as_output("".join([heading, *_standings(snapshot), *failures]))


def _goal(snapshot: Snapshot) -> str:
    settings = snapshot.settings
    objectives = {settings.score_name: settings.direction} | settings.other_objectives
    return ", ".join(f"{direction} {name}" for name, direction in objectives.items())


def _counts(snapshot: Snapshot) -> str:
    cut_short = {trial.number for trial in owners.interrupted(snapshot)}
    states = collections.Counter(
        "interrupted" if trial.number in cut_short else trial.state for trial in snapshot.trials
    )
    each = ", ".join(f"{count} {state}" for state, count in states.most_common())
    total = len(snapshot.trials)
    return f"{total} trial{'s' * (total != 1)}" + (f" ({each})" if each else "")


def _standings(snapshot: Snapshot) -> list[str]:
    leaders = ranking.leaders(snapshot)
    if not leaders:
        nearest = ranking.ranked(snapshot)[:1]
        if not nearest:
            return [_paragraph("No trial of this space has a result yet.")]
        return [_table("No result is known to meet the limits. The nearest:", nearest, snapshot)]
    title, rows, most = "Leaders", leaders, _MOST_LEADERS
    if snapshot.settings.other_objectives and (front := ranking.front(leaders, snapshot.goal)):
        title, rows, most = "The front", front, _MOST_OF_FRONT
    if len(rows) > most:
        title += f": the first {most} of {len(rows)}"
    parts = [_table(title, rows[:most], snapshot)]
    if sentence := how_sure(snapshot):
        parts.append(_paragraph(sentence))
    return parts


def _table(title: str, trials: Sequence[Trial], snapshot: Snapshot) -> str:
    score, goal = snapshot.settings.metric, snapshot.goal
    reported = (name for trial in trials for name in trial.metrics)
    names = [*snapshot.settings.other_objectives, *goal.measured, *goal.known_names, *reported]
    others = [name for name in dict.fromkeys(names) if name != score][:_MOST_METRICS]
    head = _row("th", ["trial", score or "value", *others, "runs", "architecture"])
    body = []
    for trial in trials:
        numbers = map(_number, [trial.value, *map(trial.metrics.get, others)])
        body.append(_row("td", [trial.number, *numbers, trial.runs, trial.arch]))
    return f"{_paragraph(title)}<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"


def _row(tag: str, cells: Iterable[object]) -> str:
    inner = "".join(f'<{tag} style="text-align: left">{_text(cell)}</{tag}>' for cell in cells)
    return f"<tr>{inner}</tr>"


def _number(value: float | None) -> str:
    if value is None:
        return ""
    is_count = value == int(value) and abs(value) < 1e15  # such as parameters
    return f"{value:,.0f}" if is_count else f"{value:.6g}"


def _paragraph(text: str) -> str:
    return f"<p>{_text(text)}</p>"


def _text(value: object) -> str:
    text = str(value)
    return html.escape(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}...")
