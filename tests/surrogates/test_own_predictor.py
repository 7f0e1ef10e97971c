"""A predictor that a user registers."""

from pathlib import Path

import numpy as np
import optuna
import pytest
from user_surrogates import Ridge

import archsift
from archsift.surrogates.predictors import PREDICTORS

SPACE = archsift.ChoiceSpace({"x": list(range(40)), "lr": archsift.Range(0.0, 1.0)})


class Contrary(Ridge):
    """It is sure of the opposite of what it learns, which shows wherever it is used."""

    def predict(self, x):
        return -super().predict(x)[0], np.zeros(len(x))


@pytest.fixture(autouse=True)
def registered():
    archsift.register_predictor("ridge", Ridge)
    archsift.register_predictor("contrary", Contrary)
    yield
    for name in ("ridge", "contrary"):
        PREDICTORS.pop(name, None)


def x_of(trial):
    return trial.config["x"]


@pytest.mark.parametrize(("predictor", "is_high"), [("ridge", True), ("contrary", False)])
def test_it_decides_what_a_resumed_study_trains(predictor, is_high, tmp_path):
    archsift.Study(SPACE, path=tmp_path, predictor=predictor).optimize(x_of, 8)
    study = archsift.Study.load(tmp_path)
    study.optimize(x_of, 14)
    assert (np.median([trial.value for trial in study.trials[8:]]) > 20) == is_high


@pytest.mark.parametrize(("predictor", "is_high"), [("ridge", True), ("contrary", False)])
def test_it_decides_what_optuna_trains(predictor, is_high):
    sampler = archsift.optuna.Sampler(seed=0, predictor=predictor)
    study = optuna.create_study(sampler=sampler, direction="maximize")
    study.optimize(lambda trial: trial.suggest_int("x", 0, 39), n_trials=12)
    assert (np.median([trial.value for trial in study.trials[6:]]) > 20) == is_high


def test_it_copes_with_a_front_a_limit_failures_a_prior_and_running_trials():
    def train(trial):
        if trial.number == 4:
            raise MemoryError
        return {"a": x_of(trial), "b": x_of(trial) + trial.config["lr"]}

    goal = {"objectives": {"a": "maximize", "b": "minimize"}, "limits": ["b<=30"]}
    earlier = archsift.Study(SPACE, seed=1, **goal)
    earlier.optimize(train, 8)
    study = archsift.Study(SPACE, predictor="ridge", prior=earlier, **goal)
    study.optimize(train, 10)
    assert len({study.ask().arch for _ in range(3)}) == 3


def test_without_it_a_study_can_be_read_and_goes_on_only_under_another(cli):
    archsift.Study(SPACE, path="run", predictor="ridge").optimize(x_of, 12)
    del PREDICTORS["ridge"]
    study = archsift.Study.load("run")
    assert (study.settings.predictor, len(study.trials)) == ("ridge", 12)
    assert cli("report run").code == 0
    with pytest.raises(archsift.InputError, match="register_predictor"):
        study.optimize(x_of, 13)
    assert len(study.trials) == 12
    archsift.Study.load("run", predictor="gp").optimize(x_of, 13)
    assert len(study.trials) == 13


def test_the_command_line_takes_one_that_the_spaces_file_registers(cli):
    del PREDICTORS["ridge"]
    Path("space.py").write_text(
        "import archsift, user_surrogates\n"
        "archsift.register_predictor('ridge', user_surrogates.Ridge)\n"
        "space = archsift.ChoiceSpace({'x': list(range(9))})"
    )
    Path("table.csv").write_text("x,value\n" + "".join(f"{x},{x}\n" for x in range(9)))
    search = "search --space space.py --table table.csv --metric value --budget 5 --out run"
    assert cli(f"{search} --predictor ridge").code == 0
    assert archsift.Study.load("run").settings.predictor == "ridge"


def test_an_unknown_name_is_refused_and_not_stored(tmp_path):
    archsift.Study(SPACE, path=tmp_path)
    with pytest.raises(archsift.InputError, match=r"Unknown predictor 'rigde'.*ridge"):
        archsift.Study(SPACE, path=tmp_path, predictor="rigde")
    assert archsift.Study.load(tmp_path).settings.predictor == "gp"


@pytest.mark.parametrize(
    ("name", "surrogate", "message"),
    [
        ("gp", Ridge, "name of its own"),
        ("mine", dict, "subclass"),
        ("mine", type("Mute", (archsift.Surrogate,), {"fit": Ridge.fit}), "must define predict"),
    ],
)
def test_what_cannot_be_a_predictor_is_refused(name, surrogate, message):
    with pytest.raises(archsift.InputError, match=message):
        archsift.register_predictor(name, surrogate)
