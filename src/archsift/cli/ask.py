"""`archsift ask`."""

import json
import logging
from pathlib import Path
from typing import Any

import click

from archsift.cli import options
from archsift.cli.options import NOTHING_LEFT, goal_options, open_study
from archsift.cli.output import show
from archsift.errors import BudgetSpent, SpaceExhausted, given

_log = logging.getLogger(__name__)


@click.command()
@options.run
@options.space()
@options.metric()
@options.budget()
@options.minimize
@options.score
@options.steps
@options.resumable
@options.shorten
@options.warmup
@options.limits
@options.objectives
@options.priors
@options.baseline
@options.strategy
@options.predictor
@options.seed()
@options.as_json
def ask(
    run: Path,
    space: str | None,
    budget: int | None,
    baseline: str | None,
    strategy: str | None,
    predictor: str | None,
    seed: int | None,
    score: str | None,
    steps: int | None,
    resumable: bool | None,
    shorten: bool | None,
    warmup: int | None,
    as_json: bool,
    **goal: Any,
) -> None:
    """Start a trial that you will train yourself. Exits with 3 when nothing is left.

    With --space, the study in the folder RUN is created if need be. It remembers the options.
    """
    from archsift.spaces.flat import flatten
    from archsift.study.display.rows import beside

    settings = given(strategy=strategy, seed=seed, score=score, steps=steps, resumable=resumable)
    settings |= given(shorten=shorten, warmup=warmup, predictor=predictor, baseline=baseline)
    study = open_study(run, space, **settings, **goal_options(run, **goal))
    try:
        trial = study.ask(budget or study.settings.budget)
    except (BudgetSpent, SpaceExhausted) as end:
        _log.info("%s", end)
        raise SystemExit(NOTHING_LEFT) from None
    row = {"number": trial.number, "arch": trial.arch, "seed": trial.seed, "dir": str(trial.dir)}
    row |= {"step": trial.step, "until": trial.until} if trial.steps else {}
    row |= {"steps": trial.steps} if study.settings.shorten else {}
    row |= {"checkpoint": str(trial.checkpoint)} if study.settings.resumable else {}
    if as_json:
        print(json.dumps(row | {"config": trial.config}))
    else:
        show([beside(row, flatten(study.space, study.space.parse([trial.config]))[0])])
