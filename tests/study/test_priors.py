"""Earlier studies that guide a search."""

import json
import math
import shutil
import sys

import numpy as np
import pytest

import archsift
from archsift import ChoiceSpace, InputError, Options, Range, Repeat, Study

CHOICES = {name: Range(0.0, 1.0) for name in "abcd"} | {"act": ["relu", "gelu", "tanh"]}
SPACE = ChoiceSpace(CHOICES)


def quality(config):
    bowl = sum((config.get(name, 0.7) - 0.7) ** 2 for name in "abcd")
    return 1 - bowl - 0.2 * (config.get("act", "gelu") != "gelu")


def earlier(score=quality, space=SPACE, budget=60, strategy="random", **settings):
    study = Study(space, seed=9, strategy=strategy, **settings)
    study.optimize(lambda trial: score(trial.config), budget)
    return study


def searched(prior, budget=6, space=SPACE, **settings):
    study = Study(space, prior=prior, **settings)
    study.optimize(lambda trial: quality(trial.config), budget)
    return study


@pytest.fixture(scope="module")
def same():
    return earlier()


@pytest.fixture(scope="module")
def cold():
    return np.mean([searched(None, seed=seed).best.value for seed in range(6)])


def test_a_prior_guides_but_neither_wins_nor_spends(cold):
    prior = earlier(lambda config: 1000 - 100 * quality(config), direction="minimize")
    study = searched([prior])
    assert study.best.value > 0.9 > cold + 0.1
    assert (len(study.trials), study.spent) == (6, 6)
    assert study.best.value == quality(study.best.config)


def test_it_learns_which_prior_to_trust(same):
    rng = np.random.default_rng(0)
    study = searched([same, earlier(lambda _: rng.random())], budget=20)
    good, noise = study.priors
    assert abs(noise.weight) < good.weight / 2
    assert abs(noise.agreement) < 0.5 < good.agreement
    assert study.best.value > 0.97


def test_a_reversed_prior_costs_little():
    study = searched([earlier(lambda config: -quality(config))], budget=25)
    assert study.best.value > 0.95
    assert study.priors[0].weight < 0 > study.priors[0].agreement + 0.4


def test_trust_is_unknown_before_there_are_results(same):
    assert Study(SPACE, prior=same).priors == [archsift.Trust("number 1", 60)]


@pytest.mark.parametrize(
    "choices",
    [
        CHOICES | {"extra": [1, 2]},
        {name: CHOICES[name] for name in "abc"},
        CHOICES | {"a": Range(-1.0, 2.0), "b": [0.1, 0.4, 0.7, 1.5]},
        CHOICES | {"act": ["gelu", "relu", "silu"]},
    ],
)
def test_a_space_that_only_overlaps_still_helps(choices, cold):
    assert searched([earlier(space=ChoiceSpace(choices), budget=100)], 8).best.value > cold + 0.1


def test_choices_are_found_where_they_were_grouped_differently():
    nested = ChoiceSpace({"net": {"a": CHOICES["a"]}, "train": {"b": CHOICES["b"]}})
    flat = ChoiceSpace({name: CHOICES[name] for name in "ab"})
    of_nested = earlier(lambda config: quality(config["net"] | config["train"]), nested)
    assert quality(Study(flat, prior=of_nested).ask().config) > 0.98
    config = Study(nested, prior=earlier(space=flat)).ask().config
    assert quality(config["net"] | config["train"]) > 0.98


def test_a_cell_guides_the_same_cell_as_a_part_and_back():
    cell = archsift.load_space("nasbench201")
    both = archsift.ProductSpace({"cell": cell, "train": ChoiceSpace({"lr": [0.1, 0.01]})})

    def convolutions(config):
        return json.dumps(config).count("nor_conv_3x3")

    assert convolutions(Study(both, prior=earlier(convolutions, cell)).ask().config) >= 4
    assert convolutions(Study(cell, prior=earlier(convolutions, both)).ask().config) >= 4


def test_repeats_of_other_lengths_and_a_new_choice_with_a_default():
    before = ChoiceSpace({"widths": Repeat([8, 16, 32], length=(1, 6))})
    dropout = Options([0.0, 0.1], default=0.0)
    after = ChoiceSpace({"widths": Repeat([16, 32, 64], length=(2, 3)), "dropout": dropout})
    prior = earlier(lambda config: -np.mean(config["widths"]), before)
    assert set(Study(after, prior=prior).ask().config["widths"]) == {16}


def test_a_prior_with_nothing_in_common_is_refused_with_the_difference(same, tmp_path):
    other = ChoiceSpace({"a": Range(5.0, 6.0), "depth": [1, 2]})
    with pytest.raises(InputError) as refusal:
        Study(other, path=tmp_path / "new", prior=same)
    for part in ("Only it has ['b', 'c', 'd', 'act']", "has ['depth']", "values of ['a']"):
        assert part in str(refusal.value)
    assert not (tmp_path / "new").exists()
    with pytest.raises(InputError, match=r"nothing in common.*nasbench201"):
        Study(archsift.load_space("nasbench201"), prior=same)


def test_the_difference_names_what_was_matched_and_dropped_across_groups():
    layers = Repeat({"heads": [2, 4], "ffn": [8, 16]}, 2)
    before = ChoiceSpace({"net": {"a": CHOICES["a"], "b": CHOICES["b"]}, "layers": layers})
    after = ChoiceSpace({"a": Range(5.0, 6.0), "c": [1, 2], "layers": Repeat({"heads": [8]}, 2)})
    with pytest.raises(InputError) as refusal:
        Study(after, prior=earlier(lambda config: config["net"]["a"], before, 5))
    assert (
        "Only it has ['net.b', 'layers.ffn']. Only this study has ['c']. "
        "It tried none of this study's values of ['a', 'layers', 'layers.heads']."
    ) in str(refusal.value)


def test_bad_priors_are_refused(same, tmp_path):
    earlier(path=tmp_path / "own", budget=3, strategy="guided")
    cases = {
        "holds no study": {"prior": tmp_path / "nowhere"},
        "a study or its folder": {"prior": [3]},
        "no two results that differ": {"prior": earlier(lambda _: 1, budget=3)},
        "its own prior": {"prior": tmp_path / "own", "path": tmp_path / "own"},
        "only the guided search": {"prior": same, "strategy": "random"},
        "up to 32": {"prior": [same] * 33},
    }
    for message, settings in cases.items():
        with pytest.raises(InputError, match=message):
            Study(SPACE, **settings)


def test_a_resume_is_the_same_after_the_prior_is_extended_moved_or_deleted(tmp_path):
    old, moved, new = tmp_path / "old", tmp_path / "moved", tmp_path / "new"
    earlier(path=old, budget=20)
    whole = [trial.arch for trial in searched([old], 10).trials]
    searched([old], 2, path=new)
    earlier(path=old, budget=40)
    searched([old], 4, path=new)
    shutil.move(old, moved)
    searched([old], 6, path=new)
    searched([moved], 8, path=new)
    shutil.rmtree(moved)
    assert [trial.arch for trial in searched(None, 10, path=new).trials] == whole
    assert Study.load(new, prior=[]).priors == []


def test_several_workers_start_at_the_favourite_and_elsewhere(same):
    study = Study(SPACE, prior=same)
    first, *others = (study.ask().config for _ in range(5))
    assert quality(first) > 0.9
    assert np.std([[config[name] for name in "abcd"] for config in others], axis=0).mean() > 0.1


def test_a_prior_tells_where_a_measured_limit_lies():
    def measure(config):
        return {"quality": quality(config), "latency": config["a"] + config["b"]}

    def best_within(prior, seed):
        study = Study(SPACE, seed=seed, metric="quality", limits=["latency<=0.8"], prior=prior)
        study.optimize(lambda trial: measure(trial.config), 8)
        return study.best.value if study.best else 0

    priors = earlier(measure, metric="quality"), earlier()
    with_latency, without = ([best_within(prior, seed) for seed in range(6)] for prior in priors)
    assert np.mean(with_latency) > np.mean(without)


def test_priors_work_with_rules_facts_and_several_objectives(same):
    def facts(config):
        assert config["a"] <= config["b"], "what breaks a rule need not build"
        return {"size": 1 + config["c"]}

    study = Study(
        SPACE.with_rules(["a <= b"]).with_facts(facts),
        objectives={"quality": "maximize", "cost": "minimize"},
        limits=["size<=1.5"],
        prior=same,
    )
    study.optimize(lambda t: {"quality": quality(t.config), "cost": t.config["d"]}, 12)
    assert all(study.meets_limits(trial) for trial in study.trials)
    assert len(study.front) > 2
    assert study.best.value > 0.8


@pytest.mark.parametrize("resumable", [False, True])
def test_stopped_trials_teach_and_a_study_that_stops_is_guided(resumable):
    def train(trial):
        for step in range(trial.step + 1, trial.until + 1):
            trial.report(score := quality(trial.config) - 1 / step, step)
        return score

    prior = Study(SPACE, steps=16, resumable=resumable, seed=5)
    prior.optimize(train, 8)
    study = Study(SPACE, steps=16, resumable=resumable, prior=prior)
    study.optimize(train, 3)
    assert study.priors[0].results == len(prior.trials) > 2 * len(prior.leaders)
    assert quality(study.trials[0].config) > 0.85


def test_a_priors_failures_keep_the_start_away_from_them():
    space = ChoiceSpace({"a": CHOICES["a"]})
    prior = earlier(lambda config: config["a"] if config["a"] < 0.7 else math.nan, space, 30)
    assert 0.4 < Study(space, prior=prior).ask().config["a"] < 0.7


def test_the_command_line_offers_and_takes_a_prior(cli, tmp_path):
    (tmp_path / "s.toml").write_text("[choices]\nx = { low = 0.0, high = 1.0 }\n")
    search = "search --space s.toml --metric score --budget 6 --out"
    script = ["--", sys.executable, "-c", "import sys; print('score=' + sys.argv[1])", "{x}"]
    assert cli(f"{search} old", *script).code == 0
    assert f"--prior {tmp_path / 'old'}" in cli(f"{search} old", *script, "changed").err
    assert cli(f"{search} new --prior old", *script, "changed").code == 0
    (trust,) = json.loads(cli("status new --json").out)["priors"]
    assert (trust["name"], trust["results"]) == ("old", 6)
    assert "The prior old, with 6 results, h" in cli("status new").err
    assert float(cli("ask third --space s.toml --prior old --prior new").rows[0]["x"]) > 0.9


def test_a_failure_that_says_nothing_about_its_architecture_is_not_inherited():
    prior = Study(SPACE, metric="quality", strategy="random")
    results = [0.5, 0.6, math.nan, {"another_name": 0.9}]
    prior.optimize(lambda trial: results[trial.number], len(results))
    assert Study(SPACE, prior=prior).priors[0].results == 3


def test_of_a_long_study_the_best_results_are_inherited():
    space = ChoiceSpace({"a": CHOICES["a"]})
    prior, values = Study(space), np.linspace(0, 1, 1500).tolist()
    prior.add_all([{"a": a} for a in values], [-abs(a - 0.8) for a in values])
    assert Study(space, prior=prior).ask().config["a"] == pytest.approx(0.8, abs=0.02)


def measured(config):
    return {"acc": config["a"], "ms": 10 * config["a"]}


def test_our_score_is_guided_by_that_metric_where_the_prior_has_it():
    prior = earlier(measured, metric="acc", budget=20)
    assert Study(SPACE, "minimize", metric="ms", prior=prior).ask().config["a"] < 0.15


def test_the_first_trial_keeps_to_a_limit_that_the_prior_measured():
    prior = earlier(measured, metric="acc", budget=20)
    assert 0.25 < Study(SPACE, metric="acc", limits=["ms<=4"], prior=prior).ask().config["a"] <= 0.4


def test_a_new_group_gets_its_default_and_not_its_siblings_values():
    encoder = {"width": [16, 32, 64, 128]}
    prior = earlier(lambda config: config["encoder"]["width"], ChoiceSpace({"encoder": encoder}), 4)
    decoder = {"width": Options([16, 32, 64, 128], default=16)}
    study = Study(ChoiceSpace({"encoder": encoder, "decoder": decoder}), prior=prior)
    (known,) = study.snapshot().goal.priors
    assert {config["decoder"]["width"] for config in study.space.configs(known.genes)} == {16}


def test_a_copy_that_went_on_and_a_new_study_in_the_old_folder_are_other_priors(tmp_path):
    old, copy, new = tmp_path / "old", tmp_path / "copy", tmp_path / "new"
    earlier(path=old, budget=3)
    earlier(path=shutil.copytree(old, copy), budget=9)
    study = Study(SPACE, path=new, prior=[old, copy, old])
    assert [trust.results for trust in study.priors] == [3, 9]
    assert str(tmp_path) not in str(study.priors[0])
    shutil.rmtree(old)
    earlier(path=old, budget=5)
    assert [trust.results for trust in Study(SPACE, path=new, prior=[old, copy]).priors] == [5, 9]
