"""The training-free proxies of `with_model`.

    python benchmarks/proxies.py published TABLE      beside FreeREA's values on NAS-Bench-201
    python benchmarks/proxies.py searches KEEP        searches with real trainings
    python benchmarks/proxies.py size KEEP            the trainer's, beside `params` as its signal

For the searches, each architecture of a task is really trained, counted and scored once, and that
is kept in the folder KEEP. A search is charged those times for all that it asks for, and its own.
"""

import csv
import gzip
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy
import torch
from printing import print_table, shown
from proxy_models import TASKS, task

import archsift
from archsift.benchmarks.harness import Problem, Run, mean_and_error, run_once
from archsift.nets import build
from archsift.spaces.facts.proxies import PROXIES, ModelProxies
from archsift.spaces.facts.torch_counts import ModelCounter

NETWORKS = 200
TRAININGS, CHECKPOINTS = 15, [3, 8, 15]
# The searches' seconds are those to reach what one without proxies has after so many trainings.
REACHED = 8


class Zero(torch.nn.Module):
    def forward(self, x):
        return 0 * x


def with_dead_edges(arch):
    """The benchmark's own network. `build` alone drops the edges that `none` cuts off."""
    return build(arch.replace("none", "cut"), ops={"cut": lambda channels: Zero()})


def published(table):
    with gzip.open(table, "rt") as file:
        rows = list(csv.DictReader(file))
    space = archsift.load_space("nasbench201")
    valid = np.flatnonzero(space.is_valid(space.parse([row["arch"] for row in rows])))
    rows = [rows[i] for i in np.random.default_rng(0).choice(valid, NETWORKS, replace=False)]
    lines = []
    for builder in (with_dead_edges, build):
        proxies = ModelProxies(builder, torch.zeros(1, 3, 32, 32))
        start = time.process_time()
        ours = [proxies(row["arch"]) for row in rows]
        seconds = (time.process_time() - start) / NETWORKS
        for name in PROXIES:
            own, theirs = [row[name] for row in ours], [float(row[name]) for row in rows]
            accuracy = [float(row["valid"]) for row in rows]
            rhos = scipy.stats.spearmanr([own, theirs, accuracy], axis=1).statistic
            figures = rhos[0, 1], rhos[0, 2], rhos[1, 2], seconds
            lines.append([builder.__name__, name, *(f"{figure:.3f}" for figure in figures)])
    header = ["Ours with theirs", "Ours with accuracy", "Theirs with accuracy", "Seconds for both"]
    print_table(["Network", "Proxy", *header], lines)


def timed(function, *args):
    start = time.process_time()
    return function(*args), time.process_time() - start


@dataclass
class Measurements(Problem):
    """The accuracy, the facts and the proxies of each architecture, each with its seconds."""

    name: str

    methods = ("training", "facts", "proxies")

    def budgets(self, method):
        return [1]

    def run(self, run):
        space, archs, model, example, train = task(self.name)

        def training(config):
            torch.manual_seed(0)
            return train(model(config), config)

        measure = {
            "training": training,
            "facts": ModelCounter(model, example),
            "proxies": ModelProxies(model, example),
        }[run.method]
        configs = space.configs(space.parse(archs))
        measure(configs[0])  # imports and data are not timed
        return {arch: timed(measure, config) for arch, config in zip(archs, configs, strict=True)}

    def kept_name(self, run):
        return f"{self.name}-{run.method}"


def replay(name, measured, seed, signals):
    """One search. After each training: the log rank, all seconds so far, and the proxies' part.

    Each seed may choose among its own half of the architectures. In one set, the proxies'
    favourite would be the same for all seeds, and its luck would decide.
    """
    space, seconds = task(name).space, dict.fromkeys(measured, 0.0)
    archs = np.random.default_rng(seed).permutation(task(name).archs)[::2].tolist()
    allowed = dict(zip(map(str, space.configs(space.parse(archs))), archs, strict=True))
    scores = np.array([measured["training"][arch][0] for arch in archs])

    def look_up(kind):
        def answer(config):
            result, cost = measured[kind][allowed[str(config)]]
            seconds[kind] += cost
            return result

        return answer

    if not space.fact_names:  # the built-in trainer has `params` without building a model
        space = space.with_facts(look_up("facts"))
    if signals == "proxies":
        space = space.with_signals(look_up("proxies"))
    elif signals == "size":
        space = space.with_signals(space.facts, batch=True)
    start, curve = time.process_time(), []
    study = archsift.Study(space, seed=seed, limits=[lambda config: str(config) in allowed])
    for _ in range(TRAININGS):
        trial = study.ask()
        study.tell(trial, look_up("training")(trial.config))
        total = sum(seconds.values()) + time.process_time() - start
        curve.append([np.log10(1 + (scores > study.best.value).sum()), total, seconds["proxies"]])
    return curve


def seconds_to_reach(log_rank, curves):
    """When the mean of the curves first gets there. NaN if it never does."""
    log_ranks, seconds, _ = curves.mean(0).T
    return next(iter(seconds[log_ranks <= log_rank]), np.nan)


def measure_all(name, keep):
    problem = Measurements(name)
    return {kind: run_once(problem, Run(kind, 1, 0), Path(keep)) for kind in problem.methods}


def size(keep, seeds=40):
    measured = measure_all("trainer", keep)
    by_size, by_proxies = (
        np.array([replay("trainer", measured, seed, signals) for seed in range(int(seeds))])
        for signals in ("size", "proxies")
    )
    gain = shown(mean_and_error((by_size - by_proxies)[:, :, 0].mean(1)))
    print(f"The proxies' mean gain in log rank over the parameter count as a signal: {gain}")


def searches(keep, seeds=40, *names):
    lines = []
    for name in names or TASKS:
        measured = measure_all(name, keep)
        scores = [score for score, _ in measured["training"].values()]
        proxies = [[row[key] for row, _ in measured["proxies"].values()] for key in PROXIES]
        rhos = [f"{scipy.stats.spearmanr(values, scores).statistic:.2f}" for values in proxies]
        cold, warm = (
            np.array([replay(name, measured, seed, signals) for seed in range(int(seeds))])
            for signals in (None, "proxies")
        )
        log_ranks = [
            " / ".join(f"{curves[:, n - 1, 0].mean():.2f}" for curves in (cold, warm))
            for n in CHECKPOINTS
        ]
        gain = shown(mean_and_error((cold - warm)[:, :, 0].mean(1)))
        target, cold_seconds, _ = cold.mean(0)[REACHED - 1]
        seconds = f"{cold_seconds:.1f} / {seconds_to_reach(target, warm):.1f}"
        lines.append([name, *rhos, *log_ranks, gain, seconds, f"{warm[:, -1, 2].mean():.1f}"])
    after = [f"After {n}" for n in CHECKPOINTS]
    print_table(["Task", *PROXIES, *after, "Mean gain", "Seconds", "Proxies' seconds"], lines)


if __name__ == "__main__":
    {"published": published, "searches": searches, "size": size}[sys.argv[1]](*sys.argv[2:])
