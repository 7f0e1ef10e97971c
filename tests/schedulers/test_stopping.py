"""Stopping and pausing trainings that cannot win."""

import collections
import json
import math
import shutil
import sys
import time
from pathlib import Path

import misleading as misleading_curves
import numpy as np
import pytest
from scripts import is_running
from user_surrogates import Ridge

import archsift
from archsift.cli.options import seconds_in
from archsift.runners import Cause
from archsift.study.scheduling.moves import MOST_PAUSED
from archsift.study.scheduling.observations import rungs_of
from archsift.surrogates import encoder_for
from archsift.surrogates.curves import CurveModel
from archsift.surrogates.gp import GaussianSurrogate

SPACE = archsift.ChoiceSpace({"x": archsift.Range(0.0, 1.0), "y": archsift.Range(0.0, 1.0)})
STEPS = 16
both_ways = pytest.mark.parametrize("resumable", [False, True])


def honest(config, step):
    """Early steps rank as the last does."""
    return (1 - (config["x"] - 0.3) ** 2 - (config["y"] - 0.6) ** 2) * step / (step + 1)


def misleading(config, step):
    """A large x learns late, and ends best."""
    return (1 + config["x"]) * (1 - math.exp(-step / (1 + 5 * config["x"]) ** 2 * 8))


class Replay:
    """A training function that counts its own steps."""

    def __init__(self, curve=honest):
        self.curve, self.steps = curve, collections.defaultdict(list)

    def __call__(self, trial):
        for step in range(trial.step + 1, trial.until + 1):
            self.steps[trial.number].append(step)
            trial.report(score := self.curve(trial.config, step), step)
        return score

    @property
    def total(self):
        return sum(map(len, self.steps.values()))


def summary(study):
    return [(t.arch, t.state, t.step, t.value) for t in study.trials]


@both_ways
@pytest.mark.parametrize("strategy", ["guided", "random", "evolution"])
def test_every_step_counts_once_and_the_winner_has_run_to_the_end(resumable, strategy):
    study, train = (
        archsift.Study(SPACE, steps=STEPS, resumable=resumable, strategy=strategy),
        Replay(),
    )
    study.optimize(train, budget=8)
    assert 7 * STEPS < train.total == study.spent * STEPS <= 8 * STEPS
    assert all(steps == list(range(1, len(steps) + 1)) for steps in train.steps.values())
    assert [trial.step for trial in study.trials] == list(map(len, train.steps.values()))
    assert len(study.trials) > 8
    assert {t.step for t in study.leaders} == {STEPS}
    assert study.best.value == honest(study.best.config, STEPS)
    assert all(t.value is None for t in study.trials if t.state != "complete")


@both_ways
def test_it_beats_full_trainings_at_the_same_cost(resumable):
    def best(seed, **settings):
        study = archsift.Study(SPACE, seed=seed, **settings)
        study.optimize(Replay() if settings else lambda t: honest(t.config, STEPS), budget=8)
        return study.best.value

    full = np.mean([best(seed) for seed in range(4)])
    assert np.mean([best(seed, steps=STEPS, resumable=resumable) for seed in range(4)]) > full


@both_ways
def test_it_learns_that_early_leaders_end_badly(resumable):
    assert misleading({"x": 0.1}, 2) > misleading({"x": 0.9}, 2)
    for seed in range(3):
        study = archsift.Study(SPACE, seed=seed, steps=STEPS, resumable=resumable)
        study.optimize(Replay(misleading), budget=12)
        assert study.best.value > 1.7  # of 1.94; the early leaders end near 1.3


@both_ways
def test_a_users_predictor_forecasts_the_curves_too(resumable):
    widths = {}

    class Watched(Ridge):
        def fit(self, x, y, noisiness):
            assert x.shape[1] == self.encoder.unlabelled.shape[1]
            widths[self.target] = x.shape[1]
            super().fit(x, y, noisiness)

    archsift.register_predictor("watched", Watched)
    study = archsift.Study(SPACE, steps=STEPS, resumable=resumable, predictor="watched")
    study.optimize(Replay(), budget=7)
    assert widths["gain"] == widths["loss 0"] + 2  # the loss so far, and the last gain
    assert len(study.trials) > 7


def test_a_forecast_without_a_refit_agrees_with_the_fit():
    rng, rungs = np.random.default_rng(0), np.array([1, 2, 4, 8])
    encoder = encoder_for(SPACE)
    x, losses = encoder(SPACE.sample(30, rng)), rng.normal(size=(30, 4))
    losses[np.arange(4) > rng.integers(4, size=(30, 1))] = np.nan
    losses[0] = [3, np.nan, np.nan, 1]  # stopped, and later amended with a final score
    model = CurveModel(rungs, x, losses, encoder, GaussianSurrogate)
    one_by_one = np.hstack([model.forecast(*row) for row in zip(x, losses, strict=True)])
    assert one_by_one == pytest.approx(np.array(model.fitted))


@both_ways
def test_an_interrupted_search_ends_as_an_uninterrupted_one(resumable, tmp_path):
    whole, train = archsift.Study(SPACE, steps=STEPS, resumable=resumable), Replay()
    whole.optimize(train, budget=7)
    calls = iter(range(10**6))

    def interrupted(config, step):
        if next(calls) % 23 == 22:
            raise KeyboardInterrupt
        return honest(config, step)

    for _ in range(40):
        study = archsift.Study(SPACE, steps=STEPS, resumable=resumable, path=tmp_path)
        try:
            study.optimize(Replay(interrupted), budget=7)
            break
        except KeyboardInterrupt:
            pass
    assert summary(study) == summary(whole)


@both_ways
def test_a_curve_that_turns_nan_ends_at_once(resumable):
    train = Replay(lambda config, step: math.nan if step >= 3 else 1.0)
    study = archsift.Study(SPACE, steps=STEPS, resumable=resumable)
    study.enqueue({"x": 0.5, "y": 0.5})
    study.optimize(train, budget=1)
    assert (train.steps[0], study.trials[0].cause) == ([1, 2, 3], Cause.NOT_FINITE)


def test_a_function_that_swallows_stopped_has_not_finished():
    def train(trial):
        for step in range(1, STEPS + 1):
            try:
                trial.report(honest(trial.config, step), step)
            except archsift.Stopped:
                return 99
        return honest(trial.config, STEPS)

    study = archsift.Study(SPACE, steps=STEPS)
    study.optimize(train, budget=6)
    assert "stopped" in {trial.state for trial in study.trials}
    assert study.best.value < 1


def test_without_steps_nothing_is_stopped():
    study = archsift.Study(SPACE)
    study.optimize(lambda t: [t.report(math.nan if s else 1, s) for s in range(5)] and 1, 12)
    assert ({trial.state for trial in study.trials}, study.spent) == ({"complete"}, 12)


@both_ways
def test_limits_objectives_and_confirmations_hold(resumable):
    def train(trial):
        for step in range(trial.step + 1, trial.until + 1):
            trial.report({"score": honest(trial.config, step), "size": trial.config["y"]}, step)
        latency = {"latency": trial.config["x"]} if trial.until == STEPS else {}
        return {"score": honest(trial.config, trial.until), "size": trial.config["y"]} | latency

    goal = {"objectives": {"score": "maximize", "size": "minimize"}, "limits": ["latency<=0.2"]}
    study = archsift.Study(SPACE, steps=STEPS, resumable=resumable, **goal)
    study.optimize(train, budget=18, confirm=2)
    assert [(t.origin, t.step) for t in study.trials[-2:]] == [("confirming", STEPS)] * 2
    assert study.spent <= 18
    assert len(study.front) > 1
    assert all(t.step == STEPS and t.config["x"] <= 0.2 for t in study.front)


@both_ways
def test_a_budget_that_covers_a_small_space_finishes_all_of_it(resumable):
    space = archsift.ChoiceSpace({"x": [0.0, 0.2, 0.4, 0.6, 0.8, 1.0], "y": [0.5]})
    study = archsift.Study(space, steps=STEPS, resumable=resumable)
    study.optimize(Replay(), budget=20)
    assert len(study.leaders) == 6


@both_ways
def test_an_outage_costs_a_short_control_and_no_budget(resumable):
    study = archsift.Study(SPACE, steps=STEPS, resumable=resumable)
    study.optimize(Replay(), budget=3)
    spent = study.spent
    with pytest.raises(archsift.TrialsFailing, match="Something outside"):
        study.optimize(lambda trial: 1 / 0, budget=30, same_task=True)
    assert study.spent <= spent
    study.optimize(Replay(), budget=8, same_task=True)
    assert "failed" not in {trial.state for trial in study.trials}


def test_checkpoints_of_hopeless_trials_go_and_their_other_files_stay():
    def train(trial):
        (trial.checkpoint / "weights").write_bytes(bytes(10**5))
        (trial.dir / "last.ckpt").write_bytes(bytes(10**5))
        return Replay()(trial)

    study = archsift.Study(SPACE, steps=50, resumable=True, strategy="random")
    study.optimize(train, budget=12)
    kept = {trial.state for trial in study.trials if (trial.checkpoint / "weights").exists()}
    states = collections.Counter(trial.state for trial in study.trials)
    assert kept == {"paused", "complete"}
    assert states["paused"] <= MOST_PAUSED < len(study.trials) - states["complete"]
    assert all((trial.dir / "last.ckpt").exists() for trial in study.trials)


@pytest.mark.parametrize("seed", range(5))
def test_flat_and_noisy_curves_are_not_taken_for_a_lost_checkpoint(seed):
    rng, study = np.random.default_rng(seed), archsift.Study(SPACE, steps=STEPS, resumable=True)
    study.optimize(Replay(lambda config, step: 0.5 + rng.integers(3) / 1000), budget=5)
    assert study.spent > 4


def ignores_until(trial):
    for step in range(trial.step + 1, STEPS + 1):
        trial.report(honest(trial.config, step))
    return honest(trial.config, STEPS)


def starts_over(trial):
    for step in range(1, trial.until + 1):
        trial.report(honest(trial.config, step), step)
    return honest(trial.config, trial.until)


def test_a_training_that_forgets_its_weights_is_pointed_out(caplog):
    def train(trial):
        for step in range(trial.step + 1, trial.until + 1):
            trial.report(honest(trial.config, step - trial.step), step)

    study = archsift.Study(SPACE, steps=100, resumable=True)
    study.optimize(train, budget=3)
    assert "repeated every score from step 1" in caplog.text


@pytest.mark.parametrize(
    ("train", "message"),
    [
        (ignores_until, "steps 1 to 2, and reported its score 16 times"),
        (starts_over, "steps 3 to 4, and reported step 1"),
    ],
)
def test_a_training_that_does_not_keep_to_its_steps_is_found_out(train, message):
    study = archsift.Study(SPACE, steps=STEPS, resumable=True)
    with pytest.raises(archsift.TrialsFailing, match=message):
        study.optimize(train, budget=20)
    assert study.spent < 6


PRINTING = """
import subprocess, sys, time
child = subprocess.Popen(["sleep", "600"])
open(sys.argv[2] + "/child", "w").write(str(child.pid))
x = float(sys.argv[1])
for epoch in range(8):
    print(f"epoch {epoch}: accuracy={x + epoch / 100}")
    time.sleep(600 if x < 0.5 else 0)
print(f"final accuracy={x + epoch / 100}")
"""


def test_an_unchanged_script_is_stopped_with_all_its_processes(cli):
    Path("s.toml").write_text("[choices]\nx = [0.1, 0.2, 0.8, 0.9]")
    Path("train.py").write_text(PRINTING)
    search = "search --space s.toml --metric accuracy --steps 8 --budget 3 --out run"
    study = archsift.Study(archsift.load_space("s.toml"), path="run", metric="accuracy", steps=8)
    train = [sys.executable, "-S", "train.py", "{x}", "{dir}"]
    study.enqueue({"x": 0.9}), study.enqueue({"x": 0.8})
    study.optimize(train, budget=9, callback=lambda trial: trial.number == 3 and study.stop())
    assert [(t.state, t.step) for t in study.trials] == [("complete", 8)] * 2 + [("stopped", 1)] * 2
    assert not any(is_running(int((t.dir / "child").read_text())) for t in study.trials)
    run = cli(search, "--", *train)
    assert "saved 1.8 full trainings" in run.err
    assert (run.rows[0]["arch"], run.rows[0]["trainings"]) == ("x=0.9", "2.25")
    assert [row["steps_done"] for row in cli("trials run").rows] == ["8", "8", "1", "1"]
    assert json.loads(cli("status run --json").out)["stopped"] == 2
    Path("all.csv").write_text(cli("trials run").out)
    assert cli("import run all.csv").code == cli("report run").code == 0
    assert len(study.trials) == 4


PAUSING = """
import pathlib, sys
x, until, checkpoint = float(sys.argv[1]), int(sys.argv[2]), pathlib.Path(sys.argv[3], "ckpt")
for step in range(int(checkpoint.read_text()) + 1 if checkpoint.exists() else 1, until + 1):
    print(f"accuracy: {x * step}")
    print(step, file=open("steps", "a"))
checkpoint.write_text(str(until))
"""


def test_workers_take_up_each_others_paused_commands(cli):
    Path("s.toml").write_text("[choices]\nx = { low = 0.0, high = 1.0 }")
    Path("train.py").write_text(PAUSING)
    search = "search --space s.toml --metric accuracy --steps 8 --resumable --budget 4 --workers 3"
    (best,) = cli(
        f"{search} --out run --", sys.executable, "-S", "train.py", "{x}", "{until}", "{dir}"
    ).rows
    study = archsift.Study.load("run")
    assert len(Path("steps").read_text().split()) == 8 * study.spent <= 32
    assert float(best["accuracy"]) == pytest.approx(8 * study.best.config["x"])
    for trial in study.trials:
        assert trial.curve == tuple((s, trial.config["x"] * s) for s in range(1, trial.step + 1))


def test_a_function_in_its_own_process_is_stopped_and_cleans_up():
    def train(trial):
        import time

        try:
            for step in range(1, 5):
                trial.report(trial.config["x"], step)
                time.sleep(600 if trial.config["x"] < 0.5 else 0)
        finally:
            (trial.dir / "tidy").touch()
        return trial.config["x"]

    study = archsift.Study(archsift.ChoiceSpace({"x": [0.1, 0.8, 0.9]}), steps=4)
    study.add({"x": 0.8}, 0.8), study.enqueue({"x": 0.9}), study.enqueue({"x": 0.8}, repeat=True)
    study.optimize(train, 9, timeout=300, callback=lambda t: t.number == 3 and study.stop())
    assert summary(study)[3] == ("x=0.1", "stopped", 1, None)
    assert (study.trials[3].dir / "tidy").exists()


@both_ways
def test_ask_report_and_tell_make_the_same_search_as_optimize(resumable):
    whole = archsift.Study(SPACE, steps=STEPS, resumable=resumable)
    whole.optimize(Replay(), budget=6)
    study = archsift.Study(SPACE, steps=STEPS, resumable=resumable)
    while True:
        try:
            trial = study.ask(budget=6)
            study.tell(trial, Replay()(trial))
        except archsift.Stopped:
            continue
        except archsift.BudgetSpent:
            break
    assert summary(study) == summary(whole)


def test_the_report_command_answers_continue_or_stop(cli):
    Path("s.toml").write_text("[choices]\nx = { low = 0.0, high = 1.0 }")
    for number, score in enumerate((0.9, 0.8)):
        asked = json.loads(cli("ask run --space s.toml --metric a --steps 4 --budget 9 --json").out)
        assert (asked["step"], asked["until"]) == (0, 4)
        cli(f"report run {number} a={score}"), cli(f"report run {number} {score} --step 4")
        cli(f"tell run {number} {score}")
    good, poor = (cli("ask run").rows[0]["number"] for _ in range(2))
    assert cli(f"report run {good} a=0.99 --step 1").out == "continue\n"
    stop = cli(f"report run {poor} -0.5")
    assert (stop.code, stop.out) == (3, "stop\n")
    assert "from 0 to 4, not 9" in cli(f"report run {good} a=1 --step 9").err


@pytest.fixture
def clock(monkeypatch):
    """Time passes only when a training says so."""
    now = [time.time()]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


@both_ways
@pytest.mark.parametrize("start_up", [0, 400])
def test_a_time_budget_is_kept_and_weighs_starting_up(clock, resumable, start_up):
    def slow(config, step):
        clock[0] += 100
        return honest(config, step)

    def train(trial):
        clock[0] += start_up
        stretches.append(trial.until - trial.step)
        return Replay(slow)(trial)

    stretches, begin = [], clock[0]
    study = archsift.Study(SPACE, steps=STEPS, resumable=resumable)
    study.optimize(train, max_time=20_000)
    assert 17_000 < clock[0] - begin <= 20_000
    assert study.best.number > 0
    assert (rungs_of(study.snapshot())[0] == 1) == (not start_up)
    assert not start_up or min(trial.step for trial in study.trials[6:]) >= 2


def test_what_runs_at_the_deadline_is_interrupted_and_costs_nothing_more(cli):
    Path("s.toml").write_text("[choices]\nx = [1, 2]")
    run = cli("search --space s.toml --metric a --max-time 3s --out run -- sh -c", "sleep 600 #{x}")
    assert (run.code, "more budget or time" in run.err) == (1, True)
    assert len(archsift.Study.load("run").interrupted) == 1


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("8h", 28_800), ("1h 30M", 5400), ("90", 90), ("0.5d", 43_200), ("1-02:00:05", 93_605)],
)
def test_a_time_is_read(text, seconds):
    assert seconds_in(text) == seconds


@pytest.mark.parametrize("text", ["", "0", "8:00", "1h30", "1..5h", "-1h", "soon"])
def test_anything_else_is_no_time(text):
    with pytest.raises(archsift.InputError, match="Cannot read the time"):
        seconds_in(text)


def test_steps_can_be_given_later_but_not_lowered(tmp_path):
    archsift.Study(SPACE, path=tmp_path / "a").optimize(lambda t: honest(t.config, STEPS), 3)
    study = archsift.Study.load(shutil.copytree(tmp_path / "a", tmp_path / "b"), steps=STEPS)
    study.optimize(Replay(), budget=6, same_task=True)
    assert 5 < study.spent <= 6
    with pytest.raises(archsift.InputError, match=r"have 16 steps.*not lowered to 12"):
        archsift.Study.load(tmp_path / "b", steps=12)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("trap", ["failure", "limit"])
def test_pausing_finds_a_winner_where_the_leaders_fall_at_the_end(seed, trap):
    def curve(config, step):
        is_diverged = trap == "failure" and config["x"] > 0.7 and step > 30
        return math.nan if is_diverged else config["x"] * step / (step + 1)

    def train(trial):
        score = Replay(curve)(trial)
        return {"score": score} | ({"ms": 10 * trial.config["x"]} if trial.until == 50 else {})

    limits = ["ms<=5"] if trap == "limit" else []
    study = archsift.Study(
        SPACE, seed=seed, metric="score", limits=limits, steps=50, resumable=True
    )
    study.optimize(train, budget=6)
    assert study.best.step == 50


def test_a_training_that_ends_itself_is_complete():
    def train(trial):
        last = min(trial.until, 5)
        for step in range(trial.step + 1, last + 1):
            trial.report(honest(trial.config, step), step)

    study = archsift.Study(SPACE, steps=STEPS, resumable=True)
    study.optimize(train, budget=6)
    assert study.best.value == honest(study.best.config, 5)
    assert "failed" not in {trial.state for trial in study.trials}


def test_a_retry_repeats_the_stretch_that_failed_and_no_more():
    def fails_after_a_pause(trial):
        (trial.checkpoint / "weights").touch()
        return 1 / 0 if trial.step else Replay()(trial)

    study, train = archsift.Study(SPACE, steps=STEPS, resumable=True), Replay()
    study.optimize(fails_after_a_pause, 9, callback=lambda trial: trial.cause and study.stop())
    (number,) = study.retry()
    study.optimize(train, 9, callback=lambda trial: study.stop(), same_task=True)
    assert train.steps == {number: [2]}
    first = (fresh := archsift.Study(SPACE, steps=STEPS, resumable=True)).ask()
    fresh.retry(first)
    assert (fresh.tell(first, 99).state, fresh.best) == ("paused", None)


def test_a_training_that_reports_every_fourth_step_without_saying_so_is_pointed_out(caplog):
    def train(trial):
        for step in range(4, STEPS + 1, 4):
            trial.report(honest(trial.config, step))

    archsift.Study(SPACE, steps=STEPS).optimize(train, budget=1)
    assert "charged 4 of 16 steps" in caplog.text


def test_a_paused_trial_has_no_twins():
    def train(trial):
        Replay()(trial)
        latency = {"latency": trial.config["x"]} if trial.until == STEPS else {}
        return {"score": honest(trial.config, trial.until)} | latency

    goal = {"metric": "score", "limits": ["latency<=0.2"]}
    study = archsift.Study(SPACE, seed=1, steps=STEPS, resumable=True, **goal)
    study.optimize(train, budget=8)
    cut_short = [t.config for t in study.trials if t.state in ("paused", "stopped")]
    places = {(round(config["x"], 2), round(config["y"], 2)) for config in cut_short}
    assert len(places) > 0.8 * len(cut_short) > 3


@both_ways
@pytest.mark.parametrize("curve", misleading_curves.CURVES)
def test_where_early_steps_mislead_it_ends_near_the_optimum(curve, resumable):
    regrets = [
        misleading_curves.log_regret(curve, 21, seed, resumable=resumable) for seed in (0, 1)
    ]
    assert np.mean(regrets) < -1.7


@both_ways
def test_no_training_is_judged_within_its_warmup(resumable):
    study = archsift.Study(SPACE, steps=STEPS, resumable=resumable, warmup=5)
    study.optimize(Replay(), budget=8)
    assert min(trial.step for trial in study.trials) == 8


def test_trials_that_were_asked_for_in_a_batch_are_stopped():
    study = archsift.Study(SPACE, steps=STEPS)
    running = {trial.number: trial for trial in (study.ask() for _ in range(12))}
    for step in range(1, STEPS + 1):
        for trial in list(running.values()):
            try:
                trial.report(honest(trial.config, step), step)
            except archsift.Stopped:
                del running[trial.number]
    assert 3 < len(running) <= 8
    assert max(study.trials, key=lambda trial: honest(trial.config, STEPS)).number in running


@pytest.mark.parametrize("way", [{}, {"resumable": True}, {"shorten": True}])
@pytest.mark.parametrize("start_up", [0, 3, 100])
def test_what_is_said_to_be_saved_is_true_in_seconds(cli, clock, way, start_up):
    def train(trial):
        clock[0] += start_up
        calls.append(trial.number)
        return Replay(slow)(trial)

    def slow(config, step):
        clock[0] += 1
        return honest(config, step)

    calls, begin = [], clock[0]
    study = archsift.Study(SPACE, steps=STEPS, path="run", **way)
    study.optimize(train, budget=12)
    all_in_full = len({trial.arch for trial in study.trials})
    truth = all_in_full - (clock[0] - begin) / (STEPS + start_up)
    said = json.loads(cli("status run --json").out)["saved_by_stopping"]
    assert said == pytest.approx(max(truth, 0), abs=0.02)
    if start_up > STEPS:  # nothing can pay, and a few calls are enough to see that
        assert len(calls) <= 16


def test_a_slow_first_call_is_not_taken_for_the_start_up_of_all(clock):
    def train(trial):
        clock[0] += trial.until - trial.step + (100 if trial.number == trial.step == 0 else 0)
        return Replay()(trial)

    study = archsift.Study(SPACE, steps=STEPS, resumable=True)
    study.optimize(train, budget=6)
    assert sum(trial.step == 1 for trial in study.trials) > 3
