"""A setting of the wrong type is refused by name, whoever gave it."""

import numpy as np
import pytest

import archsift
from archsift.study.settings import Settings

SPACE = archsift.ChoiceSpace({"depth": [1, 2, 3]})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"metric": 3}, r"^metric cannot be 3\. Expected `str \| None`, got `int`\.$"),
        ({"steps": 5, "resumable": "yes"}, "resumable cannot be 'yes'. Expected `bool`"),
        ({"objectives": {"a": "maximize", 2: "minimize"}}, "objectives cannot be {2: 'minimize'}"),
    ],
)
def test_a_users_setting_of_the_wrong_type_is_named(given, message):
    with pytest.raises(archsift.InputError, match=message):
        archsift.Study(SPACE, **given)


def test_a_stored_setting_of_the_wrong_type_is_named():
    with pytest.raises(archsift.InputError, match=r"limits cannot be \['depth < 3', 4\]"):
        Settings(SPACE.describe(), limits=["depth < 3", 4])


def test_numpy_values_and_a_callable_with_a_source_of_its_own_are_taken():
    class Train:
        source = 7

        def __call__(self, trial):
            return trial.config["depth"]

    study = archsift.Study(SPACE, seed=np.int64(1), metric=np.str_("score"))
    study.optimize(Train(), budget=np.int64(3))
    assert study.best.value == 3
