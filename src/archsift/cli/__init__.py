"""The command line. Commands import the library when they run, so that `--help` starts at once."""

import logging
import sys

import typer

from archsift.cli import bench, data, export, predict, recording, search, studies
from archsift.errors import ArchsiftError

app = typer.Typer(
    help="Find a good neural architecture in very few trainings.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (search.search, predict.select, predict.predict, studies.status, studies.trials):
    app.command()(command)
app.command()(recording.ask)
# A negative score looks like an option.
app.command(context_settings={"ignore_unknown_options": True})(recording.tell)
app.command("import")(recording.import_)
app.command()(studies.report)
app.command()(export.export)
app.command()(data.data)
app.add_typer(bench.app, name="bench")


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time: a live display replaces the stream while it runs.
        print(record.getMessage(), file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    log = logging.getLogger("archsift")
    log.handlers, log.level = [_Messages()], logging.INFO
    try:
        app(arguments, prog_name="archsift")
    except (ArchsiftError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
