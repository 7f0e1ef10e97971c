"""`archsift export --trial`."""

import json
from pathlib import Path

import pytest

import archsift

SPACE = archsift.ChoiceSpace({"depth": [1, 2, 3, 4, 5, 6]})


def exported(folder="run/export"):
    return json.loads(Path(folder, "winner.json").read_text())


def contents(folder="run/export"):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


@pytest.fixture
def study(cli):
    objectives = {"accuracy": "maximize", "ms": "minimize"}
    study = archsift.Study(SPACE, path="run", objectives=objectives, limits=["ms<=50"])
    for depth, accuracy, ms in [(4, 0.9, 40), (1, 0.5, 10), (6, 0.95, 60), (1, 0.7, 10)]:
        study.add({"depth": depth}, {"accuracy": accuracy, "ms": ms})
    return study


def test_each_point_of_the_front_is_exported_as_the_front_has_it(study, cli):
    assert [(trial.number, trial.runs) for trial in study.front] == [(0, 1), (1, 2)]
    for trial in study.front:
        assert cli(f"export run --trial {trial.number} --out {trial.number}").code == 0
        about = exported(str(trial.number))
        assert about == {name: getattr(trial, name) for name in about}
    assert cli("export run --trial 3").code == 0
    assert (exported()["number"], exported()["value"], exported()["runs"]) == (3, 0.7, 1)


def test_a_result_past_a_limit_or_outside_the_space_is_exported_with_a_note(study, cli):
    assert "Trial 2 does not meet" in cli("export run --trial 2").err
    archsift.Study(archsift.ChoiceSpace({"depth": [1, 2]}), path="run")
    assert "Trial 0 is outside" in cli("export run --trial 0").err
    assert exported()["config"] == {"depth": 4}


def test_a_trial_without_a_result_is_refused_and_nothing_is_written(study, cli):
    study.tell(study.ask(), failed="out of memory")
    study.ask()
    study.forget(3)
    errors = {3: "forgotten", 4: "failed", 5: "running", 6: "trials 0 to 5", -1: "no trial -1"}
    for number, words in errors.items():
        ran = cli(f"export run --trial {number}")
        assert (ran.code, words in ran.err, "archsift trials run" in ran.err) == (1, True, True)
    assert "copies all trials" in cli("export run --trial 0 --optuna sqlite:///a.db").err
    assert not Path("run/export").exists()


def test_an_export_of_another_trial_is_replaced_whole_and_not_silently(study, cli):
    cli("export run")
    assert cli("export run --trial 0").err == ""
    with_weights = exported() | {"network": {"trained": True}}
    Path("run/export/winner.json").write_text(json.dumps(with_weights))
    Path("run/export/weights.safetensors").write_text("trial 0's")
    assert "replaced the export of trial 0" in cli("export run --trial 1").err
    assert (list(contents()), exported()["number"]) == (["winner.json"], 1)


def test_a_file_that_the_earlier_export_did_not_write_is_kept(study, cli):
    cli("export run")
    Path("run/export/weights.safetensors").write_text("mine")
    assert cli("export run --trial 1").code == 0
    assert contents()["weights.safetensors"] == b"mine"


def test_an_export_that_fails_leaves_the_earlier_one_whole(study, cli):
    cli("export run")
    Path("run/export/model.py").write_text("trial 0's")
    before = contents()
    assert cli("export run --trial 1 --classes 3").code == 1  # choices make no network
    assert contents() == before


@pytest.mark.parametrize("text", ["mine", "[1]", '{"name": "me"}'])
def test_someone_elses_winner_json_is_not_taken_for_an_export(study, cli, text):
    Path("winner.json").write_text(text)
    assert "not from an earlier export" in cli("export run --trial 1 --out .").err
    assert Path("winner.json").read_text() == text


def test_a_trials_own_network_and_weights_are_exported(cli):
    search = "search --space nasbench201 --train glyphs --examples 64 --epochs 1 --width 4"
    assert cli(f"{search} --budget 2 --out run").code == 0
    study = archsift.Study.load("run")
    other = study.trials[1 - study.best.number]
    assert len(cli(f"export run --trial {other.number}").rows) == 4
    assert (exported()["arch"], exported()["network"]["trained"]) == (other.arch, True)
    assert contents()["weights.safetensors"] == (other.dir / "weights.safetensors").read_bytes()


def test_an_exported_model_that_was_edited_is_not_overwritten(cli):
    archsift.Study(archsift.ChainSpace(["conv3x3", "skip"], 1), path="run").add("conv3x3", 1)
    assert cli("export run").code == cli("export run").code == 0
    Path("run/export/model.py").write_text("edited")
    assert "was edited since" in cli("export run").err
    assert Path("run/export/model.py").read_text() == "edited"
