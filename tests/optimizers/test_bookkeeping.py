"""What the optimizers carry from one step to the next, and what `minimize` notes down."""

import numpy as np

import archsift
from archsift import BitSpace, minimize
from archsift.optimizers import GeneticAlgorithm
from archsift.optimizers.race import Race


def test_the_history_says_at_which_evaluation_each_improvement_came():
    seen = []

    def objective(genes):
        seen.extend(values := -genes.sum(1, float))
        return values

    history = minimize(objective, BitSpace(40), "genetic", 500).history
    assert history == [(seen.index(value) + 1, value) for _, value in history]


def test_no_evaluation_goes_to_a_copy_of_a_parent():
    rng, genetic = np.random.default_rng(0), GeneticAlgorithm(BitSpace(30), 100, population=4)
    genetic.tell(np.zeros((4, 30), np.uint8), np.zeros(4), rng)
    assert genetic.ask(200, rng).any(1).all()


def test_a_regrown_population_keeps_the_best_so_far():
    rng, genetic = np.random.default_rng(0), GeneticAlgorithm(BitSpace(30), 100, population=2)
    genetic.tell(np.array([[0] * 30, [1] * 30], np.uint8), np.array([0, -1]), rng)
    grown = genetic.regrown(1000)
    grown.tell(grown.ask(grown.batch, rng), np.zeros(grown.batch), rng)
    assert (grown.genes[0].tolist(), grown.values[0]) == ([1] * 30, -1)


def test_where_annealing_wins_the_race_it_goes_on_from_its_best():
    rng, race, batches = np.random.default_rng(0), Race(BitSpace(40), 4000), []
    while sum(map(len, batches)) < 4000:
        batches.append(race.ask(race.batch, rng))
        # Nothing ever comes near the very first candidate, and no slope leads back to it.
        race.tell(batches[-1], (batches[-1] != batches[0][0]).any(1) + rng.random(race.batch), rng)
    second_half = np.concatenate(batches)[2000:]
    assert (second_half == batches[0][0]).all(1).any()


def test_changes_that_together_break_a_rule_are_never_evaluated():
    space = archsift.ChoiceSpace({name: [0, 1] for name in "abcdef"})
    totals = []

    def objective(config):
        totals.append(sum(config.values()))
        return -totals[-1] * (len(totals) % 7)

    minimize(objective, space.with_rules(["a + b + c + d + e + f <= 3"]), None, 1000, batch=False)
    assert max(totals) == 3
