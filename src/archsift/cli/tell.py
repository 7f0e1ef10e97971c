"""`archsift tell`."""

import logging
from collections.abc import Sequence
from pathlib import Path

import click
from click import argument, option

import archsift
from archsift.cli import options
from archsift.errors import InputError

_log = logging.getLogger(__name__)


# A negative score looks like an option.
@click.command(context_settings={"ignore_unknown_options": True})
@options.run
@argument("number", type=int)
@argument("result", nargs=-1)
@option("--failed", metavar="REASON", help="Record a failure.")
def tell(run: Path, number: int, result: Sequence[str], failed: str | None) -> None:
    """Record a trial's result: its score, or metrics as NAME=VALUE or a JSON object."""
    from archsift.runners.metrics.readers import read_words

    if bool(result) == (failed is not None):
        raise InputError("Give the result, such as 0.93 or accuracy=0.93, or else --failed REASON.")
    trial = archsift.Study.load(run).tell(number, read_words(result), failed=failed)
    _log.info("Trial %d is %s. %s", number, trial.state, trial.reason or "")
