import numpy as np
import pytest

import archsift
from archsift.optimizers import Annealing, GeneticAlgorithm, RegularizedEvolution, explore

SPACE = archsift.load_space("nasbench101")


def distance_from_a_size(genes):
    return np.abs(np.log(SPACE.facts(SPACE.canonical(genes))["params"] / 49e6))


@pytest.mark.parametrize(
    "make",
    [
        lambda: RegularizedEvolution(SPACE, population=40, batch=20),
        lambda: GeneticAlgorithm(SPACE, population=40),
        lambda: Annealing(SPACE, evaluations=1010, chains=10),
    ],
)
def test_an_optimizer_beats_sampling_with_valid_candidates(make):
    met = explore(make(), distance_from_a_size, 1010, np.random.default_rng(0))
    sampled = SPACE.sample(1010, np.random.default_rng(0))
    assert len(met) == 1010
    assert SPACE.is_valid(met).all()
    assert (
        distance_from_a_size(met)[:50].mean()
        < np.sort(distance_from_a_size(sampled))[:50].mean() / 2
    )
