import math
import pickle

import numpy as np
import optuna
import pytest
from optuna.testing import pytest_samplers

import archsift
from archsift.optuna import Sampler, suggest

NASBENCH201 = archsift.load_space("nasbench201")
optuna.logging.set_verbosity(optuna.logging.ERROR)


class TestOptunasOwnSuite(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return Sampler


def six_edges(trial):
    return [trial.suggest_categorical(f"edge{edge}", NASBENCH201.ops) for edge in range(6)]


@pytest.mark.parametrize("space", [None, NASBENCH201])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_plain_calls_never_repeat_and_find_the_best(space, n_jobs):
    study = optuna.create_study(direction="maximize", sampler=Sampler(space, seed=0))
    study.optimize(lambda trial: six_edges(trial).count("nor_conv_3x3"), 40, n_jobs=n_jobs)
    genes = np.array(
        [[NASBENCH201.ops.index(op) for op in t.params.values()] for t in study.trials]
    )
    assert len(np.unique(space.keys(genes) if space else genes, axis=0)) == 40
    assert study.best_value == 6


def test_conditional_calls_with_pruned_and_failed_trials():
    def objective(trial):
        if (optimizer := trial.suggest_categorical("optimizer", ["adam", "sgd", None])) is None:
            raise ValueError
        lr = trial.suggest_float("lr", 1e-5, 1, log=True)
        if lr > 0.2:
            raise optuna.TrialPruned
        momentum = trial.suggest_float("momentum", 0, 1) if optimizer == "sgd" else 0.3
        layers = [
            trial.suggest_int(f"units{i}", 1, 9) for i in range(trial.suggest_int("layers", 1, 2))
        ]
        return (math.log10(lr) + 2) ** 2 + (momentum - 0.8) ** 2 + len(layers) / 10

    study = optuna.create_study(sampler=Sampler(seed=0))
    study.optimize(objective, 30, catch=ValueError)
    study.sampler = pickle.loads(pickle.dumps(study.sampler))
    study.optimize(objective, 30, catch=ValueError)
    assert study.best_value < 0.15
    assert sum(trial.value is not None for trial in study.trials[30:]) >= 24


def test_any_space_can_be_suggested_beside_other_parameters():
    space = archsift.load_space("nasbench101")
    study = optuna.create_study(direction="maximize", sampler=Sampler(space, seed=0))
    study.optimize(lambda t: suggest(t).count("conv3x3") + t.suggest_int("bonus", 0, 3), 25)
    assert study.best_value == 8
    assert space.key(study.best_trial.user_attrs["arch"]).count("conv3x3") == 5


def test_a_study_exports_to_optunas_storage(cli):
    parts = {
        "cell": NASBENCH201,
        "fit": archsift.ChoiceSpace({"n": archsift.Range(1, 9), "k": [[1], "a"]}),
    }
    study = archsift.Study(archsift.ProductSpace(parts), "minimize", path="run")
    study.optimize(lambda trial: 1 / trial.number, 5)
    assert cli("export run --optuna sqlite:///o.db").rows == [{"study": "run", "trials": "5"}]
    exported = optuna.load_study(study_name="run", storage="sqlite:///o.db")
    assert [trial.value for trial in exported.trials] == [trial.value for trial in study.trials]
    assert exported.best_trial.user_attrs["arch"] == study.best.arch
    assert exported.best_params["n"] == study.best.config["fit"]["n"]
    assert "no study of that name" in cli("export run --optuna sqlite:///o.db").err
