"""`archsift retry`."""

import logging
from collections.abc import Sequence
from pathlib import Path

import click
from click import argument

import archsift
from archsift.cli import options

_log = logging.getLogger(__name__)


@click.command()
@options.run
@argument("numbers", type=int, nargs=-1, metavar="[NUMBER]...")
def retry(run: Path, numbers: Sequence[int]) -> None:
    """Put failed trials back in line, and give their budget back. By default, all of them.

    A forgotten trial, or one that was asked for and never told, can be retried by its number.
    """
    if retried := archsift.Study.load(run).retry(numbers or None):
        _log.info(
            "These trials run again when the search resumes: %s.", ", ".join(map(str, retried))
        )
    else:
        _log.info("No trial of the present space has failed.")
