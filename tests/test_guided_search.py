import math

import numpy as np

import archsift
from archsift import Range


def best(space, score, budget, strategy="guided", seeds=3, direction="maximize"):
    studies = [archsift.Study(space, direction, seed, strategy=strategy) for seed in range(seeds)]
    for study in studies:
        study.optimize(score, budget)
    return np.mean([study.best.value for study in studies])


def test_it_beats_evolution_with_half_the_trainings_among_10_to_the_19():
    space = archsift.ChainSpace([str(op) for op in range(12)], 18)

    def score(trial):
        return sum(math.sin(int(op)) * (1 + i / 18) for i, op in enumerate(trial.config["ops"]))

    assert best(space, score, 40, seeds=2) > best(space, score, 80, "evolution")


def test_it_homes_in_on_ranges_under_a_condition():
    space = archsift.ChoiceSpace(
        {
            "lr": Range(1e-5, 1.0, log=True),
            "optimizer": ["adam", "sgd", "lion"],
            "momentum": Range(0.0, 1.0, when={"optimizer": "sgd"}),
        }
    )

    def loss(trial):
        config = trial.config
        return (math.log10(config["lr"]) + 2) ** 2 + 3 * (config.get("momentum", 0.5) - 0.8) ** 2

    assert best(space, loss, 35, direction="minimize") < 0.01


def test_parallel_proposals_spread_out():
    study = archsift.Study(archsift.ChoiceSpace({"x": Range(0.0, 1.0), "y": Range(0.0, 1.0)}))
    study.optimize(lambda trial: math.sin(9 * trial.config["x"]) * trial.config["y"], 10)
    points = np.array([list(study.ask().config.values()) for _ in range(4)])
    assert np.linalg.norm(points[:, None] - points, axis=2).max() > 0.1


def test_it_finds_a_top_cell_of_nasbench101_in_40_trainings(nasbench101):
    space, scores = nasbench101.space, nasbench101.numbers("test")
    assert best(space, lambda t: scores[nasbench101.rows_of(space.parse([t.arch]))[0]], 40) > 94.135
