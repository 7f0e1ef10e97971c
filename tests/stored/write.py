"""Writes sample studies as SQL, and beside each what the archsift that wrote it reads there.

Run it once for each new format: `python write.py`. Never edit or write again what it has written.
"""

import contextlib
import json
import math
import sqlite3
import tempfile
from pathlib import Path

import archsift
from archsift.study.storage.sqlite import FORMAT_VERSION

PARTS = {
    "body": archsift.ChoiceSpace({"depth": [1, 2, 3, 4, 5, 6], "width": [8, 16, 32, 64]}),
    "recipe": archsift.ChoiceSpace({"lr": archsift.Range(1e-4, 0.1, log=True), "act": ["a", "b"]}),
}
SCRIPT = """case $ARCHSIFT_NUMBER in
3) exit 3;; 4) echo accuracy=nan latency=1;; 5) sleep 60;; 6) echo acc=0.99 latency=2;;
7) echo accuracy=0.98;; *) echo accuracy=0.$((ARCHSIFT_SEED % 90)) latency=$((ARCHSIFT_SEED % 7));;
esac"""
FIELDS = "number arch config seed state value metrics reason predicted origin started finished"


def size(config):
    return {"size": config["body"]["depth"] * config["body"]["width"]}


def is_narrow(config):
    return config["body"]["width"] < 64


def open_cell(folder):
    return archsift.Study.load(folder)


def open_parts(folder, facts=size):
    space = archsift.ProductSpace(PARTS).with_facts(facts)
    return archsift.Study(space, path=folder, limits=["size<=100", "depth<=5", is_narrow])


SETTINGS = """space direction metric seed strategy budget source other_objectives limits
    has_predicates facts"""


def reading(study):
    names = [*FIELDS.split(), "ruled_out"]
    return {
        "trials": [{name: getattr(trial, name) for name in names} for trial in study.trials],
        "leaders": [[trial.number, trial.value, trial.runs] for trial in study.leaders],
        "front": [trial.number for trial in study.front],
        "best": study.best.number,
        "spent": study.spent,
        "interrupted": [trial.number for trial in study.interrupted],
        "unmeasured": sorted(map(list, study.unmeasured.items())),
        "settings": {name: getattr(study.settings, name) for name in SETTINGS.split()},
    }


def next_trials(study):
    return [[trial.number, trial.arch, trial.seed] for trial in (study.ask() for _ in range(4))]


def interrupt(study):
    def train(trial):
        raise KeyboardInterrupt

    train.source = study.settings.source
    with contextlib.suppress(KeyboardInterrupt):
        study.optimize(train, study.spent + 1, same_task=True)


def write_cell(folder):
    """A command on a cell space, under a built-in fact's limit and a measured one."""
    space, limits = archsift.load_space("nasbench201"), ["params<=1e6", "latency<=5"]
    study = archsift.Study(space, path=folder, seed=3, metric="accuracy", limits=limits)
    ops = ["nor_conv_3x3", "skip_connect", "nor_conv_1x1", "avg_pool_3x3"]
    cells = [f"|{op}~0|+|{op}~0|{op}~1|+|{op}~0|{op}~1|{op}~2|" for op in ops]
    study.add_all(cells[:2], [{"accuracy": 0.97, "latency": 1}, {"Accuracy": 0.5}])
    study.optimize(["sh", "-c", SCRIPT], 20, confirm=4, timeout=3)
    study.amend({2: {"latency": 0.5}})
    interrupt(study)
    study.enqueue(cells[2])
    study.enqueue(cells[1], repeat=True)


def write_parts(folder):
    """A function on a space of parts, with a fact, and a predicate that came after some trials."""

    def train(trial):
        if trial.number == 5:
            raise RuntimeError("CUDA out of memory")
        body = trial.config["body"]
        loss = math.inf if trial.number == 7 else 1 / body["width"] + trial.seed % 100 / 1000
        return None if trial.number == 9 else {"loss": loss, "seconds": body["depth"]}

    study = archsift.Study(archsift.ProductSpace(PARTS).with_facts(size), "minimize", 5, folder)
    study.tell(study.ask(), 0.4)
    study.tell(study.ask(), failed="Note: the node was drained")
    study.optimize(train, 12, metric="loss")
    study = open_parts(folder)
    study.optimize(train, 20, confirm=2, same_task=True)
    study.add(study.best.arch, 0.3)
    study.ask()
    if FORMAT_VERSION >= 2:
        study.retry()
        study.forget(study.best.number)
        study.amend({5: {"loss": 0.2}})
    interrupt(study)
    study.enqueue(study.best.arch, repeat=True)


def write_changed(folder):
    """A space that lost a value and gained a choice, with a corrected direction."""
    before = archsift.ChoiceSpace({"depth": [1, 2, 3, 4], "width": [8, 16]})
    study = archsift.Study(before, "minimize", path=folder, metric="accuracy")
    study.optimize(["sh", "-c", "echo accuracy=0.1; echo accuracy=0.{depth}{width}"], 6)
    dropout = archsift.Options([0.0, 0.1], default=0.0)
    after = archsift.ChoiceSpace({"depth": [1, 2, 3], "width": [8, 16], "dropout": dropout})
    study = archsift.Study(after, "maximize", path=folder)
    study.tell(study.ask(), 0.2)


def write_steps(folder):
    """Early stopping, in which some trainings end before the last step."""

    def train(trial):
        for step in range(1, 4 if trial.number % 5 == 4 else 7):
            trial.report(trial.config["depth"] + step / 10, step)

    study = archsift.Study(PARTS["body"], path=folder, steps=6)
    study.optimize(train, 8)


SAMPLES = {
    "cell": (write_cell, open_cell),
    "parts": (write_parts, open_parts),
    "changed": (write_changed, open_cell),
    "steps": (write_steps, open_cell),
}

if __name__ == "__main__":
    for name in SAMPLES:
        write, reopen = SAMPLES[name]
        with tempfile.TemporaryDirectory() as folder:
            write(folder)
            with contextlib.closing(sqlite3.connect(Path(folder, "study.sqlite"))) as database:
                lines = [f"PRAGMA user_version = {FORMAT_VERSION};", *database.iterdump(), ""]
            expected = reading(archsift.Study.load(folder)) | {"next": next_trials(reopen(folder))}
        file = Path(__file__).with_name(f"format{FORMAT_VERSION}_{name}.sql")
        file.write_text("\n".join(lines))
        file.with_suffix(".json").write_text(json.dumps(expected) + "\n")
