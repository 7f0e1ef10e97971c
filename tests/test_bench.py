from pathlib import Path

import pytest

import archsift
from archsift.benchmarks.tradeoff_experiment import tradeoff_experiment


@pytest.fixture
def bench(cli):
    Path("space.toml").write_text("[chain]\nops = ['a', 'b', 'c']\nlength = 5")
    archs = archsift.select(archsift.load_space("space.toml"), 243, method="random")
    scores = [int(arch.translate(str.maketrans("abc", "012", "|")), 3) for arch in archs]
    # The held-back column runs against the signal: a method that saw it would show.
    rows = [f"{a},{s},{-s},{s - 1},{s + 1}" for a, s in zip(archs, scores, strict=True)]
    Path("t.csv").write_text("\n".join(["arch,valid,test,valid_run1,valid_run2", *rows]))
    return lambda words: cli(f"bench {words} --space space.toml --table t.csv --seeds 2").rows


def test_search_runs_every_peer_on_the_signal_alone(bench):
    command = "search --budget 14 --slow-seeds 1 --keep kept --plot p.png"
    rows = {row["method"]: row for row in bench(command)}
    assert list(rows) == ["guided", "random", "local", "evolution", "optuna-tpe", "optuna-gp"]
    assert all(float(row["signal"]) == -float(row["judged"]) for row in rows.values())
    assert float(rows["guided"]["signal"]) > float(rows["random"]["signal"])
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    assert bench(command)[1:] == list(rows.values())[1:]


def test_noisy_search_with_workers(bench):
    (row,) = bench("search --budget 24 --method guided --noisy --workers 4")
    assert float(row["trained"]) == 24
    assert float(row["signal"]) >= 239


def test_prediction_is_judged_by_the_held_back_column(bench):
    (row,) = bench("predict --labels 30")
    assert float(row["tau"]) < -0.85


def test_the_filter_experiment_has_all_its_arms(bench):
    rows = {row["arm"]: row for row in bench("filter --labels 30 --threshold 0.4")}
    assert len(rows) == 5
    assert float(rows["filter 0.4, equal draws"]["labels"]) < 30
    assert float(rows["filter 0.4, equal labels"]["draws"]) > 30
    assert rows["no graph"]["tau"] != rows["random"]["tau"] != rows["no reconstruction"]["tau"]


@pytest.mark.parametrize("limit", ["", "--percentile 30"])
def test_the_tradeoff_experiment(bench, limit):
    rows = bench(f"tradeoff --cost valid_run1 --method guided --method optuna-nsga2 {limit}")
    assert [row["trainings"] for row in rows] == ["50", "100"]
    assert all(0.9 < float(row["result"]) / (72 if limit else 1) <= 1 for row in rows)


@pytest.mark.parametrize("method", ["evolution", "evolution-distinct"])
def test_evolution_spends_its_whole_budget_within_a_known_limit(nasbench101, method):
    (row,) = tradeoff_experiment(nasbench101, "test", "params", 1e7, {method: 1}, None, max)
    assert (row["trained"], row["over_limit"]) == (100, 0)
