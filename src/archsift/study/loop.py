"""The one search loop: keep every worker busy, and record each outcome as it comes."""

import contextlib
import logging
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import TYPE_CHECKING

from archsift.errors import TrialsFailing
from archsift.runners import Outcome, Runner, Trial
from archsift.runners.trial import as_number
from archsift.spaces.flat import flatten
from archsift.strategies.base import BROKEN_AFTER
from archsift.study.results import AlreadyTold, BadResult

if TYPE_CHECKING:
    from archsift.study.study import Study

_log = logging.getLogger(__name__)


def run_trials(
    study: "Study",
    runner: Runner,
    next_trial: Callable[[bool], Trial | None],
    callback: Callable[[Trial], object] | None,
) -> None:
    """`next_trial(idle)` gives None when there is nothing to start just now."""
    running: dict[futures.Future[Outcome], Trial] = {}
    failures: list[Trial] = []
    works = False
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
                if trial.value is not None and not works:
                    works = True
                    _check_units(study, trial.value)
                if trial.state == "failed":
                    failures.append(trial)
                    log = f" See {trial.log}" if trial.log.exists() else ""
                    _log.warning(
                        "Trial %d (%s) failed. %s%s", trial.number, trial.arch, trial.reason, log
                    )
                if callback:
                    callback(trial)
    if is_broken:
        raise TrialsFailing(f"The first {len(failures)} trials all failed. {explain(failures[-1])}")


def _check_units(study: "Study", value: float) -> None:
    added = [t.value for t in study.trials if t.origin == "added" and t.value is not None]
    if added and (
        0 < value <= 1 < 20 * value < min(added) or 0 < max(added) <= 1 < 20 * max(added) < value
    ):
        _log.warning(
            "The training gave %g, but the added results are from %g to %g. If one is a percentage "
            "and the other a fraction, they cannot be ranked: stop, and import them in one unit.",
            *(value, min(added), max(added)),
        )


def explain(failure: Trial) -> str:
    tail = "\n".join(failure.log_tail().splitlines()[-20:])
    log = f"\nThe end of {failure.log}:\n{tail}" if tail else ""
    return f"Trial {failure.number}: {failure.reason}{log}"


def _record(study: "Study", trial: Trial, outcome: Outcome) -> Trial:
    result = outcome.result
    if isinstance(result, dict):
        # A script that prints its arguments does not mean them as metrics.
        given = {"seed": trial.seed} | flatten(study.space, study.space.parse([trial.arch]))[0]
        wanted = {study.settings.metric, *study.required_metrics}
        echoed = {k for k, v in result.items() if k in given and as_number(v) == given[k]} - wanted
        result = {name: value for name, value in result.items() if name not in echoed}
    try:
        return study.tell(trial, result, failed=outcome.failed)
    except BadResult as error:
        return study.tell(trial, result, failed=str(error))
    except AlreadyTold:
        return study.trials[trial.number]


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
