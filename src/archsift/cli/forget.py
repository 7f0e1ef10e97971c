"""`archsift forget`."""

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
@argument("numbers", type=int, nargs=-1, required=True, metavar="NUMBER...")
def forget(run: Path, numbers: Sequence[int]) -> None:
    """Take trials out of the ranking and the model. They stay in the record."""
    archsift.Study.load(run).forget(numbers)
    _log.info(
        "Forgot %s. To bring one back, amend its score or retry it.", ", ".join(map(str, numbers))
    )
