"""Other search methods, run on a table. Repeats and invalid cells cost them nothing."""

import itertools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from archsift.benchmarks.oracle import Oracle
from archsift.errors import import_extra
from archsift.optimizers import RegularizedEvolution
from archsift.spaces import ChoiceSpace, Genes, Space

# A peer that only repeats itself is stopped after this many asks for each training in the budget.
_PATIENCE = {"tpe": 10, "gp": 3, "evolution": 50}


def random_search(oracle: Oracle, seed: int) -> None:
    for row in np.random.default_rng(seed).permutation(len(oracle.table.genes)):
        if oracle.is_spent:
            return
        oracle(oracle.table.genes[[row]])


def regularized_evolution(oracle: Oracle, seed: int) -> None:
    rng = np.random.default_rng(seed)
    evolution = RegularizedEvolution(oracle.space, oracle.budget, population=20, sample=5)
    for _ in range(_PATIENCE["evolution"] * oracle.budget):
        if oracle.is_spent:
            return
        genes = evolution.ask(1, rng)
        evolution.tell(genes, np.array([-oracle(genes)]), rng)


def local_search(oracle: Oracle, seed: int) -> None:
    """Move to the first better neighbour; start afresh at a local optimum."""
    rng, space = np.random.default_rng(seed), oracle.space
    for _ in range(oracle.budget):
        current: Genes | None = space.sample(1, rng)
        while current is not None and not oracle.is_spent:
            score, neighbours = oracle(current), rng.permutation(_neighbours(space, current))
            affordable = itertools.takewhile(lambda _: not oracle.is_spent, neighbours[:, None])
            current = next((genes for genes in affordable if oracle(genes) > score), None)


def _neighbours(space: Space, genes: Genes) -> Genes:
    columns = np.repeat(np.arange(len(space.sizes)), space.sizes)
    changed = np.repeat(genes, len(columns), axis=0)
    changed[np.arange(len(columns)), columns] = np.concatenate([np.arange(n) for n in space.sizes])
    return changed[(changed != genes).any(1) & space.is_valid(changed)]


def _optuna(kind: str) -> Callable[[Oracle, int], None]:
    def search(oracle: Oracle, seed: int) -> None:
        optuna = import_extra("optuna", "bench", "Optuna's samplers")
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        space = oracle.space
        with warnings.catch_warnings(action="ignore"):
            samplers = {"tpe": optuna.samplers.TPESampler, "gp": optuna.samplers.GPSampler}
            study = optuna.create_study(direction="maximize", sampler=samplers[kind](seed=seed))
            while (
                not oracle.is_spent
                and len(study.get_trials(False)) < _PATIENCE[kind] * oracle.budget
            ):
                trial = study.ask()
                genes = np.array([suggest_genes(trial, space)], space.dtype)
                if space.is_valid(genes)[0]:
                    study.tell(trial, oracle(genes))
                elif oracle.signals:
                    study.tell(trial, min(oracle.signals.values()))
                else:
                    study.tell(trial, state=optuna.trial.TrialState.FAIL)

    return search


def suggest_genes(trial: Any, space: Space) -> list[int]:
    """Ordered choices are offered as whole numbers, and all else as categories."""
    genes = []
    for column, size in enumerate(space.sizes.tolist()):
        if isinstance(space, ChoiceSpace):
            levels = list(space.choices.values())[column].levels(np.arange(size))
            if levels is not None:
                genes.append(int(np.argsort(levels)[trial.suggest_int(f"{column}", 0, size - 1)]))
                continue
        genes.append(trial.suggest_categorical(f"{column}", list(range(size))))
    return genes


PEERS: dict[str, Callable[[Oracle, int], None]] = {
    "random": random_search,
    "local": local_search,
    "evolution": regularized_evolution,
    "optuna-tpe": _optuna("tpe"),
    "optuna-gp": _optuna("gp"),
}
