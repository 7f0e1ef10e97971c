import math
import os

import minimizing as problems
import numpy as np
import pytest

import archsift
from archsift import BitSpace, minimize
from archsift.optimizers import Annealing, GeneticAlgorithm
from archsift.optimizers.base import steps
from archsift.optimizers.synchronous import SynchronousAnnealing

every_method = pytest.mark.parametrize("method", ["race", "genetic", "annealing", "evolution"])


def ones(x):
    return -x.sum(axis=1)


@every_method
def test_it_solves_an_easy_problem_the_same_way_each_time(method):
    result, again, other = (minimize(ones, BitSpace(40), method, 3000, seed) for seed in (1, 1, 2))
    assert (result.value, result.x.tolist(), result.reason) == (-40, [1] * 40, "budget")
    assert result.history == again.history != other.history
    assert all(np.diff([value for _, value in result.history]) < 0)


@every_method
@pytest.mark.parametrize("evaluations", [1, 7, 1001])
def test_the_budget_is_met_exactly(method, evaluations):
    seen = []
    result = minimize(lambda x: seen.extend(x) or ones(x), BitSpace(3), method, evaluations)
    assert len(seen) == result.evaluations == evaluations


@every_method
def test_it_works_on_reals_choices_and_cells(method):
    reals = archsift.RealSpace([-5, 0, 0], [5, 1, 100])
    found = minimize(lambda x: ((x - [1.5, 0, 42]) ** 2).sum(1), reals, method, 5000).x
    assert found == pytest.approx([1.5, 0, 42], abs=0.02)
    choices = archsift.ChoiceSpace({"n": archsift.Range(1, 99), "kind": ["a", "b"]})
    found = minimize(
        lambda c: abs(c["n"] - 70) + ord(c["kind"]), choices, method, 500, batch=False
    ).x
    assert found == {"n": 70, "kind": "a"}
    cells = archsift.load_space("nasbench101")
    assert (
        minimize(lambda archs: [-a.count("pool") for a in archs], cells, method, 1500).value == -5
    )


@every_method
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_defaults_do_not_depend_on_the_objectives_scale(method, scale):
    weights = np.random.default_rng(0).normal(size=(30, 30))
    plain, scaled = (
        minimize(lambda x, k=k: k * np.vecdot(x @ weights, x), BitSpace(30), method, 2400)
        for k in (1, 2.0 ** round(math.log2(scale)))
    )
    # Both may well reach the optimum, so the way there is compared too.
    assert [count for count, _ in plain.history] == [count for count, _ in scaled.history]
    assert plain.x.tolist() == scaled.x.tolist()


def test_each_stop_gives_its_reason():
    for reason, stop in {
        "target": {"target": -15},
        "stagnation": {"patience": 500},
        "callback": {"callback": lambda result: result.value <= -15},
    }.items():
        result = minimize(ones, BitSpace(20), evaluations=10**5, population=20, **stop)
        assert (result.reason, result.value <= -15, result.evaluations < 2000) == (
            reason,
            True,
            True,
        )


@every_method
def test_nan_never_wins(method):
    result = minimize(
        lambda x: np.where(x[:, :3].any(1), np.nan, ones(x)), BitSpace(12), method, 900
    )
    assert result.value == -9
    with pytest.raises(archsift.InputError, match="only NaN"):
        minimize(lambda x: np.full(len(x), np.nan), BitSpace(12), method, 50)


@pytest.mark.parametrize(
    ("objective", "options", "message"),
    [
        (np.sum, {}, r"shape \(10,\), not int64 of shape \(\).*batch=False"),
        (lambda x: x[:, :1], {}, r"shape \(10, 1\)"),
        (lambda x: None, {"batch": False}, "Return one number"),
        (ones, {"populaton": 5}, "Did you mean 'population'"),
        (ones, {"crossover": [0, 1]}, "mask is 8 values"),
        (ones, {"mutation": 2}, "from 0 to 1"),
        (ones, {"workers": 2}, "batch=False"),
    ],
)
def test_misuse_is_explained(objective, options, message):
    with pytest.raises(archsift.InputError, match=message):
        minimize(objective, BitSpace(8), evaluations=100, **options)


def test_workers_change_where_it_runs_and_nothing_else():
    here = os.getpid()
    alone = minimize(lambda x: -x.sum(), BitSpace(30), evaluations=100, batch=False)
    shared = minimize(
        lambda x: -x.sum() * (os.getpid() != here),
        BitSpace(30),
        evaluations=100,
        batch=False,
        workers=2,
    )
    assert shared.history == alone.history


@pytest.mark.parametrize("rise", [-1, 0, 0.5, 2, 6])
@pytest.mark.parametrize("acceptance", ["sigmoid", "metropolis"])
def test_acceptance_rates_follow_their_formulas(acceptance, rise):
    rng, n = np.random.default_rng(0), 40_000
    annealing = Annealing(
        BitSpace(1), n, chains=n, temperature=2, cooling=0.99, acceptance=acceptance, resample=False
    )
    annealing.tell(np.zeros((n, 1), np.uint8), np.zeros(n), rng)
    annealing.tell(annealing.ask(n, rng), np.full(n, rise), rng)
    chance = 1 / (1 + math.exp(rise / 2)) if acceptance == "sigmoid" else math.exp(-rise / 2)
    assert annealing.genes.mean() == pytest.approx(1 if rise < 0 else chance, abs=0.008)
    assert annealing.temperature == pytest.approx(1.98)


def children(parents, **options):
    rng = np.random.default_rng(0)
    genetic = GeneticAlgorithm(BitSpace(len(parents[0])), 100, population=len(parents), **options)
    genetic.tell(np.array(parents, np.uint8), np.arange(len(parents)), rng)
    return genetic.ask(4000, rng)


def test_each_crossover_takes_the_genes_it_should():
    def spelled(crossover):
        born = children([[0] * 3, [1] * 3], crossover=crossover, mutation=0)
        return set(BitSpace(3).format(born)) - {"000", "111"}

    assert spelled([0, 1, 0]) == {"010", "101"}
    assert spelled("one-point") == {"011", "001", "100", "110"}
    assert len(spelled("uniform")) == 6


def test_selection_and_mutation_have_their_rates():
    parents = np.eye(10)
    assert children(parents, survival=0.4, mutation=0).any(0).tolist() == [True] * 4 + [False] * 6
    best_share = children(parents, selection="tournament", tournament=3, mutation=0)[:, 0].mean()
    assert best_share == pytest.approx(1 - 0.9**3, abs=0.02)
    assert children(np.zeros((2, 200)), mutation=0.1).mean() == pytest.approx(0.1, abs=0.003)


def test_elites_outlive_worse_children():
    rng, genetic = (
        np.random.default_rng(0),
        GeneticAlgorithm(BitSpace(5), 100, population=4, elites=2),
    )
    for values in ([3, 1, 2, 4], [9, 9, 9, 9]):
        genetic.tell(genetic.ask(4, rng), np.array(values), rng)
    assert genetic.values.tolist() == [1, 2, 9, 9, 9, 9]


@pytest.mark.parametrize(("problem", "loser"), [("max_cut", "genetic"), ("knapsack", "annealing")])
def test_the_default_beats_whichever_method_does_not_suit_the_problem(problem, loser):
    objective, space = getattr(problems, problem)(128, np.random.default_rng(5)), BitSpace(128)
    default, other = (
        np.mean([minimize(objective, space, method, 20_000, seed).value for seed in range(5)])
        for method in (None, loser)
    )
    assert default < other


def test_changes_that_clash_are_taken_back():
    # Each flip towards 40 ones helps alone, and a batch of them overshoots.
    def objective(genes):
        return np.abs(genes.sum(1, float) - 40)

    annealer, rng = SynchronousAnnealing(BitSpace(256), 8000), np.random.default_rng(0)
    states = [values[0] for _, values in steps(annealer, objective, 8000, rng)]
    assert np.median(states[-40:]) <= 2
