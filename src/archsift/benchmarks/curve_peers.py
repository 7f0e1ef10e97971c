"""Other methods on a table of curves. All minimize a loss, which is infinite once diverged."""

import datetime
import functools
import importlib
import itertools
import logging
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from archsift.benchmarks.curve_replay import Replay, Training
from archsift.benchmarks.curve_table import Axis
from archsift.errors import MissingExtra, import_extra

# The papers' usual setting for ASHA and Hyperband: rungs from the first step, and a third goes on.
_RUNGS = {"min_resource": 1, "reduction_factor": 3}


def optuna_tpe(replay: Replay, seed: int, pruner: str | None = None) -> None:
    """TPE with the `pruner` "median", "asha" or "hyperband", or else with full trainings."""
    optuna = import_extra("optuna", "bench", "Optuna's pruners")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    table, pruners = replay.table, optuna.pruners
    study = optuna.create_study(
        study_name=f"seed {seed}",  # Hyperband deals trials to brackets by a hash of the name
        sampler=optuna.samplers.TPESampler(seed=seed),
        pruner={
            None: pruners.NopPruner(),
            "median": pruners.MedianPruner(),
            "asha": pruners.SuccessiveHalvingPruner(**_RUNGS),
            "hyperband": pruners.HyperbandPruner(max_resource=table.steps, **_RUNGS),
        }[pruner],
    )

    def objective(trial: Any) -> float:
        config = {name: _suggest(trial, name, axis) for name, axis in table.axes.items()}
        training = replay.start(config)
        if pruner is None:
            return float(table.loss(replay.final_score(training)))
        for step, score in replay.train(training):
            trial.report(loss := float(table.loss(score)), step)
            if math.isinf(loss) or (step < table.steps and trial.should_prune()):
                raise optuna.TrialPruned
        return loss

    while not replay.is_spent:
        study.optimize(objective, n_trials=1)


def _suggest(trial: Any, name: str, axis: Axis) -> float:
    suggest = trial.suggest_int if axis.is_whole else trial.suggest_float
    return suggest(name, axis.low, axis.high, log=axis.log)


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


def one_step_then_the_best(replay: Replay, seed: int) -> None:
    """Half the budget goes to one step each of random configs, and half to finishing the best."""
    table, finalists = replay.table, math.ceil(replay.budget / 2)
    affordable = (replay.budget - finalists) * table.steps
    count = min(max(affordable, finalists), table.rows)
    configs = table.space.configs(table.space.sample(count, np.random.default_rng(seed)))
    firsts: list[tuple[float, Training]] = []
    for config in configs:
        training = replay.start(config)
        firsts.append((float(table.loss(replay.final_score(training, until=1))), training))
    for _, training in sorted(firsts, key=lambda first: first[0])[:finalists]:
        replay.final_score(training, done=1)


CURVE_PEERS: dict[str, Callable[[Replay, int], None]] = {
    "tpe": optuna_tpe,
    "tpe+median": functools.partial(optuna_tpe, pruner="median"),
    "tpe+asha": functools.partial(optuna_tpe, pruner="asha"),
    "tpe+hyperband": functools.partial(optuna_tpe, pruner="hyperband"),
    "one-step": one_step_then_the_best,
    "cqr": asha_with_quantile_regression,
}
