"""`archsift retry`, `forget`, `amend` and `clean`: mending and tidying a study."""

import logging
from collections.abc import Sequence
from pathlib import Path

import click
from click import argument, option

import archsift
from archsift.cli import options
from archsift.cli.recording import read_result

_log = logging.getLogger(__name__)


@click.command()
@options.run
@argument("numbers", type=int, nargs=-1, metavar="[NUMBER]...")
def retry(run: Path, numbers: Sequence[int]) -> None:
    """Put failed trials back in line, and give their budget back. By default, all of them.

    A forgotten trial, or one that was asked for and never told, can be retried by its number.
    """
    if retried := archsift.Study.load(run).retry(numbers or None):
        _log.info("These trials run again when the search resumes: %s.", _listed(retried))
    else:
        _log.info("No trial of the present space has failed.")


@click.command()
@options.run
@argument("numbers", type=int, nargs=-1, required=True, metavar="NUMBER...")
def forget(run: Path, numbers: Sequence[int]) -> None:
    """Take trials out of the ranking and the model. They stay in the record."""
    archsift.Study.load(run).forget(numbers)
    _log.info("Forgot %s. To bring one back, amend its score or retry it.", _listed(numbers))


# A negative score looks like an option.
@click.command(context_settings={"ignore_unknown_options": True})
@options.run
@argument("number", type=int)
@argument("result", nargs=-1, required=True)
def amend(run: Path, number: int, result: Sequence[str]) -> None:
    """Correct or add a trial's metrics, as NAME=VALUE. A score completes a failed trial."""
    study = archsift.Study.load(run)
    study.amend({number: read_result(result)})
    _log.info("Trial %d is complete, with the score %g.", number, study.trials[number].value)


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


def _listed(numbers: Sequence[int]) -> str:
    return ", ".join(map(str, numbers))
