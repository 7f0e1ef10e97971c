"""Early stopping on a table of curves, beside the peers: the result for each amount of compute."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import joblib

from archsift.benchmarks.curve_peers import CURVE_PEERS
from archsift.benchmarks.curve_replay import Ledger, Replay, Training
from archsift.benchmarks.curve_table import CurveTable
from archsift.benchmarks.runs import kept, quiet_on_one_thread
from archsift.benchmarks.summaries import Progress, Row, over_seeds
from archsift.errors import check_option
from archsift.runners import Trial
from archsift.study import Study


def _by_architecture(replay: Replay) -> Callable[[Trial], Training]:
    """An architecture that is trained again, as a control is, has the same curve and pays again."""
    trainings: dict[str, Training] = {}

    def training_of(trial: Trial) -> Training:
        if trial.arch not in trainings:
            trainings[trial.arch] = replay.start(trial.config)
        return trainings[trial.arch]

    return training_of


def _full_trainings(replay: Replay, seed: int) -> None:
    training_of = _by_architecture(replay)
    study = Study(replay.table.space, _direction(replay.table), seed)
    study.optimize(lambda trial: replay.final_score(training_of(trial)), replay.budget)


def _early_stopping(replay: Replay, seed: int, resumable: bool) -> None:
    table, training_of = replay.table, _by_architecture(replay)

    def train(trial: Trial) -> float:
        # Without a checkpoint, a training can only begin again.
        done = trial.step if resumable else 0
        for step, score in replay.train(training_of(trial), done, trial.until):
            trial.report(score, step)
        return score

    study = Study(table.space, _direction(table), seed, steps=table.steps, resumable=resumable)
    study.optimize(train, replay.budget)


def _direction(table: CurveTable) -> str:
    return "minimize" if table.minimize else "maximize"


OURS: dict[str, Callable[[Replay, int], None]] = {
    "full": _full_trainings,
    "stopping": functools.partial(_early_stopping, resumable=False),
    "resumable": functools.partial(_early_stopping, resumable=True),
}
METHODS = OURS | CURVE_PEERS


class _Run(NamedTuple):
    method: str
    budget: int
    seed: int


def curve_experiment(
    table: CurveTable,
    seeds: Mapping[str, int],
    budgets: Sequence[int],
    peer_budget: int,
    *,
    keep: Path | None,
    keep_ours: bool,
    jobs: int,
    progress: Progress,
) -> list[Row]:
    """One row for each method and budget. Budgets count full trainings' worth of steps.

    Args:
        table: The curves to replay.
        seeds: The methods, each with its number of seeds.
        budgets: Those of our methods. A study plans for its budget, so each is a run of its own.
        peer_budget: A peer runs once, this far, and has a row for each whole budget on the way.
        keep: A folder to keep the peers' runs in, and to read them from when needed again.
        keep_ours: Whether to keep ours too. A kept run does not notice a change to the search.
        jobs: How many processes run at once.
        progress: Called with the runs that are done, and their total.
    """
    for method in seeds:
        check_option("method", method, METHODS)
    runs = [
        _Run(method, budget, seed)
        for method, count in seeds.items()
        for budget in (sorted(set(budgets)) if method in OURS else [peer_budget])
        for seed in range(count)
    ]
    ledgers = joblib.Parallel(jobs, return_as="generator")(
        joblib.delayed(_kept)(table, run, keep if keep_ours or run.method not in OURS else None)
        for run in runs
    )
    rows: list[Row] = []
    for done, (run, ledger) in enumerate(zip(runs, ledgers, strict=True), 1):
        is_ours = run.method in OURS
        for budget in [run.budget] if is_ours else range(1, run.budget + 1):
            # Ours shows all that it spent, so that going over the budget cannot pass unseen.
            spent = ledger.spent if is_ours else min(ledger.spent, budget * table.steps)
            standing = ledger.standing(table, budget) | {"spent": spent / table.steps}
            rows.append({"method": run.method, "budget": budget} | standing)
        progress(done, len(runs))
    return over_seeds(rows, by=["method", "budget"])


def _kept(table: CurveTable, run: _Run, folder: Path | None) -> Ledger:
    """Do a run, unless `folder` has it already."""
    name = f"{table.name}-{table.fingerprint()}-{run.method}-{run.budget}-{run.seed}.json"
    return Ledger(**kept(folder / name if folder else None, lambda: _replayed(table, run)))


def _replayed(table: CurveTable, run: _Run) -> Row:
    replay = Replay(table, run.budget)
    with quiet_on_one_thread():
        METHODS[run.method](replay, run.seed)
    return replay.ledger._asdict()
