"""How a training's scores are read: from what it prints, from `archsift.log`, and from `tell`."""

import json
import math
import random
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import archsift
from archsift.runners import Assignment, Form, Outcome, Report, Trial
from archsift.runners.factory import runner_for
from archsift.runners.metrics.readers import OutputReader, read_words
from archsift.runners.metrics.tracking import MAX_METRICS, MetricTracker

CASES = Path(__file__).parents[3] / "shared" / "cases" / "outputs.jsonl"
SPACE = archsift.ChoiceSpace({"log": [1, 2]})
FAIL = "fail"
BAR = " 50%|#####     | 5/10 [00:01<00:01,  4.10it/s, lr=[0.1], acc=0.2]"
WARNING = "/a/train.py:4: RuntimeWarning: acc=0 is invalid\n  acc = 100 * correct / total\n"
TRACEBACK = 'Traceback:\n  File "a.py", line 3, in f\n    acc = 7\nValueError: acc=3 is odd\n'


def read(output, size=1000, was_cut_short=False, **options):
    scores, data = MetricTracker(**options), output.encode()
    reader = OutputReader(scores)
    for start in range(0, len(data), size):
        reader.feed(data[start : start + size])
    reader.finish(was_cut_short)
    return scores.outcome(Outcome())


def score(output, metric="acc", **options):
    value = read(output, metric=metric, **options).metrics.get(metric, math.nan)
    return value if math.isfinite(value) else FAIL


def follow(train, folder, listener=None, **options):
    if isinstance(train, str):
        train = [sys.executable, "-c", "import archsift, os, sys, time\n" + train, "{arch}"]
    assignment = Assignment(Trial(0, "log=1", {"log": 1}, 7, folder), SPACE, "a", "acc")
    reports = []
    training = runner_for(train, SPACE, **options).start(assignment)
    return training.follow(listener or reports.extend), reports


def test_the_shared_cases_come_out_right():
    if not CASES.is_file():
        pytest.skip("the cases are not in ../shared/cases")
    for case in map(json.loads, CASES.read_text().splitlines()):
        assert score(case["output"], case["metric"]) in case["right"], case["name"]


@pytest.mark.parametrize(
    "output",
    [
        "[INFO] epoch 3: acc = 0.9, val/loss=2e-1.\r\n",
        "INFO:root:acc=0.9%",
        "Training finished. ACC=0.9.",
        'log {"acc": 0.9, "note": "acc=1", "train": {"acc": 1}}',
        "{'acc': tensor(0.9, device='cuda:0'), 'name': \"it's\"} done",
        "\x1b[32macc=tensor(0.9, grad_fn=<Mean0>)\x1b[0m",
        "Result(acc=0.9, loss=2)",
        "acc=0.9,path=model.pt",
        "acc=0.9 / loss=2",
        "*** acc=0.9 +/- 0.01 ***",
        "acc=0.9 (900/1000)",
        "验证acc=0.9",
        f"\r{BAR}acc=0.9 (0.2 s/iter)",
        f"acc=0.9\n\racc=0.3:{BAR}",
        f"acc=0.9\n{WARNING}{TRACEBACK}",
        "acc=0.9\nacc: 0.7",
        "acc=0.9\nNamespace(sizes=(1, 2), acc=0)",
        "acc=0.9\nsaved a/epoch=3-acc=0.95.ckpt acc=0.91-v1.ckpt acc=0.92,epoch=3.pt",
        "done: rank=8 acc=0.9",
        "acc=0.9\nbest acc=0.9",
        'acc=0.9\n{\n  "acc": 0.9\n}',
        "[rank1] acc=0.9\n[rank0] acc=0.9\n[rank1] acc=0.9",
    ],
)
def test_the_last_value_is_read_however_the_output_is_cut_up(output):
    for size in (1, 7, 1000):
        assert score("acc=0.5\n" + output, size=size) == 0.9


@pytest.mark.parametrize(
    "output",
    [
        "1/2 [=>..] - ETA: 0s - acc: 0.1\b\b\b\r2/2 [====] - 1s 5ms/step - acc: 0.9 - val_acc: 0.8",
        "2/2 - 1s - loss: 0.3 - acc: 0.9 - 1s/epoch - 5ms/step",
        "\x1b[1m2/2\x1b[0m ━━━━ 1s 5ms/step - acc: 0.9000 - loss: 1.2e-04",
        "[10]\tvalid_0's acc: 0.9",
        "TrainingArguments(\nlr=0.1,\nacc=0,\n)\nacc: 0.9",
        "01/02 12:00:01 - mmengine - INFO - Epoch(val) [1][9/9]  acc: 0.9  time: 0.1",
        "acc: 0.9\nwandb: Run summary:\nwandb:   acc 0.9",
    ],
)
def test_a_colon_serves_where_nothing_is_more_explicit(output):
    assert score(output) == 0.9


@pytest.mark.parametrize(
    "line",
    [
        *(f"acc={value}" for value in ("0,93", "1,250", "1 250", "93/100", "1 - error", "12ms")),
        *(f"acc={value}" for value in ("", "N/A", "[0.9, 0.8]", "0.9, 0.8", "0.5 -> 0.9", "1.2.3")),
        "acc=0.71 (0.70)",
        "acc=0.8 best acc=0.9",
        '{"final": {"acc": 0.9}}',
        '{"acc": 0.9, "acc": 0.8}',
        '{"acc": true}',
        '{"acc": 0.9, "lo',
        "loss=0.3acc=0.9",
        BAR[:-2],
    ],
)
def test_a_last_mention_that_is_unclear_is_shown_and_hides_older_values(line):
    outcome = read(f"acc=0.5\n{line}\n")
    assert ("acc" in outcome.metrics, outcome.unreadable["acc"]) == (False, line.strip())
    assert score(f"acc=0.5\n{line}\nacc=0.7\n") == 0.7


def loop(*lines):
    """Three epochs, whose scores `{acc}` are 0.5, 0.9 and 0.7."""
    scores = enumerate([0.5, 0.9, 0.7], 1)
    return "".join(line.format(n=n, acc=acc) + "\n" for n, acc in scores for line in lines)


@pytest.mark.parametrize(
    ("output", "reported"),
    [
        (loop("epoch {n}: acc={acc}") + "final acc=0.8", [0.5, 0.9, 0.7, 0.8]),
        (loop("Epoch {n}/3 took 2 s, val acc: {acc}") + "Test acc: 0.8", [0.5, 0.9, 0.7, 0.8]),
        ("before training: acc=0.1\n" + loop("epoch {n}: acc={acc}"), [0.1, 0.5, 0.9, 0.7]),
        ("epoch 1: acc=0.5\nfinal acc=0.8", [0.5, 0.8]),
        (loop("2027-01-02T12:0{n}:00Z [INFO] train.py:7 epoch {n}: acc={acc}"), [0.5, 0.9, 0.7]),
        (loop("{{'loss': '1e-0{n}', 'file': 'a{n}.pt', 'acc': '{acc}'}}"), [0.5, 0.9, 0.7]),
        (loop("epoch {n} acc={acc}", "saved, acc={acc}"), [0.5, 0.5, 0.9, 0.9, 0.7, 0.7]),
        (loop("saved, acc={acc}", "epoch {n} acc={acc}"), [0.5, 0.5, 0.9, 0.9, 0.7, 0.7]),
        ("epoch 1 acc=.1\nnew acc=.2\nepoch 2 acc=.3\nnew acc=.3", [0.1, 0.2, 0.3]),
    ],
)
def test_a_loop_may_have_a_line_before_it_and_a_closing_line(output, reported):
    reports = []
    assert score(output, on_report=reports.append) == reported[-1]
    assert [report.metrics["acc"] for report in reports] == reported


@pytest.mark.parametrize(
    "output",
    [
        "val acc=0.6\ntrain acc=0.99",
        "clean acc=0.9\nrobust acc=0.4",
        "epoch 1 student acc=0.6\nepoch 1 teacher acc=0.99",
        "[rank0] acc=0.6\n[rank1] acc=0.7",
        '{"acc": 0.6, "split": "val"}\n{"acc": 0.99, "split": "train"}',
        "target acc=1\nacc: 0.9",
        "acc=0.5\nbest so far: acc=0.9",
        "acc=0.5\nconfig: {'acc': 0}",
        loop("epoch {n}: acc={acc}") + "Train Epoch 3: loss=2 acc=0.99",
        loop("epoch {n}: acc={acc}") + '{"split": "train", "acc": 0.99}',
        loop("epoch {n}: acc={acc}") + "class 9: acc=0.99",
        loop("epoch {n}: acc={acc}", "best so far: acc=0.95"),
        loop("Val epoch {n}: loss=2 acc={acc}", "Train epoch {n}: loss=1 acc=0.99"),
        loop("epoch {n}: acc={acc}") + "val acc=0.7\ntrain acc=0.99",
    ],
)
def test_labels_that_contradict_each_other_are_both_shown(output):
    *_, earlier, last = output.splitlines()
    outcome = read(output, metric="acc")
    assert "acc" not in outcome.metrics
    assert outcome.unreadable["acc"] == f"{last} (after: {earlier})"
    assert score(f"{output}\nacc=0.8") == 0.8


def test_an_early_line_does_not_overrule_a_loop_in_a_less_explicit_form():
    assert score("acc=0.1\n" + loop("epoch {n} acc: {acc}")) == FAIL


@pytest.mark.parametrize("between", ["\n", " "])
def test_the_metrics_name_may_pick_a_label(between):
    output = loop(f"epoch {{n}} train acc=0.99{between}Val acc={{acc}}")
    study = archsift.Study(archsift.BitSpace(2), metric="val acc", steps=3)
    study.optimize([sys.executable, "-c", f"print({output!r})", "{arch}"], 1)
    assert study.best.curve == ((1, 0.5), (2, 0.9), (3, 0.7))


@pytest.mark.parametrize(("closing", "highest"), [("final acc=0.7", 0.9), ("test acc=0.6", None)])
def test_the_best_value_is_among_those_of_the_label_that_gave_the_last(closing, highest):
    output = loop("11:59:0{n} AM acc={acc}") + "12:00:00 PM acc=0.7\n" + closing
    assert read(output).highest.get("acc") == highest


@pytest.mark.parametrize("given", [{}, {"rank": 8}])
def test_a_setting_on_the_closing_line_is_no_part_of_its_label(given):
    assert score("epoch 1: acc=0.5\ndone: rank=8 acc=0.81", given=given) == 0.81


def test_a_dicts_names_are_read_as_json_means_them():
    line = json.dumps({"précision": 0.9, "val": {"all": [0] * 50_000, "acc": 0.8}})
    assert read(line).metrics == {"précision": 0.9, "val.acc": 0.8}


def test_only_a_run_that_was_cut_short_has_a_torn_end():
    assert [score("acc=0.5\nacc=0.9", was_cut_short=cut) for cut in (False, True)] == [0.9, FAIL]


def test_extremes_and_reports_keep_to_the_form_and_label_that_win():
    reports = []
    output = "acc: 9\nacc=0.2\ntrain acc=1\nAcc=0.8 acc=0.8 loss=1\nacc: 0\nacc=nan\nacc=0.5\n"
    outcome = read(output, metric="acc", on_report=reports.append)
    assert outcome == Outcome({"acc": 0.5, "loss": 1}, lowest={"acc": 0.2}, highest={"acc": 0.8})
    assert [report.form for report in reports] == [Form.COLON] + [Form.EQUALS] * 4


def fuzz(seed):
    """The last score that a made-up run printed, and what is read."""
    rng, parts = random.Random(seed), []
    styles = ["acc={}", "epoch 3 Acc = {:>8} loss=2", '{{"acc": {}}}', "{{'acc': np.float64({})}}"]
    intruders = [WARNING, f"\r{BAR}", "2027-01-02 12:00:00 INFO saved\n", "UserWarning: slow\n"]
    noise = [*intruders, TRACEBACK, "saved acc=0.11.ckpt\n", "Namespace(acc=0)\n", "acc: 0.3\n"]
    for _ in range(rng.randint(1, 5)):
        value = round(rng.random(), 4)
        line = rng.choice(styles).format(value) + "\n"
        if rng.random() < 0.2:
            # Another writer cuts in anywhere after the name. A bar that cuts in between two
            # digits leaves a whole number on a line of its own, which no reader can tell.
            cut = rng.randrange(line.lower().index("acc") + 5, len(line))
            is_in_number = line[cut] in "0123456789."
            intruder = rng.choice([i for i in intruders if not (is_in_number and "\r" in i)])
            line = line[:cut] + intruder + line[cut:]
        parts += [line, *(rng.choice(noise) + "\n" for _ in range(rng.randint(0, 3)))]
    is_killed = rng.random() < 0.1
    if is_killed:
        value = round(rng.random(), 4)
        parts.append(f"acc={value}"[: rng.randint(4, 9)])
    return value, score("".join(parts), size=rng.randint(1, 200), was_cut_short=is_killed)


def test_no_mix_of_reports_warnings_bars_and_torn_writes_gives_a_wrong_value():
    results = {seed: fuzz(seed) for seed in range(2000)}
    assert {seed: r for seed, r in results.items() if r[1] not in (r[0], FAIL)} == {}
    assert sum(found == FAIL for _, found in results.values()) < 0.3 * len(results)


def test_endless_or_junk_output_takes_bounded_memory():
    scores, rng = MetricTracker(), np.random.default_rng(0)
    reader = OutputReader(scores)
    tracemalloc.start()
    for index in range(300):
        reader.feed(b"x" * 2**16)
        if index % 50 == 0:
            reader.feed(bytes(rng.choice(list(b"{}[]='\":,.e-1a\xff"), 200).tolist()))
    reader.feed(b"\n" + b'{"a":' * 5000 + b"}\n" + b'{"a": 1' + b"0" * 5000 + b"}\n")
    reader.feed(b"".join(b"m%d=1\n" % index for index in range(5000)) + b"accuracy=1\n")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    metrics = scores.outcome(Outcome()).metrics
    assert (metrics["accuracy"], len(metrics)) == (1, MAX_METRICS)
    assert peak < 10 * 2**20


@pytest.mark.parametrize("options", [{}, {"timeout": 60}], ids=["inline", "process"])
@pytest.mark.parametrize(("returned", "last"), [(None, 0.5), (0.25, 0.25), ({"Acc": 0.25}, 0.25)])
def test_a_function_may_log_and_what_it_returns_wins(tmp_path, options, returned, last):
    def train(trial):
        archsift.log({"val/loss": 2}, acc=np.float32(0.75), step=np.int64(1))
        archsift.log(acc=0.5)
        return returned

    outcome, reports = follow(train, tmp_path, **options)
    assert outcome == Outcome({"val/loss": 2, "acc": last}, highest={"acc": 0.75})
    assert reports == [
        Report({"val/loss": 2, "acc": 0.75}, 1, Form.CHANNEL),
        Report({"acc": 0.5}, None, Form.CHANNEL),
    ]


def test_a_commands_log_comes_at_once_beats_its_prints_and_is_saved(tmp_path):
    code = f"""
archsift.log(acc=0.9, choice=int(os.environ["ARCHSIFT_LOG"]))
assert "numpy" not in sys.modules
while not os.path.exists({str(tmp_path / "go")!r}): time.sleep(0.01)
archsift.log(acc=0.8)
print("acc=0.1 size=1,5")
"""
    outcome, _ = follow(code, tmp_path, lambda reports: (tmp_path / "go").touch(), timeout=60)
    unreadable = {"size": "acc=0.1 size=1,5"}
    assert outcome == Outcome({"acc": 0.8, "choice": 1}, None, None, unreadable, {}, {"acc": 0.9})
    assert follow("exit(1)", tmp_path)[0] == outcome


@pytest.mark.parametrize(
    ("script", "metrics"),
    [
        ("""printf '{"acc": 0.' >>$F; sleep 0.1; echo '9}' >>$F""", {"acc": 0.9}),
        ("""sleep 0.1; echo '{"acc": 0.7}' >$F""", {"acc": 0.7}),
        ("""printf '{"acc": 0.9' >>$F""", {}),
        ("""echo '{"acc": "high"}' >>$F""", {}),
    ],
)
def test_any_language_can_write_the_file(tmp_path, script, metrics):
    first = """F=$_ARCHSIFT_LOG; echo '{"acc": 0.5}' >>$F; """
    outcome, _ = follow(["sh", "-c", first + script], tmp_path)
    assert (outcome.metrics, "acc" in outcome.unreadable) == (metrics, not metrics)


@pytest.mark.parametrize(
    ("inherited", "own", "is_kept"),
    [
        ({}, {"RANK": "1"}, False),
        ({}, {"RANK": "0", "SLURM_PROCID": "1"}, True),
        ({"RANK": "0"}, {"LOCAL_RANK": "1"}, False),
        ({}, {"OMPI_COMM_WORLD_RANK": "2"}, False),
        ({"SLURM_PROCID": "3", "PMI_RANK": "3"}, {}, True),
        ({"SLURM_PROCID": "3", "SLURM_STEP_ID": "0"}, {"SLURM_STEP_ID": "1"}, False),
    ],
)
def test_only_the_trainings_first_rank_logs(tmp_path, monkeypatch, inherited, own, is_kept):
    for name, value in inherited.items():
        monkeypatch.setenv(name, value)
    outcome, _ = follow(f"os.environ.update({own}); archsift.log(acc=1)", tmp_path)
    assert outcome == Outcome({"acc": 1} if is_kept else {})


def test_two_inline_trainings_in_two_threads_keep_their_own_reports(tmp_path):
    barrier = threading.Barrier(2, timeout=60)

    def run(value):
        def train(trial):
            barrier.wait()
            archsift.log(acc=value)
            barrier.wait()

        return [report.metrics["acc"] for report in follow(train, tmp_path / str(value))[1]]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, [1, 2])) == [[1], [2]]


def test_a_listeners_error_stops_the_search_and_does_not_fail_the_trial(tmp_path):
    with pytest.raises(ZeroDivisionError):
        follow(lambda trial: archsift.log(acc=1), tmp_path, lambda reports: 1 / 0)


@pytest.mark.filterwarnings("error")
def test_a_tensor_with_a_gradient_is_logged(tmp_path):
    tensor = pytest.importorskip("torch").ones(1, requires_grad=True) / 2
    assert follow(lambda trial: archsift.log(acc=tensor), tmp_path)[0].metrics == {"acc": 0.5}


@pytest.mark.parametrize(
    "metrics", [0.9, {"acc": "0.9"}, {"acc": None}, {"acc": np.ones(2)}, {"step": 1.5}, {3: 1}]
)
def test_log_refuses_what_is_no_number(metrics):
    with pytest.raises(archsift.InputError, match=r"archsift\.log needs"):
        archsift.log(metrics)


def test_outside_a_search_log_does_nothing(tmp_path):
    command = [sys.executable, "-c", "import archsift; archsift.log(acc=1)"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    assert (ran.stdout, ran.stderr, list(tmp_path.iterdir())) == (b"", b"", [])


def test_a_told_result_is_a_number_or_a_line_of_pairs():
    assert read_words(["-9", "epoch 3: acc=0.9 act=relu", "loss: 2", '{"a": 1}']) == {
        "": -9,
        "acc": 0.9,
        "loss": 2,
        "a": 1,
    }


@pytest.mark.parametrize(
    "words",
    ["12 warnings generated.", "note: 12 warnings", "0,93", "", "a=1 b=1/2", "a=1|A=2", "1|2"],
)
def test_a_told_result_that_could_mislead_is_refused(words):
    with pytest.raises(archsift.InputError):
        read_words(words.split("|"))


def test_the_running_means_in_a_keras_bar_are_no_reports():
    bars = "1/3 ━━ 0s 3ms/step - loss: 0.1\r3/3 ━━ 0s 3ms/step - loss: 0.5\n"
    study = archsift.Study(archsift.BitSpace(2), "minimize", metric="loss", score="best")
    study.optimize([sys.executable, "-c", f"print({bars!r})", "{arch}"], 1)
    assert study.best.value == 0.5
