"""Search on test functions, beside the peers: how near the optimum each method comes."""

import functools
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from archsift.benchmarks.functions import BUDGETS, PROBLEMS, Problem
from archsift.benchmarks.runs import kept, quiet_on_one_thread
from archsift.benchmarks.summaries import Progress, Row, over_seeds
from archsift.errors import check_option, import_extra
from archsift.spaces import ChoiceSpace, Config, Options, Range
from archsift.study import Study

OURS = "guided"
_SAMPLERS = {"optuna-gp": "GPSampler", "optuna-tpe": "TPESampler", "random": "RandomSampler"}
_CHECKPOINTS = (25, 50, 100)
# Nearer than this, a difference means nothing to anyone who trains networks.
_FLOOR = 1e-4

Observe = Callable[[Config], float]


def function_experiment(
    names: Sequence[str],
    seeds: Mapping[str, int],
    *,
    budget: int | None,
    keep: Path | None,
    jobs: int,
    progress: Progress,
) -> list[Row]:
    """One row for each problem and method, and then one for each kind of problem and method.

    `at_N` is the mean log10 distance from the optimum to the true value of the config that the
    method returns after N trials.

    Args:
        names: Problems, or kinds of problem.
        seeds: The methods, each with its number of seeds.
        budget: The trials of our search, in place of the problem's own budget.
        keep: A folder to keep the peers' runs in, and to read them from when needed again.
        jobs: How many processes run at once.
        progress: Called with the runs that are done, and their total.
    """
    for name in names:
        check_option("problem", name, [*BUDGETS, *PROBLEMS])
    for method in seeds:
        check_option("method", method, [OURS, *_SAMPLERS])
    chosen = [name for name, problem in PROBLEMS.items() if {name, problem.kind} & set(names)]
    runs = [
        (name, method, seed)
        for seed in range(max(seeds.values()))
        for name in chosen
        for method in seeds
        if seed < seeds[method]
    ]
    results = joblib.Parallel(jobs, return_as="generator")(
        joblib.delayed(_kept_run)(*run, budget, keep) for run in runs
    )
    rows: list[Row] = []
    of_kinds: dict[tuple[str, str, int], list[Row]] = {}
    for (name, method, seed), result in zip(runs, results, strict=True):
        rows.append({"problem": name, "method": method} | result)
        of_kinds.setdefault((PROBLEMS[name].kind, method, seed), []).append(result)
        progress(len(rows), len(runs))
    for (kind, method, _), own in of_kinds.items():
        means = {column: np.mean([result[column] for result in own]) for column in own[0]}
        rows.append({"problem": f"mean of {kind}", "method": method} | means)
    return over_seeds(rows, by=["problem", "method"])


def _kept_run(name: str, method: str, seed: int, budget: int | None, keep: Path | None) -> Row:
    problem = PROBLEMS[name]
    if method == OURS:
        return _run(problem, method, seed, budget or BUDGETS[problem.kind])
    file = keep / f"function-{name}-{method}-{seed}.json" if keep else None
    return kept(file, lambda: _run(problem, method, seed, BUDGETS[problem.kind]))


def _run(problem: Problem, method: str, seed: int, budget: int) -> Row:
    rng, noise = np.random.default_rng([seed, 7]), problem.noise
    observed: list[float] = []
    times: list[float] = []

    def observe(config: Config) -> float:
        observed.append(float(problem.loss(config) + rng.normal(0, noise)))
        times.append(time.perf_counter())
        return observed[-1]

    search = _our_search if method == OURS else functools.partial(_optuna, _SAMPLERS[method])
    result: Row = {}
    with quiet_on_one_thread():
        for trials, best in enumerate(search(problem, observe, seed, budget), 1):
            if trials in (*_CHECKPOINTS, budget):
                distance = math.nan if best is None else problem.loss(best) - problem.optimum
                result[f"at_{trials}"] = float(np.log10(np.maximum(distance, _FLOOR)))
    # Timed from the first trial on, so that importing a method does not count.
    milliseconds = 1000 * (times[-1] - times[0]) / max(budget - 1, 1)
    return result | {"failed": int(np.isnan(observed).sum()), "proposal_ms": milliseconds}


def _our_search(
    problem: Problem, observe: Observe, seed: int, budget: int
) -> Iterator[Config | None]:
    """Yields, after each trial, the config that the search would return."""
    study = Study(ChoiceSpace(problem.choices), "minimize", seed)
    for _ in range(budget):
        trial = study.ask(budget)
        study.tell(trial, observe(trial.config))
        best = study.best
        yield best.config if best else None


def _optuna(
    sampler: str, problem: Problem, observe: Observe, seed: int, budget: int
) -> Iterator[Config | None]:
    """Like `_our_search`. A NaN fails the trial, as it does in Optuna's own loop."""
    optuna = import_extra("optuna", "bench", "Optuna's samplers")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed))
    best, least = None, math.inf
    for _ in range(budget):
        trial = study.ask()
        config: Config = {}
        for name, choice in problem.choices.items():
            assert isinstance(choice.when, dict)
            if all(config.get(parent) in values for parent, values in choice.when.items()):
                config[name] = _suggest(trial, name, choice)
        study.tell(trial, loss := observe(config))
        if loss < least:
            best, least = config, loss
        yield best


def _suggest(trial: Any, name: str, choice: Range | Options) -> Any:
    """Listed numbers are offered as whole ranks."""
    if isinstance(choice, Range):
        suggest = trial.suggest_int if choice.step else trial.suggest_float
        return suggest(name, choice.low, choice.high, log=choice.log)
    if choice.is_numeric:
        return sorted(choice.options)[trial.suggest_int(name, 0, choice.size - 1)]
    return trial.suggest_categorical(name, choice.options)
