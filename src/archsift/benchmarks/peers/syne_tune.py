"""Syne Tune's ASHA with conformal quantile regression (CQR), as a peer on curves."""

import datetime
import importlib
import itertools
import logging
import math
from typing import Any

import numpy as np

from archsift.benchmarks.oracles.curves import Axis, Replay
from archsift.errors import MissingExtra


def asha_with_quantile_regression(replay: Replay, seed: int) -> None:
    """Syne Tune's `ASHACQR`, called as its `Tuner` calls a scheduler that has one worker."""
    table = replay.table
    logging.getLogger("syne_tune").setLevel(logging.ERROR)
    np.random.seed(seed)  # noqa: NPY002 (its boosted trees draw from the global generator)
    scheduler = _syne_tune("optimizer.baselines").ASHACQR(
        {name: _domain(axis) for name, axis in table.axes.items()},
        metric="loss",
        time_attr="step",
        max_t=table.steps,
        random_seed=seed,
    )
    new_trial = _syne_tune("backend.trial_status").Trial
    go_on = _syne_tune("optimizer.scheduler").SchedulerDecision.CONTINUE
    worst = -math.inf
    for number in itertools.count():
        if replay.is_spent:
            return
        trial = new_trial(number, scheduler.suggest().config, datetime.datetime.now(datetime.UTC))
        scheduler.on_trial_add(trial)
        for step, score in replay.train(replay.start(trial.config)):
            if math.isnan(score):
                # Its model takes only finite losses. The worst so far teaches it to keep away.
                if math.isfinite(worst):
                    scheduler.on_trial_result(trial, {"loss": worst, "step": step})
                break
            worst = max(worst, loss := float(table.loss(score)))
            if scheduler.on_trial_result(trial, {"loss": loss, "step": step}) != go_on:
                break
        scheduler.on_trial_remove(trial)


def _syne_tune(module: str) -> Any:
    try:
        return importlib.import_module(f"syne_tune.{module}")
    except ImportError as error:
        raise MissingExtra(
            f"The method cqr needs Syne Tune, which cannot be imported ({error}). "
            "In archsift's folder, run: pip install -r benchmarks/requirements.txt"
        ) from error


def _domain(axis: Axis) -> Any:
    domains = _syne_tune("config_space")
    if axis.is_whole:
        return (domains.lograndint if axis.log else domains.randint)(axis.low, axis.high)
    return (domains.loguniform if axis.log else domains.uniform)(axis.low, axis.high)
