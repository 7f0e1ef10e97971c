"""`archsift amend`."""

import logging
from collections.abc import Sequence
from pathlib import Path

import click
from click import argument

import archsift
from archsift.cli import options

_log = logging.getLogger(__name__)


# A negative score looks like an option.
@click.command(context_settings={"ignore_unknown_options": True})
@options.run
@argument("number", type=int)
@argument("result", nargs=-1, required=True)
def amend(run: Path, number: int, result: Sequence[str]) -> None:
    """Correct or add a trial's metrics, as NAME=VALUE. A score completes a failed trial."""
    from archsift.runners.metrics.readers import read_words

    study = archsift.Study.load(run)
    study.amend({number: read_words(result)})
    trial = study.trials[number]
    score = trial.curve[-1][1] if trial.value is None else trial.value
    _log.info("Trial %d is %s, with the score %g.", number, trial.state, score)
