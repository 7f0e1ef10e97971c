import itertools
import json
import zlib
from pathlib import Path

import numpy as np
import pytest

import archsift
from archsift.spaces.limits import Limit
from archsift.strategies import STRATEGIES
from archsift.strategies.fronts import front, hypervolume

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
    ],
)
def test_a_limit_is_parsed(text, meets, breaks):
    assert (Limit.parse(text).excess([meets, breaks]) > 0).tolist() == [False, True]


def test_anything_else_is_refused_and_never_run():
    rng, letters = np.random.default_rng(0), list("ab_<<>==15e.-+ M(,")
    for text in ["params", "params==1", "p<=2*3", "p<=1e999", "p<=nan", "exit()<=1", "p<=1,5", 5]:
        with pytest.raises(archsift.InputError, match="Cannot read the limit"):
            Limit.parse(text)
    for text in ("a<" + "".join(rng.choice(letters, rng.integers(5))) for _ in range(3000)):
        try:
            limit = Limit.parse(text)
        except archsift.InputError:
            continue
        assert Limit.parse(limit.text) == limit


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
