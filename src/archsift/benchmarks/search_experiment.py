"""Search on a table, beside the peers: the best found after each number of trainings."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from archsift.benchmarks.oracle import Oracle, noisy_signals
from archsift.benchmarks.peers import PEERS, kept_run
from archsift.benchmarks.summaries import Progress, Row, over_seeds
from archsift.errors import check_option
from archsift.runners import Trial
from archsift.search import STRATEGIES
from archsift.study import Study
from archsift.tables import Results


def search_curves(
    table: Results,
    signal: str,
    judge: str,
    seeds: dict[str, int],
    budget: int,
    *,
    noisy: bool,
    workers: int,
    keep: Path | None,
    progress: Progress,
) -> list[Row]:
    """One row for each method and number of trainings. `seeds` gives each method's count.

    Peers' runs are kept in the folder `keep`, and read from there when they are needed again.
    """
    for method in seeds:
        check_option("method", method, [*STRATEGIES, *PEERS])
    signals, judged = table.numbers(signal), table.numbers(judge)
    runs = noisy_signals(table, signal) if noisy else signals[:, None]
    rows: list[Row] = []
    for method, count in seeds.items():
        for seed in range(count):
            oracle = Oracle(table, runs, budget, seed)
            if method in PEERS:
                name = f"{signal}{'-noisy' * noisy}-{method}-{budget}-{seed}"
                run = kept_run(keep, name, method, oracle, seed)
            else:
                study = Study(oracle.space, seed=seed, strategy=method)
                run = oracle.record(functools.partial(_run_study, study, oracle, workers))
            rows += [
                {"method": method, "trainings": n, "signal": signals[row], "judged": judged[row]}
                | {"proposal_ms": run["proposal_ms"], "trained": run["trained"]}
                for n, row in enumerate(run["leaders"], 1)
            ]
            progress(len(rows) // budget, sum(seeds.values()))
    return over_seeds(rows, by=["method", "trainings"])


def _run_study(study: Study, oracle: Oracle, workers: int) -> None:
    """With several workers, each result arrives after `workers - 1` further proposals."""

    def score(trial: Trial) -> float:
        return oracle(oracle.space.parse([trial.arch]))

    if workers == 1:
        study.optimize(score, oracle.budget)
        return
    running = [study.ask() for _ in range(workers)]
    for asked in range(workers, oracle.budget + workers):
        study.tell(trial := running.pop(0), score(trial))
        running += [study.ask()] if asked < oracle.budget else []


def savings(curves: Sequence[Row]) -> list[Row]:
    """Each method's row at the shortest budget, and the trainings it needs to match the peers."""
    budget = min({row["method"]: row["trainings"] for row in curves}.values())
    finals = [row for row in curves if row["trainings"] == budget]
    bar = max((row["signal"] for row in finals if row["method"] in PEERS), default=np.inf)
    summary = []
    for final in finals:
        own = [row for row in curves if row["method"] == final["method"]]
        needed = min((row["trainings"] for row in own if row["signal"] >= bar), default=None)
        halfway = own[(budget - 1) // 2]["signal"]
        saving = needed and round(budget / needed, 2)
        summary.append(final | {"signal_halfway": halfway, "needed": needed, "saving": saving})
    return summary
