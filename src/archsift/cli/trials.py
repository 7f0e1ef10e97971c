"""`archsift trials`."""

from pathlib import Path

import click

import archsift
from archsift.cli import options
from archsift.cli.output import show


@click.command()
@options.run
@options.as_json
def trials(run: Path, as_json: bool) -> None:
    """List a study's trials. `predicted` is what the search expected before each training."""
    from archsift.study.display.rows import beside, result_cells, rows_of

    study = archsift.Study.load(run)
    snapshot, settings = study.snapshot(), study.settings
    is_limited = (
        settings.limits or settings.has_predicates or any(t.ruled_out for t in snapshot.trials)
    )
    leading = dict.fromkeys(["number", "arch", "state", settings.score_name])
    table = []
    for row in rows_of(snapshot, study.meets_limits):
        trial = row.trial
        cells = result_cells(snapshot, trial)
        leading |= dict.fromkeys(cells)
        notes: dict[str, object] = {} if row.steps_done is None else {"steps_done": row.steps_done}
        if trial.state == "complete" and is_limited:
            notes["meets_limits"] = row.meets_limits
        if settings.other_objectives:
            notes["on_front"] = row.on_front
        notes |= {name: getattr(trial, name) for name in ("predicted", "origin", "cause", "reason")}
        table.append(beside(cells, notes))
    show(table, as_json, list(leading))
