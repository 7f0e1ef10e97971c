"""Trials through `srun`: with a stand-in, and on a real Slurm where that is installed."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest
import slurm_clusters
from scripts import is_running, wait_until
from test_runners import GATED, SPACE, assign, command, finish, scratch, starts  # noqa: F401

import archsift
from archsift.runners import Cause
from archsift.runners.factory import runner_for, worker_device

CLEANS_UP = f"""
import signal, sys, time
def clean_up(*_):
    time.sleep(0.2)
    open("cleaned", "w").close()
    sys.exit()
signal.signal(signal.SIGTERM, clean_up)
{GATED}"""
CANCELLED = "slurmstepd: error: *** STEP {step} ON n1 CANCELLED AT 2027-01-08T14:55:18 "
BY_SRUN = "srun: launch/slurm: _step_signal: Terminating StepId={step}"


@pytest.fixture(autouse=True)
def outside_a_job(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    slurm_clusters.write_stand_ins(tmp_path / "bin")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)


def lines(file):
    return Path(file).read_text().splitlines() if Path(file).exists() else []


def check_that_a_function_pauses_and_goes_on():
    def pausing(trial):
        saved = trial.checkpoint / "step"
        assert trial.step == (int(saved.read_text()) if trial.step else 0)
        for step in range(trial.step + 1, trial.until + 1):
            trial.report(trial.config["x"] * step, step)
        saved.write_text(str(trial.until))
        job = int(os.environ["SLURM_JOB_ID"])
        return {"score": trial.config["x"] * trial.until, "job": job, "began": trial.step}

    space = archsift.ChoiceSpace({"x": archsift.Range(0.0, 1.0)})
    study = archsift.Study(space, path="paused", metric="score", steps=6, resumable=True, seed=0)
    study.optimize(pausing, 3, workers=2, slurm="")
    assert not any(trial.reason for trial in study.trials)
    assert any(trial.metrics.get("began") for trial in study.trials)
    assert study.best.curve == tuple((n, n * study.best.config["x"]) for n in range(1, 7))
    assert len({trial.metrics["job"] for trial in study.trials}) == len(study.trials)


def test_the_manuals_search_starts_each_trial_with_its_options(stand_in, cli):
    manual = (Path(__file__).parents[2] / "docs" / "running.md").read_text()
    line = re.search(r"```sh\narchsift (search [^`]*--slurm [^`]*)```", manual)[1]
    before, options, after = line.replace("\\\n", "").replace("200", "2").split('"')
    Path("space.toml").write_text("[choices]\ndepth = [2, 4]")
    Path("train.py").write_text(
        "import os, sys; print(f'accuracy={sys.argv[2]}', 'OMP_NUM_THREADS' in os.environ)"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("OMP_NUM_THREADS")
        (best,) = cli(before, options, *after.replace("python", sys.executable).split()).rows
    assert best["arch"] == "depth=4"
    assert [line.endswith(f"--ntasks=1 {options}") for line in lines("sruns")] == [True] * 2
    assert lines("runs/s/trials/0/log.txt")[0].endswith("False")


def test_a_function_pauses_and_goes_on(stand_in):
    check_that_a_function_pauses_and_goes_on()


def test_logged_scores_arrive_while_it_runs(stand_in):
    code = "import archsift\n" + GATED.replace('print("score=1")', "archsift.log(score=1)")
    training = runner_for([sys.executable, "-c", code], SPACE, slurm="").start(assign())
    assert training.follow(lambda reports: Path("go").touch()).metrics["score"] == 1


@pytest.mark.parametrize("allocation", [None, "7"])
def test_a_stop_lets_it_clean_up_and_cancels_no_more_than_it(stand_in, monkeypatch, allocation):
    if allocation:
        monkeypatch.setenv("SLURM_JOB_ID", allocation)
    training = command(CLEANS_UP, slurm="").start(assign())
    srun = psutil.Process(starts(1)[0]).ppid()
    assert training.follow(lambda reports: training.stop()).cause is Cause.INTERRUPTED
    job = f"7.{srun}" if allocation else f"{srun}"
    assert lines("scancels") == [f"--signal=TERM {job}", job]
    assert Path("cleaned").exists()
    assert ("--exact" in lines("sruns")[0]) == bool(allocation)


def test_the_timeout_begins_when_the_job_does(stand_in, monkeypatch, caplog):
    monkeypatch.setattr("archsift.runners.local.runner._NOTABLE_WAIT_SECONDS", 0.5)
    Path("queued").touch()
    training = command(GATED, slurm="", timeout=0.3).start(assign())
    wait_until(lambda: "Trial 0 waits for Slurm" in caplog.text and lines("sruns"))
    time.sleep(0.4)
    assert training.news(0, 0) == ([], None)
    Path("queued").unlink()
    assert finish(training)[0].cause is Cause.TIMEOUT


def test_a_stop_takes_it_out_of_the_queue(stand_in):
    Path("queued").touch()
    training = command(GATED, slurm="").start(assign())
    wait_until(lambda: lines("run/0/log.txt"))
    training.stop()
    assert finish(training)[0].cause is Cause.INTERRUPTED
    assert not is_running(int(lines("run/0/log.txt")[0].split()[2]))


@pytest.mark.parametrize(
    ("notice", "options", "cause"),
    [
        (CANCELLED + "DUE TO TIME LIMIT ***", "", Cause.TIMEOUT),
        (CANCELLED + "DUE TO TIME LIMIT ***", "--jobid=7", Cause.LOST),
        (CANCELLED + "DUE TO TIME LIMIT ***", "--jobid=7 --time=5", Cause.TIMEOUT),
        (CANCELLED + "DUE TO PREEMPTION ***", "", Cause.LOST),
        (CANCELLED + "***", "", Cause.LOST),
        (CANCELLED.replace("{step}", "1{step}") + "***", "", None),
        ("srun: Job step aborted: Waiting up to 32 seconds", "", Cause.LOST),
        (f"{BY_SRUN}\n{CANCELLED}***", "", None),
        (f"{CANCELLED}***\n{BY_SRUN}", "", Cause.LOST),
        (f"{BY_SRUN}\n{CANCELLED}DUE TO TIME LIMIT ***", "", Cause.TIMEOUT),
        ("srun: error: n1: task 0: Out Of Memory", "", Cause.MEMORY),
        ("srun: error: Node failure on n1", "", Cause.LOST),
    ],
)
def test_what_slurm_ended_has_not_finished_though_it_exits_well(stand_in, notice, options, cause):
    Path("notice").write_text(notice)
    outcome, _ = finish(runner_for(["echo", "score=1"], SPACE, slurm=options).start(assign()))
    assert (outcome.cause, outcome.metrics) == (cause, {"score": 1})


def test_a_refusal_costs_nothing_and_lets_running_trials_finish(stand_in):
    # Trial 1 fills the queue once trial 0 runs, and trial 0 ends once trial 2 has been refused.
    script = """
    case $0 in
    0) touch running; until grep -qs QOS study/trials/2/log.txt; do sleep 0.02; done; sleep 0.3;;
    1) until [ -e running ]; do sleep 0.02; done; touch refused;;
    esac; echo score=1"""
    study = archsift.Study(SPACE, path="study", metric="score")
    train = ["sh", "-c", script, "{number}"]
    with pytest.raises(archsift.TrialsFailing, match=r"(?s)not start trial 2.*QOS policy"):
        study.optimize(train, 3, workers=2, slurm="")
    assert ([t.state for t in study.trials], study.spent) == (["complete"] * 2 + ["waiting"], 2)
    Path("refused").unlink()
    study.optimize(train, 3, slurm="")
    assert [trial.state for trial in study.trials] == ["complete"] * 3


def test_a_second_search_adopts_a_job_that_waits(stand_in):
    Path("queued").touch()
    code = (
        f"import sys; sys.path[:0] = {sys.path}; from test_runners import *\n"
        "finish(command(GATED, slurm='').start(assign()))"
    )
    with subprocess.Popen([sys.executable, "-c", code]) as search:
        try:
            wait_until(lambda: lines("sruns"))
        finally:
            search.kill()
    training = command(GATED, slurm="").start(assign())
    Path("queued").unlink()
    Path("go").touch()
    assert (finish(training)[1], len(lines("sruns"))) == ([1, 2], 1)


def test_a_job_is_cancelled_when_its_supervisor_is_killed(stand_in):
    training = command(GATED, slurm="").start(assign())
    srun = psutil.Process(starts(1)[0]).parent()
    wait_until(lambda: f'"{srun.pid}"' in Path("run/0/.attempt.json").read_text())
    srun.parent().kill()
    assert (finish(training)[0].cause, lines("scancels")) == (Cause.LOST, [str(srun.pid)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"slurm": "gpu"}, "as one text.*not 'gpu'"),
        ({"slurm": ["--gpus=1"]}, "as one text"),
        ({"slurm": "--comment='open"}, "as one text"),
        ({"slurm": "--output=a.txt"}, "Leave --output=a.txt out"),
        ({"slurm": "--export=NONE"}, "Leave --export=NONE out"),
        ({"slurm": "-M other"}, "SLURM_CLUSTERS"),
        ({"slurm": "", "gpus": [0]}, "leave out gpus"),
        ({"slurm": "", "ray": "auto"}, "leave out ray"),
        ({"slurm": "", "is_stored": False}, "path="),
        ({"slurm": "--exclusive --overlap --export=ALL,A=1"}, "srun, which is not on the PATH"),
    ],
)
def test_what_cannot_work_is_refused_at_once(options, message, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(archsift.InputError, match=message):
        command("", **options)


def test_the_trainer_learns_of_gpus_from_the_options(stand_in):
    for options in ("-G1", "--gpus-per-node 1", "--gres gpu:a100:1", "--gres=tmp:1,gpu:1"):
        assert worker_device((), None, options) == "gpu"
    assert worker_device((), None, "--partition gpu") is None


@pytest.mark.skipif(
    not all(map(shutil.which, slurm_clusters.PROGRAMS)) or os.getuid() != 0,
    reason="it needs root, and Debian's slurmctld, slurmd, slurm-client and munge",
)
def test_on_a_real_slurm(monkeypatch):
    if not slurm_clusters.can_stay_on_loopback():
        pytest.skip("Slurm would listen beyond loopback, since this machine's name leads there")
    with tempfile.TemporaryDirectory() as folder, slurm_clusters.real_slurm(folder) as config:
        monkeypatch.setenv("SLURM_CONF", config)
        check_that_a_function_pauses_and_goes_on()

        training = command(CLEANS_UP, slurm="").start(assign(folder="stopped"))
        assert training.follow(lambda reports: training.stop()).cause is Cause.INTERRUPTED
        assert Path("cleaned").exists()

        training = command(CLEANS_UP, slurm="--job-name=x").start(assign(folder="cancelled"))
        outcome = training.follow(lambda reports: subprocess.run(["scancel", "--name=x"]))
        assert (outcome.cause, outcome.message) == (Cause.LOST, "Slurm cancelled it.")

        training = command("data = b'1' * 10**8" + GATED, slurm="--mem=20").start(assign())
        assert finish(training)[0].cause is Cause.MEMORY

        one_fails = ["sh", "-c", '[ "$SLURM_PROCID" = 0 ] && sleep 60']
        training = runner_for(one_fails, SPACE, slurm="--ntasks=2").start(assign(folder="tasks"))
        assert finish(training)[0].cause is Cause.EXIT

        with pytest.raises(archsift.TrialsFailing, match="Invalid partition"):
            finish(command("", slurm="--partition=none").start(assign(folder="refused")))
        wait_until(lambda: not subprocess.check_output(["squeue", "-h"]))
