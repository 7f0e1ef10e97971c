"""Runners by themselves: reports, stopping, adoption, lost supervisors, devices and scripts."""

import dataclasses
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from scripts import is_running, wait_until

import archsift
from archsift.runners import Assignment, Cause, Form, Outcome, Report, Trial
from archsift.runners.factory import runner_for
from archsift.runners.table import TableRunner
from archsift.tables import read_results

SPACE = archsift.ChoiceSpace({"depth": [1, 2, 3]})
# It reports once, and again once the file `go` exists.
GATED = """
import os, time
print(os.getpid(), file=open("starts", "a"), flush=True)
print("score=1")
while not os.path.exists("go"):
    time.sleep(0.01)
print("score=2 gpu=" + os.environ.get("CUDA_VISIBLE_DEVICES", "-1"))
"""
COORDINATOR = """
import sys, time
sys.path[:0] = sys.argv[1], f"{sys.argv[1]}/.."
from test_runners import *
training = command(GATED, is_stored=sys.argv[2] == "True").start(assign())
time.sleep(600)
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's process controls")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    yield
    (tmp_path / "go").touch()


def assign(token="a", folder="run/0", metric="score", space=SPACE, config=None):
    config = config or {"depth": 2}
    arch = "|".join(f"{name}={value}" for name, value in config.items())
    return Assignment(Trial(0, arch, config, 7, Path(folder).absolute()), space, token, metric)


def fingerprints(runner):
    return {name: part.digest for name, part in runner.task(Path("study").absolute()).items()}


def command(code, *arguments, **options):
    return runner_for([sys.executable, "-S", "-c", code, *arguments], SPACE, **options)


def finish(training):
    reports = []
    return training.follow(reports.extend), [report.metrics["score"] for report in reports]


def starts(count=0):
    """The pids of the trainings so far, once there are `count`."""
    Path("starts").touch()
    wait_until(lambda: len(Path("starts").read_text().split()) >= count)
    return [int(pid) for pid in Path("starts").read_text().split()]


def abandon(number=signal.SIGKILL, is_stored=True):
    """Start a training from a search, and end that search's process group."""
    arguments = [sys.executable, "-c", COORDINATOR, str(Path(__file__).parent), str(is_stored)]
    with subprocess.Popen(arguments, start_new_session=True) as search:
        try:
            (pid,) = starts(1)
        finally:
            os.killpg(search.pid, number)
    return psutil.Process(pid)


def test_reports_come_while_the_training_runs():
    seen = []

    def listen(reports):
        seen.extend(reports)
        Path("go").touch()

    outcome = command(GATED).start(assign()).follow(listen)
    assert seen == [
        Report({"score": 1}, form=Form.EQUALS),
        Report({"score": 2, "gpu": -1}, form=Form.EQUALS),
    ]
    assert outcome == Outcome({"score": 2, "gpu": -1}, lowest={"score": 1})


def test_reports_are_bounded_and_the_last_score_still_wins():
    code = "print('loss=3')\nfor i in range(10_050): print('score=%d' % i)"
    outcome, scores = finish(command(code).start(assign()))
    assert (outcome.metrics, scores) == ({"loss": 3, "score": 10_049}, list(range(10_000)))


@pytest.mark.parametrize(
    ("printed", "metric", "kept"),
    [
        ("depth=2 seed=7 score=1", "score", {"score": 1}),
        ("depth=5 seed=8 score=1", "score", {"depth": 5, "seed": 8, "score": 1}),
        ("depth=2 seed=7", "depth", {"depth": 2}),
    ],
)
def test_only_echoes_of_the_commands_values_are_dropped(printed, metric, kept):
    reports = []
    outcome = command(f"print({printed!r})").start(assign(metric=metric)).follow(reports.extend)
    assert (outcome.metrics, reports) == (kept, [Report(kept, form=Form.EQUALS)])


def test_a_command_is_filled_from_the_space_as_it_is_now():
    wider = archsift.ChoiceSpace({"depth": [1, 2, 3, 9]})
    runner = command("import sys; print('score=' + sys.argv[1])", "{depth}")
    assert finish(runner.start(assign(space=wider, config={"depth": 9})))[1] == [9]


def test_a_stop_asks_first_and_the_same_token_trains_again():
    polite = "import signal, sys; signal.signal(15, lambda *_: sys.exit(print('saved=1')))" + GATED
    training = command(polite).start(assign())
    outcome = training.follow(lambda reports: training.stop())
    assert (outcome.cause, outcome.metrics) == (Cause.INTERRUPTED, {"score": 1, "saved": 1})
    Path("go").touch()
    outcome, scores = finish(command(GATED).start(assign()))
    assert (outcome.cause, scores, len(starts())) == (None, [1, 2], 2)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_function_can_be_stopped_straight_after_its_start(workers):
    training = runner_for(lambda trial: signal.pause(), SPACE, workers).start(assign())
    training.stop()
    assert finish(training)[0].cause is Cause.INTERRUPTED


@linux_only
@pytest.mark.parametrize("cause", [Cause.TIMEOUT, Cause.INTERRUPTED])
def test_the_whole_tree_is_ended_though_it_wipes_its_environment(cause):
    stubborn = "trap '' TERM;" * (cause is Cause.INTERRUPTED)
    script = f"""
    (setsid sleep 600 & echo $! >> starts)
    sleep 600 & echo $! >> starts
    {stubborn} echo $$ >> starts; echo score=1; exec sleep 600
    """
    timeout = 2 if cause is Cause.TIMEOUT else None
    runner = runner_for(["env", "-i", "/bin/sh", "-c", script], SPACE, timeout=timeout)
    training = runner.start(assign())
    outcome = training.follow(lambda reports: timeout or training.stop())
    assert outcome.cause is cause
    assert [is_running(pid) for pid in starts()] == [False] * 3


def test_a_script_that_signals_its_own_group_spares_its_supervisor():
    runner = runner_for(["sh", "-c", "trap '' TERM; kill 0; sleep 0.1; echo score=1"], SPACE)
    assert finish(runner.start(assign()))[0] == Outcome({"score": 1})


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGHUP])
def test_a_training_outlives_the_search_and_is_adopted_in_a_moved_folder(number):
    abandon(number)
    Path("run").rename("moved")
    other = command("print('score=9')")
    scores = []

    def listen(reports):
        scores.extend(report.metrics["score"] for report in reports)
        Path("go").touch()

    outcome = other.start(assign(folder="moved/0")).follow(listen)
    assert (outcome.metrics["score"], scores) == (2, [1, 2])
    Path("moved").rename("again")
    adoption = dataclasses.replace(assign(folder="again/0"), only_adopts=True)
    for runner in (other, runner_for(lambda trial: 9, SPACE)):
        assert finish(runner.start(adoption)) == (outcome, [1, 2])


def test_a_training_of_a_study_in_memory_ends_with_the_search():
    training = abandon(is_stored=False)
    wait_until(lambda: not is_running(training.pid))


@pytest.mark.parametrize("is_orphan", [False, True])
def test_another_token_ends_what_was_left_and_appends_to_the_log(is_orphan):
    training = abandon()
    wait_until(lambda: Path("run/0/log.txt").read_text().endswith("\n"))
    if is_orphan:
        training.parent().kill()
    assert finish(command("print('score=9')").start(assign("b"))) == (Outcome({"score": 9}), [9])
    assert not is_running(training.pid)
    assert Path("run/0/log.txt").read_text() == "score=1\nscore=9\n"


@pytest.mark.parametrize("token", ["a", "b"])
def test_a_copy_of_the_folder_leaves_the_originals_training_alone(token):
    original = command(GATED).start(assign())
    starts(1)
    wait_until(lambda: json.loads(Path("run/0/.attempt.json").read_text())["training"])
    shutil.copytree("run", "copy")
    assert finish(command("print('score=9')").start(assign(token, "copy/0")))[1] == [9]
    Path("go").touch()
    assert finish(original)[1] == [1, 2]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_supervisor_loses_only_its_own_trial_and_frees_its_gpu(number):
    runner = runner_for(["env", "-i", sys.executable, "-c", GATED], SPACE, gpus=[4, 5])
    victim = runner.start(assign())
    (pid,) = starts(1)
    other = runner.start(assign(folder="run/1"))
    starts(2)
    psutil.Process(pid).parent().send_signal(number)
    assert finish(victim)[0].cause is Cause.LOST
    assert not is_running(pid)
    again = runner.start(assign(folder="run/2"))
    starts(3)
    assert json.loads(Path("run/2/.attempt.json").read_text())["gpu"] == "4"
    Path("go").touch()
    assert [finish(training)[0].cause for training in (other, again)] == [None, None]
    assert finish(runner.start(assign()))[1] == [1, 2]


def test_an_adopted_training_can_be_stopped():
    process = abandon()
    training = command(GATED).start(assign())
    assert training.follow(lambda reports: training.stop()).cause is Cause.INTERRUPTED
    assert not is_running(process.pid)


def test_the_supervisor_does_not_import_numpy():
    code = "import sys, archsift.runners.local.supervisor; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@linux_only
@pytest.mark.parametrize("is_function", [False, True])
def test_a_full_disk_loses_no_outcome(is_function):
    fill = "import os, resource as r; r.prlimit(os.getppid(), r.RLIMIT_FSIZE, (0, 0))"
    runner = command(f"{fill}; print('score=1')")
    if is_function:
        runner = runner_for(lambda trial: exec(fill) or {"score": 1}, SPACE, 2)
    assert finish(runner.start(assign()))[0] == Outcome({"score": 1})
    assert not Path("run/0/outcome.json").exists()


@pytest.mark.parametrize(
    ("visible", "gpus", "given"),
    [
        ("2,3", [0, 1], ["2", "3"]),
        ("GPU-aa, GPU-bb", ["1"], ["GPU-bb"]),
        ("2,3", ["GPU-cc", 1, 1], ["3", "3", "GPU-cc"]),
    ],
)
def test_gpus_are_counted_among_the_visible_ones(visible, gpus, given, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    script = "echo $CUDA_VISIBLE_DEVICES; until [ -e go ]; do sleep 0.02; done"
    runner = runner_for(["sh", "-c", script], SPACE, gpus=gpus)
    trainings = [runner.start(assign(folder=f"run/{n}")) for n in range(len(gpus))]
    Path("go").touch()
    for training in trainings:
        finish(training)
    assert sorted(log.read_text().strip() for log in Path("run").glob("*/log.txt")) == given


@pytest.mark.parametrize(
    ("visible", "gpu", "message"),
    [("2,3", 2, "--gpus 0,1"), ("", 0, "0 visible"), ("-1", 0, "0 visible"), ("0", "x", "UUID")],
)
def test_a_gpu_that_is_not_ours_is_refused(visible, gpu, message, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with pytest.raises(archsift.InputError, match=message):
        command(GATED, gpus=[gpu])


@linux_only
def test_threads_are_a_share_of_the_cores_that_we_may_use(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1})
    runner = runner_for(["sh", "-c", "echo score=$OMP_NUM_THREADS"], SPACE, workers=2)
    assert finish(runner.start(assign()))[1] == [1]


def test_options_given_with_a_runner_are_honoured_or_refused():
    Path("t.csv").write_text("arch,score\ndepth=1,1\ndepth=2,\ndepth=3,3\n")
    table = TableRunner(read_results("t.csv", SPACE), ["score"])
    assert (runner_for(table, SPACE, 4).workers, table.workers) == (4, 1)
    assert finish(table.start(assign()))[0].cause is Cause.TOLD
    with pytest.raises(archsift.InputError, match="leave out timeout and gpus"):
        runner_for(table, SPACE, timeout=5, gpus=[0])
    ready = command(GATED, workers=2)
    assert runner_for(ready, SPACE, 2) is ready
    with pytest.raises(archsift.InputError, match="cannot take workers or ray"):
        runner_for(ready, SPACE, 3, ray="auto")


def test_the_trainers_recipe_follows_the_workers_device(monkeypatch):
    import torch

    from archsift.nets import Trainer, load_data

    monkeypatch.setattr("archsift.nets.trainer.default_device", lambda: torch.device("cpu"))
    data, space = load_data("glyphs", examples=20), archsift.load_space("nasbench201")
    trainer, declared = Trainer(data, space), Trainer(data, space, device="gpu")
    assert (trainer.recipe.width, declared.recipe.width) == (16, 64)
    assert runner_for(trainer, space, gpus=[0]).source == declared.source
    (arch,) = space.format(space.sample(1, np.random.default_rng(0)))
    with pytest.raises(archsift.ArchsiftError, match="finds none in this worker"):
        declared(Trial(0, arch, {}, 0, Path()))
    with pytest.raises(archsift.InputError, match="each worker is given a CPU"):
        runner_for(declared, space, ray="auto")
    counted = Trainer(data, space)
    with pytest.raises(archsift.InputError, match="device='gpu'"):
        runner_for(counted, counted.space, gpus=[0])


PROJECT = {
    "src/train.py": "import json, model\nfrom pkg import layers\nprint(f'{1:>{2}}', {**{}})\n",
    "src/model.py": "import train\nWIDTH = 1\n",
    "pkg/__init__.py": "",
    "pkg/__main__.py": "from . import layers\n",
    "pkg/layers.py": "from .blocks import block\n",
    "pkg/blocks.py": "block = 1\n",
    "unused.py": "",
    "run": "#!/bin/sh\npython -m pkg > printed.py\n",
    "base.yaml": "lr: 1\n",
    "last.yaml": "",
    "results.yaml": "",
    "data.csv": "",
    "printed.py": "",
    "env/site-packages/tool.py": "",
}
PACKAGE = {"pkg/__init__.py", "pkg/layers.py", "pkg/blocks.py"}


def project(folder="project"):
    for name, text in PROJECT.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)
    os.chdir(folder)


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        (["src/train.py", "data.csv"], {"src/train.py", "data.csv", "src/model.py", *PACKAGE}),
        (["-m", "pkg", "--config=base.yaml"], {"pkg/__main__.py", "base.yaml", *PACKAGE}),
        (["-c", "cd . && ./run"], {"run", "printed.py", "pkg/__main__.py", *PACKAGE}),
        (["env/site-packages/tool.py", "results.yaml", "x" * 999], {"results.yaml"}),
    ],
)
def test_scripts_are_the_named_code_and_what_it_imports(arguments, names):
    project()
    assert set(fingerprints(runner_for([sys.executable, *arguments], SPACE))) == names


def test_a_fingerprint_follows_meaning_and_survives_a_move(tmp_path):
    arguments = [sys.executable, "src/train.py", "base.yaml"]
    project()
    before = fingerprints(runner_for(arguments, SPACE))
    project(tmp_path / "moved")
    runner = runner_for(arguments, SPACE)
    Path("src/model.py").write_text('"""The model."""\nimport train  # why\n\nWIDTH = (1)\n')
    Path("base.yaml").write_text("# The rate.\n\nlr: 1\n")
    assert fingerprints(runner) == before
    for text in ("WIDTH = 2", "WIDTH = 1.0", "WIDTH = '1'", "WIDTH = None", "WIDTH = ("):
        Path("src/model.py").write_text(f"import train\n{text}\n")
        assert {name for name, _ in fingerprints(runner).items() ^ before.items()} == {
            "src/model.py"
        }


def test_a_fingerprint_is_the_same_in_every_version_of_python():
    """Studies store it. Python 3.11 and 3.13 both give this value."""
    Path("train.py").write_text("def f(x, *, y=None):\n    return f'{x:>{y}}', {**x}\n")
    digest = "6d722686f8be5122c2f98f7a0ba62197638757195ef7baead6e3f8fb83beedc5"
    assert fingerprints(runner_for([sys.executable, "train.py"], SPACE)) == {"train.py": digest}
