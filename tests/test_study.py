import math

import pytest

import archsift
from archsift.strategies import STRATEGIES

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
    resumed.optimize(score, budget=30)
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
