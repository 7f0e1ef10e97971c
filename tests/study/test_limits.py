import contextlib
import itertools
import json
import zlib
from pathlib import Path

import numpy as np
import pytest

import archsift
from archsift.optuna import to_optuna
from archsift.search import STRATEGIES
from archsift.search.pareto import front, hypervolume

NASBENCH101 = archsift.load_space("nasbench101")
CHAIN = archsift.ChainSpace(["0", "1", "2", "3"], 6)


def params(archs):
    return NASBENCH101.facts(NASBENCH101.parse(archs))["params"]


def train(trial):
    """Later layers add more accuracy for the same latency."""
    sizes = np.array(trial.config["ops"], float)
    return {"accuracy": np.sqrt(sizes) @ np.arange(1, 7), "latency": sizes.sum() + 1}


@pytest.mark.parametrize(
    ("text", "meets", "breaks"),
    [
        ("p<=5e6", 5e6, 5e6 + 1),
        (" a.b < 2.5M ", 2_499_999, 2.5e6),
        ("x>0", 1e-9, 0),
        ("x>=-1_000", -1000, -1001),
        ("p<=4.1M", 4_100_000, 4_100_000.001),
        ("p <= 4100 k", 4_100_000, 4_100_000.001),
    ],
)
def test_a_limit_is_parsed(text, meets, breaks):
    study = archsift.Study(CHAIN, metric="accuracy", limits=[text])
    (name,) = study.required_metrics
    results = [{"accuracy": 1, name: value} for value in (meets, breaks)]
    study.add_all(["0|0|0|0|0|0", "1|1|1|1|1|1"], results)
    assert [study.meets_limits(trial) for trial in study.trials] == [True, False]


@pytest.mark.parametrize(
    "text", ["params", "params==1", "p<=2*3", "p<=1e999", "p<=nan", "exit()<=1", "p<=1,5", 5]
)
def test_anything_else_is_refused_and_never_run(text):
    with pytest.raises(archsift.InputError, match=r"Cannot read the|stands only in a limit"):
        archsift.Study(CHAIN, limits=[text])


def test_a_limit_is_stored_in_a_form_that_reads_back():
    rng, letters, stored = np.random.default_rng(0), list("ab_<<>==15e.-+ M(,"), set()
    for text in {"a<" + "".join(rng.choice(letters, rng.integers(5))) for _ in range(3000)}:
        with contextlib.suppress(archsift.InputError):
            stored.update(archsift.Study(CHAIN, limits=[text]).settings.limits)
    assert len(stored) > 20
    assert set(archsift.Study(CHAIN, limits=stored).settings.limits) == stored


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_no_training_breaks_a_rare_known_limit(strategy):
    study = archsift.Study(NASBENCH101, strategy=strategy, limits=["params<=7e5"])
    study.optimize(lambda trial: len(trial.arch), budget=24)
    assert params([trial.arch for trial in study.trials]).max() <= 7e5
    assert len({trial.arch for trial in study.trials}) == 24


def test_a_scattered_predicate_holds_in_a_huge_space(tmp_path):
    def is_lucky(config):
        return zlib.crc32("".join(config["ops"]).encode()) % 1000 == 0

    study = archsift.Study(
        archsift.ChainSpace(list("abcdefghij"), 18), limits=[is_lucky], path=tmp_path
    )
    study.add("|".join("a" * 18), 99)
    study.optimize(lambda trial: trial.arch.count("a"), budget=12)
    assert [is_lucky(trial.config) for trial in study.trials] == [False] + [True] * 12
    assert archsift.Study.load(tmp_path).best == study.best != study.trials[0]
    with pytest.raises(archsift.InputError, match="Python predicate"):
        archsift.Study.load(tmp_path).ask()


def test_a_limit_too_tight_to_draw_is_walked_to():
    space = archsift.ChoiceSpace({"a": archsift.Range(0.0, 1.0), "b": archsift.Range(0.0, 1.0)})
    archs = archsift.select(space, 20, limits=["a<=0.002", "b>=0.999"])
    assert all(c["a"] <= 0.002 and c["b"] >= 0.999 for c in space.configs(space.parse(archs)))
    assert len(set(archs)) == 20


def test_a_limit_that_nothing_meets_is_said_at_once(cli):
    run = cli("ask run --space nasbench101 --limit params<=1000")
    assert "No architecture meets params<=1000. The nearest is" in run.err
    assert "params=227274" in run.err
    assert not Path("run").exists()
    assert "Did you mean 'params'" in cli("select --space nasbench101 -n 2 --limit param<1").err


def test_select_and_predict_honour_known_limits(cli):
    archs = [row["arch"] for row in cli("select --space nasbench101 -n 20 --limit params<=3M").rows]
    rows = [f"{arch},{size}" for arch, size in zip(archs, params(archs), strict=True)]
    Path("r.csv").write_text("\n".join(["arch,size", *rows]))
    top = cli("predict --space nasbench101 --labels r.csv --metric size --limit params<=2M").rows
    assert 2e6 < params(archs).max() <= 3e6
    assert 1.8e6 < params([row["arch"] for row in top]).max() <= 2e6


def test_the_search_learns_a_measured_limit():
    study = archsift.Study(CHAIN, metric="accuracy", limits=["latency<=6"])
    study.optimize(train, budget=30)
    assert study.best.metrics["latency"] <= 6
    assert study.best.arch == "0|0|1|1|1|2"  # the best of the tenth that meets the limit
    assert sum(study.meets_limits(trial) for trial in study.trials[10:]) >= 8


def test_with_nothing_within_the_limits_the_nearest_is_shown_and_loosening_keeps_it(cli):
    Path("s.toml").write_text("[choices]\nn = [1, 2, 3]")
    Path("t.csv").write_text("n,accuracy,ms\n1,70,5\n2,80,6\n3,90,9\n")
    search = "search --space s.toml --table t.csv --metric accuracy --budget 3 --out run"
    run = cli(f"{search} --limit ms<=4")
    assert (run.code, run.out) == (1, "")
    assert "No trial meets the limits ms<=4" in run.err
    assert "arch n=1, accuracy 70, ms 5" in run.err
    assert cli(f"{search} --limit ms<=8").rows[0]["arch"] == "n=2"
    assert cli(search).rows[0]["arch"] == "n=2"
    assert cli(f"{search} --limit n<2").rows[0]["arch"] == "n=1"
    assert cli(search, "--limit", "").rows[0]["arch"] == "n=3"
    assert "no column 'watts'" in cli(f"{search} --limit watts<1").err


def test_a_trial_that_omits_a_limited_metric_fails_but_keeps_its_score():
    study = archsift.Study(CHAIN, metric="accuracy", limits=["watts<=6"])
    study.optimize(train, budget=1)
    assert "No number was reported for 'watts'" in study.trials[0].reason
    assert study.trials[0].metrics == train(study.trials[0])


def test_the_search_spreads_along_the_front_with_parallel_trials(cli):
    objectives = {"accuracy": "maximize", "latency": "minimize"}
    study = archsift.Study(CHAIN, objectives=objectives, path="run")
    for _ in range(12):
        for trial in [study.ask() for _ in range(4)]:
            study.tell(trial, train(trial))
    latencies = [trial.metrics["latency"] for trial in study.front]
    assert latencies == sorted(latencies, reverse=True)
    assert len(latencies) >= 14  # of 19
    numbers = [trial.number for trial in study.front]
    assert [row["number"] for row in json.loads(cli("status run --json").out)["front"]] == numbers
    assert [int(r["number"]) for r in cli("trials run").rows if r["on_front"] == "True"] == sorted(
        numbers
    )


def test_three_objectives_may_include_a_known_fact():
    objectives = {"accuracy": "maximize", "params": "minimize", "hours": "minimize"}
    study = archsift.Study(NASBENCH101, objectives=objectives)
    study.optimize(lambda t: {"accuracy": t.arch.count("conv"), "hours": len(t.arch)}, budget=20)
    assert [t.metrics["params"] for t in study.front] == params(
        [t.arch for t in study.front]
    ).tolist()
    assert len(study.front) > 3


@pytest.mark.parametrize("objectives", [2, 3])
def test_the_front_and_its_volume_match_counting(objectives):
    rng, grid = (
        np.random.default_rng(0),
        np.array(list(itertools.product(range(6), repeat=objectives))),
    )
    for _ in range(30):
        points = np.unique(rng.integers(8, size=(9, objectives)), axis=0).astype(float)
        beaten = (points[:, None] <= points).all(2).sum(0) > 1
        assert sorted(front(points)) == np.flatnonzero(~beaten).tolist()
        covered = (points[:, None] <= grid).all(2).any(0).sum()
        assert hypervolume(points, np.full(objectives, 6.0)) == covered


@pytest.fixture
def search(cli):
    Path("s.toml").write_text("[choices]\nn = [1, 2, 3]\nact = ['a', 'b']")
    rows = [f"{n},{act},{60 + 10 * n},{3 * n + (act == 'a')}" for n in (1, 2, 3) for act in "ab"]
    Path("t.csv").write_text("\n".join(["n,act,accuracy,Latency (ms)", *rows]))
    search = "search --space s.toml --table t.csv --metric accuracy --out run"
    return lambda words, *more: cli(f"{search} {words}", *more)


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ("--limit N<=2", "known before training as 'n'"),
        ("--limit act<=2", "'act' is a choice that is not a number"),
        ("--objective min:act", "'act' is a choice that is not a number"),
        ("--objective min:latency_ms,min:n", "an --objective of its own"),
        ("--limit latency_ms<=3 --limit latency_ms>3", "meets latency_ms<=3 and latency_ms>3"),
    ],
)
def test_a_goal_that_is_surely_a_slip_costs_no_training(search, goal, message):
    assert message in search(f"--budget 6 {goal}").err
    assert not Path("run").exists()


def test_the_other_objectives_break_a_tie(search, cli):
    front = search("--budget 6 --start-with n=3|act=a --objective", "MIN: latency_ms").rows
    assert [row["arch"] for row in front] == ["n=3|act=b", "n=2|act=b", "n=1|act=b"]
    assert archsift.Study.load("run").best.arch == "n=3|act=b"
    assert len(search("--budget 6 --objective", "").rows) == 1
    cli("ask run --objective max:latency_ms")
    assert archsift.Study.load("run").best.arch == "n=3|act=a"


def test_the_score_must_be_the_first_objective():
    study = archsift.Study(CHAIN, objectives={"latency": "minimize"})
    with pytest.raises(archsift.InputError, match="first objective is the score"):
        study.optimize(train, budget=5, metric="accuracy")
    assert not study.trials


def test_with_nothing_to_confirm_the_search_goes_on():
    def slow_at_first(trial):
        return {"accuracy": 1, "latency": 9 if trial.number < 4 else 1}

    study = archsift.Study(CHAIN, metric="accuracy", limits=["latency<=5"])
    study.optimize(slow_at_first, budget=7, confirm=4)
    assert [trial.origin for trial in study.trials] == ["proposed"] * 5 + ["confirming"] * 2


def test_a_metric_that_is_measured_later_can_be_imported(search, cli):
    Path("r.csv").write_text("n,act,accuracy,note\n3,b,90,4 ms\n")
    assert "note is '4 ms'" in cli("import run r.csv --space s.toml --metric accuracy").err
    run = search("--budget 5 --limit latency_ms<=9")
    assert run.rows[0]["accuracy"] == "80.0"
    assert "lack latency_ms cannot be judged: 1, from trial 0" in run.err
    assert cli("trials run").rows[0]["meets_limits"] == ""
    for latency, best in ((9, "90.0"), (9.5, "80.0")):
        Path("r.csv").write_text(f"n,act,accuracy,Latency (ms)\n3,b,90,{latency}\n")
        assert "Added 0 results, and amended the metrics of 1" in cli("import run r.csv").err
        assert cli("status run").rows[0]["accuracy"] == best
    Path("r.csv").write_text(cli("trials run").out)
    assert "amended the metrics of 0. Left out 6 known" in cli("import run r.csv").err


@pytest.mark.parametrize(
    "change", [{0: {"accuracy": np.nan}}, {0: {"latency": "slow"}}, {0: "3"}, {5: {"latency": 1}}]
)
def test_a_bad_amendment_changes_nothing(change):
    study = archsift.Study(CHAIN, metric="accuracy")
    study.optimize(train, budget=2)
    before = study.trials
    with pytest.raises(archsift.InputError, match=r"rial [05]"):
        study.amend({1: {"latency": 0}} | change)
    assert study.trials == before


def test_a_metric_in_another_letter_case_is_the_same_metric(tmp_path):
    archsift.Study(CHAIN, metric="accuracy", path=tmp_path).add(
        "3|3|3|3|3|3", {"Accuracy": 99, "LATENCY": 2}
    )
    study = archsift.Study.load(
        tmp_path, objectives={"accuracy": "maximize", "latency": "minimize"}
    )
    study.optimize(lambda trial: {"accuracy": 50, "Latency": 1}, budget=1)
    assert [trial.metrics["latency"] for trial in study.front] == [2, 1]
    assert [trial.values for trial in to_optuna(study).trials] == [[99, 2], [50, 1]]


def test_an_open_study_follows_a_goal_that_another_has_changed(tmp_path):
    space = archsift.ChoiceSpace({"n": list(range(50))})
    first = archsift.Study(space, path=tmp_path)
    first.ask()
    archsift.Study.load(tmp_path, direction="minimize", limits=["n>=47"])
    first.optimize(lambda trial: trial.config["n"], budget=9)
    assert min(trial.config["n"] for trial in first.trials[1:]) == first.best.value == 47


def test_a_limit_that_comes_during_a_training_does_not_fail_it(tmp_path):
    def add_limit(trial):
        archsift.Study.load(tmp_path, limits=["latency<=4"])
        return {"accuracy": 1}

    study = archsift.Study(CHAIN, metric="accuracy", path=tmp_path)
    study.optimize(add_limit, budget=1)
    assert study.unmeasured == {0: ["latency"]}
    study.amend({0: {"latency": 3}})
    assert study.best.value == 1


def test_a_refusal_lets_running_trainings_finish(tmp_path):
    def add_predicate(trial):
        archsift.Study.load(tmp_path, limits=[lambda config: True])

    study = archsift.Study(CHAIN, metric="a", path=tmp_path)
    with pytest.raises(archsift.InputError, match="Python predicate"):
        study.optimize(["sh", "-c", "sleep 0.{number}; echo a=1"], 9, 3, callback=add_predicate)
    assert [trial.state for trial in study.trials] == ["complete"] * 3


def test_an_objective_that_no_result_has_leaves_the_best_by_score(cli):
    search = "search --space nasbench201 --metric a --budget 1 --out run"
    cli(f"{search} -- echo a=1")
    assert cli(f"{search} --objective min:watts -- echo a=1").rows[0]["a"] == "1.0"


def test_an_import_amends_the_numbered_run_and_no_fact(cli):
    study = archsift.Study(NASBENCH101, metric="accuracy", limits=["params<=9M"], path="run")
    study.add_all(["output~0"] * 2, [{"accuracy": 1, "ms": 3}, 1])
    Path("r.csv").write_text("number,arch,accuracy,ms,Params\n1,output~0,1,9,2e7\n")
    cli("import run r.csv")
    size = params(["output~0"])[0]
    assert [(t.metrics["ms"], t.metrics["params"]) for t in study.trials] == [(3, size), (9, size)]
