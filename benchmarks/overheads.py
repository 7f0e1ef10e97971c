"""archsift's own time beside its peers', in one run.

python benchmarks/overheads.py TABLES [NAME...]
"""

import csv
import functools
import gzip
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import optuna
from records import record

import archsift
from archsift.benchmarks.official import open_table
from archsift.benchmarks.oracles.table import TableOracle, signal_column
from archsift.benchmarks.peers import optuna as optuna_peer
from archsift.tables import read_results


def seconds(function, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def process(*arguments):
    """Runs archsift, and returns its peak memory in MB."""
    # A process's peak starts at its parent's size, so a small one stands between.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, "
        "capture_output=True); print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)"
    )
    command = [sys.executable, "-S", "-c", measure, sys.executable, "-m", "archsift", *arguments]
    return int(subprocess.check_output(command))


def predict(tables, folder, labels=172):
    with gzip.open(tables / "nasbench101.csv.gz", "rt") as file:
        rows = [row[:2] for row, _ in zip(csv.reader(file), range(labels + 1), strict=False)]
    (folder / "labels.csv").write_text("\n".join(map(",".join, rows)))
    words = f"predict --space nasbench101 --labels {folder}/labels.csv --metric test --top 10"
    peaks = []
    ours = seconds(lambda: peaks.append(process(*words.split())), 3)
    print(f"predict from {labels} labels, whole process: {ours:.2f} s, {max(peaks)} MB")
    return ours


def predict_beside_lightgbm(tables, folder):
    import lightgbm

    table = read_results(tables / "nasbench101.csv.gz", archsift.load_space("nasbench101"))
    edges, ops = np.split(table.genes, [21], axis=1)
    x = np.hstack([edges, ops == 0, ops == 1, ops == 2]).astype(np.float32)
    y = table.numbers("test")

    def fit_and_predict():
        lightgbm.train({"verbose": -1}, lightgbm.Dataset(x[:172], y[:172]), 300).predict(x)

    ours, theirs = predict(tables, folder), seconds(fit_and_predict, 3)
    print(f"LightGBM's fit and predict alone: {theirs:.2f} s; ours / theirs = {ours / theirs:.2f}")


def predict_from_many(tables, folder):
    predict(tables, folder, 50_000)


def late_proposals(tables, folder):
    table = read_results(tables / "nasbench101.csv.gz", archsift.load_space("nasbench101"))
    study = archsift.Study(table.space)
    study.add_all(table.sheet.column("arch")[:2000], table.numbers("test")[:2000])
    times = [seconds(lambda: study.tell(study.ask(), 93.0)) for _ in range(10)]
    print(f"a proposal at 2,000 trials: median {np.median(times):.2f} s, most {max(times):.2f} s")


def proposals(tables, folder, trials=100):
    optuna_gp = functools.partial(optuna_peer.on_table, sampler="GPSampler", patience=1)
    for path in sorted(tables.glob("*.csv.gz")):
        name, spaces = path.name.removesuffix(".csv.gz"), Path(__file__).parent / "spaces"
        file = next((f for f in spaces.iterdir() if name.startswith(f.stem)), name.split("_")[0])
        table = read_results(path, archsift.load_space(file))
        signals = table.numbers(signal_column(table))[:, None]
        optuna_gp(TableOracle(table, signals, 12, 0), 0)  # pays for its imports
        ours, theirs = (
            seconds(functools.partial(search, TableOracle(table, signals, trials, 0), 0)) / trials
            for search in (guided, optuna_gp)
        )
        print(
            f"{name}: {ours * 1e3:.0f} ms, Optuna's GP {theirs * 1e3:.0f} ms: {ours / theirs:.2f}"
        )


def guided(oracle, seed):
    study = archsift.Study(oracle.space, seed=seed)
    study.optimize(lambda trial: oracle(oracle.space.parse([trial.arch])), oracle.budget)


def stored_ask_and_tell(tables, folder, trials=300):
    choices = {f"c{index}": list("abcde") for index in range(6)}
    study = archsift.Study(archsift.ChoiceSpace(choices), path=folder / "run", strategy="random")
    peer = optuna.create_study(
        storage=f"sqlite:///{folder}/optuna.db", sampler=optuna.samplers.RandomSampler()
    )
    fixed = {k: optuna.distributions.CategoricalDistribution(v) for k, v in choices.items()}
    ours = seconds(lambda: [study.tell(study.ask(), 1.0) for _ in range(trials)]) / trials
    theirs = seconds(lambda: [peer.tell(peer.ask(fixed), 1.0) for _ in range(trials)]) / trials
    print(f"ask and tell: {ours * 1e3:.1f} ms, Optuna {theirs * 1e3:.1f} ms: {ours / theirs:.2f}")


def replayed(trial, seconds_taken):
    """A made-up curve. The time of each report is noted."""
    quality = sum(ord(value) * index for index, value in enumerate(trial.config.values())) % 101
    for step in range(trial.step + 1, trial.until + 1):
        start = time.perf_counter()
        try:
            trial.report({"accuracy": quality * step / (step + 9), "loss": 1 / step}, step)
        finally:
            seconds_taken.append(time.perf_counter() - start)
    return {"accuracy": quality * step / (step + 9)}


def study_of_curves(folder, **settings):
    space = archsift.ChoiceSpace({f"c{index}": list("abcde") for index in range(6)})
    return archsift.Study(space, path=folder / "run", metric="accuracy", steps=50, **settings)


def status_of_many_reports(tables, folder, trials=2000):
    study = study_of_curves(folder)
    for arch in archsift.select(study.space, trials, method="random"):
        study.enqueue(arch)  # so that none is stopped
    reports = []
    study.optimize(lambda trial: replayed(trial, reports), trials)
    status = seconds(lambda: process("status", folder / "run"), repeats=5)
    print(f"status on {len(reports):,} reports of {trials:,} trials: {status:.2f} s")


def decisions(tables, folder, trials=1000):
    """The whole call of `trial.report` in a stored study, its write to the disk included."""
    study, early, late = study_of_curves(folder), [], []
    study.optimize(
        lambda trial: replayed(trial, late if trial.number >= trials else early),
        budget=10**6,
        callback=lambda trial: trial.number > trials + 100 and study.stop(),
    )
    median, worst = np.quantile(late, [0.5, 0.99]) * 1e3
    print(f"a report at {trials:,} trials: {median:.1f} ms, 99th percentile {worst:.1f} ms")


def busy_workers(tables, folder, workers=4, budget=60):
    command = ["sh", "-c", "sleep 2; echo accuracy=${#1}", "sh", "{arch}"]
    study = archsift.Study(archsift.load_space("nasbench101"), path=folder / "run")
    elapsed = seconds(lambda: study.optimize(command, budget, workers, metric="accuracy"))
    print(f"{workers} workers on 2-second trials are busy {2 * budget / workers / elapsed:.1%}")


def conversion(tables, folder):
    space = archsift.load_space("nasbench101")
    with (folder / "file").open("wb") as file:
        for cells in np.array_split(space.list_all(10**6), 100):
            for config in space.configs(cells):
                file.write(
                    3 * record(config["matrix"], config["ops"], 8_555_530, 1.5e3, 0.93, 0.92)
                )
    os.environ["ARCHSIFT_CACHE"] = str(folder)
    peaks = []
    elapsed = seconds(
        lambda: peaks.append(process("data", "nasbench101", "--from", folder / "file"))
    )
    opening = seconds(lambda: open_table("nasbench101", space).numbers("test"), 3)
    size = (folder / "file").stat().st_size / 1e6
    print(f"{size:.0f} MB convert in {elapsed:.0f} s and {peaks[0]} MB; opening: {opening:.1f} s")


def optuna_sampler(tables, folder, seeds=30):
    space = archsift.load_space("nasbench201")
    table = read_results(tables / "nasbench201_cifar10.csv.gz", space)
    scores = table.numbers("valid")

    def objective(trial):
        ops = [trial.suggest_categorical(f"edge{edge}", space.ops) for edge in range(6)]
        return scores[table.rows_of(np.array([[*map(space.ops.index, ops)]], space.dtype))[0]]

    for name, sampler in {
        "TPE": optuna.samplers.TPESampler,
        "Sampler()": archsift.optuna.Sampler,
        "Sampler(space)": functools.partial(archsift.optuna.Sampler, space),
    }.items():
        runs = []
        for seed in range(seeds):
            study = optuna.create_study(direction="maximize", sampler=sampler(seed=seed))
            study.optimize(objective, 100)
            values = [trial.value for trial in study.trials]
            repeats = 100 - len({str(trial.params) for trial in study.trials})
            runs.append((max(values[:50]), max(values), repeats))
        print(f"{name}: best at 50 and at 100, and repeats: {np.mean(runs, 0).round(3)}")


def proposals_under_rules(tables, folder):
    """48 layers of 6 choices, under rules that no random draw meets."""
    block = {
        "heads": [2, 3, 4, 5, 6, 8],
        "ffn": [128, 256, 512, 1024],
        "kernel": [1, 3, 5],
        "dropout": [0.0, 0.1, 0.2],
        "act": ["relu", "gelu"],
        "norm": ["pre", "post"],
    }
    space = archsift.ChoiceSpace({"d": [192, 256, 320, 384], "layers": archsift.Repeat(block, 48)})
    rules = ["d % layers.heads == 0", "never_shrinks(layers.ffn)", "sum(layers.ffn) <= 16k"]
    study, times = archsift.Study(space, limits=rules), []
    for _ in range(50):
        times.append(seconds(study.ask))
        trial = study.trials[-1]
        layers = trial.config["layers"]
        study.tell(trial, sum(layer["ffn"] ** 0.5 * layer["kernel"] for layer in layers))
    print(
        f"48 layers under three rules: first proposal {times[0]:.2f} s, "
        f"median from the tenth {np.median(times[9:]):.3f} s, slowest {max(times):.2f} s"
    )


def through_srun(tables, folder):
    """One trial at a time, of a training that does nothing, on whatever Slurm is set up here."""
    if not shutil.which("srun"):
        print("through srun: skipped, since Slurm is not installed")
        return
    space = archsift.ChoiceSpace({"n": archsift.Range(1, 1000)})
    bare = functools.partial(subprocess.run, ["srun", "true"], check=True, capture_output=True)
    print(f"srun alone: median {seconds(bare, 30):.3f} s")
    trainings = {"command": ["echo", "score={n}"], "function": lambda trial: 1}
    for name, train in trainings.items():
        for place, slurm in {"here": None, "through srun": ""}.items():
            study = archsift.Study(space, path=folder / name / place, strategy="random")
            study.optimize(train, 31, metric="score", timeout=60, slurm=slurm)
            times = np.diff([trial.finished for trial in study.trials])
            print(f"a {name} {place}: median {np.median(times):.3f} s, mean {times.mean():.3f} s")


BENCHMARKS = [
    conversion,
    optuna_sampler,
    predict_beside_lightgbm,
    predict_from_many,
    late_proposals,
    proposals,
    proposals_under_rules,
    stored_ask_and_tell,
    status_of_many_reports,
    decisions,
    busy_workers,
    through_srun,
]

if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    for benchmark in BENCHMARKS:
        if benchmark.__name__ in sys.argv[2:] or not sys.argv[2:]:
            with tempfile.TemporaryDirectory() as scratch:
                benchmark(Path(sys.argv[1]), Path(scratch))
