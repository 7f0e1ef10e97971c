"""`archsift trials`."""

import sys
from pathlib import Path

import click

import archsift
from archsift.cli import options
from archsift.cli.output import say, show
from archsift.formatting import cell_text


@click.command()
@options.run
@options.as_json
def trials(run: Path, as_json: bool) -> None:
    """List a study's trials. `predicted` is what the search expected before each training.

    A trial that has not run to its end shows its score so far, which is marked as partial.
    """
    from archsift.study.display.rows import beside, result_cells, rows_of, states_of

    study = archsift.Study.load(run)
    snapshot, settings = study.snapshot(), study.settings
    is_limited = (
        settings.limits or settings.has_predicates or any(t.ruled_out for t in snapshot.trials)
    )
    leading = dict.fromkeys(["number", "arch", "state", settings.score_name])
    leading |= dict.fromkeys(["steps_done", "partial"] if settings.steps else [])
    table, states = [], states_of(snapshot)
    for row in rows_of(snapshot, study.meets_limits):
        trial = row.trial
        cells = result_cells(snapshot, trial, states[trial.number])
        leading |= dict.fromkeys(cells)
        notes: dict[str, object] = {}
        if trial.state == "complete" and is_limited:
            notes["meets_limits"] = row.meets_limits
        if settings.other_objectives:
            notes["on_front"] = row.on_front
        notes |= {name: getattr(trial, name) for name in ("predicted", "origin", "cause", "reason")}
        table.append(beside(cells, notes))
    if as_json or not settings.steps or not sys.stdout.isatty():
        show(table, as_json, list(leading))
        return
    # On a terminal a star is the mark, since a column might find no room.
    partial = [cells for cells in table if cells["partial"]]
    for cells in partial:
        cells[settings.score_name] = f"{cell_text(cells[settings.score_name])}*"
    for cells in table:
        del cells["partial"]
    del leading["partial"]
    show(table, columns=list(leading))
    if partial:
        say(f"* Partial: the score after steps_done of {settings.steps} steps.")
