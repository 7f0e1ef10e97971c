"""`archsift report`."""

from collections.abc import Sequence
from pathlib import Path

import click
from click import option

import archsift
from archsift.cli import options
from archsift.cli.options import NOTHING_LEFT, PATH
from archsift.errors import Stopped
from archsift.progress import progress


# A negative score looks like an option.
@click.command(context_settings={"ignore_unknown_options": True})
@options.run
@click.argument("number", type=int, required=False)
@click.argument("result", nargs=-1)
@option("--step", type=int, help="With NUMBER: the steps done. By default one more than before.")
@option("--out", type=PATH, help="The file to write. By default RUN/report.html.")
@option("--logs", is_flag=True, help="Embed failures' messages and logs, which may hold secrets.")
def report(
    run: Path,
    number: int | None,
    result: Sequence[str],
    step: int | None,
    out: Path | None,
    logs: bool,
) -> None:
    """Write a study as one HTML file that works offline.

    With NUMBER and RESULT, instead say how a trial from `ask` stands. That prints "continue", or
    else prints "stop" and exits with 3: end that training, and do not tell it.
    """
    if number is not None or step is not None:
        if number is None or not result or out or logs:
            raise click.UsageError("To report a step: archsift report RUN NUMBER accuracy=0.93")
        _report_step(run, number, result, step)
        return
    from archsift.report import write_report

    with progress("Writing the report"):
        file = write_report(archsift.Study.load(run), out or run / "report.html", logs=logs)
    print(file)


def _report_step(run: Path, number: int, result: Sequence[str], step: int | None) -> None:
    from archsift.runners.metrics.readers import read_words

    try:
        archsift.Study.load(run).report(number, read_words(result), step)
    except Stopped:
        print("stop")
        raise SystemExit(NOTHING_LEFT) from None
    print("continue")
