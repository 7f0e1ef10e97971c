"""Search for a high score at a low cost: under a limit, or along the whole front."""

import functools
from pathlib import Path

import numpy as np

from archsift.benchmarks.oracle import Cost, Oracle
from archsift.benchmarks.peers import PEERS, kept_run
from archsift.benchmarks.summaries import Progress, Row, over_seeds
from archsift.errors import check_option
from archsift.runners import Trial
from archsift.search.pareto import hypervolume
from archsift.spaces import Array
from archsift.study import Study
from archsift.tables import Results


def tradeoff_experiment(
    table: Results,
    signal: str,
    column: str,
    limit: float | None,
    seeds: dict[str, int],
    keep: Path | None,
    progress: Progress,
) -> list[Row]:
    """archsift gets 50 trainings and the peers 100.

    Under a limit, the result is the best signal that meets it. Otherwise it is the share of the
    table's hypervolume, from its worst signal and cost. A cost that is a fact of the space is
    known before training; any other is measured.
    """
    is_known = limit is not None and column in table.space.fact_names
    signals, cost = table.numbers(signal), Cost(table.numbers(column), limit, is_known)
    peers = [name for name in PEERS if name.startswith("evolution" if is_known else "optuna")]
    points = np.column_stack([-signals, cost.values])
    whole = hypervolume(points, points.max(0))

    def result(rows: Array) -> float:
        if limit is None:
            return hypervolume(points[rows], points.max(0)) / whole
        return signals[rows][cost.values[rows] <= limit].max(initial=signals.min())

    summaries: list[Row] = []
    for method, count in seeds.items():
        check_option("method", method, ["guided", *peers])
        for seed in range(count):
            oracle = Oracle(table, signals[:, None], 50 if method == "guided" else 100, seed, cost)
            name = f"{signal}-{column}-{limit}-{method}-{seed}"
            if method == "guided":
                run = oracle.record(functools.partial(_guided, oracle, column, seed))
            else:
                run = kept_run(keep, name, method, oracle, seed)
            rows = np.array(run["rows"])
            over = 0 if limit is None else np.sum(cost.values[rows] > limit)
            measures = {"result": result(rows), "over_limit": over}
            measures |= {"trained": run["trained"], "proposal_ms": run["proposal_ms"]}
            summaries.append({"method": method, "trainings": oracle.budget, **measures})
            progress(len(summaries), sum(seeds.values()))
    return over_seeds(summaries, by=["method", "trainings"])


def _guided(oracle: Oracle, column: str, seed: int) -> None:
    cost = oracle.cost
    assert cost

    def train(trial: Trial) -> dict[str, float]:
        genes = oracle.space.parse([trial.arch])
        return {"signal": oracle(genes), column: oracle.cost_of(genes)}

    objectives = {"signal": "maximize"} | ({column: "minimize"} if cost.limit is None else {})
    limits = [] if cost.limit is None else [f"{column}<={cost.limit}"]
    Study(oracle.space, seed=seed, objectives=objectives, limits=limits).optimize(
        train, oracle.budget
    )
