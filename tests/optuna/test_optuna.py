import importlib.util
import math
import pickle

import numpy as np
import optuna
import pytest
from misleading import long_warmup
from optuna.trial import TrialState

import archsift
from archsift.optuna import Pruner, Sampler, suggest, to_optuna
from archsift.schedulers.forecasts import Forecasts

NASBENCH201 = archsift.load_space("nasbench201")
optuna.logging.set_verbosity(optuna.logging.ERROR)


# Optuna 4.5 does not ship its suite for samplers.
if importlib.util.find_spec("optuna.testing.pytest_samplers"):
    from optuna.testing import pytest_samplers

    class TestOptunasOwnSuite(
        pytest_samplers.BasicSamplerTestCase,
        pytest_samplers.RelativeSamplerTestCase,
        pytest_samplers.MultiObjectiveSamplerTestCase,
    ):
        @pytest.fixture
        def sampler(self):
            return Sampler


def six_edges(trial):
    return [trial.suggest_categorical(f"edge{edge}", NASBENCH201.ops) for edge in range(6)]


@pytest.mark.parametrize("space", [None, NASBENCH201])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_plain_calls_never_repeat_and_find_the_best(space, n_jobs):
    study = optuna.create_study(direction="maximize", sampler=Sampler(space, seed=0))
    study.optimize(lambda trial: six_edges(trial).count("nor_conv_3x3"), 40, n_jobs=n_jobs)
    genes = np.array(
        [[NASBENCH201.ops.index(op) for op in t.params.values()] for t in study.trials]
    )
    assert len(np.unique(space.keys(genes) if space else genes, axis=0)) == 40
    assert study.best_value == 6


def test_conditional_calls_with_pruned_and_failed_trials():
    def objective(trial):
        if (optimizer := trial.suggest_categorical("optimizer", ["adam", "sgd", None])) is None:
            raise ValueError
        lr = trial.suggest_float("lr", 1e-5, 1, log=True)
        if lr > 0.2:
            raise optuna.TrialPruned
        momentum = trial.suggest_float("momentum", 0, 1) if optimizer == "sgd" else 0.3
        layers = [
            trial.suggest_int(f"units{i}", 1, 9) for i in range(trial.suggest_int("layers", 1, 2))
        ]
        return (math.log10(lr) + 2) ** 2 + (momentum - 0.8) ** 2 + len(layers) / 10

    study = optuna.create_study(sampler=Sampler(seed=0))
    study.optimize(objective, 30, catch=ValueError)
    study.sampler = pickle.loads(pickle.dumps(study.sampler))
    study.optimize(objective, 30, catch=ValueError)
    assert study.best_value < 0.15
    assert sum(trial.value is not None for trial in study.trials[30:]) >= 24


def test_any_space_can_be_suggested_beside_other_parameters():
    space = archsift.load_space("nasbench101")
    study = optuna.create_study(direction="maximize", sampler=Sampler(space, seed=0))
    study.optimize(lambda t: suggest(t).count("conv3x3") + t.suggest_int("bonus", 0, 3), 25)
    assert study.best_value == 8
    assert space.key(study.best_trial.user_attrs["arch"]).count("conv3x3") == 5


def repeats(study):
    return len(study.trials) - len({tuple(trial.params.items()) for trial in study.trials})


def test_hyperbands_brackets_share_one_history():
    def objective(trial):
        score = sum(trial.suggest_int(name, 0, 3) for name in "abc")
        for step in range(1, 10):
            trial.report(score * step / 9, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return score

    pruner = optuna.pruners.HyperbandPruner(1, 9)
    study = optuna.create_study(
        study_name="s0", direction="maximize", sampler=Sampler(seed=0), pruner=pruner
    )
    study.optimize(objective, 30)
    assert repeats(study) == 0


def test_a_range_that_depends_on_another_parameter_is_searched():
    def objective(trial):
        a = trial.suggest_float("a", 0, 1)
        return (a - 0.3) ** 2 + (trial.suggest_float("b", 0, 1 - a) - 0.5) ** 2

    studies = [optuna.create_study(sampler=Sampler(seed=seed)) for seed in range(3)]
    for study in studies:
        study.optimize(objective, 40)
    assert np.median([study.best_value for study in studies]) < 2e-4


@pytest.mark.parametrize("log", [False, True])
def test_dependent_whole_numbers_stay_in_range_and_seldom_repeat(log):
    def objective(trial):
        width = trial.suggest_int("width", 1, 40)
        return abs(width - 30) + abs(trial.suggest_int("narrow", 1, width, log=log) - 10)

    study = optuna.create_study(sampler=Sampler(seed=0))
    study.enqueue_trial({"width": 1})
    study.optimize(objective, 40)
    assert all(1 <= trial.params["narrow"] <= trial.params["width"] for trial in study.trials)
    assert repeats(study) <= 1
    assert study.best_value <= 1


def test_results_keep_their_meaning_when_a_range_is_edited():
    study = optuna.create_study(sampler=Sampler(seed=0))
    study.optimize(lambda trial: abs(trial.suggest_float("x", 0, 1) - 0.7), 15)
    study.optimize(lambda trial: abs(trial.suggest_float("x", 0, 3) - 0.7), 12)
    assert np.median([trial.value for trial in study.trials[15:]]) < 0.2


@pytest.mark.parametrize("place", ["params", "user_attrs"])
@pytest.mark.parametrize("as_config", [False, True])
def test_an_enqueued_arch_is_kept_and_not_proposed_again(place, as_config):
    space = archsift.ChoiceSpace({"depth": [1, 2, 3], "kernel": [(1, 1), (3, 3)]})
    text, config = "depth=2|kernel=[3,3]", {"depth": 2, "kernel": (3, 3)}
    study = optuna.create_study(sampler=Sampler(space, seed=0))
    study.enqueue_trial(**{"params": {}, place: {"arch": config if as_config else text}})
    study.optimize(lambda trial: float(suggest(trial) == suggest(trial) == text), 6)
    assert [trial.value for trial in study.trials] == [1, 0, 0, 0, 0, 0]
    assert study.trials[0].user_attrs["arch"] == text


def test_plain_calls_follow_an_enqueued_arch():
    genes = np.array([[3, 1, 2, 4, 1, 3]])
    study = optuna.create_study(sampler=Sampler(NASBENCH201, seed=0))
    study.enqueue_trial({"arch": NASBENCH201.format(genes)[0]})
    assert six_edges(study.ask()) == [NASBENCH201.ops[gene] for gene in genes[0]]


def test_an_enqueued_arch_outside_the_space_fails_only_its_own_trial():
    study = optuna.create_study(sampler=Sampler(NASBENCH201, seed=0))
    study.enqueue_trial({}, user_attrs={"arch": "resnet"})
    with pytest.raises(archsift.InputError, match=r"arch of trial 0.*resnet"):
        study.optimize(lambda trial: len(suggest(trial)), 1)
    study.optimize(lambda trial: len(suggest(trial)), 2)
    assert study.best_trial.number > 0


def test_constraints_func_steers_the_search_and_decides_the_best():
    sampler = Sampler(seed=0, constraints_func=lambda trial: [sum(trial.params.values()) - 1])
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.optimize(lambda t: t.suggest_float("x", 0, 1) + t.suggest_float("y", 0, 1), 30)
    assert 0.97 < study.best_value <= 1
    assert np.median([trial.value for trial in study.trials[15:]]) < 1.1


@pytest.mark.parametrize("answer", [0.5, [math.nan], ["much"], None])
def test_bad_constraints_are_refused_and_the_score_is_kept(answer):
    study = optuna.create_study(sampler=Sampler(constraints_func=lambda trial: answer))
    with pytest.raises(archsift.InputError, match="must return a list of numbers"):
        study.optimize(lambda trial: trial.suggest_float("x", 0, 1), 1)
    assert study.trials[0].value is not None


def test_a_study_exports_to_optunas_storage(cli):
    parts = {
        "cell": NASBENCH201,
        "fit": archsift.ChoiceSpace({"n": archsift.Range(1, 9), "k": [[1], (2, 3), "a"]}),
    }
    study = archsift.Study(archsift.ProductSpace(parts), "minimize", path="run")
    study.optimize(lambda trial: 1 / trial.number, 5)
    assert cli("export run --optuna sqlite:///o.db").rows == [{"study": "run", "trials": "5"}]
    exported = optuna.load_study(study_name="run", storage="sqlite:///o.db")
    assert [trial.value for trial in exported.trials] == [trial.value for trial in study.trials]
    assert exported.best_trial.user_attrs["arch"] == study.best.arch
    assert exported.best_params["n"] == study.best.config["fit"]["n"]
    assert "no study of that name" in cli("export run --optuna sqlite:///o.db").err


def training(steps=range(1, 21), sign=1):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        for done, step in enumerate(steps, 1):
            trial.report(value := sign * (abs(x - 0.3) + 0.2 / done), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return value

    return objective


def random_study(pruner, direction="minimize"):
    sampler = optuna.samplers.RandomSampler(0)
    return optuna.create_study(direction=direction, sampler=sampler, pruner=pruner)


def lengths(study):
    return [len(trial.intermediate_values) for trial in study.trials]


@pytest.mark.parametrize("steps", [None, 20])
@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("sampler", [Sampler, optuna.samplers.RandomSampler])
def test_the_pruner_saves_steps_and_survives_pickling(sampler, n_jobs, steps):
    study = optuna.create_study(sampler=sampler(seed=0), pruner=Pruner(steps))
    study.optimize(training(), 12, n_jobs=n_jobs)
    study = pickle.loads(pickle.dumps(study))
    study.optimize(training(), 12, n_jobs=n_jobs)
    assert len(study.get_trials(states=[TrialState.PRUNED])) >= 5
    assert abs(study.best_params["x"] - 0.3) < 0.15


def test_the_direction_and_the_first_step_change_no_verdict():
    plain, mirrored = random_study(Pruner(20)), random_study(Pruner(), "maximize")
    plain.optimize(training(), 20)
    mirrored.optimize(training(range(20), sign=-1), 20)
    assert lengths(plain) == lengths(mirrored)
    assert sum(lengths(plain)) < 200


@pytest.mark.parametrize("first", [0, 99, 100])
def test_steps_in_strides_are_pruned_but_never_at_the_last(first):
    steps = range(first, first + 1000, 100)
    study = random_study(Pruner(1000))
    study.optimize(training(steps), 12)
    assert min(lengths(study)) <= 2
    trial = study.ask()
    for step in steps:
        trial.report(math.nan, step)
        assert trial.should_prune() == (step != steps[-1])


def test_without_steps_nothing_is_pruned_before_a_trial_is_complete():
    study = random_study(Pruner())
    trials = [study.ask() for _ in range(6)]
    for step in range(1, 10):
        for trial in trials:
            trial.report(trial.number, step)
    assert not any(trial.should_prune() for trial in trials)
    study.tell(trials[0], 0)
    answers = []
    for late in (study.ask() for _ in range(12)):  # some run to their end whatever they report
        late.report(9, 1)
        late.report(9, 2)
        answers.append(late.should_prune())
        assert late.should_prune() == answers[-1]
    assert set(answers) == {False, True}


def test_the_pruner_and_sampler_are_safe_where_early_steps_mislead():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        for step in range(1, 21):
            trial.report(score := long_warmup(x, y, step), step)
            steps.append(step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return score

    steps = []
    study = optuna.create_study(direction="maximize", sampler=Sampler(seed=0), pruner=Pruner(20))
    while len(steps) < 21 * 20:
        study.optimize(objective, 1)
    assert study.best_value > 0.97


@pytest.mark.parametrize("sampler", [Sampler, optuna.samplers.RandomSampler])
def test_there_is_at_most_one_fit_a_trial_between_sampler_and_pruner(sampler, monkeypatch):
    fits, fit = [], Forecasts.__init__
    monkeypatch.setattr(Forecasts, "__init__", lambda *given: fits.append(fit(*given)))
    optuna.create_study(sampler=sampler(seed=0), pruner=Pruner(20)).optimize(training(), 10)
    assert 0 < len(fits) <= 9


def test_trials_that_the_script_ends_early_leave_the_pruner_working():
    study = random_study(Pruner(20))
    study.optimize(training(range(1, 4)), 4)
    study.optimize(training(), 12)
    assert {trial.state for trial in study.trials[4:]} == {TrialState.COMPLETE, TrialState.PRUNED}


def test_wrong_steps_are_pointed_out():
    with pytest.raises(archsift.InputError, match="steps"):
        Pruner(0)
    with pytest.warns(UserWarning, match=r"past Pruner\(steps=3\)"):
        random_study(Pruner(3)).optimize(training([10, 20, 30]), 1)


@pytest.mark.parametrize(
    ("state", "last", "is_promising"),
    [
        (TrialState.PRUNED, 0, True),
        (TrialState.RUNNING, 0, True),
        (TrialState.PRUNED, math.nan, False),
        (TrialState.PRUNED, None, False),
    ],
)
def test_unfinished_trials_count_by_their_forecasts_or_else_as_worst(state, last, is_promising):
    study = optuna.create_study(sampler=Sampler(seed=0))
    distributions = {"x": optuna.distributions.FloatDistribution(0, 1)}
    for x in np.linspace(0, 1, 15).tolist():
        loss = abs(x - 0.8) if x > 0.5 else 0.5 + abs(x - 0.2)
        if x < 0.5:
            result = {"value": loss, "intermediate_values": dict.fromkeys(range(10), loss)}
        else:
            curve = {} if last is None else {0: loss, 1: loss, 2: loss + last}
            result = {"state": state, "intermediate_values": curve}
        study.add_trial(
            optuna.trial.create_trial(params={"x": x}, distributions=distributions, **result)
        )
    assert (study.ask().suggest_float("x", 0, 1) > 0.5) == is_promising


@pytest.mark.parametrize("resumable", [False, True])
def test_stopped_and_paused_trials_export_as_pruned_with_their_curves(resumable):
    def train(trial):
        for step in range(trial.step + 1, trial.until + 1):
            trial.report(loss := trial.config["x"] + 1 / step, step)
        return loss

    space = archsift.ChoiceSpace({"x": archsift.Range(0.0, 1.0)})
    study = archsift.Study(space, "minimize", seed=0, steps=10, resumable=resumable)
    study.optimize(train, 5)
    exported = to_optuna(study)
    assert {trial.state for trial in exported.trials} == {TrialState.COMPLETE, TrialState.PRUNED}
    for ours, theirs in zip(study.trials, exported.trials, strict=True):
        assert (theirs.state == TrialState.COMPLETE) == (ours.state == "complete")
        assert theirs.intermediate_values == dict(ours.curve)
        assert theirs.value == ours.curve[-1][1]
    assert exported.best_value == study.best.value
