"""A study in brief: a line for `repr`, and a table for notebooks. No model is fit."""

import html
from collections.abc import Iterable, Sequence
from pathlib import Path

from archsift.errors import quoted
from archsift.formatting import cell_text, number, share_of, shortened
from archsift.runners import Trial
from archsift.study import ranking
from archsift.study.display import comparison
from archsift.study.display.advice import how_sure, what_stopping_saved
from archsift.study.display.rows import other_metrics, states_of
from archsift.study.display.screens import as_output
from archsift.study.display.standing import trial_counts
from archsift.study.snapshot import Snapshot

_MOST_LEADERS, _MOST_OF_FRONT, _MOST_METRICS = 5, 20, 6
_LONGEST_TEXT = 300


def as_line(snapshot: Snapshot, path: Path | None) -> str:
    parts = [_goal(snapshot), trial_counts(states_of(snapshot))]
    if leaders := ranking.leaders(snapshot):
        best = leaders[0]
        parts.append(f"best {number(best.value)} (trial {best.number}, {quoted(best.arch, 80)})")
    if leaders and snapshot.settings.other_objectives:
        parts.append(f"{len(ranking.front(leaders, snapshot.goal))} on the front")
    if path:
        parts.append(f"in {path}")
    return f"<Study: {'; '.join(parts)}>"


def as_html(snapshot: Snapshot, path: Path | None) -> str:
    """It sets no colour, so it takes those of the notebook's theme."""
    settings = snapshot.settings
    spent = f"Trainings spent: {share_of(snapshot.spent, settings.budget)}"
    state = [f"{trial_counts(states_of(snapshot))}. {spent}."]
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
    baseline = map(_paragraph, comparison.sentences(snapshot))
    return as_output("".join([heading, *_standings(snapshot), *baseline, *failures]))


def _goal(snapshot: Snapshot) -> str:
    settings = snapshot.settings
    objectives = {settings.score_name: settings.direction} | settings.other_objectives
    return ", ".join(f"{direction} {name}" for name, direction in objectives.items())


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
    others = other_metrics(snapshot, trials)[:_MOST_METRICS]
    head = _row("th", ["trial", snapshot.settings.score_name, *others, "runs", "architecture"])
    body = []
    for trial in trials:
        numbers = map(number, [trial.value, *map(trial.metrics.get, others)])
        body.append(_row("td", [trial.number, *numbers, trial.runs, trial.arch]))
    return f"{_paragraph(title)}<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"


def _row(tag: str, cells: Iterable[object]) -> str:
    inner = "".join(f'<{tag} style="text-align: left">{_text(cell)}</{tag}>' for cell in cells)
    return f"<tr>{inner}</tr>"


def _paragraph(text: str) -> str:
    return f"<p>{_text(text)}</p>"


def _text(value: object) -> str:
    return html.escape(shortened(cell_text(value), _LONGEST_TEXT))
