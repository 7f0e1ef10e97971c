"""The one search loop: keep every worker busy, and record each outcome as it comes."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import TYPE_CHECKING

from archsift.errors import TrialsFailing
from archsift.runners import Outcome, Runner, Trial
from archsift.strategies.base import BROKEN_AFTER
from archsift.study.results import BadResult

if TYPE_CHECKING:
    from archsift.study.study import Study


def run_trials(
    study: "Study",
    runner: Runner,
    next_trial: Callable[[bool], Trial | None],
    callback: Callable[[Trial], object] | None,
) -> None:
    """`next_trial(idle)` gives None when there is nothing to start just now."""
    running: dict[futures.Future[Outcome], Trial] = {}
    failures: list[Trial] = []
    works = any(t.state == "complete" and t.origin != "added" for t in study.trials)
    with _workers(runner) as submit:
        while True:
            is_broken = not works and len(failures) >= BROKEN_AFTER
            while (
                not is_broken
                and len(running) < runner.workers
                and (trial := next_trial(not running))
            ):
                running[submit(trial)] = trial
            if not running:
                break
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                trial = _record(study, running.pop(future), future.result())
                works |= trial.state == "complete"
                failures += [trial] * (trial.state == "failed")
                if callback:
                    callback(trial)
    if is_broken:
        raise TrialsFailing(f"The first {len(failures)} trials all failed. {explain(failures[-1])}")


def explain(failure: Trial) -> str:
    tail = "\n".join(failure.log_tail().splitlines()[-20:])
    log = f"\nThe end of {failure.log}:\n{tail}" if tail else ""
    return f"Trial {failure.number}: {failure.reason}{log}"


def _record(study: "Study", trial: Trial, outcome: Outcome) -> Trial:
    try:
        return study.tell(trial, outcome.result, failed=outcome.failed)
    except BadResult as error:
        return study.tell(trial, outcome.result, failed=str(error))


@contextlib.contextmanager
def _workers(runner: Runner) -> Iterator[Callable[[Trial], futures.Future[Outcome]]]:
    """One worker runs in this thread, where a user's function expects to be."""

    def run_here(trial: Trial) -> futures.Future[Outcome]:
        future: futures.Future[Outcome] = futures.Future()
        future.set_result(runner.run(trial))
        return future

    with futures.ThreadPoolExecutor(runner.workers) as pool, _exit_on_termination():
        try:
            yield run_here if runner.workers == 1 else lambda trial: pool.submit(runner.run, trial)
        except BaseException:
            runner.stop()
            raise


@contextlib.contextmanager
def _exit_on_termination() -> Iterator[None]:
    """By default SIGTERM ends Python at once, which would leave the trainings running."""

    def leave(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
