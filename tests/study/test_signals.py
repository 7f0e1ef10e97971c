"""Signals that a user gives a space: in a search, in a stored study and in a predictor."""

import collections
import json
import math
import random
import re

import numpy as np
import pytest
from scipy import stats

import archsift
from archsift import ChoiceSpace, InputError, Study

CHOICES = {name: list(range(6)) for name in "abcdef"}
SPACE = ChoiceSpace(CHOICES)


def quality(config):
    return -sum((value - 3.3) ** 2 for value in config.values()) - 0.01 * config["a"]


def chance(config):
    return random.Random(str(config)).random()


def mixed(config):
    return {"good": quality(config), "noise": chance(config), "contrary": -quality(config)}


def searched(signals, budget, space=SPACE, **settings):
    study = Study(space.with_signals(signals) if signals else space, **settings)
    study.optimize(lambda trial: quality(trial.config), budget)
    return study


def test_signals_shape_the_very_first_trials():
    guided = searched(lambda config: {"hint": math.exp(quality(config))}, 3)
    assert min(t.value for t in guided.trials) > max(t.value for t in searched(None, 3).trials)


def test_signals_choose_among_a_baselines_neighbours():
    study = searched(
        lambda config: {"hint": quality(config)}, 3, baseline=dict.fromkeys(CHOICES, 1)
    )
    first, second, third = (trial.value for trial in study.trials)
    assert first + 4 < second < third - 4


@pytest.mark.parametrize(
    "signals",
    [
        lambda config: {"hint": chance(config)},
        lambda config: {"hint": -quality(config)},
        lambda config: {"hint": chance(config)} if config["a"] > 3 else {},
    ],
)
def test_a_bad_signal_does_no_lasting_harm(signals):
    assert searched(signals, 30).best.value > -3  # the best 0.4% of the space


@pytest.mark.parametrize(
    "answer", [{}, {"nan": math.nan, "inf": -math.inf, "huge": 10**400, "none": None, "flat": 1}]
)
def test_signals_that_say_nothing_leave_the_trials_as_they_were(answer):
    with_them, without = (searched(signals, 6).trials for signals in (lambda _: answer, None))
    assert [trial.arch for trial in with_them] == [trial.arch for trial in without]


def test_a_slow_signal_is_computed_for_short_lists_and_once_for_each_architecture():
    calls = collections.Counter()

    def signals(config):
        calls[str(config)] += 1
        return mixed(config)

    searched(signals, 10)
    assert set(calls.values()) == {1}
    assert len(calls) <= 48 + 8 * 10


def test_no_signal_is_computed_for_what_a_rule_or_a_predicate_rejects():
    def signals(config):
        assert config["a"] <= config["b"]
        assert config["c"] != 3
        return mixed(config)

    space = SPACE.with_signals(signals).with_rules(["a <= b"])
    study = Study(space, limits=[lambda config: config["c"] != 3])
    study.add(dict.fromkeys(CHOICES, 3), 0.0)
    study.optimize(lambda trial: quality(trial.config), 5)
    assert study.signals[0].agreement == 1


def test_batch_signals_and_those_of_a_part_guide_too():
    part = SPACE.with_signals(lambda genes: {"sum": genes.sum(1)}, batch=True)
    study = Study(archsift.ProductSpace({"net": part, "train": {"lr": [1, 2]}}))
    assert sum(study.ask().config["net"].values()) >= 26
    assert [trust.name for trust in study.signals] == ["net.sum"]


def test_a_stored_study_says_which_signals_helped_without_their_function(cli, tmp_path):
    earlier = searched(None, 20, strategy="random", seed=1)
    study = searched(mixed, 16, path=tmp_path / "run", prior=earlier)
    assert [trust.verdict for trust in study.signals] == ["helps", "helps", "unclear", "reversed"]
    assert study.priors == study.signals[:1]
    assert Study.load(tmp_path / "run").signals == study.signals
    told = cli("status run").err
    for words in ("good helped", "noise has not been shown", "contrary pointed the wrong way"):
        assert re.search(f"The signal {words}", told)
    assert json.loads(cli("status run --json").out)["signals"][1]["agreement"] == 1


def test_a_resume_gives_the_same_trials_and_one_without_the_function_says_so(tmp_path, caplog):
    whole = [trial.arch for trial in searched(mixed, 7).trials]
    for budget in (2, 5, 7):
        study = searched(mixed, budget, path=tmp_path / "run")
    assert [trial.arch for trial in study.trials] == whole
    assert not caplog.text.count("goes on without")
    assert len(searched(None, 9, path=tmp_path / "run").trials) == 9
    assert caplog.text.count("goes on without") == 1


def test_results_outside_a_narrowed_space_keep_their_signals(tmp_path):
    def signals(config):
        assert config["a"] < 3
        return mixed(config)

    searched(mixed, 6, path=tmp_path / "run")
    narrow = ChoiceSpace(CHOICES | {"a": [0, 1, 2]})
    study = searched(signals, 8, narrow, path=tmp_path / "run")
    assert any(trial.ruled_out for trial in study.trials)
    assert study.signals[0].agreement == 1


def test_a_predictor_relies_on_a_good_signal_however_many_labels_it_has():
    space = SPACE.with_signals(lambda config: {"hint": chance(config)})
    configs = SPACE.configs(SPACE.sample(300, np.random.default_rng(5)))
    scores = [chance(config) for config in configs]
    for count in (8, 200):
        predicted = archsift.fit(space, configs[:count], scores[:count]).predict(configs[200:])
        assert stats.kendalltau(predicted, scores[200:]).statistic > 0.8


def test_predict_finds_by_a_signal_what_the_labels_do_not_show(cli, tmp_path):
    (tmp_path / "s.py").write_text(
        "import archsift\n"
        "space = archsift.ChoiceSpace({name: list(range(9)) for name in 'abcd'})\n"
        "space = space.with_signals(lambda config: {'size': sum(config.values())})\n"
    )
    rows = "".join(f"{a},0,0,0,{a}\n" for a in range(9))
    (tmp_path / "labels.csv").write_text(f"a,b,c,d,acc\n{rows}")
    (best,) = cli("predict --space s.py --labels labels.csv --metric acc --top 1").rows
    assert sum(int(choice[2:]) for choice in best["arch"].split("|")) >= 24


@pytest.mark.parametrize("answer", [0.5, {"hint": "0.5"}, {"hint": [1, 2]}, {3: 1.0}])
def test_a_function_that_gives_no_named_numbers_is_refused(answer):
    with pytest.raises(InputError, match="must return a dict of names and numbers"):
        searched(lambda config: answer, 1)


def test_other_mistakes_are_refused():
    with pytest.raises(InputError, match="must be a function"):
        SPACE.with_signals({"hint": 1})
    with pytest.raises(InputError, match="one number for each architecture"):
        Study(SPACE.with_signals(lambda genes: {"hint": 1}, batch=True)).ask()
