"""The command line, with a file for each command.

Commands import the library when they run, so that `--help` starts at once.
"""

import contextlib
import logging
import sys

import click

from archsift.cli import (
    amend,
    ask,
    bench,
    clean,
    data,
    export,
    forget,
    import_,
    predict,
    report,
    retry,
    search,
    select,
    shrink,
    status,
    tell,
    trials,
)
from archsift.errors import ArchsiftError

app = click.Group(
    commands=[
        search.search,
        shrink.shrink,
        select.select,
        predict.predict,
        ask.ask,
        tell.tell,
        import_.import_,
        retry.retry,
        forget.forget,
        amend.amend,
        clean.clean,
        status.status,
        trials.trials,
        report.report,
        export.export,
        data.data,
        bench.bench,
    ],
    help="Find a good neural architecture in very few trainings.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
click.version_option(package_name="archsift", message="%(prog)s %(version)s")(app)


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
