"""`archsift clean`."""

import logging
from collections.abc import Sequence
from pathlib import Path

import click
from click import argument, option

import archsift
from archsift.cli import options

_log = logging.getLogger(__name__)


@click.command()
@options.run
@argument("numbers", type=int, nargs=-1, metavar="[NUMBER]...")
@option("--dry-run", is_flag=True, help="Only list what would be deleted.")
def clean(run: Path, numbers: Sequence[int], dry_run: bool) -> None:
    """Delete the files that stopped trials wrote, or those of the trials that you name.

    Logs, configs and scores stay.
    """
    from rich.filesize import decimal

    from archsift.study.storage.folders import size_of

    study = archsift.Study.load(run)
    size = size_of(study.clean(numbers or None, dry_run=True))
    for path in study.clean(numbers or None, dry_run=dry_run):
        print(path)
    _log.info("%s %s.", "This would free" if dry_run else "Freed", decimal(size))
