import json
import math
from pathlib import Path

import curves as curve_suite
import pytest

import archsift
from archsift.benchmarks.oracles.curves import CurveTable, Replay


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


def test_evolution_spends_its_whole_budget_within_a_known_limit(cli, data):
    command = "bench tradeoff --space nasbench101 --cost params --limit 1e7 --seeds 1"
    methods = "--method evolution --method evolution-distinct"
    rows = cli(f"{command} {methods} --table", data / "nasbench101.csv.gz").rows
    assert [(float(row["trained"]), float(row["over_limit"])) for row in rows] == [(100, 0)] * 2


CURVES = "bench curves --space space.toml --table curves.csv"


@pytest.fixture
def curves(cli):
    """100 curves of 9 steps. The loss grows with x, and from x = 90 on they diverge at step 3."""
    Path("space.toml").write_text("[choices]\nx = { low = 0.0, high = 99.0 }")
    lines = ["x," + ",".join(f"e{step}" for step in range(1, 10))]
    for x in range(100):
        losses = ["" if x >= 90 and step >= 3 else f"{x + 1 / step:.4f}" for step in range(1, 10)]
        lines.append(",".join([str(x), *losses]))
    Path("curves.csv").write_text("\n".join(lines))
    return CurveTable(Path("curves.csv"), archsift.load_space("space.toml"), minimize=True)


def test_a_config_gets_the_nearest_row_that_the_run_has_not_had(curves):
    replay = Replay(curves, 1)
    rows = [replay.start({"x": 40.2}).row for _ in range(101)]
    assert rows[:4] == [40, 41, 39, 42]
    assert sorted(rows[:100]) == list(range(100))
    assert rows[100] == 40


def test_nearness_follows_log_scales_and_complements(tmp_path):
    (tmp_path / "t.csv").write_text("beta,e1,e2\n0.9,1,1\n0.9999,1,3\n1,1,2")
    space = archsift.ChoiceSpace({"one_minus_beta": archsift.Range(1e-6, 1.0, log=True)})
    table = CurveTable(tmp_path / "t.csv", space, minimize=False)
    assert Replay(table, 1).start({"one_minus_beta": 0.01}).row == 0
    assert table.points[:, 0] == pytest.approx([5 / 6, 2 / 6, 0])
    assert 10**table.log_ranks == pytest.approx([3, 1, 2])


def test_every_step_counts_and_only_a_finished_training_is_a_result(curves):
    replay = Replay(curves, 4)
    best, tenth, diverging = (replay.start({"x": x}) for x in (0, 9, 95))
    replay.final_score(best, until=8)
    replay.final_score(tenth, until=2)
    replay.final_score(tenth, done=2)
    assert math.isnan(replay.final_score(diverging))
    replay.final_score(best)  # from its start again, which ends after 35 steps
    standings = [replay.ledger.standing(curves, budget) for budget in (1, 2, 3, 4)]
    assert [row["log_rank"] for row in standings] == [2, 1, 1, 0]
    assert [row["finished"] for row in standings] == [0, 1, 1, 2]
    assert replay.ledger.spent == 35
    with pytest.raises(RuntimeError, match="after only 0 steps"):
        replay.final_score(replay.start({"x": 5}), done=4)


def test_our_methods_replay_curves_within_each_budget(cli, curves):
    methods = "--method full --method stopping --method resumable"
    rows = cli(f"{CURVES} --minimize {methods} --budget 4 --budget 8 --seeds 1 --keep kept").rows
    assert [row["budget"] for row in rows] == ["4", "8"] * 3
    assert all(float(row["spent"]) <= int(row["budget"]) for row in rows)
    full, *early = rows[1::2]
    assert float(full["started"]) == 8
    assert all(float(row["started"]) > 8 > float(row["finished"]) >= 1 for row in early)
    assert all(float(row["log_rank"]) <= 1 for row in early)
    assert not Path("kept").exists()


@pytest.mark.parametrize("peer", ["tpe+median", "tpe+asha", "tpe+hyperband", "one-step", "cqr"])
def test_a_peer_stops_trainings_and_seeks_the_right_end(cli, curves, peer):
    if peer == "cqr":
        pytest.importorskip("syne_tune", reason="Syne Tune is only for the benchmarks")
    budget = 14
    command = f"{CURVES} --method {peer} --peer-budget {budget} --seeds 1 --slow-seeds 1"
    rows = cli(f"{command} --minimize").rows
    ranks = [float(row["log_rank"]) for row in rows]
    assert len(ranks) == budget
    assert ranks == sorted(ranks, reverse=True)
    assert ranks[-1] < 1.3
    assert float(rows[-1]["started"]) > budget


def test_kept_runs_are_reused_only_for_the_same_task(cli, curves):
    command = f"{CURVES} --method tpe --peer-budget 3 --seeds 1 --keep kept"
    cli(command)
    (file,) = Path("kept").iterdir()
    file.write_text(json.dumps({"starts": [], "finishes": [], "spent": 27}))
    assert float(cli(command).rows[-1]["started"]) == 0
    assert float(cli(f"{command} --minimize").rows[-1]["started"]) == 3


@pytest.mark.parametrize(
    ("space", "table", "message"),
    [
        ("x = [1, 2]", "x,e1,e2\n1,1,1", "needs plain ranges"),
        ("x = { low = 1, high = 2 }", "x,loss\n1,1", "has no curves"),
        ("x = { low = 1, high = 2 }", "x,e1,e3\n1,1,1", "no column 'e2'"),
        ("x = { low = 1, high = 2, log = true }", "x,e1,e2\n-1,1,1", "row 2: x is -1"),
    ],
)
def test_a_table_that_cannot_be_replayed_is_refused(cli, space, table, message):
    Path("space.toml").write_text(f"[choices]\n{space}")
    Path("curves.csv").write_text(table)
    assert message in cli(CURVES).err


def test_the_suites_share_no_table_and_have_every_family(data):
    tuning, check = (curve_suite.families(data / "curves", suite) for suite in ("tuning", "check"))
    names = [
        {table.name for tables in suite.values() for table in tables} for suite in (tuning, check)
    ]
    assert (len(names[0]), len(names[1]), len(tuning | check)) == (24, 13, 8)
    assert names[0].isdisjoint(names[1])


def test_a_short_training_pays_for_its_length_and_gets_the_longest_recorded_within_it(tmp_path):
    (file := tmp_path / "curves.csv").write_text(
        "x,e1,e2,e3,e4,e5,short2,short4\n0.5,1,2,3,4,5,20,40"
    )
    table = CurveTable(file, archsift.ChoiceSpace({"x": archsift.Range(0.0, 1.0)}), minimize=False)
    replay = Replay(table, budget=3)
    training = replay.start({"x": 0.5})
    assert [replay.short_score(training, length) for length in (3, 4, 5)] == [20, 40, 5]
    assert (replay.ledger.spent, replay.ledger.finishes) == (12, [(12, 0)])
    with pytest.raises(archsift.InputError, match="no short training"):
        replay.short_score(training, 1)


def test_several_processes_give_the_results_of_one(cli, curves):
    command = f"{CURVES} --method full --method one-step --budget 3 --peer-budget 2 --seeds 2"
    assert cli(f"{command} --jobs 2").rows == cli(command).rows
