"""The methods of others, by name. Each is given an oracle and a seed, and spends the budget."""

from collections.abc import Callable, Iterator
from functools import partial

from archsift.benchmarks.oracles.curves import Replay
from archsift.benchmarks.oracles.functions import FunctionOracle
from archsift.benchmarks.oracles.table import TableOracle
from archsift.benchmarks.peers import baselines, optuna, syne_tune
from archsift.spaces import Config

TABLE_PEERS: dict[str, Callable[[TableOracle, int], None]] = {
    "random": baselines.random_search,
    "local": baselines.local_search,
    "local-distinct": partial(baselines.local_search, distinct=True),
    "evolution": baselines.regularized_evolution,
    "evolution-distinct": partial(baselines.regularized_evolution, distinct=True),
    "optuna-tpe": partial(optuna.on_table, sampler="TPESampler", patience=10),
    "optuna-gp": partial(optuna.on_table, sampler="GPSampler", patience=3),
    "optuna-nsga2": partial(optuna.on_table, sampler="NSGAIISampler", patience=20),
}
"""Repeats and invalid cells cost them nothing."""

CURVE_PEERS: dict[str, Callable[[Replay, int], None]] = {
    "tpe": optuna.on_curves,
    "tpe+median": partial(optuna.on_curves, pruner="median"),
    "tpe+asha": partial(optuna.on_curves, pruner="asha"),
    "tpe+hyperband": partial(optuna.on_curves, pruner="hyperband"),
    "one-step": baselines.one_step_then_the_best,
    "cqr": syne_tune.asha_with_quantile_regression,
}
"""All minimize a loss, which is infinite once a training has diverged."""

FUNCTION_PEERS: dict[str, Callable[[FunctionOracle, int], Iterator[Config | None]]] = {
    "optuna-gp": partial(optuna.on_function, sampler="GPSampler"),
    "optuna-tpe": partial(optuna.on_function, sampler="TPESampler"),
    "random": partial(optuna.on_function, sampler="RandomSampler"),
}
"""After each trial, they yield the config that they would return."""
