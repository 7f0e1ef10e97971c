"""`score="mean"`: folds or seeds as steps."""

import contextlib
import statistics
import sys
from pathlib import Path

import pytest

import archsift

SPACE = archsift.ChoiceSpace({"x": list(range(40))})
# The last fold ranks the configs in reverse, and counts less than the others together.
FOLD = "x * (1 if fold < 5 else -1) + fold % 2"


def fold_score(x, fold):
    return eval(FOLD)


def mean_of(trial, folds):
    return statistics.mean(fold_score(trial.config["x"], fold) for fold in range(1, folds + 1))


def by_folds(trial):
    for fold in range(trial.step + 1, trial.until + 1):
        trial.report({"score": fold_score(trial.config["x"], fold), "seconds": fold}, fold)


def new_study(**settings):
    return archsift.Study(SPACE, metric="score", steps=5, score="mean", **settings)


def check_means(study):
    complete = [trial for trial in study.trials if trial.state == "complete"]
    assert 0 < len(complete) < len(study.trials)
    assert not [trial.reason for trial in study.trials if trial.state == "failed"]
    for trial in study.trials:
        assert trial.metrics["score"] == pytest.approx(mean_of(trial, trial.step))
    for trial in complete:
        assert trial.value == pytest.approx(mean_of(trial, 5))
        assert trial.curve == tuple((f, fold_score(trial.config["x"], f)) for f in range(1, 6))


@pytest.mark.parametrize("way", [{}, {"resumable": True}, {"shorten": True}], ids=str)
def test_poor_configs_do_not_run_every_fold(way, tmp_path):
    study = new_study(path=tmp_path, **way)
    study.optimize(by_folds, budget=4)
    study = archsift.Study.load(tmp_path)
    study.optimize(by_folds, budget=8)
    check_means(study)
    assert study.best.config["x"] >= 36
    assert study.best.metrics["seconds"] == 3


@pytest.mark.parametrize(("score", "is_stopped"), [("mean", True), ("last", False)])
def test_the_mean_so_far_decides_and_not_the_latest_fold(score, is_stopped):
    study = archsift.Study(SPACE, steps=8, score=score, warmup=1, strategy="random")
    for x in range(20, 30):
        study.enqueue({"x": x})
    study.optimize(lambda t: [t.report(t.config["x"], f) for f in range(1, 9)], budget=10)
    for _ in range(3):  # some run in full whatever they show
        trial = study.ask(budget=30)
        with contextlib.suppress(archsift.Stopped):
            for fold, value in enumerate([-1000, 35, 35], 1):
                trial.report(value, fold)
    assert any(trial.state == "stopped" for trial in study.trials) == is_stopped


def test_a_command_that_pauses_may_also_print_a_summary(cli):
    Path("s.toml").write_text("[choices]\nx = { low = 0, high = 39 }")
    Path("cv.py").write_text(
        "import sys\nx, step, until = map(int, sys.argv[1:])\n"
        f"for fold in range(step + 1, until + 1): print(f'fold {{fold}}: score={{{FOLD}}}')\n"
        "print('final score=1000')"
    )
    search = "search --space s.toml --metric score --steps 5 --score mean --resumable --out run"
    ran = cli(
        f"{search} --budget 4 --workers 2 --",
        sys.executable,
        "-S",
        "cv.py",
        "{x}",
        "{step}",
        "{until}",
    )
    assert ran.code == 0, ran.err
    check_means(archsift.Study.load("run"))


@pytest.mark.parametrize(
    ("reports", "told", "value"),
    [([1, 2, 6], 6, 3), ([1, 2, 6], 99, 3), ([1, 4], 4, 3), ([], 7, 7)],
)
def test_what_is_told_counts_only_for_a_step_that_has_no_report(reports, told, value, cli):
    cli("ask run --space nasbench201 --steps 3 --score mean")
    for score in reports:
        assert cli(f"report run 0 {score}").code == 0
    cli(f"tell run 0 {told}")
    assert archsift.Study.load("run").best.value == value


@pytest.mark.parametrize("steps", [[0, 1, 2, 3, 4], [1, 2, 4, 5], [1, 2], [None, None]], ids=str)
def test_a_mean_that_lacks_a_fold_is_no_score(steps):
    study = new_study()
    with pytest.raises(archsift.TrialsFailing, match="each step's own score"):
        study.optimize(lambda t: [t.report(n, step) for n, step in enumerate(steps)], budget=3)
    assert study.best is None


def test_a_fold_that_is_not_a_number_fails_its_trial():
    study = new_study()
    trial = study.ask()
    for fold in range(1, 5):
        trial.report(1, fold)
    assert study.tell(trial, float("nan")).cause == "not_finite"


def test_the_mean_needs_steps_and_a_study_that_reported_them(tmp_path):
    with pytest.raises(archsift.InputError, match="--steps 5"):
        archsift.Study(SPACE, score="mean")
    study = archsift.Study(SPACE, steps=4, path=tmp_path)
    study.optimize(lambda trial: [trial.report(1, step) for step in (2, 4)], budget=1)
    with pytest.raises(archsift.InputError, match="Trial 0 did not report every step"):
        archsift.Study.load(tmp_path, score="mean")
