"""Search on test functions, beside the peers: how near the optimum each method comes."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from archsift.benchmarks.harness import Outcome, Problem, Record, Row, Run, over_seeds
from archsift.benchmarks.oracles.functions import BUDGETS, FUNCTIONS, FunctionOracle
from archsift.benchmarks.peers import FUNCTION_PEERS
from archsift.errors import check_option
from archsift.spaces import ChoiceSpace, Config
from archsift.study import Study
from archsift.surrogates.threads import one_thread

_OURS = "guided"
_CHECKPOINTS = (25, 50, 100)
# Nearer than this, a difference means nothing to anyone who trains networks.
_FLOOR = 1e-4


class FunctionProblem(Problem):
    """`at_N` is log10 of the true distance to the optimum, of the config returned after N trials.

    `our_budget` takes the place of the function's budget, for our search alone.
    """

    methods = (_OURS, *FUNCTION_PEERS)
    by = ("problem", "method")

    def __init__(self, name: str, our_budget: int | None) -> None:
        self.name, self.function, self._our_budget = name, FUNCTIONS[name], our_budget

    def budgets(self, method: str) -> Sequence[int]:
        if method == _OURS and self._our_budget:
            return [self._our_budget]
        return [BUDGETS[self.function.kind]]

    def run(self, run: Run) -> Record:
        function, record = self.function, {}
        oracle = FunctionOracle(function, run.budget, run.seed)
        search = _our_search if run.method == _OURS else FUNCTION_PEERS[run.method]
        with one_thread():
            for trials, best in enumerate(search(oracle, run.seed), 1):
                if trials in (*_CHECKPOINTS, run.budget):
                    distance = math.nan if best is None else function.loss(best) - function.optimum
                    record[f"at_{trials}"] = float(np.log10(np.maximum(distance, _FLOOR)))
        # Timed from the first trial on, so that importing a method does not count.
        milliseconds = 1000 * (oracle.times[-1] - oracle.times[0]) / max(run.budget - 1, 1)
        failed = int(np.isnan(oracle.observed).sum())
        return record | {"failed": failed, "proposal_ms": milliseconds}

    def rows(self, run: Run, record: Record) -> list[Row]:
        return [{"problem": self.name, "method": run.method} | record]

    def kept_name(self, run: Run) -> str | None:
        return None if run.method == _OURS else f"function-{self.name}-{run.method}-{run.seed}"


def _our_search(oracle: FunctionOracle, seed: int) -> Iterator[Config | None]:
    """Yields, after each trial, the config that the search would return."""
    study = Study(ChoiceSpace(oracle.choices), "minimize", seed)
    for _ in range(oracle.budget):
        trial = study.ask(oracle.budget)
        study.tell(trial, oracle(trial.config))
        best = study.best
        yield best.config if best else None


def function_problems(names: Sequence[str], our_budget: int | None) -> list[FunctionProblem]:
    """A name is that of a function, or of a kind of them."""
    for name in names:
        check_option("problem", name, [*BUDGETS, *FUNCTIONS])
    return [
        FunctionProblem(name, our_budget)
        for name, function in FUNCTIONS.items()
        if name in names or function.kind in names
    ]


def means_of_kinds(outcomes: Sequence[Outcome]) -> list[Row]:
    """A row for each kind of function and method. Each seed gives one mean over the functions."""
    groups: dict[tuple[str, Run], list[Record]] = {}
    for problem, run, record in outcomes:
        assert isinstance(problem, FunctionProblem)
        groups.setdefault((problem.function.kind, run), []).append(record)
    rows = []
    for (kind, run), records in groups.items():
        means = {column: np.mean([record[column] for record in records]) for column in records[0]}
        rows.append({"problem": f"mean of {kind}", "method": run.method} | means)
    return over_seeds(rows, FunctionProblem.by)
