import math
import sys

import pytest

import archsift
from archsift.search import STRATEGIES

SPACE = archsift.NodeCellSpace(["conv", "pool"], max_nodes=6, max_edges=8)
TINY = archsift.NodeCellSpace(["conv", "pool"], max_nodes=3)
every_strategy = pytest.mark.parametrize("strategy", STRATEGIES)


def score(trial):
    return trial.arch.count("conv") - trial.arch.count("+") / 3


def archs(study):
    return [trial.arch for trial in study.trials]


@every_strategy
def test_a_strategy_never_repeats_and_resumes_as_if_uninterrupted(strategy, tmp_path):
    whole = archsift.Study(SPACE, seed=3, strategy=strategy)
    whole.optimize(score, budget=30)

    def interrupted(trial):
        if trial.number == 25:
            raise KeyboardInterrupt
        return score(trial)

    with pytest.raises(KeyboardInterrupt):
        archsift.Study(SPACE, seed=3, strategy=strategy, path=tmp_path).optimize(interrupted, 30)
    resumed = archsift.Study(SPACE, seed=3, strategy=strategy, path=tmp_path)
    resumed.optimize(score, budget=30, same_task=True)
    assert archs(resumed) == archs(whole)
    assert [t.seed for t in resumed.trials] == [t.seed for t in whole.trials]
    assert len({SPACE.key(arch) for arch in archs(whole)}) == 30


@every_strategy
def test_a_strategy_uses_up_a_small_space_and_ends(strategy):
    study = archsift.Study(TINY, strategy=strategy)
    study.optimize(score, budget=20)
    assert len(set(archs(study))) == len(study.trials) == 5
    with pytest.raises(archsift.SpaceExhausted):
        study.ask()


@pytest.mark.parametrize(("direction", "pick"), [("maximize", max), ("minimize", min)])
def test_best_follows_the_direction(direction, pick):
    study = archsift.Study(SPACE, direction=direction, strategy="random")
    assert study.best is None
    study.optimize(score, budget=10)
    assert study.best.value == pick(trial.value for trial in study.trials)


def test_failures_spend_budget_and_never_win():
    study = archsift.Study(SPACE, strategy="random")
    study.optimize(lambda trial: [1.0, math.inf, math.nan][trial.number], budget=4)
    assert [trial.state for trial in study.trials] == ["complete", "failed", "failed", "failed"]
    assert "IndexError" in study.trials[3].reason
    assert study.best.number == 0


def test_a_trial_is_told_once():
    study = archsift.Study(SPACE, strategy="random", metric="accuracy")
    trial = study.ask()
    study.tell(trial.number, {"accuracy": 0.9, "loss": 0.2, "note": "fine"})
    assert study.best.metrics == {"accuracy": 0.9, "loss": 0.2}
    with pytest.raises(archsift.InputError, match="Trial 0"):
        study.tell(trial, 0.1)


def test_enqueued_architectures_come_first_and_repeat_only_on_request():
    study = archsift.Study(SPACE, strategy="random")
    study.add("pool~0|output~1", 0.5)
    for arch in ("pool~0|conv~0|output~1", "conv~0|output~1", "conv~0|output~1"):
        study.enqueue(arch)
    study.enqueue("pool~0|output~1", repeat=True)
    study.optimize(score, budget=3)
    assert archs(study)[1:3] == ["conv~0|output~1", "pool~0|output~1"]
    assert [trial.origin for trial in study.trials] == ["added", "enqueued", "enqueued", "proposed"]


def test_the_search_starts_from_added_results():
    space = archsift.ChainSpace(["a", "b"], 14)
    study = archsift.Study(space)
    for arch in archsift.select(space, 30, method="random"):
        study.add(arch, arch.count("a"))
    assert study.ask().arch.count("a") >= 12


def test_confirming_dethrones_a_lucky_run():
    def train(trial):
        return 100 if trial.number == 2 else -1000 if trial.arch == lucky[0] else score(trial)

    study = archsift.Study(SPACE, strategy="random")
    lucky = [None]
    study.optimize(
        train, 20, confirm=6, callback=lambda t: t.number == 2 and lucky.insert(0, t.arch)
    )
    searched, confirming = study.trials[:14], study.trials[14:]
    assert [trial.origin for trial in confirming] == ["confirming"] * 6
    assert len({trial.seed for trial in study.trials}) == 20
    assert study.best.value == max(score(trial) for trial in searched if trial.number != 2)
    assert study.best.runs > 1


def test_the_search_steers_away_from_failures():
    space = archsift.ChoiceSpace({name: list(range(10)) for name in ("width", "b", "c")})

    def train(trial):
        return math.nan if trial.config["width"] > 5 else sum(trial.config.values())

    studies = [archsift.Study(space, seed=seed) for seed in range(3)]
    for study in studies:
        study.optimize(train, budget=40)
    assert sum(t.state == "failed" for study in studies for t in study.trials[15:]) < 0.25 * 75
    assert min(study.best.value for study in studies) >= 22


def choices(depths, **more):
    return archsift.ChoiceSpace({"depth": depths, "act": ["relu", "gelu"], **more})


@pytest.fixture
def stored(tmp_path):
    study = archsift.Study(choices([2, 4]), "minimize", path=tmp_path, metric="loss")
    study.optimize(lambda trial: trial.config["depth"], budget=4)
    return study


def test_widening_the_space_keeps_the_results(stored):
    wider = choices([1, 2, 4], drop=archsift.Options([0, 1], when={"depth": 1}))
    before = stored.trials
    study = archsift.Study(wider, path=stored.path)
    study.optimize(lambda trial: trial.config["depth"], budget=20)
    assert study.trials[:4] == before
    assert (len(study.trials), study.best.value) == (8, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"space": choices([2, 4], lr=[1, 2])}, "(?s)'lr'.*default"),
        ({"space": archsift.ChoiceSpace({"depth": [2, 4]})}, "'act'"),
        ({"space": SPACE}, "new folder"),
        ({"metric": "time"}, "metric 'loss', not 'time'"),
    ],
)
def test_a_change_that_would_make_results_wrong_is_refused(stored, change, message):
    with pytest.raises(archsift.InputError, match=message):
        archsift.Study(**{"space": stored.space, "path": stored.path} | change)
    assert archsift.Study.load(stored.path).settings == stored.settings


def test_a_study_with_python_facts_is_read_without_them_but_not_resumed(tmp_path):
    space = SPACE.with_facts(lambda config: {"size": len(config["ops"])})
    archsift.Study(space, path=tmp_path, strategy="random").optimize(score, budget=2)
    assert len(archsift.Study.load(tmp_path).trials) == 2
    with pytest.raises(archsift.InputError, match=r"facts \['size'\]"):
        archsift.Study.load(tmp_path).ask()


def test_a_study_that_was_open_before_the_facts_came_is_refused_too(tmp_path):
    plain = archsift.Study(SPACE, path=tmp_path, strategy="random")
    archsift.Study(SPACE.with_facts(lambda config: {"size": 1}), path=tmp_path).ask()
    with pytest.raises(archsift.InputError, match=r"facts \['size'\]"):
        plain.ask()


def test_a_training_may_edit_its_config(tmp_path):
    def train(trial):
        trial.config["sizes"].append(10)
        return len(trial.config.pop("sizes"))

    study = archsift.Study(archsift.ChoiceSpace({"sizes": [[8], [8, 8]]}), path=tmp_path)
    study.optimize(train, budget=2)
    assert study.best.config == archsift.Study.load(tmp_path).best.config == {"sizes": [8, 8]}


@pytest.mark.parametrize(
    ("repeats", "winner"),
    [([0.1], 1), ([math.nan, 0.94, math.nan, 0.94], 1), ([0.95, 0.94, math.nan, 0.94], 1)],
)
def test_a_leader_whose_repeats_are_poor_or_fail_is_dethroned(repeats, winner):
    scores, study = [0.95, 0.94, 0.5, *repeats], archsift.Study(SPACE, strategy="random")
    study.optimize(lambda trial: scores[trial.number], len(scores), confirm=len(repeats))
    assert study.best.number == winner


def test_a_resumed_search_that_only_fails_stops_early(stored):
    study = archsift.Study(choices(list(range(2, 20))), path=stored.path, limits=["watts<=5"])
    with pytest.raises(archsift.TrialsFailing, match="watts"):
        study.optimize(lambda trial: {"loss": 1, "latency": 1}, budget=30, same_task=True)
    assert study.spent == 4 + 1


def test_a_trial_told_from_outside_does_not_stop_the_search():
    study = archsift.Study(SPACE, strategy="random")
    study.optimize(lambda trial: trial.number or study.tell(trial, failed="stuck").number, 3)
    assert [trial.reason for trial in study.trials] == ["stuck", None, None]


def test_an_interrupted_trial_is_not_run_past_a_new_limit(tmp_path):
    def interrupt(trial):
        raise KeyboardInterrupt

    study = archsift.Study(choices([2, 4]), path=tmp_path)
    study.enqueue("depth=4|act=relu")
    with pytest.raises(KeyboardInterrupt):
        study.optimize(interrupt, budget=2)
    study, depths = archsift.Study.load(tmp_path, limits=["depth<4"]), []
    study.optimize(lambda trial: depths.append(trial.config["depth"]) or 1, budget=2)
    assert (depths, study.trials[0].state) == ([2, 2], "waiting")


def test_correcting_a_misspelled_metric_recovers_its_trainings(tmp_path):
    def train(trial):
        return {"val_acc": 0.5, "latency_ms": 3}

    with pytest.raises(archsift.TrialsFailing, match="It gave 'val_acc, latency_ms'"):
        archsift.Study(choices([2, 4]), path=tmp_path, metric="acc").optimize(train, budget=3)
    study = archsift.Study.load(tmp_path, metric="val_acc")
    assert [trial.value for trial in study.trials] == [0.5]
    assert study.best.metrics == {"val_acc": 0.5, "latency_ms": 3}


def test_a_limit_on_a_new_metric_is_accepted_however_like_an_old_one_it_is(caplog, tmp_path):
    study = archsift.Study(choices([2, 4]), path=tmp_path, metric="acc")
    study.tell(study.ask(), {"acc": 0.5, "latency_cpu": 3})
    study = archsift.Study.load(tmp_path, limits=["latency_gpu<=5"])
    assert study.unmeasured == {0: ["latency_gpu"]}
    assert "Did you mean 'latency_cpu'" in caplog.text


def test_no_limit_is_renamed_and_an_empty_tuple_lifts_a_predicate(tmp_path):
    space = choices([2, 4]).with_facts(lambda config: {"params": config["depth"]})
    limits = ["trainable.parameters<=5", lambda config: config["depth"] == 2]
    study = archsift.Study(space, path=tmp_path, limits=limits)
    assert study.required_metrics == ["trainable.parameters"]
    assert not archsift.Study(space, path=tmp_path, limits=()).settings.has_predicates


@pytest.mark.parametrize(
    ("metric", "direction", "added", "trained"),
    [
        ("accuracy", "maximize", [71, 68, 10, 65], 0.95),
        ("accuracy", "maximize", [4], 0.95),
        (None, "maximize", [71, 68, 10], 0.95),
        ("error", "minimize", [0.06, 0.07, 0.3], 5.0),
    ],
)
def test_scores_that_may_have_two_units_stop_the_search_once(metric, direction, added, trained):
    study = archsift.Study(choices(list(range(9))), direction, metric=metric)
    study.add_all([{"depth": n, "act": "relu"} for n in range(len(added))], added)
    with pytest.raises(archsift.InputError, match=r"may be percentages.*--same-task"):
        study.optimize(lambda trial: trained, budget=3)
    assert study.spent == 1
    study.optimize(lambda trial: trained, budget=2, same_task=True)
    study.optimize(lambda trial: trained, budget=3)
    assert (study.spent, study.best.value) == (3, added[0])


def test_no_result_is_set_aside_for_its_size():
    study = archsift.Study(choices([2, 4]), "minimize", metric="loss")
    study.add({"depth": 2, "act": "relu"}, 0.08)
    for value in (2.3, 1.9, 1.2):
        study.tell(study.ask(), value)
    assert [trial.value for trial in study.leaders] == [0.08, 1.2, 1.9, 2.3]


def test_losses_on_both_sides_of_1_are_ranked_together(caplog):
    study = archsift.Study(choices([2, 4]), "minimize", metric="loss")
    study.add({"depth": 2, "act": "relu"}, 0.4)
    study.optimize(lambda trial: 2.3, budget=3)
    assert (study.best.value, caplog.text) == (0.4, "")


@pytest.mark.parametrize("metric", [None, "accuracy"])
def test_a_percentage_told_among_fractions_is_pointed_out(metric, caplog):
    study = archsift.Study(choices([2, 4]), metric=metric)
    for value in (0.9, 0.95, 97):
        study.tell(study.ask(), value)
    assert "trials [2] may be percentages" in caplog.text
    study.amend({2: 0.97})
    assert study.best.value == 0.97


def test_one_script_has_one_unit_so_its_only_good_run_wins():
    study = archsift.Study(choices([2, 4]), metric="accuracy")
    study.optimize(lambda trial: [0.9, 0.95, 45][trial.number], budget=3)
    assert study.best.value == 45


@pytest.mark.parametrize("metric", ["val_loss", "error", "eval/perplexity", "valLoss", "RMSE"])
def test_the_direction_of_a_loss_is_asked_for(metric, tmp_path):
    with pytest.raises(archsift.InputError, match="pass --minimize"):
        archsift.Study(SPACE, metric=metric, path=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    with pytest.raises(archsift.InputError, match="pass --minimize"):
        archsift.Study(SPACE).optimize(score, 1, metric=metric)
    archsift.Study(SPACE, "maximize", path=tmp_path).optimize(score, 1, metric=metric)
    assert archsift.Study(SPACE, metric=metric, path=tmp_path).settings.direction == "maximize"


@pytest.mark.parametrize("metric", ["neg_log_loss", "glossary_f1", "terror", "reward"])
def test_other_names_are_maximized(metric):
    assert archsift.Study(SPACE, metric=metric).settings.direction == "maximize"


def test_a_direction_does_not_carry_over_to_a_metric_that_speaks_against_it(tmp_path):
    study = archsift.Study(SPACE, "minimize", metric="loss", path=tmp_path)
    study.tell(study.ask(), {"loss": 1, "val_acc": 0.5})
    with pytest.raises(archsift.InputError, match="pass --maximize"):
        archsift.Study.load(tmp_path, metric="val_acc")


def test_the_best_report_may_count_in_place_of_the_last(tmp_path):
    code = "print('a=2 b=2', 'a=9 b=1', 'a=3 b=4', sep=chr(10))"
    study = archsift.Study(SPACE, metric="a", path=tmp_path, score="best")
    study.optimize([sys.executable, "-c", code, "{arch}"], budget=1)
    assert study.best.metrics == {"a": 9, "b": 4}
    assert archsift.Study.load(tmp_path, metric="b", direction="minimize").best.value == 1
    assert archsift.Study.load(tmp_path, score="last").best.value == 4
