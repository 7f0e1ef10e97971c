"""A peer behind a pipe, so that it can have an environment of its own. Needs no archsift.

    python ask_tell.py cqr|smac|hebo|quantile

Each line is JSON. The first that comes in has the `seed`, the `budget`, and for each gene its
`sizes` and whether it is `ordered`. For transfer, `earlier` lists the `genes` and `losses` of each
earlier study. Then a list of genes goes out and its loss comes in, in turn, until the input ends.
Every peer has its default settings.
"""

import datetime
import functools
import itertools
import json
import logging
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np


def syne_tune_space(genes):
    from syne_tune.config_space import choice, randint

    return {
        name: randint(0, size - 1) if ordered else choice(labels(size))
        for name, (size, ordered) in genes.items()
    }


def quantile(earlier, genes, seed, budget, evaluate):
    """Syne Tune's quantile-based transfer. It draws from the earlier studies' model alone."""
    import pandas as pd
    from syne_tune.optimizer.schedulers.transfer_learning.quantile_based import (
        quantile_based_searcher as transfer,
    )

    space = syne_tune_space(genes)
    kinds = {name: int if ordered else str for name, (_, ordered) in genes.items()}
    tasks = {
        str(number): transfer.TransferLearningTaskEvaluations(
            configuration_space=space,
            hyperparameters=pd.DataFrame(study["genes"], columns=list(genes)).astype(kinds),
            objectives_names=["loss"],
            objectives_evaluations=np.reshape(study["losses"], (-1, 1, 1, 1)),
        )
        for number, study in enumerate(earlier)
    }
    searcher = transfer.QuantileBasedSurrogateSearcher(space, tasks, random_seed=seed)
    while True:
        evaluate(searcher.suggest())


def cqr(genes, seed, budget, evaluate):
    from syne_tune.backend.trial_status import Trial
    from syne_tune.optimizer.baselines import CQR

    scheduler = CQR(syne_tune_space(genes), metric="loss", random_seed=seed)
    for number in itertools.count():
        trial = Trial(number, scheduler.suggest().config, datetime.datetime.now(datetime.UTC))
        scheduler.on_trial_add(trial)
        scheduler.on_trial_complete(trial, {"loss": evaluate(trial.config)})


def smac(genes, seed, budget, evaluate):
    from ConfigSpace import ConfigurationSpace
    from smac import HyperparameterOptimizationFacade, Scenario
    from smac.runhistory import TrialValue

    space = {
        name: (0, size - 1) if ordered else labels(size) for name, (size, ordered) in genes.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        scenario = Scenario(
            ConfigurationSpace(space, seed=seed),
            deterministic=True,
            n_trials=budget,
            seed=seed,
            output_directory=Path(folder),
        )
        optimizer = HyperparameterOptimizationFacade(
            scenario, lambda config, seed=0: evaluate(config), logging_level=False
        )
        while True:
            trial = optimizer.ask()
            optimizer.tell(trial, TrialValue(cost=evaluate(trial.config)), save=False)


def hebo(genes, seed, budget, evaluate):
    import torch
    from hebo.design_space.design_space import DesignSpace
    from hebo.optimizers.hebo import HEBO
    from pymoo.core.mixed import MixedVariableDuplicateElimination

    MixedVariableDuplicateElimination._do = mark_duplicates
    torch.manual_seed(seed)
    space = [
        {"name": name, "type": "int", "lb": 0, "ub": size - 1}
        if ordered
        else {"name": name, "type": "cat", "categories": labels(size)}
        for name, (size, ordered) in genes.items()
    ]
    optimizer = HEBO(DesignSpace().parse(space), scramble_seed=seed)
    while True:
        configs = optimizer.suggest()
        optimizer.observe(configs, np.array([[evaluate(configs.iloc[0])]]))


def mark_duplicates(_, population, others, is_duplicate):
    """What pymoo finds by comparing all pairs, which would take most of HEBO's time.

    Without `others`, the population is compared with itself, and the last of equals stays.
    """
    seen = set() if others is None else {frozenset(other.X.items()) for other in others}
    for index in reversed(range(len(population))):
        key = frozenset(population[index].X.items())
        is_duplicate[index] = key in seen
        if others is None:
            seen.add(key)
    return is_duplicate


def labels(size):
    """Text, so that no peer takes categories for numbers."""
    return [str(gene) for gene in range(size)]


def main(peer):
    pipe, sys.stdout = sys.stdout, sys.stderr  # what a peer prints must stay out of the pipe
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    task = json.loads(input())
    kinds = zip(task["sizes"], task["ordered"], strict=True)
    genes = {f"gene{index}": kind for index, kind in enumerate(kinds)}

    def evaluate(config):
        print(json.dumps([int(config[name]) for name in genes]), file=pipe, flush=True)
        if not (line := sys.stdin.readline()):
            sys.exit()
        return json.loads(line)

    np.random.seed(task["seed"])  # noqa: NPY002 (the peers draw from the global generator)
    peers = {"cqr": cqr, "smac": smac, "hebo": hebo}
    peers["quantile"] = functools.partial(quantile, task["earlier"])
    peers[peer](genes, task["seed"], task["budget"], evaluate)


if __name__ == "__main__":
    main(sys.argv[1])
