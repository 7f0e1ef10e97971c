"""Following searches that other processes run, for `archsift status --watch`."""

import contextlib
import datetime
import logging
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from archsift.cli.output import say, table_lines
from archsift.errors import InputError
from archsift.formatting import printable
from archsift.study import Study, owners
from archsift.study.display.standing import Standing, answer_among
from archsift.study.storage.sqlite import FILE_NAME
from archsift.tables.writing import write_csv

Studies = Mapping[str, Study]
Standings = Mapping[str, Standing]

_REFRESH_SECONDS = 0.5
# A large study is looked at less often, to leave the trainings all but this share of a core.
_MOST_LOAD = 0.05
# Nothing shows that a search is about to start, or that another `ask` will follow a `tell`.
_PATIENCE_SECONDS = 10
_log = logging.getLogger(__name__)


def opened(run: Path, is_patient: bool) -> Study:
    """If it `is_patient`, a search that was started just now gets a moment to create the study."""
    if is_patient and not (run / FILE_NAME).is_file():
        _log.info("Waiting up to %g seconds for a search to start in %s.", _PATIENCE_SECONDS, run)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            time.sleep(_REFRESH_SECONDS)
            with contextlib.suppress(InputError):  # its database comes before its settings
                return Study.load(run)
    return Study.load(run)


def standings_of(studies: Studies) -> dict[str, Standing]:
    # The locks come first. A search that is found to have ended has then written all it will.
    searched = {run: owners.has_a_search(Path(run)) for run in studies}
    return {run: Standing.of(study.snapshot(), searched[run]) for run, study in studies.items()}


def rows_of(standings: Standings) -> list[dict[str, Any]]:
    return [{"run": run} | standing.cells() for run, standing in standings.items()]


def changes(studies: Studies) -> Iterator[Standings]:
    """Only the moments at which something has happened."""
    before = None
    for standings in _moments(studies):
        if (now := [(s.snapshot.record.length, s.search) for s in standings.values()]) != before:
            before = now
            yield standings


def follow_as_csv(studies: Studies) -> None:
    """A row whenever a study's row changes, for a log or another program."""
    shown: dict[str, dict[str, Any]] = {}
    standings: Standings = {}
    for standings in changes(studies):
        now = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
        for row in rows_of(standings):
            if row != shown.get(row["run"]):
                write_csv(sys.stdout, ["time", *row], [{"time": now} | row], header=not shown)
                shown[row["run"]] = row
        sys.stdout.flush()
    for run, standing in standings.items():
        prefix = f"{run}: " if len(standings) > 1 else ""
        say(*(prefix + line for line in [standing.answer(), *standing.progress()]))


def follow_on_terminal(studies: Studies) -> None:
    """It is redrawn in place, and erased at the end."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console = Console()
    if not console.is_interactive or console.is_dumb_terminal:
        for standings in changes(studies):
            say(*screen_lines(standings))
        return
    with Live(console=console, auto_refresh=False, transient=True) as live:
        console.show_cursor()  # or a kill would leave it hidden
        for standings in _moments(studies):
            text = "\n".join(map(printable, screen_lines(standings)))
            live.update(Text(text, overflow="fold"), refresh=True)


def screen_lines(standings: Standings) -> list[str]:
    if len(standings) == 1:
        (standing,) = standings.values()
        return [standing.answer(), *standing.progress()]
    rows = rows_of(standings)
    return [answer_among(standings), *table_lines(list(rows[0]), rows)[0]]


def _moments(studies: Studies) -> Iterator[Standings]:
    """Until no search goes on. The last is how they ended."""
    lengths, deadline = None, 0.0
    while True:
        before = time.process_time()
        yield (standings := standings_of(studies))
        if (now := [one.snapshot.record.length for one in standings.values()]) != lengths:
            lengths, deadline = now, time.monotonic() + _PATIENCE_SECONDS
        is_patient = time.monotonic() < deadline
        if not any(_goes_on(standing, is_patient) for standing in standings.values()):
            return
        time.sleep(max(_REFRESH_SECONDS, (time.process_time() - before) / _MOST_LOAD))


def _goes_on(standing: Standing, is_patient: bool) -> bool:
    if standing.search != "idle":
        return standing.search != "interrupted"
    snapshot = standing.snapshot
    budget, entries = snapshot.settings.budget, snapshot.record.entries
    is_asked = entries and entries[-1].started is not None and not entries[-1].owner
    may_be_asked = is_asked and (budget is None or snapshot.spent <= budget - 1)
    return is_patient and bool(may_be_asked or not entries)
