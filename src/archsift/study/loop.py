"""The one search loop: keep every worker busy, and record each outcome as it comes."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import TYPE_CHECKING

from archsift.errors import InputError, TrialsFailing
from archsift.runners import Outcome, Runner, Trial
from archsift.runners.trial import as_number
from archsift.spaces.flat import flatten
from archsift.strategies.base import BROKEN_AFTER
from archsift.study.results import AlreadyTold, BadResult
from archsift.study.signals import raising_on_signals
from archsift.study.units import ENOUGH_TO_TELL, check_units

if TYPE_CHECKING:
    from archsift.study.study import Study

_log = logging.getLogger(__name__)


def run_trials(
    study: "Study",
    runner: Runner,
    next_trial: Callable[[bool], Trial | None],
    callback: Callable[[Trial], object] | None,
    same_task: bool,
) -> None:
    """`next_trial(idle)` gives None when there is nothing to start just now."""
    running: dict[futures.Future[Outcome], Trial] = {}
    failures: list[Trial] = []
    results, checked = 0, -1
    refusal: InputError | None = None
    with _workers(runner) as submit:
        while True:
            is_broken = not results and len(failures) >= BROKEN_AFTER
            try:
                if checked < results <= ENOUGH_TO_TELL and not same_task:
                    checked = results
                    check_units(study.trials)
                while (
                    not (is_broken or refusal)
                    and len(running) < runner.workers
                    and (trial := next_trial(not running))
                ):
                    running[submit(trial)] = trial
            except InputError as error:
                refusal = error  # trainings under way are worth finishing first
            if not running:
                break
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                trial = _record(study, running.pop(future), future.result())
                results += trial.state == "complete"
                if trial.state == "failed":
                    failures.append(trial)
                    log = f" See {trial.log}" if trial.log.exists() else ""
                    _log.warning(
                        "Trial %d (%s) failed. %s%s", trial.number, trial.arch, trial.reason, log
                    )
                if callback:
                    callback(trial)
    if refusal:
        raise refusal
    if is_broken:
        raise TrialsFailing(f"The first {len(failures)} trials all failed. {explain(failures[-1])}")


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

    with futures.ThreadPoolExecutor(runner.workers) as pool, raising_on_signals(SystemExit):
        try:
            yield run_here if runner.workers == 1 else lambda trial: pool.submit(runner.run, trial)
        except BaseException:
            runner.stop()
            raise
