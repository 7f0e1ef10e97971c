import json
import sys
from pathlib import Path

import pytest

import archsift


def test_select_then_predict(cli):
    archs = [row["arch"] for row in cli("select --space nasbench101 -n 40").rows]
    lines = [f"{arch},{arch.count('conv3x3')}" for arch in archs]
    Path("results.csv").write_text("\n".join(["arch,accuracy", *lines]))
    run = cli("predict --space nasbench101 --labels results.csv --metric accuracy --top 5 --json")
    top = json.loads(run.out)
    assert len(top) == 5
    assert all(row["arch"].count("conv3x3") >= 4 and row["arch"] not in archs for row in top)
    assert [row["predicted"] for row in top] == sorted((r["predicted"] for r in top), reverse=True)


def test_a_table_that_lacks_an_architecture_names_it(cli):
    Path("table.csv").write_text("arch,test\noutput~0,50\n")
    run = cli(
        "search --space nasbench101 --table table.csv --metric test --budget 2 --strategy random"
    )
    assert run.code == 1
    assert "table.csv has no row for " in run.err
    assert "|output~" in run.err


def test_a_missing_study_is_a_clear_error(cli):
    run = cli("trials nowhere")
    assert (run.code, run.out) == (1, "")
    assert "nowhere holds no study" in run.err
    assert not Path("nowhere").exists()


SPACE = """
[choices]
depth = [2, 4, 8]
opt = ["sgd", "adam"]
momentum = { low = 0.0, high = 1.0, when = { opt = "sgd" } }
bn = [true, false]
"""


@pytest.fixture
def space_file(cli):
    Path("s.toml").write_text(SPACE)


def test_ask_and_tell_keep_to_the_budget(cli, space_file):
    first = json.loads(cli("ask run --space s.toml --metric loss --minimize --budget 3 --json").out)
    assert Path(first["dir"]).is_dir()
    assert first["config"]["depth"] in (2, 4, 8)
    assert [cli("ask run").rows[0]["number"] for _ in range(2)] == ["1", "2"]
    assert cli("ask run").code == 3
    assert "No number was reported for 'loss'" in cli("tell run 0 lost=1").err
    for words in ("0 -0.5", "1 loss=0.2 hours=3", "2 --failed =OOM"):
        assert cli(f"tell run {words}").code == 0
    assert "Trial 0 is complete" in cli("tell run 0 -9").err
    status = json.loads(cli("status run --json").out)
    assert (status["complete"], status["failed"], status["leaders"][0]["loss"]) == (2, 1, -0.5)
    assert [row["reason"] for row in cli("trials run").rows] == ["", "", "'=OOM"]


def test_import_reads_a_spreadsheet_by_choice_and_only_once(cli, space_file):
    Path("old.csv").write_text(
        "Runs\nDepth;Opt;Momentum;BN;Accuracy;Note\n4;SGD;0,9;TRUE;93,1%;good\n"
        "8,0;adam;;FALSE;90%;\n2;adam;0,5;true;;crashed\n"
    )
    assert "Added 2" in cli("import run old.csv --space s.toml --metric accuracy").err
    assert "Added 0" in cli("import run old.csv").err
    assert [(row["arch"], row["accuracy"]) for row in cli("trials run").rows] == [
        ("depth=4|opt=sgd|momentum=0.9|bn=true", "93.1"),
        ("depth=8|opt=adam|bn=false", "90.0"),
    ]


def test_a_search_runs_an_argparse_script_and_refuses_to_mix_in_another(cli, space_file):
    Path("train.py").write_text(
        "import argparse\n"
        "parser = argparse.ArgumentParser()\n"
        "parser.add_argument('--depth', type=int)\n"
        "parser.add_argument('--momentum', type=float, default=0)\n"
        "parser.add_argument('--bn', action='store_true')\n"
        "parser.add_argument('--epochs')\n"
        "a = parser.parse_args()\n"
        "print(f'accuracy={a.depth + a.momentum + a.bn}')\n"
    )
    search = (
        "search --space s.toml --metric accuracy --out run --start-with depth=8|opt=adam|bn=true"
    )
    train = [
        "--",
        sys.executable,
        *["train.py", "--depth", "{depth}", "--momentum", "{momentum}", "--bn", "{bn}"],
    ]
    assert cli(f"{search} --budget 4 --workers 2", *train).rows[0]["trainings"] == "4"
    assert "--same-task" in cli(f"{search} --budget 5", *train, "--epochs=9").err
    assert cli(f"{search} --budget 5 --same-task", *train, "--epochs=9").code == 0
    trials = archsift.Study.load("run").trials
    assert [trial.origin for trial in trials] == ["enqueued"] + ["proposed"] * 4
    for trial in trials:
        assert trial.value == pytest.approx(sum(v for k, v in trial.config.items() if k != "opt"))


def test_predict_ranks_given_candidates(cli, space_file):
    rows = [f"{depth},adam,{bn},{1 / depth}" for depth in (2, 4, 8) for bn in ("true", "false")]
    Path("known.csv").write_text("\n".join(["depth,opt,bn,loss", *rows]))
    archs = [f"depth={depth}|opt=sgd|momentum=0.5|bn=true" for depth in (2, 8, 4)]
    Path("list.csv").write_text("\n".join(["arch", *archs]))
    run = cli(
        "predict --space s.toml --labels known.csv --metric loss --minimize --candidates list.csv"
    )
    assert [row["arch"] for row in run.rows] == [archs[1], archs[2], archs[0]]
    assert "Cross-validated Kendall's tau on 6 labels" in run.err


def test_the_top_of_a_range_is_not_one_point_many_times(cli):
    Path("s.toml").write_text("[choices]\nlr = {low = 0.0, high = 1.0}")
    Path("r.csv").write_text("lr,score\n" + "\n".join(f"{n / 10},{n}" for n in range(10)))
    top = cli("predict --space s.toml --labels r.csv --metric score --top 3").rows
    rates = sorted(float(row["arch"][3:]) for row in top)
    assert rates[2] - rates[1] > 0.1 < rates[1] - rates[0]


def test_a_table_on_a_terminal_shows_users_text_as_text(cli, monkeypatch):
    study = archsift.Study(archsift.ChoiceSpace({"depth": [1, 2]}), path="run", metric="[/b]")
    study.add({"depth": 1}, 1234567.0)
    study.tell(study.ask(), failed="[red]\x1b[2J")
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    table = cli("trials run").out
    assert all(text in table for text in ("[/b]", "1,234,567", "[red] [2J"))


def test_metrics_named_like_columns_are_all_listed(cli):
    study = archsift.Study(archsift.ChoiceSpace({"depth": [1, 2]}), path="run", metric="score")
    study.add({"depth": 1}, {"score": 0.5, "state": 1, "state_": 2})
    (row,) = json.loads(cli("trials run --json").out)
    assert (row["state"], row["state__"], row["state_"]) == ("complete", 1, 2)
