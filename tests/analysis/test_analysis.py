"""The report's statements, on searches whose truth is known."""

import math
import random
import sys

import pytest

from archsift import BitSpace, ChoiceSpace, Range, Repeat, Study
from archsift.analysis.diagnostics import Analysis

SIZES = {"depth": [2, 4, 8, 16], "width": [32, 64, 128, 256, 512]}
SPACE = ChoiceSpace(SIZES | {"lr": Range(1e-4, 0.1, log=True), "idle": list("abc")})


def accuracy(config):
    size = math.log2(config["depth"] * config["width"] / 128)
    return 0.9 + 0.01 * size - 0.03 * (math.log10(config["lr"]) + 2.5) ** 2


def analysed(score, budget, space=SPACE, noise=0.0, confirm=0, **settings):
    study = Study(space, **settings)
    study.optimize(
        lambda trial: score(trial.config) + random.Random(trial.seed).gauss(0, noise),
        budget,
        confirm=confirm,
    )
    return Analysis(study)


def marked(analysis):
    return {e.name: own.label for e in analysis.effects for own in e.levels if own.is_best}


@pytest.mark.parametrize("noise", [0, 0.005])
@pytest.mark.parametrize("seed", range(2))
def test_the_choice_that_explains_half_comes_first(seed, noise):
    analysis = analysed(accuracy, 60, noise=noise, seed=seed)
    first, *others = analysis.effects
    assert first.name == "lr"
    assert first.low < 0.6 < first.high  # by the formula it has 0.55
    shares = {effect.name: effect.share for effect in analysis.effects}
    assert shares["idle"] < 0.03
    assert sum(shares.values()) == pytest.approx(1)
    assert all(e.low <= e.share <= e.high for e in others)
    assert "idle" not in marked(analysis)


def test_a_loss_marks_its_lowest_value():
    analysis = analysed(
        lambda config: -accuracy(config), 80, direction="minimize", strategy="random"
    )
    assert marked(analysis)["depth"] == "16"
    assert all(own.predicted < 0 for own in analysis.effects[0].levels)


@pytest.mark.parametrize("seed", range(3))
def test_pure_noise_has_no_effects(seed):
    analysis = analysed(lambda _: 0.9, 40, noise=0.01, seed=seed)
    assert analysis.effects_verdict.startswith("It cannot tell yet")
    assert not marked(analysis)


def test_a_value_that_mostly_fails_is_not_marked_and_its_failures_are_counted():
    study = Study(ChoiceSpace(SIZES | {"seed": list(range(9))}))
    for index, config in enumerate(study.space.configs(study.space.list_all(1000))):
        if index % 3 == 0 or config["width"] == 512:
            study.enqueue(config)
            trial = study.ask()
            fails = config["width"] == 512 and index % 3
            study.tell(trial, math.nan if fails else config["width"] + config["depth"] * 30)
    analysis = Analysis(study)
    widest = analysis.effects[0].levels[-1]
    assert (widest.label, len(widest.scores), widest.failed) == ("512", 12, 24)
    assert all(widest.low > other.high for other in analysis.effects[0].levels[:-1])
    assert not widest.is_best


def test_every_value_is_listed_and_the_best_of_many_is_found():
    backbones = [f"net{letter}" for letter in "abcdefghijklmnop"]
    space = ChoiceSpace({"backbone": backbones, "depth": SIZES["depth"]})
    analysis = analysed(
        lambda config: 5 * (config["backbone"] == "netp") + backbones.index(config["backbone"]),
        *(50, space),
        strategy="random",
    )
    assert [own.label for own in analysis.effects[0].levels] == backbones
    assert marked(analysis) == {"backbone": "netp"}


def test_traits_that_say_the_same_split_their_share():
    layers = Repeat({"act": ["relu", "gelu"], "norm": ["pre", "post"]}, length=(1, 8))
    space = ChoiceSpace({"x": Range(0.0, 1.0), "layers": layers})
    analysis = analysed(lambda c: 10 * c["x"] + len(c["layers"]), 50, space, strategy="random")
    assert analysis.effects_verdict == "x matters most."
    assert analysis.effects[0].share == pytest.approx(0.6, abs=0.1)
    assert sum(effect.share for effect in analysis.effects) == pytest.approx(1)


def test_stopped_trials_count_towards_the_effects():
    def train(trial):
        for step in range(1, 17):
            trial.report(score := accuracy(trial.config) - 0.1 / step, step)
        return score

    study = Study(SPACE, steps=16)
    study.optimize(train, 9)
    analysis = Analysis(study)
    assert len(analysis.complete) < 10
    assert analysis.effects[-1].name == "idle"
    assert analysis.effects[0].share > 0.3


def test_a_small_lead_is_a_tie_and_has_few_digits():
    study = Study(ChoiceSpace({"x": list("abc")}))
    for x, runs in {"a": [0.899, 0.905, 0.902], "b": [0.897, 0.903, 0.900], "c": [0.5]}.items():
        study.add_all([{"x": x}] * len(runs), runs)
    analysis = Analysis(study)
    assert "is tied with" in analysis.cautions[0]
    assert analysis.winner_decimals == 3


def test_a_single_run_and_an_edge_are_pointed_out():
    space = ChoiceSpace(
        SIZES
        | {"lr": Range(1e-4, 0.1, log=True), "dropout": Range(0.0, 0.5), "heads": Range(2, 6)}
        | {"layers": Repeat({"k": [1, 3]}, length=(1, 3)), "two": [1, 2]}
        | {"absent": Range(1, 9, when={"two": 1})}
    )
    study, layers = Study(space), [{"k": 1}] * 3
    winner = {"depth": 16, "width": 64, "lr": 1.05e-4, "dropout": 0.0}
    winner |= {"heads": 3, "layers": layers, "two": 2}
    study.add_all([winner, winner | {"depth": 8}], [0.9, 0.8])
    single, edge = Analysis(study).cautions
    assert "single run" in single
    assert (
        "depth (16) is at its top, lr (0.000105) is at its bottom, "
        "the length of layers (3) is at its top."
    ) in edge


def test_predictions_that_rank_no_better_than_chance_get_a_caution():
    assert "Do not rely" in analysed(lambda _: 0.9, 40, noise=0.01, seed=1).prediction_caution
    assert analysed(accuracy, 30).prediction_caution is None


def test_the_advice_follows_the_search_to_its_end():
    space = ChoiceSpace({"idle": list("abcd"), "depth": list(range(8)), "odd": [0, 1]})
    study, answers = Study(space), []
    for budget in (5, 50, 64):
        study.optimize(lambda trial: trial.config["depth"] + trial.config["odd"] / 2, budget)
        answers.append(Analysis(study).budget_advice.answer)
    assert answers == ["Yes", "Probably not", "No"]


def test_a_lucky_confirmation_is_no_improvement():
    study = Study(SPACE, strategy="random")
    study.optimize(lambda t: 2 if t.origin == "confirming" else 1 / (t.number + 1), 33, confirm=3)
    advice = Analysis(study).budget_advice
    assert advice.answer == "Probably not"
    assert "at trial 0. New architectures tried since then: 29." in advice.reason


def test_more_budget_is_no_advice_for_crashes_or_a_limit_out_of_reach():
    crashed = Study(SPACE)
    for _ in range(3):
        crashed.tell(crashed.ask(), failed="out of memory")
    slow = Study(SPACE, metric="score", limits=["ms<=1"])
    slow.optimize(lambda trial: {"score": accuracy(trial.config), "ms": 50}, 12)
    for study, remedy in ((crashed, "archsift retry"), (slow, "loosen")):
        advice = Analysis(study).budget_advice
        assert advice.answer.startswith("Not ")
        assert remedy in advice.reason
        assert "larger budget" not in advice.reason


def test_of_two_choices_that_matter_alike_neither_is_said_to_matter_most():
    space = ChoiceSpace({name: Range(0.0, 1.0) for name in "xy"})
    analysis = analysed(lambda c: c["x"] + c["y"], 20, space, strategy="random")
    assert analysis.effects_verdict.startswith("It cannot tell yet which of these matters most")


def test_no_value_is_marked_while_another_was_never_tried():
    study = Study(ChoiceSpace({"depth": [1, 2, 3, 4, 5], "idle": list(range(6))}))
    for depths, best in (([1, 3, 4, 5], None), ([2], "5")):
        configs = [{"depth": depth, "idle": idle} for depth in depths for idle in range(6)]
        study.add_all(configs, [config["depth"] for config in configs])
        assert marked(Analysis(study)).get("depth") == best


def test_choices_that_act_in_combination_are_not_ranked():
    space = ChoiceSpace({name: Range(-1.0, 1.0) for name in "abc"})
    analysis = analysed(lambda c: c["a"] * c["b"] + 0.15 * c["c"], 60, space, strategy="random")
    assert "in combination" in analysis.effects_verdict


def test_a_conditional_choice_gets_none_of_its_parents_share():
    space = ChoiceSpace({"opt": ["sgd", "adam"], "mom": Range(0.0, 1.0, when={"opt": "sgd"})})
    analysis = analysed(lambda c: c["opt"] == "sgd", 40, space, noise=0.01, strategy="random")
    assert analysis.effects_verdict == "opt matters most."
    assert analysis.effects[1].share < 0.02


@pytest.mark.parametrize("diverged", [1000, sys.float_info.max])
def test_rivals_that_diverged_leave_the_winner_its_digits(diverged):
    study = Study(ChoiceSpace({"x": list("abc")}), "minimize")
    for x, runs in {"a": [0.312, 0.318], "b": [0.32, diverged], "c": [0.33, diverged]}.items():
        study.add_all([{"x": x}] * 2, runs)
    assert Analysis(study).winner_decimals == 3


def test_the_advised_confirmation_trains_and_an_exact_tie_is_called_one():
    analysis = analysed(lambda _: 0.5, 4)
    assert "Trial 0 is tied with trial 1" in analysis.cautions[0]
    assert "--budget 10 --confirm 6" in analysis.cautions[0]
    analysis.study.optimize(lambda _: 0.5, 10, confirm=6, same_task=True)
    assert [trial.origin for trial in analysis.study.trials[4:]] == ["confirming"] * 6


def test_a_better_score_that_lost_by_a_failed_repeat_is_explained():
    study = Study(ChoiceSpace({"x": list("ab")}))
    for x, score in (("a", 0.95), ("b", 0.2), ("a", math.nan)):
        study.enqueue({"x": x}, repeat=True)
        study.tell(study.ask(), score)
    assert "Trial 0 scored better, but a repeat of it failed" in " ".join(Analysis(study).cautions)


def test_the_length_of_a_bare_repeat_can_be_at_an_edge():
    study = Study(ChoiceSpace({"widths": Repeat([8, 16], length=(1, 4))}))
    study.add({"widths": [8] * 4}, 1)
    assert "the length of widths (4) is at its top" in Analysis(study).cautions[0]


@pytest.mark.parametrize(("depths", "answer"), [([2, 4, 8, 16], "Probably"), ([16, 32], "Yes")])
def test_a_changed_space_makes_more_budget_worthwhile(depths, answer, tmp_path):
    def space(depths):
        return ChoiceSpace({"depth": depths, "x": Range(0.0, 1.0)})

    before = analysed(lambda c: c["depth"], 50, space([2, 4, 8]), path=tmp_path, strategy="random")
    assert before.budget_advice.answer == "Probably not"
    assert Analysis(Study(space(depths), path=tmp_path)).budget_advice.answer == answer


def test_a_space_too_large_for_a_predictor_has_an_analysis_without_one():
    analysis = analysed(lambda c: sum(c["x"]), 12, BitSpace(10_001), strategy="random")
    assert (analysis.candidates, analysis.budget_advice.answer[:8]) == (None, "Probably")
    assert "too large" in analysis.effects_verdict


def test_stopping_saves_nothing_where_every_architecture_ran_in_full_after_all():
    def train(trial):
        for step in range(1, 17):
            trial.report(score := trial.config["x"] - 1 / step, step)
        return score

    study = Study(ChoiceSpace({"x": list(range(8))}), steps=16)
    study.optimize(train, 30)
    assert study.spent > len(study.leaders) == 8
    assert Analysis(study).saved == 0
