"""Telling a broken script or setup from architectures that fail.

After a streak of failures that chance hardly explains, an architecture that has worked is trained
again, as a control. If that fails too, the streak was an outage, and its budget comes back.
"""

from collections.abc import Sequence

from archsift.errors import InputError, TrialsFailing
from archsift.runners import Cause, Trial
from archsift.search.base import BROKEN_AFTER
from archsift.study import edits
from archsift.study.goal import Goal
from archsift.study.scheduling.budget import BudgetLeft, Request
from archsift.study.snapshot import Snapshot
from archsift.study.storage.events import Event, Forgotten
from archsift.study.trial_steps import is_counted

# A control costs a training, so a streak must be this long, and this unlikely at the earlier rate.
_SHORTEST_STREAK, _CHANCE = 4, 0.01
NO_SIGN_OF_PAUSING = (
    "Nothing shows that trial %d ended at step %d, so it counts as a full training, and no more "
    "are paused. To pause, have the script save to {checkpoint} (trial.checkpoint), or report each "
    "step."
)


def streak(snapshot: Snapshot) -> list[Trial]:
    """The trainings that have failed since the last one that succeeded, if any has."""
    entries = snapshot.record.entries
    last_success = max((entries[trial.number].ending for trial in snapshot.trained), default=None)
    if last_success is None:
        return []
    failures = [trial for trial in snapshot.in_state("failed") if trial.origin != "added"]
    return [trial for trial in failures if entries[trial.number].ending > last_success]


def control(snapshot: Snapshot) -> Trial | None:
    """The trial to repeat, if a control is due."""
    failures = snapshot.in_state("failed")
    if len(failures) < _SHORTEST_STREAK or len(recent := streak(snapshot)) < _SHORTEST_STREAK:
        return None
    earlier, successes = len(failures) - len(recent), snapshot.trained
    rate = (earlier + 1) / (earlier + len(successes) + 2)  # Laplace's rule of succession
    is_under_way = any(trial.origin == "control" for trial in snapshot.in_state("running"))
    if rate ** len(recent) > _CHANCE or is_under_way:
        return None
    goal = snapshot.goal
    # Another run of the best is not wasted: it makes the winner surer.
    furthest = max(failure.step for failure in recent)
    passed = [
        trial
        for trial in successes
        if trial.state in ("complete", "short") or trial.step > furthest
    ]
    usable = [trial for trial in passed if snapshot.may_train(trial) and proves_script(trial, goal)]
    return max(usable, key=lambda trial: (trial.step, goal.sign * (trial.value or 0)), default=None)


def proves_script(trial: Trial, goal: Goal) -> bool:
    """Whether a successful training gave all that the goal asked of it so far."""
    return trial.state != "complete" or not goal.lacking(trial)


def failed_control(snapshot: Snapshot) -> Trial | None:
    failed = [trial for trial in snapshot.in_state("failed") if trial.origin == "control"]
    return failed[0] if failed else None


def refund(snapshot: Snapshot) -> list[Event]:
    """Put an outage's trials back in line, and forget its controls."""
    controls = [trial for trial in snapshot.in_state("failed") if trial.origin == "control"]
    victims = [trial for trial in streak(snapshot) if trial.origin != "control"]
    return [
        *(Forgotten(trial.number) for trial in controls),
        *(edits.retried(snapshot, trial) for trial in victims),
    ]


def check(snapshot: Snapshot, ended: Sequence[Trial], request: Request) -> None:
    """`ended` are the trials as they were each time a training of this search ended."""
    if control := failed_control(snapshot):
        raise TrialsFailing(
            f"After {len(streak(snapshot)) - 1} failures in a row, {control.arch} "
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
    # Folds have no checkpoint to load, and few enough distinct scores to repeat them by chance.
    is_repeat = len(set(before)) > 1 and after[: len(before)] == before
    if is_repeat and snapshot.settings.score != "mean":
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
    if any(proves_script(trial, snapshot.goal) for trial in snapshot.trained):
        return  # the script has worked, so a control can tell
    if scoreless and BudgetLeft(snapshot, request).steps > 0:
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
