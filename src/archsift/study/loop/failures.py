"""Signs that further trainings would be wasted until the user has mended something."""

from collections.abc import Sequence

from archsift.errors import InputError, TrialsFailing
from archsift.runners import Cause, Trial
from archsift.search.base import BROKEN_AFTER
from archsift.study.loop import outages
from archsift.study.progress import is_counted
from archsift.study.scheduling.budget import Allowance, Request
from archsift.study.snapshot import Snapshot

NO_SIGN_OF_PAUSING = (
    "Nothing shows that trial %d ended at step %d, so it counts as a full training, and no more "
    "are paused. To pause, have the script save to {checkpoint} (trial.checkpoint), or report each "
    "step."
)


def check(snapshot: Snapshot, ended: Sequence[Trial], request: Request) -> None:
    """`ended` are the trials as they were each time a training of this search ended."""
    if control := outages.failed_control(snapshot):
        raise TrialsFailing(
            f"After {len(outages.streak(snapshot)) - 1} failures in a row, {control.arch} "
            "failed too, though it had worked. Something outside the search has broken. Mend "
            f"it and resume: those trials run again, and cost no budget.\n{explain(control)}"
        )
    for trial in ended:
        if trial.cause == Cause.STEPS:
            raise TrialsFailing(f"The steps cannot be counted. {explain(trial)}")
    if ended and all(trial.state == "failed" for trial in ended):
        _check_first_failures(snapshot, ended, request)


def caution(snapshot: Snapshot, trial: Trial) -> str | None:
    """What may be a slip in the script of a training that has just ended, or may be none."""
    stretch = snapshot.record.entries[trial.number].stretch
    before = [score for step, score in trial.curve if step <= stretch.step]
    after = [score for step, score in trial.curve if step > stretch.step]
    if len(set(before)) > 1 and after[: len(before)] == before:
        return (
            f"After its pause, trial {trial.number} repeated every score from step 1. Check that "
            "the script loads its checkpoint whenever `step` is above 0."
        )
    if trial.state != "complete" or trial.step >= (trial.until or 0) or not is_counted(stretch):
        return None
    return (
        f"Trial {trial.number} is charged {trial.step} of {trial.steps} steps, one for each report "
        "of its score. If it reports less often than once a step, give archsift.log the step."
    )


def explain(failure: Trial) -> str:
    """A failed trial's reason, and the end of its log."""
    tail = "\n".join(failure.log_tail().splitlines()[-20:])
    log = f"\nThe end of {failure.log}:\n{tail}" if tail else ""
    return f"Trial {failure.number}: {failure.reason}{log}"


def _check_first_failures(snapshot: Snapshot, failures: Sequence[Trial], request: Request) -> None:
    scoreless = [trial for trial in failures if trial.cause == Cause.UNREPORTED]
    if scoreless and scoreless[0].metrics and snapshot.settings.metric is None:
        raise InputError(f"{scoreless[0].reason} The result is kept, and counts once you do.")
    if any(outages.proves_script(trial, snapshot.goal) for trial in snapshot.trained):
        return  # the script has worked, so a control can tell
    if scoreless and Allowance(snapshot, request).steps > 0:
        raise TrialsFailing(
            "A training ended well, but its result cannot be read, and so the search stops. "
            "Correct the metric's name or `amend` the trial, and it counts without training "
            f"again.\n{explain(scoreless[0])}"
        )
    if len(failures) >= BROKEN_AFTER:
        raise TrialsFailing(
            f"The first {len(failures)} trials all failed. Once the cause is mended, `retry` gives "
            f"their budget back.\n{explain(failures[-1])}"
        )
