"""Optuna's samplers and pruners, as peers on tables, on curves and on functions."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from archsift.benchmarks.oracles.curves import Axis, Replay
from archsift.benchmarks.oracles.functions import FunctionOracle
from archsift.benchmarks.oracles.table import TableOracle
from archsift.benchmarks.peers.baselines import plain_choices
from archsift.errors import import_extra
from archsift.spaces import Config, Options, Range, Space

# The papers' usual setting for ASHA and Hyperband: rungs from the first step, and a third goes on.
_RUNGS = {"min_resource": 1, "reduction_factor": 3}


def _import_optuna(purpose: str) -> Any:
    optuna = import_extra("optuna", "bench", purpose)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna


def on_table(oracle: TableOracle, seed: int, sampler: str, patience: int) -> None:
    """One that only repeats itself ends after `patience` asks for each training in the budget."""
    optuna = _import_optuna("Optuna's samplers")
    # NSGA-II's default population of 50 would get only two generations.
    options = {"population_size": 20} if sampler == "NSGAIISampler" else {}
    has_front = oracle.cost is not None and oracle.cost.limit is None
    study = optuna.create_study(
        directions=["maximize", "minimize"][: 1 + has_front],
        sampler=getattr(optuna.samplers, sampler)(seed=seed, **options),
    )
    for _ in range(patience * oracle.budget):
        if oracle.is_spent:
            return
        trial = study.ask()
        genes = np.array([_suggest_genes(trial, oracle.space)], oracle.space.dtype)
        is_valid = oracle.space.is_valid(genes)[0]
        if not is_valid and not oracle.signals:
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
            continue
        values = [oracle(genes) if is_valid else min(oracle.signals.values())]
        if oracle.cost:
            values.append(oracle.cost_of(genes) if is_valid else oracle.cost.values.max())
            if oracle.cost.limit is not None:
                trial.set_constraint("cost", values.pop() - oracle.cost.limit)
        study.tell(trial, values)


def _suggest_genes(trial: Any, space: Space) -> list[int]:
    """Ordered choices are offered as whole numbers, and all else as categories."""
    genes, choices = [], plain_choices(space)
    for column, size in enumerate(space.sizes.tolist()):
        if choices and (levels := choices[column].levels(np.arange(size))) is not None:
            genes.append(int(np.argsort(levels)[trial.suggest_int(f"{column}", 0, size - 1)]))
            continue
        genes.append(trial.suggest_categorical(f"{column}", list(range(size))))
    return genes


def on_curves(replay: Replay, seed: int, pruner: str | None = None) -> None:
    """TPE with the `pruner` "median", "asha" or "hyperband", or else with full trainings."""
    optuna = _import_optuna("Optuna's pruners")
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
        config = {name: _suggest_on_axis(trial, name, axis) for name, axis in table.axes.items()}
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


def _suggest_on_axis(trial: Any, name: str, axis: Axis) -> float:
    suggest = trial.suggest_int if axis.is_whole else trial.suggest_float
    return suggest(name, axis.low, axis.high, log=axis.log)


def on_function(oracle: FunctionOracle, seed: int, sampler: str) -> Iterator[Config | None]:
    """A NaN fails the trial, as it does in Optuna's own loop."""
    optuna = _import_optuna("Optuna's samplers")
    study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed))
    best, least = None, math.inf
    for _ in range(oracle.budget):
        trial = study.ask()
        config: Config = {}
        for name, choice in oracle.choices.items():
            assert isinstance(choice.when, dict)
            if all(config.get(parent) in values for parent, values in choice.when.items()):
                config[name] = _suggest_choice(trial, name, choice)
        study.tell(trial, loss := oracle(config))
        if loss < least:
            best, least = config, loss
        yield best


def _suggest_choice(trial: Any, name: str, choice: Range | Options) -> Any:
    """Listed numbers are offered as whole ranks."""
    if isinstance(choice, Range):
        suggest = trial.suggest_int if choice.step else trial.suggest_float
        return suggest(name, choice.low, choice.high, log=choice.log)
    if choice.is_numeric:
        return sorted(choice.options)[trial.suggest_int(name, 0, choice.size - 1)]
    return trial.suggest_categorical(name, choice.options)
