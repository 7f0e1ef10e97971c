"""`status` and `trials`, and what a stored study need not be told again."""

import importlib.metadata
import json
import sys
import time
from pathlib import Path

import pytest
from scripts import search_command, start, wait_until

import archsift

SPACE = archsift.ChoiceSpace({"depth": [1, 2, 3, 4, 5, 6]})
ECHO = ["--", "echo", "accuracy={depth}"]


def study_with(path, scores, **settings):
    study = archsift.Study(SPACE, path=path, **{"metric": "accuracy"} | settings)
    study.add_all([{"depth": depth} for depth in range(1, len(scores) + 1)], scores)
    return study


@pytest.fixture
def on_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    return lambda: monkeypatch.setattr(sys.stdout, "isatty", lambda: True)


def test_status_leads_with_the_winner_and_shows_running_trials(cli, on_terminal):
    trial = study_with("run", [0.5, 0.75], steps=5, score="mean", warmup=3).ask(budget=4)
    trial.report(0.25, 1)
    trial.report(0.75, 2)
    told = json.loads(cli("status run --json").out)
    assert (told["best"]["number"], told["search"], told["score"]) == (1, "waiting", "mean")
    assert [(t["number"], t["step"], t["score"]) for t in told["running_trials"]] == [(2, 2, 0.5)]
    on_terminal()
    lines = cli("status run").out.splitlines()
    assert lines[0] == "Best: accuracy 0.75 (trial 1)  depth=2"
    assert "0.4 of 4 trained" in lines[1]
    assert lines[2].startswith("Running 2 (step 2 of 5, mean so far 0.5")


def test_studies_are_compared_only_by_one_metric(cli):
    for path, scores in {"a": [3, 2], "b": [5, 4, 1], "empty": []}.items():
        study_with(path, scores, metric="loss", direction="minimize")
    ran = cli("status a b empty")
    assert ran.err.startswith("Best: loss 1 (trial 2 of b)  depth=3")
    assert [(r["run"], r["best"]) for r in ran.rows] == [("a", "2.0"), ("b", "1.0"), ("empty", "")]
    each = [json.loads(cli(f"status {run} --json").out) for run in "ab"]
    assert json.loads(cli("status a b --json").out) == each
    study_with("other", [9])
    assert "not ranked" in cli("status a other").err


def test_a_paused_trial_shows_its_last_score_as_partial(cli, on_terminal):
    study = archsift.Study(SPACE, path="run", steps=8, resumable=True)
    study.optimize(lambda t: [t.report(s / 8, s) for s in range(t.step + 1, t.until + 1)], budget=2)
    rows = json.loads(cli("trials run --json").out)
    assert {row["state"] for row in rows} == {"paused", "complete"}
    for row in rows:
        assert (row["value"], row["partial"]) == (row["steps_done"] / 8, row["state"] == "paused")
    Path("all.csv").write_text(cli("trials run").out)
    Path("s.toml").write_text("[choices]\ndepth = [1, 2, 3, 4, 5, 6]")
    assert cli("import copy all.csv --space s.toml --metric value").code == 0
    assert {trial.value for trial in archsift.Study.load("copy").trials} == {1}
    on_terminal()
    _, _, *lines, note = cli("trials run").out.splitlines()
    assert ["*" in line for line in lines] == [row["partial"] for row in rows]
    assert note.startswith("* Partial")


def test_a_table_folds_long_text_to_fit_the_terminal(cli, on_terminal):
    names = ["x" * 150, "宽" * 60]
    study = archsift.Study(archsift.ChoiceSpace({"name": names}), path="run")
    study.add_all([{"name": name} for name in names], [1, 2])
    on_terminal()
    table = cli("trials run").out
    assert (table.count("x"), table.count("宽")) == (150, 60)
    assert max(len(line) + line.count("宽") for line in table.splitlines()) <= 80


def test_watching_in_a_pipe_gives_rows_until_the_search_ends(cli, tmp_path):
    search = start(search_command(tmp_path, "--budget 3 --strategy random", 0.5), tmp_path)
    wait_until(Path("events").exists)
    ran = cli("status run --watch")
    search.communicate()
    assert [ran.rows[0]["search"], ran.rows[-1]["search"]] == ["running", "idle"]
    assert (ran.rows[-1]["complete"], ran.rows[-1]["trained"]) == ("3", "3.0")
    assert float(ran.rows[-1]["best"]) == archsift.Study.load("run").best.value
    (line,) = cli("status run --watch --json").out.splitlines()
    assert json.loads(line) == json.loads(cli("status run --json").out)


def test_watching_follows_ask_and_tell_until_the_budget_is_spent(cli, monkeypatch):
    study = study_with("run", [])
    study.ask(budget=2)
    moves = iter([lambda: study.tell(0, 1), study.ask, lambda: None, lambda: study.tell(1, 2)])
    monkeypatch.setattr(time, "sleep", lambda seconds: next(moves)())
    rows = cli("status run --watch").rows
    assert [row["search"] for row in rows] == ["waiting", "idle", "waiting", "idle"]


def test_watching_a_folder_where_no_search_starts_is_an_error(cli, monkeypatch):
    monkeypatch.setattr("archsift.cli.watching._PATIENCE_SECONDS", 0)
    ran = cli("status nowhere --watch")
    assert (ran.code, "nowhere holds no study" in ran.err) == (1, True)


def test_a_stored_study_needs_no_space_or_metric_again(cli):
    Path("s.toml").write_text("[choices]\ndepth = { low = 1, high = 20 }")
    ran = cli("search --out run --budget 2", *ECHO)
    assert (ran.code, "Give --space" in ran.err, Path("run").exists()) == (2, True, False)
    cli("search --space s.toml --metric accuracy --out run --budget 2 --strategy random", *ECHO)
    assert cli("search --out run --budget 6", *ECHO).rows[0]["trainings"] == "6"
    named = cli("predict --labels run --space s.toml --metric accuracy").rows
    assert cli("predict --labels run").rows == named
    assert "Give --space" in cli("predict --labels s.toml").err

    cli("export run")
    about = json.loads(Path("run/export/winner.json").read_text())
    assert Path(about["dir"]) == Path(f"run/trials/{about['number']}").absolute()
    assert Path(about["log"]).read_text() == f"accuracy={about['config']['depth']}\n"


def test_a_space_in_python_is_run_only_when_it_is_named(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("model.py").write_text(
        "import archsift\nopen('ran', 'w').close()\n"
        "space = archsift.ChoiceSpace({'depth': [1, 2, 3, 4]})\n"
        "space = space.with_facts(lambda config: {'params': config['depth']})"
    )
    search = "search --metric accuracy --out run --limit params<=3"
    assert cli(f"{search} --budget 2 --space model.py:space", *ECHO).code == 0
    Path("ran").unlink()
    for ran in (
        cli(f"{search} --budget 3", *ECHO),
        cli("ask run --budget 2"),
        cli("predict --labels run --limit params<=2"),
    ):
        assert (ran.code, "--space FILE.py:NAME" in ran.err) == (1, True)
    assert not Path("ran").exists()
    assert archsift.Study.load("run").settings.budget == 2


def test_the_version(cli):
    assert cli("--version").out == f"archsift {importlib.metadata.version('archsift')}\n"
