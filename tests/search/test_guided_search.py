import itertools
import math
import time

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


def test_it_places_a_smooth_optimum_to_four_digits_among_irrelevant_reals():
    space = archsift.ChoiceSpace({name: Range(0.0, 1.0) for name in "xyuv"})

    def loss(trial):
        x, y = trial.config["x"] - 0.3, trial.config["y"] - 0.65
        return 3 * x**2 + 2 * x * y + y**2 + x**4

    assert best(space, loss, 35, direction="minimize") < 1e-4


def test_beside_a_cliff_it_fails_less_than_random_search_and_ends_nearer():
    space = archsift.ChoiceSpace({"lr": Range(1e-5, 1.0, log=True), "dropout": Range(0.0, 0.8)})
    failures, results = {}, {}
    for strategy in ("guided", "random"):
        studies = [archsift.Study(space, "minimize", seed, strategy=strategy) for seed in range(4)]
        for study, _ in itertools.product(studies, range(25)):
            trial = study.ask()
            height = math.log10(trial.config["lr"]) + 2
            loss = (height + 0.1) ** 2 + (trial.config["dropout"] - 0.2) ** 2
            study.tell(trial, math.nan if height > 0 else loss)
        failures[strategy] = sum(t.state == "failed" for study in studies for t in study.trials)
        results[strategy] = sum(study.best.value for study in studies)
    assert failures["guided"] < 0.75 * failures["random"]
    assert results["guided"] < 0.5 * results["random"]


def test_running_trials_push_the_next_proposals_away():
    space = archsift.ChoiceSpace({"x": Range(0.0, 1.0), "y": Range(0.0, 1.0)})
    gaps = []
    for seed in range(5):
        study = archsift.Study(space, seed=seed)
        study.optimize(lambda trial: math.sin(9 * trial.config["x"]) * trial.config["y"], 9)
        # Two in a row that are equally optimistic: if the first were ignored, they would be twins.
        first, second = (list(study.ask().config.values()) for _ in range(2))
        gaps.append(math.dist(first, second))
    assert min(gaps) > 0.02


def test_where_time_runs_out_it_prefers_the_quick_among_equals(monkeypatch):
    space = archsift.ChoiceSpace({"x": Range(0.0, 1.0), "width": [1, 2, 4, 8, 16, 32]})
    clock = [time.time()]
    monkeypatch.setattr(time, "time", lambda: clock[0])

    def mean_width(**terms):
        def train(trial):
            clock[0] += 10 * trial.config["width"]
            return math.sin(5 * trial.config["x"])

        studies = [archsift.Study(space, seed=seed) for seed in range(2)]
        for study in studies:
            study.optimize(train, **terms)
        return np.mean([t.config["width"] for study in studies for t in study.trials[5:20]])

    assert mean_width(max_time=1200) < mean_width(budget=20, max_time=1e6) / 3


def test_it_finds_a_top_cell_of_nasbench101_in_40_trainings(nasbench101):
    space, scores = nasbench101.space, nasbench101.numbers("test")
    assert best(space, lambda t: scores[nasbench101.rows_of(space.parse([t.arch]))[0]], 40) > 94.135


def test_in_a_huge_space_it_builds_on_the_best_result():
    space = archsift.ChainSpace(list("abcdefghijkl"), 18)
    study, archs = archsift.Study(space), archsift.select(space, 60, method="random")
    archs.append("|".join("a" * 16 + "bc"))
    study.add_all(archs, [arch.count("a") for arch in archs])
    assert study.ask().arch.count("a") >= 12  # about 8 from the worst results
