"""Peers that need no library: random search, evolution, local search, and one step of many."""

import itertools
import math

import numpy as np

from archsift.benchmarks.oracles.curves import Replay, Training
from archsift.benchmarks.oracles.table import TableOracle
from archsift.optimizers import RegularizedEvolution
from archsift.spaces import ChoiceSpace, Genes, Space
from archsift.spaces.choices.parameters import Dimension
from archsift.spaces.flat import fields_of

# Evolution that only repeats itself ends after this many asks for each training in the budget.
_EVOLUTIONS_PATIENCE = 2000
_DRAWS_FOR_A_START = 200


def random_search(oracle: TableOracle, seed: int) -> None:
    for row in np.random.default_rng(seed).permutation(len(oracle.table.genes)):
        if oracle.is_spent:
            return
        oracle(oracle.table.genes[[row]])


def regularized_evolution(oracle: TableOracle, seed: int, distinct: bool = False) -> None:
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
    if plain_choices(space):
        return space
    return ChoiceSpace({f"gene{i}": list(map(str, range(n))) for i, n in enumerate(space.sizes)})


def plain_choices(space: Space) -> list[Dimension]:
    """Each gene's choice, or nothing if the space is more than plain choices."""
    choices = [field.choice for field in fields_of(space).values() if field.choice]
    return choices if len(choices) == len(space.sizes) else []


def local_search(
    oracle: TableOracle, seed: int, distinct: bool = False, first: Genes | None = None
) -> None:
    """Move to the first better neighbour, from `first` if given; restart at a local optimum."""
    rng, space = np.random.default_rng(seed), oracle.space
    source = space if distinct else _encoding(space)
    starts = source.sample(_DRAWS_FOR_A_START * oracle.budget, rng).astype(space.dtype)
    if first is not None:
        starts = np.concatenate([first, starts])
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
