"""Studies on disk: those of every format, their migration, and recovery from damage."""

import contextlib
import hashlib
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from filelock import FileLock
from stored.write import SAMPLES, next_trials, open_parts, reading, size

import archsift
from archsift.errors import StoreError
from archsift.nets import Trainer, load_data

STORED = Path(__file__).parents[1] / "stored"
PAGE = 4096
SPACE = archsift.ChoiceSpace({"depth": list(range(1, 9)), "width": list(range(1, 9))})
COUNTED = ["sh", "-c", "echo {number} >> starts; echo accuracy=0.{depth}{width} depth={depth}"]


def sql(folder, statement, *values):
    with contextlib.closing(sqlite3.connect(folder / "study.sqlite")) as database, database:
        return database.execute(statement, values).fetchall()


def restore(name, folder):
    folder.mkdir(exist_ok=True)
    with contextlib.closing(sqlite3.connect(folder / "study.sqlite")) as database:
        database.executescript((STORED / f"{name}.sql").read_text())
    return folder


def expected(name):
    known = json.loads((STORED / f"{name}.json").read_text())
    if name == "format1_parts":  # a score told before the metric was named now has that name
        known["trials"][0]["metrics"]["loss"] = known["trials"][0]["value"]
    return known, known.pop("next")


def version(folder):
    return sql(folder, "PRAGMA user_version")[0][0]


def load(folder):
    return archsift.Study.load(folder)


@pytest.mark.parametrize("name", sorted(file.stem for file in STORED.glob("*_*.sql")))
def test_a_stored_study_reads_and_goes_on_as_where_it_was_written(name, tmp_path):
    known, following = expected(name)
    assert reading(load(restore(name, tmp_path))) == known
    study = SAMPLES[name.partition("_")[2]][1](tmp_path)
    assert reading(study) == known
    numbers, archs, seeds = zip(*next_trials(study), strict=True)
    assert (numbers, seeds) == tuple(zip(*following, strict=True))[::2]
    # The queued ones come first. What is proposed after them may improve from release to release.
    queued = {"cell": 2, "parts": 1}.get(name.partition("_")[2], 0)
    assert list(archs[:queued]) == [arch for _, arch, _ in following[:queued]]
    trained = {trial["arch"] for trial in known["trials"] if trial["state"] == "complete"}
    assert not trained & set(archs[queued:])
    assert not any(trial.ruled_out for trial in study.trials[-len(archs) :])


def test_a_trainers_study_of_format_1_has_its_count_under_the_one_name(tmp_path):
    stored = load(restore("trainer1", tmp_path)).trials
    assert [trial.metrics["params"] for trial in stored] == [84218, 78618]
    assert not any("parameters" in trial.metrics for trial in stored)
    data, cells = load_data("glyphs", examples=200), archsift.load_space("nasbench201")
    trainer = Trainer(data, cells, epochs=1, device="cpu")
    study = archsift.Study(trainer.space, path=tmp_path, limits=["params<=100k"])
    study.optimize(trainer, budget=3)
    assert [trial.state for trial in study.trials] == ["complete"] * 3
    assert all(trial.metrics["params"] <= 100_000 for trial in study.trials)


def test_the_first_study_of_format_1_opens_whole_and_goes_on(tmp_path):
    study = load(restore("format1", tmp_path))
    assert [(t.state, t.origin, t.value) for t in study.trials] == [
        ("complete", "added", 0.5),
        ("complete", "enqueued", 0.25),
        ("failed", "proposed", None),
        ("running", "proposed", None),
    ]
    assert study.best.config == {"depth": 4, "lr": 0.001}
    assert study.best.metrics == {"loss": 0.25, "seconds": 12.0}
    assert study.trials[2].reason == "out of memory"
    assert study.ask().arch == "depth=8|lr=0.01"
    assert study.ask().number == 5


@pytest.mark.parametrize(
    ("name", "causes"),
    [
        ("cell", {3: "exit", 4: "not_finite", 5: "timeout", 6: "unreported", 7: "unreported"}),
        ("parts", {1: "told", 5: "exception", 7: "not_finite", 9: "unreported"}),
    ],
)
def test_old_reasons_become_causes(name, causes, tmp_path):
    study = load(restore(f"format1_{name}", tmp_path))
    assert {trial.number: trial.cause for trial in study.trials if trial.cause} == causes


def test_a_corrected_goal_recovers_old_trials_that_lacked_a_metric(tmp_path):
    restore("format1_cell", tmp_path)
    assert archsift.Study.load(tmp_path, limits=["params<=1e6"]).trials[7].value == 0.98
    assert archsift.Study.load(tmp_path, metric="acc").best.number == 6


def test_a_corrected_fact_changes_the_ranking_of_an_old_study(tmp_path):
    assert load(restore("format1_parts", tmp_path)).trials[14].metrics["size"] == 32
    study = open_parts(tmp_path, lambda config: {"size": 4 * size(config)["size"]})
    assert study.trials[14].metrics["size"] == 128
    assert study.best.number == load(tmp_path).best.number == 2


def test_the_trainers_own_count_outlasts_corrected_facts(tmp_path):
    restore("format1_parts", tmp_path)
    sql(tmp_path, "UPDATE trials SET metrics = replace(metrics, 'size', 'params')")
    sql(tmp_path, "UPDATE settings SET value = replace(value, 'size', 'params')")
    sql(tmp_path, "UPDATE settings SET value = ? WHERE name = 'source'", '"the trainer on data"')
    space = load(tmp_path).space.with_facts(lambda config: {"params": 1})
    trials = archsift.Study(space, path=tmp_path).trials
    assert [trials[number].metrics["params"] for number in (14, 20)] == [32, 1]


def save_old_outcome(trial, outcome, token=None):
    folder = trial["dir"]
    folder.mkdir(parents=True, exist_ok=True)
    token = token or hashlib.sha256(f"{folder} {trial['started']}".encode()).hexdigest()[:32]
    (folder / "config.json").write_text(json.dumps(trial["config"]))
    (folder / "process.json").write_text(json.dumps({"arguments": ["train"], "gpu": None}))
    (folder / "outcome.json").write_text(json.dumps({"arguments": ["train"], token: outcome}))
    for file in folder.iterdir():
        os.utime(file, (trial["started"] + 1,) * 2)
    return folder / "outcome.json"


@pytest.mark.parametrize("case", ["in place", "moved", "of another study", "torn"])
def test_an_outcome_that_an_old_supervisor_saved_is_taken_up(case, tmp_path):
    restore("format1_cell", tmp_path)
    trial = expected("format1_cell")[0]["trials"][22] | {"dir": tmp_path.resolve() / "trials/22"}
    result = {"accuracy": 0.91, "latency": 1, "seed": trial["seed"]}
    file = save_old_outcome(trial, {"result": result}, None if case == "in place" else "other")
    if case == "torn":
        file.write_text(file.read_text()[:-9])
    if case in ("in place", "of another study"):
        os.utime(file, (trial["started"] - 60,) * 2)
    found = load(tmp_path).trials[22]
    assert found.value == (0.91 if case in ("in place", "moved") else None)
    assert found.state in ("complete", "running")
    assert "seed" not in found.metrics


def large_old_study(folder, trials):
    restore("format1", folder)
    more = "WITH n(i) AS (SELECT 4 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < ?) "
    columns = "number, arch, seed, origin, state, value, metrics, started, finished, revision"
    row = "i, 'depth=2|lr=0.01', i, 'proposed', 'complete', i, json_object('loss', i), i, i, i + 9"
    sql(folder, f"{more} INSERT INTO trials ({columns}) SELECT {row} FROM n", trials)
    return folder


# For each folder and count: migrate in a child that is killed after that many of SQLite's steps.
KILLER = """
import itertools, os, signal, sqlite3, sys, pathlib, filelock
from archsift.nets import Trainer, load_data
from archsift.study.storage.sqlite import Store
connect, steps = sqlite3.connect, itertools.count(1)
def step():
    if next(steps) == int(last):
        os.kill(os.getpid(), signal.SIGKILL)
def connect_and_count(*arguments, **options):
    database = connect(*arguments, **options)
    database.execute("PRAGMA cache_size = 5")  # so that half-done work reaches the file
    database.set_progress_handler(step, 50)
    return database
sqlite3.connect = connect_and_count
for folder, last in zip(sys.argv[1::2], sys.argv[2::2]):
    if not os.fork():
        Store(pathlib.Path(folder))
        print(next(steps), flush=True)
        os._exit(0)
    if status := os.wait()[1]:
        print(status, flush=True)
"""


def test_a_migration_that_is_killed_at_any_point_loses_nothing(tmp_path, request):
    def migrate(*arguments):
        command = [sys.executable, "-c", KILLER, *map(str, arguments)]
        return list(map(int, subprocess.check_output(command).split()))

    kills, old = 3 * request.config.getoption("kills"), large_old_study(tmp_path / "old", 1000)
    whole = shutil.copytree(old, tmp_path / "whole")
    (steps,) = migrate(whole, 0)
    points = {tmp_path / str(n): 1 + (steps - 2) * n // (kills - 1) for n in range(kills)}
    for folder in points:
        shutil.copytree(old, folder)
    assert (
        migrate(*(word for point in points.items() for word in point)) == [signal.SIGKILL] * kills
    )
    original, known = (old / "study.sqlite").read_bytes(), reading(load(whole))
    assert len(known["trials"]) == 1000
    states = set()
    for folder in points:
        is_changed = (folder / "study.sqlite").read_bytes() != original
        states.add((is_changed, version(shutil.copytree(folder, folder.with_suffix(".copy")))))
        study = load(folder)
        assert reading(study) == known
        assert study.ask().arch == "depth=8|lr=0.01"
    assert states == {(False, 1), (True, 1), (True, 3)}


OPENER = """
import sys, archsift
from archsift import Study
space = archsift.ChoiceSpace({"depth": [2, 4, 8], "lr": archsift.Range(1e-4, 0.1, log=True)})
print(flush=True)
for line in sys.stdin:
    Study(space, path=line.strip()).add("depth=2|lr=0.01", 1)
    print(flush=True)
"""


def test_several_processes_create_or_migrate_a_study_at_once(tmp_path):
    folders = {tmp_path / f"new{n}": 0 for n in range(5)}
    folders |= {large_old_study(tmp_path / f"old{n}", 200): 200 for n in range(5)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:
        command = [sys.executable, "-c", OPENER]
        openers = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(4)]
        assert all(opener.stdout.readline() for opener in openers)
        for folder, before in folders.items():
            for opener in openers:
                print(folder, file=opener.stdin, flush=True)
            assert all(opener.stdout.readline() for opener in openers)
            assert len(load(folder).trials) == before + 4
            lines = (folder / "events.jsonl").read_text().splitlines()
            stored = sql(folder, "SELECT place, event FROM events ORDER BY place")
            assert lines == [f"[{place}, {event}]" for place, event in stored]


@pytest.mark.parametrize("lock", ["locks/search", "trials/22/.lock"])
def test_a_study_that_an_earlier_release_still_runs_is_only_read(lock, tmp_path):
    before = (restore("format1_cell", tmp_path) / "study.sqlite").read_bytes()
    with FileLock(tmp_path / lock):
        study = load(tmp_path)
        assert reading(study) == expected("format1_cell")[0]
        with pytest.raises(StoreError, match="earlier archsift still runs"):
            study.forget(2)
    assert (tmp_path / "study.sqlite").read_bytes() == before
    load(tmp_path).forget(2)


def test_an_earlier_release_cannot_write_to_a_study_that_was_migrated_under_it(tmp_path):
    with contextlib.closing(sqlite3.connect(restore("format1", tmp_path) / "study.sqlite")) as old:
        old.execute("SELECT * FROM trials").fetchall()
        load(tmp_path)
        for table in ("settings", "trials", "queue"):
            with pytest.raises(sqlite3.OperationalError, match="no such table"):
                old.execute(f"DELETE FROM {table}")


@contextlib.contextmanager
def without_leave_to_write(folder):
    is_root, nobody = os.getuid() == 0, 65534
    for file in (folder, *folder.rglob("*")):
        file.chmod(0o555)
    if is_root:  # whom permissions do not bind
        os.setresuid(nobody, nobody, 0)
    try:
        yield
    finally:
        if is_root:
            os.setresuid(0, 0, 0)


@pytest.mark.parametrize("name", ["format1_cell", "format2_cell"])
def test_a_read_only_study_is_read(name, tmp_path):
    known = reading(load(restore(name, tmp_path)))
    with tempfile.TemporaryDirectory() as place:  # which, unlike tmp_path, others may reach
        folder = restore(name, Path(place))
        with without_leave_to_write(folder):
            study = load(folder)
            assert reading(study) == known
            with pytest.raises(StoreError, match="can be read, but not changed"):
                study.forget(2)


def test_a_newer_format_or_another_file_is_refused_untouched(tmp_path):
    sql(tmp_path, "PRAGMA user_version = 99")
    with pytest.raises(StoreError, match=r"format 99.*Upgrade"):
        load(tmp_path)
    (tmp_path / "study.sqlite").write_text("notes " * 100)
    with pytest.raises(StoreError, match="is an archsift study"):
        load(tmp_path)
    assert (tmp_path / "study.sqlite").read_text() == "notes " * 100


def test_an_error_in_the_users_code_passes_unchanged_and_leaves_no_trace(tmp_path):
    def results():
        yield 1
        raise FileNotFoundError("results.csv")

    study = archsift.Study(SPACE, path=tmp_path)
    before = (tmp_path / "events.jsonl").read_bytes()
    with pytest.raises(FileNotFoundError):
        study.add_all(["depth=1|width=1"] * 2, results())
    assert (tmp_path / "events.jsonl").read_bytes() == before
    assert study.add("depth=1|width=1", 1).number == 0


def damages(content):
    for cut in (1, 1000, PAGE, PAGE + 1000, len(content) // 2, len(content) - 50, len(content)):
        yield content[:-cut]
    for start in range(0, len(content), PAGE):
        yield content[:start] + bytes(PAGE) + content[start + PAGE :]
        yield content[: start + PAGE - 512] + bytes(512) + content[start + PAGE :]


def rebuild(folder, content=None):
    """Damage a study, by default as a copy that was cut short. Gives what opening it says."""
    file = folder / "study.sqlite"
    content = file.read_bytes()[:-1000] if content is None else content
    file.write_bytes(content)
    with pytest.raises(StoreError, match="is damaged") as error:
        load(folder)
    assert content in [kept.read_bytes() for kept in folder.glob("study.sqlite*")]
    return str(error.value)


def test_any_damage_is_noticed_and_the_copy_gives_everything_back(tmp_path):
    whole = restore("format2_parts", tmp_path / "whole")
    load(whole).forget(3)
    known = reading(load(whole))
    for number, content in enumerate(damages((whole / "study.sqlite").read_bytes())):
        folder = shutil.copytree(whole, tmp_path / str(number))
        assert f"{len(known['trials'])} trials came back" in rebuild(folder, content)
        assert reading(load(folder)) == known


def test_changed_digits_are_noticed_and_the_two_copies_mend_each_other(tmp_path):
    study = archsift.Study(SPACE, path=tmp_path)
    study.add_all(["depth=1|width=1", "depth=2|width=1"], [0.1234512345, 0.6789067890123])
    copy, database = tmp_path / "events.jsonl", (tmp_path / "study.sqlite").read_bytes()
    copy.write_bytes(copy.read_bytes().replace(b"0.67890678", b"0.07890678"))
    assert "2 trials came back" in rebuild(tmp_path, database.replace(b"0.1234512", b"0.9234512"))
    assert [trial.value for trial in load(tmp_path).trials] == [0.1234512345, 0.6789067890123]


def test_damage_to_format_1_is_noticed_and_what_comes_back_is_right(tmp_path):
    whole, known = restore("format1_cell", tmp_path / "whole"), expected("format1_cell")[0]
    counts = []
    for number, content in enumerate(damages((whole / "study.sqlite").read_bytes())):
        folder = shutil.copytree(whole, tmp_path / str(number))
        if "was rebuilt" in (message := rebuild(folder, content)):
            back = [trial for trial in load(folder).trials if trial.state != "forgotten"]
            assert f" {len(back)} trials came back" in message
            for trial in back:
                assert known["trials"][trial.number].items() <= vars(trial).items()
            counts.append(len(back))
    assert max(counts) == 23
    assert any(0 < count < 23 for count in counts)


def test_trial_folders_of_format_1_give_back_what_its_database_lost(tmp_path):
    restore("format1_cell", tmp_path)
    known = expected("format1_cell")[0]["trials"]
    for trial in known[8:22]:
        folder = tmp_path / f"trials/{trial['number']}"
        save_old_outcome(trial | {"dir": folder}, {"result": trial["metrics"]})
    message = rebuild(tmp_path, (tmp_path / "study.sqlite").read_bytes()[: 4 * PAGE])
    assert "14 trials came back, 14 of them with their outcome. 8 were lost" in message
    found = [(t.arch, t.seed, t.value) for t in load(tmp_path).trials[8:]]
    assert found == [(t["arch"], t["seed"], t["value"]) for t in known[8:22]]


@pytest.mark.parametrize("lines_of_copy", [None, 10, 9, 8, 7, 0])
def test_a_search_that_resumes_after_damage_trains_nothing_twice(lines_of_copy, cli, tmp_path):
    folder = tmp_path / "run"
    archsift.Study(SPACE, path=folder, metric="accuracy").optimize(COUNTED, 6)
    before = [(t.arch, t.seed, t.value, t.metrics) for t in load(folder).trials]
    lines = (folder / "events.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "events.jsonl").write_bytes(b"".join(lines[:lines_of_copy]))
    os.truncate(folder / "study.sqlite", 0)
    if lines_of_copy == 0:
        assert "run its search again" in cli("status run").err
        with pytest.raises(StoreError, match="6 trials came back"):
            archsift.Study(SPACE, path=folder, metric="accuracy")
    else:
        first = cli("status run")
        assert (first.code, "is damaged" in first.err) == (1, True)
    assert cli("status run").code == 0
    load(folder).optimize(COUNTED, 7)
    assert [(t.arch, t.seed, t.value, t.metrics) for t in load(folder).trials[:6]] == before
    assert (tmp_path / "starts").read_text().split() == list("0123456")


@pytest.mark.parametrize("change", [lambda c: b"", lambda c: c[:-9], lambda c: c + b'[9, {"ki'])
def test_the_next_write_mends_a_copy_that_is_out_of_step(change, tmp_path):
    study, copy = archsift.Study(SPACE, path=tmp_path), tmp_path / "events.jsonl"
    study.add("depth=1|width=1", 1)
    copy.write_bytes(change(copy.read_bytes()))
    study.add("depth=2|width=1", 2)
    for value in (3, 4):  # and a rebuilt study can be rebuilt again
        rebuild(tmp_path, b"")
        load(tmp_path).add("depth=2|width=1", value)
    assert [trial.value for trial in load(tmp_path).trials] == [1, 2, 3, 4]


def test_a_study_is_rebuilt_once_and_its_old_file_takes_no_more_results(tmp_path):
    def attempt(_):
        with contextlib.suppress(StoreError):
            load(tmp_path)

    study = archsift.Study(SPACE, path=tmp_path)
    study.add("depth=1|width=1", 1)
    os.truncate(tmp_path / "study.sqlite", PAGE + 9)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(attempt, range(4)))
    assert len(list(tmp_path.glob("study.sqlite.2*"))) == 1
    with pytest.raises(StoreError, match="Open the study again"):
        study.add("depth=2|width=1", 2)
    assert load(tmp_path).best.value == 1


def test_a_new_study_is_not_rebuilt_from_a_deleted_one(cli, tmp_path):
    archsift.Study(SPACE, path=tmp_path, metric="accuracy").optimize(COUNTED, 2)
    (tmp_path / "study.sqlite").unlink()
    archsift.Study(SPACE, path=tmp_path).add("depth=1|width=1", 5)
    rebuild(tmp_path)
    assert [trial.value for trial in load(tmp_path).trials] == [5]
