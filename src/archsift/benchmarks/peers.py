"""Other search methods, run on a table. Repeats and invalid cells cost them nothing."""

import functools
import itertools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from archsift.benchmarks.oracle import Oracle
from archsift.benchmarks.runs import kept
from archsift.benchmarks.summaries import Row
from archsift.errors import import_extra
from archsift.optimizers import RegularizedEvolution
from archsift.spaces import ChoiceSpace, Genes, Space
from archsift.spaces.choices.parameters import Dimension
from archsift.spaces.flat import fields_of

# A peer that only repeats itself is stopped after `patience` asks for each training in the budget.
_EVOLUTIONS_PATIENCE = 2000
_DRAWS_FOR_A_START = 200


def random_search(oracle: Oracle, seed: int) -> None:
    for row in np.random.default_rng(seed).permutation(len(oracle.table.genes)):
        if oracle.is_spent:
            return
        oracle(oracle.table.genes[[row]])


def regularized_evolution(oracle: Oracle, seed: int, distinct: bool = False) -> None:
    """On the bare genes, or else on `distinct` cells, where every mutation changes the network."""
    rng, space = np.random.default_rng(seed), oracle.space if distinct else _encoding(oracle.space)
    evolution = RegularizedEvolution(space, oracle.budget, population=20, sample=5)
    for _ in range(_EVOLUTIONS_PATIENCE * oracle.budget):
        if oracle.is_spent:
            return
        if oracle.allows(genes := evolution.ask(1, rng).astype(oracle.space.dtype)):
            evolution.tell(genes, np.array([-oracle(genes)]), rng)


def _encoding(space: Space) -> Space:
    """The bare genes, as the papers search them: a draw may be invalid, and a change silent."""
    if _choices(space):
        return space
    return ChoiceSpace({f"gene{i}": list(map(str, range(n))) for i, n in enumerate(space.sizes)})


def _choices(space: Space) -> list[Dimension]:
    """Each gene's choice, or nothing if the space is more than plain choices."""
    choices = [field.choice for field in fields_of(space).values() if field.choice]
    return choices if len(choices) == len(space.sizes) else []


def local_search(oracle: Oracle, seed: int, distinct: bool = False) -> None:
    """Move to the first better neighbour; start afresh at a local optimum."""
    rng, space = np.random.default_rng(seed), oracle.space
    source = space if distinct else _encoding(space)
    starts = source.sample(_DRAWS_FOR_A_START * oracle.budget, rng).astype(space.dtype)
    for start in starts[space.is_valid(starts)][: oracle.budget, None]:
        current: Genes | None = start
        while current is not None and not oracle.is_spent:
            score, neighbours = oracle(current), rng.permutation(_neighbours(space, current))
            affordable = itertools.takewhile(lambda _: not oracle.is_spent, neighbours[:, None])
            current = next((genes for genes in affordable if oracle(genes) > score), None)


def _neighbours(space: Space, genes: Genes) -> Genes:
    columns = np.repeat(np.arange(len(space.sizes)), space.sizes)
    changed = np.repeat(genes, len(columns), axis=0)
    changed[np.arange(len(columns)), columns] = np.concatenate([np.arange(n) for n in space.sizes])
    return changed[(changed != genes).any(1) & space.is_valid(changed)]


def optuna_search(sampler: str, patience: int) -> Callable[[Oracle, int], None]:
    def search(oracle: Oracle, seed: int) -> None:
        optuna = import_extra("optuna", "bench", "Optuna's samplers")
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        # NSGA-II's default population of 50 would get only two generations.
        options = {"population_size": 20} if sampler == "NSGAIISampler" else {}
        has_front = oracle.cost is not None and oracle.cost.limit is None
        with warnings.catch_warnings(action="ignore"):
            study = optuna.create_study(
                directions=["maximize", "minimize"][: 1 + has_front],
                sampler=getattr(optuna.samplers, sampler)(seed=seed, **options),
            )
            for _ in range(patience * oracle.budget):
                if oracle.is_spent:
                    return
                trial = study.ask()
                genes = np.array([suggest_genes(trial, oracle.space)], oracle.space.dtype)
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

    return search


def suggest_genes(trial: Any, space: Space) -> list[int]:
    """Ordered choices are offered as whole numbers, and all else as categories."""
    genes, choices = [], _choices(space)
    for column, size in enumerate(space.sizes.tolist()):
        if choices and (levels := choices[column].levels(np.arange(size))) is not None:
            genes.append(int(np.argsort(levels)[trial.suggest_int(f"{column}", 0, size - 1)]))
            continue
        genes.append(trial.suggest_categorical(f"{column}", list(range(size))))
    return genes


PEERS: dict[str, Callable[[Oracle, int], None]] = {
    "random": random_search,
    "local": local_search,
    "local-distinct": functools.partial(local_search, distinct=True),
    "evolution": regularized_evolution,
    "evolution-distinct": functools.partial(regularized_evolution, distinct=True),
    "optuna-tpe": optuna_search("TPESampler", patience=10),
    "optuna-gp": optuna_search("GPSampler", patience=3),
    "optuna-nsga2": optuna_search("NSGAIISampler", patience=20),
}


def kept_run(folder: Path | None, name: str, method: str, oracle: Oracle, seed: int) -> Row:
    """Run a peer, unless `folder` has that run already."""
    file = folder / f"{oracle.table.sheet.path.name}-{name}.json" if folder else None
    return kept(file, lambda: oracle.record(lambda: PEERS[method](oracle, seed)))
