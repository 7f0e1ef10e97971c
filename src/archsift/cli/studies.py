"""Commands on a stored study."""

import archsift
from archsift.cli.options import Json, Run
from archsift.cli.output import show


def trials(run: Run, as_json: Json = False) -> None:
    """List a study's trials."""
    rows = [
        {"number": trial.number, "arch": trial.arch, "state": trial.state, **trial.metrics}
        for trial in archsift.Study.load(run).trials
    ]
    show(rows, as_json, ["number", "arch", "state"])
