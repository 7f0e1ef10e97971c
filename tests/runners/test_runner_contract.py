"""What every runner must do. Each gets metrics for all architectures but one, which must fail."""

import sys

import pytest

import archsift
from archsift.runners import Assignment, Cause, Trial
from archsift.runners.factory import runner_for
from archsift.runners.table import TableRunner
from archsift.tables import read_results

SPACE = archsift.ChoiceSpace({"n": [1, 2, 3]})
METRICS = {"n=1": {"score": 0.5, "cost": 7.0}, "n=2": {"score": -2.0, "cost": 1e-9}}


def table(metrics, folder):
    rows = [f"{arch},{own['score']},{own['cost']}" for arch, own in metrics.items()]
    (folder / "t.csv").write_text("\n".join(["arch,score,cost", *rows, "n=3,,"]))
    return TableRunner(read_results(folder / "t.csv", SPACE), ["score"])


RUNNERS = {
    "table": table,
    "function": lambda metrics, folder: runner_for(lambda trial: metrics[trial.arch], SPACE),
    "processes": lambda metrics, folder: runner_for(lambda trial: metrics[trial.arch], SPACE, 2),
    "command": lambda metrics, folder: runner_for(
        [sys.executable, "-c", f"import sys; print({metrics}[sys.argv[1]])", "{arch}"], SPACE
    ),
}


@pytest.mark.parametrize("make", RUNNERS.values(), ids=RUNNERS)
def test_it_reports_metrics_and_failures_and_serves_again(make, tmp_path):
    study, runner = archsift.Study(SPACE, metric="score"), make(METRICS, tmp_path)
    for budget in (1, 3):
        study.optimize(runner, budget)
    assert {t.arch: t.metrics for t in study.trials if t.state == "complete"} == METRICS
    assert [t.arch for t in study.trials if t.state == "failed" and t.reason] == ["n=3"]


@pytest.mark.parametrize("make", RUNNERS.values(), ids=RUNNERS)
def test_its_handle_gives_an_outcome_that_a_late_stop_does_not_change(make, tmp_path):
    runner = make(METRICS, tmp_path)

    def start(n):
        trial = Trial(n, f"n={n}", {"n": n}, 0, tmp_path / str(n))
        return runner.start(Assignment(trial, SPACE, "token", "score"))

    training = start(1)
    outcome = training.follow(lambda reports: None)
    assert (outcome.metrics, outcome.cause) == (METRICS["n=1"], None)
    training.stop()
    assert training.follow(lambda reports: None) == outcome
    failure = start(3).follow(lambda reports: None)
    assert failure.cause in (Cause.TOLD, Cause.EXCEPTION, Cause.EXIT)
    assert failure.message
