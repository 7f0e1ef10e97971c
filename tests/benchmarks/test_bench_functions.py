import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize

import archsift
from archsift.benchmarks.oracles.functions import FUNCTIONS


def drawn(problem, count):
    space = archsift.ChoiceSpace(problem.choices)
    return space.configs(space.sample(count, np.random.default_rng(0)))


def reals(*values):
    return {f"x{i}": value for i, value in enumerate(values)}


BRANIN, HARTMANN3 = reals(math.pi, 2.275), reals(0.1146, 0.5556, 0.8525)
NEAR_THE_OPTIMUM = {
    "branin": BRANIN,
    "camel": reals(0.0898, -0.7126),
    "hartmann3": HARTMANN3,
    "hartmann6": reals(0.2017, 0.15, 0.4769, 0.2753, 0.3117, 0.6573),
    "rosenbrock4": reals(1.0, 1.0, 1.0, 1.0),
    "ellipsoid5": reals(0.23, 0.81, 0.36, 0.68) | {"rate": 3e-4},
    "sphere12": reals(*np.linspace(0.15, 0.85, 12)),
    "mixed-branin": BRANIN | {"variant": "c", "depth": 6},
    "mixed-optimizers": {"optimizer": "sgd", "rate": 0.03, "momentum": 0.85}
    | {"activation": "gelu", "dropout": 0.15},
    "mixed-hartmann3": HARTMANN3
    | {"norm": "layer", "width": 128, "regularize": "yes", "decay": 2e-3},
    "cliff-straight": {"rate": 0.00794, "dropout": 0.15},
    "cliff-slanted": {"rate": 0.00953, "batch": 128, "momentum": 0.8},
    "cliff-stepped": {"optimizer": "adam", "rate": 0.00397, "decay": 3e-5, "dropout": 0.15},
}


@pytest.mark.parametrize(("name", "best"), NEAR_THE_OPTIMUM.items())
def test_the_stated_optimum_is_in_the_space_and_nothing_is_lower(name, best):
    problem = FUNCTIONS[name]
    archsift.ChoiceSpace(problem.choices).parse([best])
    free = [choice for choice in best if choice.startswith("x")] or ["rate"]
    polished = minimize(
        lambda x: problem.loss(best | dict(zip(free, x, strict=True))),
        [best[choice] for choice in free],
        method="Nelder-Mead",
    )
    assert polished.fun == pytest.approx(problem.optimum, abs=1e-6)
    assert np.nanmin([problem.loss(config) for config in drawn(problem, 300)]) > problem.optimum


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name.startswith("cliff")])
def test_random_search_fails_8_to_11_of_25_trials_beside_a_cliff(name):
    losses = [FUNCTIONS[name].loss(config) for config in drawn(FUNCTIONS[name], 2000)]
    assert 8 <= 25 * np.isnan(losses).mean() <= 11


def test_functions_keeps_the_peers_runs_and_not_ours(cli):
    command = "bench functions --problem cliff-slanted --method guided --method random --seeds 1"
    ours, peer, *means = cli(f"{command} --budget 6 --keep kept").rows
    assert [row["problem"] for row in means] == ["mean of cliff"] * 2
    assert ours["at_6"]
    assert not ours["at_25"]
    assert 0 < float(peer["failed"]) < 25
    (file,) = Path("kept").iterdir()
    file.write_text(json.dumps(json.loads(file.read_text()) | {"at_25": -3.5}))
    assert float(cli(f"{command} --budget 2 --keep kept").rows[1]["at_25"]) == -3.5


def test_a_noisy_result_is_the_true_value_of_what_seemed_best(cli):
    problems = "--problem branin --problem noisy-branin"
    cli(f"bench functions {problems} --method random --seeds 8 --keep kept")

    def results(name):
        files = sorted(Path("kept").glob(f"function-{name}-*"))
        return np.array([json.loads(file.read_text())["at_50"] for file in files])

    # A seed draws the same configs for both, so noise can only lead to a worse choice among them.
    assert (results("noisy-branin") >= results("branin")).all()
    assert (results("noisy-branin") > results("branin")).any()


def test_an_unknown_function_is_refused(cli):
    run = cli("bench functions --problem brannin")
    assert run.code == 1
    assert "branin" in run.err
