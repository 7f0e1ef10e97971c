"""`archsift ask` and `tell`: trials that are trained elsewhere."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from click import argument, option

import archsift
from archsift.cli import options
from archsift.cli.options import goal_options, open_study
from archsift.cli.output import show
from archsift.cli.rows import beside
from archsift.errors import BudgetSpent, InputError, SpaceExhausted, Stopped, given

NOTHING_LEFT = 3
_log = logging.getLogger(__name__)


@click.command()
@options.run
@options.space()
@options.metric()
@options.budget()
@options.minimize
@options.steps
@options.resumable
@options.limits
@options.objectives
@options.priors
@options.strategy
@options.seed()
@options.as_json
def ask(
    run: Path,
    space: str | None,
    budget: int | None,
    strategy: str | None,
    seed: int | None,
    steps: int | None,
    resumable: bool | None,
    as_json: bool,
    **goal: Any,
) -> None:
    """Start a trial that you will train yourself. Exits with 3 when nothing is left.

    With --space, the study in the folder RUN is created if need be. It remembers the options.
    """
    from archsift.spaces.flat import flatten

    settings = given(strategy=strategy, seed=seed, steps=steps, resumable=resumable)
    study = open_study(run, space, **settings, **goal_options(run, **goal))
    try:
        trial = study.ask(budget or study.settings.budget)
    except (BudgetSpent, SpaceExhausted) as end:
        _log.info("%s", end)
        raise SystemExit(NOTHING_LEFT) from None
    row = {"number": trial.number, "arch": trial.arch, "seed": trial.seed, "dir": str(trial.dir)}
    row |= {"step": trial.step, "until": trial.until} if trial.steps else {}
    row |= {"checkpoint": str(trial.checkpoint)} if study.settings.resumable else {}
    if as_json:
        print(json.dumps(row | {"config": trial.config}))
    else:
        show([beside(row, flatten(study.space, study.space.parse([trial.config]))[0])])


# A negative score looks like an option.
@click.command(context_settings={"ignore_unknown_options": True})
@options.run
@argument("number", type=int)
@argument("result", nargs=-1)
@option("--failed", metavar="REASON", help="Record a failure.")
def tell(run: Path, number: int, result: Sequence[str], failed: str | None) -> None:
    """Record a trial's result: its score, or metrics as NAME=VALUE or a JSON object."""
    if bool(result) == (failed is not None):
        raise InputError("Give the result, such as 0.93 or accuracy=0.93, or else --failed REASON.")
    trial = archsift.Study.load(run).tell(number, read_result(result), failed=failed)
    _log.info("Trial %d is %s. %s", number, trial.state, trial.reason or "")


def report_step(run: Path, number: int, result: Sequence[str], step: int | None) -> None:
    try:
        archsift.Study.load(run).report(number, read_result(result), step)
    except Stopped:
        print("stop")
        raise SystemExit(NOTHING_LEFT) from None
    print("continue")


def read_result(words: Sequence[str]) -> dict[str, float]:
    """Metrics from the command line: a bare score, NAME=VALUE pairs or a JSON object."""
    from archsift.runners.metrics.readers import read_words

    return read_words(words)
