"""Early stopping on a table of curves, beside the peers: the result for each amount of compute."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from archsift.benchmarks.harness import Problem, Record, Row, Run
from archsift.benchmarks.oracles.curves import CurveTable, Ledger, Replay, Training
from archsift.benchmarks.peers import CURVE_PEERS
from archsift.runners import Trial
from archsift.study import Study
from archsift.surrogates.threads import one_thread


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


def _short_trainings(replay: Replay, seed: int) -> None:
    table, training_of = replay.table, _by_architecture(replay)
    study = Study(table.space, _direction(table), seed, steps=table.steps, shorten=True)
    study.optimize(lambda t: replay.short_score(training_of(t), t.steps or 0), replay.budget)


def _direction(table: CurveTable) -> str:
    return "minimize" if table.minimize else "maximize"


OURS: dict[str, Callable[[Replay, int], None]] = {
    "full": _full_trainings,
    "stopping": functools.partial(_early_stopping, resumable=False),
    "resumable": functools.partial(_early_stopping, resumable=True),
    "shorten": _short_trainings,
}


@dataclass
class CurveProblem(Problem):
    """Budgets count full trainings' worth of steps.

    Attributes:
        table: The curves to replay.
        our_budgets: A study plans for its budget, so each is a run of its own.
        peer_budget: A peer runs once, this far, and has a row for each whole budget on the way.
        keep_ours: Whether our runs are kept too.
    """

    table: CurveTable
    our_budgets: Sequence[int]
    peer_budget: int
    keep_ours: bool

    methods = (*OURS, *CURVE_PEERS)
    by = ("method", "budget")

    def budgets(self, method: str) -> Sequence[int]:
        return sorted(set(self.our_budgets)) if method in OURS else [self.peer_budget]

    def run(self, run: Run) -> Record:
        replay = Replay(self.table, run.budget)
        with one_thread():
            (OURS | CURVE_PEERS)[run.method](replay, run.seed)
        return replay.ledger._asdict()

    def rows(self, run: Run, record: Record) -> list[Row]:
        ledger, steps, is_ours = Ledger(**record), self.table.steps, run.method in OURS
        rows = []
        for budget in [run.budget] if is_ours else range(1, run.budget + 1):
            # Ours shows all that it spent, so that going over the budget cannot pass unseen.
            spent = ledger.spent if is_ours else min(ledger.spent, budget * steps)
            standing = ledger.standing(self.table, budget) | {"spent": spent / steps}
            rows.append({"method": run.method, "budget": budget} | standing)
        return rows

    def kept_name(self, run: Run) -> str | None:
        if run.method in OURS and not self.keep_ours:
            return None
        return f"{self.table.name}-{self.table.fingerprint()}-{run.method}-{run.budget}-{run.seed}"
