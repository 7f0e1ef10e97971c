"""Runs methods on problems over seeds, keeps the runs, and gives means with standard errors."""

import contextlib
import json
import logging
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
from numpy.typing import ArrayLike

from archsift.errors import check_option
from archsift.spaces import Array

Record = dict[str, Any]
"""What happened in one run. To be kept, it must fit JSON."""
Row = dict[str, Any]
"""One line of a table of results."""


class Run(NamedTuple):
    method: str
    budget: int
    seed: int


class Problem(ABC):
    """A task on which methods are compared.

    Attributes:
        methods: The names of those that can run on it.
        by: The columns that tell its rows apart. The others are averaged over seeds.
    """

    methods: Collection[str]
    by: Sequence[str] = ("method",)

    @abstractmethod
    def budgets(self, method: str) -> Sequence[int]:
        """Each is a run of its own."""

    @abstractmethod
    def run(self, run: Run) -> Record: ...

    def rows(self, run: Run, record: Record) -> list[Row]:
        """A run's results."""
        return [{"method": run.method} | record]

    def kept_name(self, run: Run) -> str | None:
        """The name to keep a run under, which says all that it depends on. None keeps nothing.

        A kept run does not notice a change to its method, so as a rule only the peers' have a name.
        """
        return None


class Outcome(NamedTuple):
    problem: Problem
    run: Run
    record: Record

    def rows(self) -> list[Row]:
        return self.problem.rows(self.run, self.record)


def run_all(
    problems: Sequence[Problem],
    seeds: Mapping[str, int],
    *,
    keep: Path | None = None,
    jobs: int = 1,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> list[Outcome]:
    """Run each method on each problem.

    Args:
        problems: What to run on.
        seeds: The methods, each with its number of seeds.
        keep: A folder to keep runs in, and to read them from when they are needed again.
        jobs: How many processes run at once.
        progress: Called with the runs that are done, and their total.
    """
    for problem in problems:
        for method in seeds:
            check_option("method", method, problem.methods)
    # Seeds go outermost, so that what an interrupted benchmark has kept covers every problem.
    plan = [
        (problem, Run(method, budget, seed))
        for seed in range(max(seeds.values()))
        for problem in problems
        for method in seeds
        if seed < seeds[method]
        for budget in problem.budgets(method)
    ]
    records = joblib.Parallel(jobs, return_as="generator")(
        joblib.delayed(run_once)(problem, run, keep) for problem, run in plan
    )
    outcomes = []
    for (problem, run), record in zip(plan, records, strict=True):
        outcomes.append(Outcome(problem, run, record))
        progress(len(outcomes), len(plan))
    return outcomes


def run_once(problem: Problem, run: Run, keep: Path | None = None) -> Record:
    """Do a run, unless the folder `keep` has it already."""
    name = problem.kept_name(run)
    file = keep / f"{name}.json" if keep and name else None
    if file and file.exists():
        return json.loads(file.read_text())
    with _quiet():
        record = problem.run(run)
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        partial = file.with_suffix(".part")  # an interruption must not leave half a file to be read
        partial.write_text(json.dumps(record))
        partial.replace(file)
    return record


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Thousands of replayed trials would each have something to say."""
    log = logging.getLogger("archsift")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        log.setLevel(level)


def summarize(outcomes: Sequence[Outcome]) -> list[Row]:
    """The rows of all runs, averaged over seeds. The problems must be of one kind."""
    rows = [row for outcome in outcomes for row in outcome.rows()]
    return over_seeds(rows, outcomes[0].problem.by)


def over_seeds(rows: Iterable[Row], by: Sequence[str]) -> list[Row]:
    """Group rows by the `by` columns. Every other column gets its mean, and `_se` beside it."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[name] for name in by), []).append(row)
    summaries = []
    for key, members in groups.items():
        summary: Row = dict(zip(by, key, strict=True)) | {"seeds": len(members)}
        for name in [name for name in members[0] if name not in by]:
            mean, error = mean_and_error([member[name] for member in members])
            summary |= {name: float(f"{mean:.6g}"), f"{name}_se": float(f"{error:.2g}")}
        summaries.append(summary)
    return summaries


def mean_and_error(by_seed: ArrayLike) -> tuple[Array, Array]:
    """The mean over the first axis, and its standard error. With one seed, the error is 0."""
    values = np.array(by_seed, float)
    spread = values.std(0, ddof=1) if len(values) > 1 else np.zeros(values.shape[1:])
    return values.mean(0), spread / np.sqrt(len(values))
