"""The command line. Commands import the library when they run, so that `--help` starts at once."""

import contextlib
import logging
import sys

import click

from archsift.cli import (
    bench,
    data,
    export,
    importing,
    mending,
    predict,
    recording,
    search,
    studies,
)
from archsift.errors import ArchsiftError

app = click.Group(
    commands=[
        search.search,
        predict.select,
        predict.predict,
        recording.ask,
        recording.tell,
        importing.import_,
        mending.retry,
        mending.forget,
        mending.amend,
        mending.clean,
        studies.status,
        studies.trials,
        studies.report,
        export.export,
        data.data,
        bench.bench,
    ],
    help="Find a good neural architecture in very few trainings.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time: a live display replaces the stream while it runs.
        with contextlib.suppress(OSError):  # a lost terminal must not end the trainings
            print(record.getMessage(), file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    log = logging.getLogger("archsift")
    log.handlers, log.level = [_Messages()], logging.INFO
    try:
        app(arguments, prog_name="archsift")
    except (ArchsiftError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
