"""The report's statements, on searches whose truth is known."""

import math
import random
import sys

import numpy as np
import pytest

from archsift import BitSpace, ChoiceSpace, Range, Repeat, Study
from archsift.analysis.diagnostics import Analysis
from archsift.study.display.advice import at_an_edge

SIZES = {"depth": [2, 4, 8, 16], "width": [32, 64, 128, 256, 512]}
SPACE = ChoiceSpace(SIZES | {"lr": Range(1e-4, 0.1, log=True), "idle": list("abc")})
FRONT = {"score": "maximize", "ms": "minimize"}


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


def effect_of(analysis, name):
    return next(effect for effect in analysis.effects if effect.name == name)


def marked(analysis):
    return {e.name: own.label for e in analysis.effects for own in e.levels if own.is_best}


@pytest.mark.parametrize("noise", [0, 0.005])
@pytest.mark.parametrize("seed", range(2))
def test_the_choice_that_explains_half_comes_first(seed, noise):
    analysis = analysed(accuracy, 60, noise=noise, seed=seed)
    first, *others = analysis.effects
    assert first.name == "lr"
    assert first.low < 0.55 < first.high  # by the formula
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


def slow_when_deep(trial):
    for step in range(trial.step + 1, trial.until + 1):
        behind = 0.01 * math.log2(trial.config["depth"]) * (8 / step - 1)
        trial.report(score := accuracy(trial.config) - behind, step)
    return score


def test_a_pausing_search_states_only_what_its_full_trainings_show():
    study = Study(SPACE, steps=8, resumable=True)
    study.optimize(slow_when_deep, 6)
    assert "that takes 10 full trainings" in Analysis(study).effects_verdict
    study.optimize(slow_when_deep, 30)
    analysis = Analysis(study)
    levels = [level for effect in analysis.effects for level in effect.levels]
    assert {(len(own.scores) > 1, own.predicted is not None) for own in levels} == {
        (True, True),
        (False, False),
    }
    assert all(effect.share is None for effect in analysis.effects)
    assert not analysis.candidates
    assert analysis.foreseen


@pytest.mark.parametrize("mode", ["resumable", "shorten"])
def test_a_prediction_is_never_of_an_early_step(mode):
    study = Study(ChoiceSpace(SIZES), steps=27, **{mode: True})

    def train(trial):
        for step in range(trial.step + 1, trial.until + 1):
            trial.report(score := trial.config["depth"] / 100 + step / 27, step)
        return score

    study.optimize(train, 9)
    predictions = [trial.predicted for trial in study.trials if trial.predicted is not None]
    assert all(1 < predicted < 1.3 for predicted in predictions)


def test_an_inert_choice_is_flat_and_gets_no_advice():
    space = ChoiceSpace(SIZES | {"lr": Range(1e-4, 0.1, log=True), "idle": [1, 2, 4, 8]})
    edges, spreads = 0, []
    for seed in range(3):
        analysis = analysed(accuracy, 30, space, noise=0.003, seed=seed)
        idle = effect_of(analysis, "idle")
        means = [level.predicted for level in idle.levels]
        assert not idle.matters
        spreads.append(max(means) - min(means))
        assert "idle" not in " ".join(analysis.cautions)
        edges += analysis.best.config["idle"] == 8
    assert edges
    assert sum(spreads) / len(spreads) < 0.005


def test_values_are_compared_on_the_same_configs_whatever_they_were_tried_with():
    study = Study(ChoiceSpace({"x": list(range(12)), "idle": list("ab")}).with_rules(["x < 11"]))
    configs = [{"x": x, "idle": "ab"[x > 5]} for x in range(11)]
    configs += [{"x": 1, "idle": "b"}, {"x": 5, "idle": "b"}, {"x": 9, "idle": "a"}]
    study.add_all(configs, [config["x"] for config in configs])
    analysis = Analysis(study)
    a, b = effect_of(analysis, "idle").levels
    assert a.predicted == pytest.approx(b.predicted, abs=0.3)
    levels = effect_of(analysis, "x").levels
    assert [level.predicted for level in levels] == pytest.approx(list(range(11)), abs=0.5)


def test_small_effects_are_found_in_order_beside_a_large_one():
    space = ChoiceSpace({name: [0, 1, 2] for name in ("idle", "tiny", "small", "large", "also")})
    analysis = analysed(
        lambda c: 100 * c["large"] + 6 * c["small"] - 2 * c["tiny"],
        *(60, space),
        noise=1,
        strategy="random",
    )
    assert [e.name for e in analysis.effects if e.matters] == ["large", "small", "tiny"]
    assert marked(analysis) == {"large": "2", "small": "2", "tiny": "0"}


def test_a_total_over_blocks_has_a_row_and_an_inert_one_is_not_blamed_for_the_length():
    space = ChoiceSpace({"stages": Repeat({"blocks": [1, 2, 3], "idle": [1, 2]}, length=(2, 4))})
    analysis = analysed(
        lambda c: -((sum(stage["blocks"] for stage in c["stages"]) - 6) ** 2),
        *(60, space),
        strategy="random",
    )
    total = effect_of(analysis, "stages.blocks total")
    assert total.matters
    assert max(total.levels, key=lambda level: level.predicted or -99).label == "6"
    assert not effect_of(analysis, "stages.idle total").matters


@pytest.mark.parametrize("seed", range(3))
def test_fifteen_results_far_beyond_the_noise_name_good_values(seed):
    analysis = analysed(accuracy, 15, noise=0.003, seed=seed)
    good = [level.label for level in effect_of(analysis, "lr").levels if level.is_good]
    assert good
    assert all(3e-4 < float(label.split()[0]) < 0.02 for label in good)


def test_a_value_whose_trials_all_break_a_limit_is_never_marked():
    study = Study(ChoiceSpace(SIZES), metric="score", limits=["ms<=300"], strategy="random")
    study.optimize(lambda t: {"score": t.config["width"], "ms": t.config["width"]}, 20)
    analysis = Analysis(study)
    widest = effect_of(analysis, "width").levels[-1]
    assert (widest.past_a_limit, widest.is_good) == (4, False)
    assert marked(analysis) == {"width": "256"}


@pytest.mark.parametrize("slow", [0.9 + 1e-16 * 2, float(np.float32(0.9)) + 2e-7])
def test_of_two_scores_that_differ_by_rounding_the_cheaper_wins(slow):
    study = Study(ChoiceSpace({"x": list("abc")}), objectives=FRONT)
    for x, score, ms in (("a", slow, 20), ("b", 0.9, 10), ("c", 0.8999, 5)):
        study.add({"x": x}, {"score": score, "ms": ms})
    assert study.best.config == {"x": "b"}
    assert [trial.config["x"] for trial in study.front] == ["b", "c"]


@pytest.mark.parametrize("is_front", [False, True])
def test_a_record_within_the_noise_is_no_reason_for_more_budget(is_front):
    def results(config, score):
        return {"score": score, "ms": config["depth"]} if is_front else score

    def train(trial):
        luck = random.Random(trial.seed).gauss(0, 0.003)
        return results(trial.config, accuracy(trial.config) + luck)

    study = Study(SPACE, objectives=FRONT if is_front else None)
    study.optimize(train, 80 if is_front else 50)
    study.enqueue(config := study.best.config | {"lr": study.best.config["lr"] * 1.01})
    study.tell(study.ask(), results(config, study.best.value + 0.0017))
    assert Analysis(study).budget_advice.answer == "Probably not"


def test_a_slope_that_leads_on_is_a_reason_for_more_budget():
    space = ChoiceSpace({name: Range(0.0, 1.0) for name in "abc"})
    analysis = analysed(lambda c: sum(c.values()), 15, space, noise=0.01, strategy="random")
    assert analysis.budget_advice.answer == "Probably"
    assert analysis.candidates[0].predicted > analysis.best.value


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
    (single,) = Analysis(study).cautions
    assert "single run" in single
    ends = {"depth": "top", "width": "bottom", "lr": "bottom", "dropout": "bottom", "two": "top"}
    edge = at_an_edge(study.snapshot(), study.best, ends | {"layers count": "top"})
    assert (
        "depth (16) is at its top, lr (0.000105) is at its bottom, "
        "the length of layers (3) is at its top."
    ) in edge


def test_predictions_that_rank_no_better_than_chance_get_a_caution():
    of_noise = [analysed(lambda _: 0.9, 40, noise=0.01, seed=seed) for seed in range(3)]
    assert sum("Do not rely" in (one.prediction_caution or "") for one in of_noise) >= 2
    assert analysed(accuracy, 30).prediction_caution is None


def test_the_advice_follows_the_search_to_its_end():
    space = ChoiceSpace({"idle": list("abcd"), "depth": list(range(8)), "odd": [0, 1]})
    study, answers = Study(space), []
    for budget in (5, 50, 64):
        study.optimize(lambda trial: trial.config["depth"] + trial.config["odd"] / 2, budget)
        answers.append(Analysis(study).budget_advice.answer)
    assert answers == ["Yes", "Probably not", "No"]


def test_a_lucky_confirmation_is_no_record():
    study = Study(SPACE, strategy="random")
    study.optimize(lambda t: 2 if t.origin == "confirming" else 1 / (t.number + 1), 33, confirm=3)
    assert [trial.number for trial in Analysis(study).records] == [0]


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
    assert analysis.effects_verdict.endswith("It cannot tell yet which choice matters most.")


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
    space = ChoiceSpace({"widths": Repeat([8, 16], length=(1, 4))})
    analysis = analysed(lambda c: len(c["widths"]), 20, space, strategy="random")
    assert "the length of widths (4) is at its top" in analysis.cautions[-1]


@pytest.mark.parametrize(("depths", "answer"), [([2, 4, 8, 16], "Probably"), ([16, 32], "Yes")])
def test_a_changed_space_makes_more_budget_worthwhile(depths, answer, tmp_path):
    def space(depths):
        return ChoiceSpace({"depth": depths, "x": Range(0.0, 1.0)})

    before = analysed(lambda c: c["depth"], 50, space([2, 4, 8]), path=tmp_path, strategy="random")
    assert before.budget_advice.answer == "Probably not"
    assert Analysis(Study(space(depths), path=tmp_path)).budget_advice.answer == answer


def test_a_space_too_large_for_a_predictor_has_an_analysis_without_one():
    analysis = analysed(lambda c: sum(c["x"]), 12, BitSpace(10_001), strategy="random")
    assert (analysis.candidates, analysis.budget_advice.answer) == (None, "Not known")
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
