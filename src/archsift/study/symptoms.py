"""Signs that further trainings would be wasted until the user has mended something."""

import itertools
from collections.abc import Sequence

from archsift.errors import InputError, TrialsFailing
from archsift.runners import Cause, Trial
from archsift.runners.trial import UNNAMED
from archsift.strategies.base import BROKEN_AFTER
from archsift.study import outages
from archsift.study.allowance import Allowance, Request
from archsift.study.progress import progress_of
from archsift.study.snapshot import Snapshot

# A training has started afresh if it retraces its stretch before, within this share of that
# stretch's gain. Noise can do that too, so it must happen to the first three that gained clearly.
_RELAPSE, _RELAPSES_TO_TELL = 0.1, 3
# As a share of the range of all trials' scores.
_CLEAR_GAIN = 0.02
_TOO_FEW = 0.6
"""The share of the steps at or below which reports cannot be one a step."""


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
    if snapshot.settings.resumable:
        _check_checkpoints(snapshot, ended)
        _check_pauses(snapshot, ended)
    elif snapshot.settings.steps:
        _check_count(snapshot, ended)
    if ended and all(trial.state == "failed" for trial in ended):
        _check_first_failures(snapshot, ended, request)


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


def _check_count(snapshot: Snapshot, ended: Sequence[Trial]) -> None:
    """A script that prints every fifth epoch would be charged a fifth of what it trains."""
    entries, names = snapshot.record.entries, [snapshot.settings.metric or UNNAMED]
    whole = itertools.islice((trial for trial in ended if trial.state == "complete"), 2)
    counts = [progress_of(entries[trial.number], snapshot.full, names).counted for trial in whole]
    # With its own early stopping, a script would not always end after the same number.
    if len(counts) == 2 and 1 < counts[0] == counts[1] <= snapshot.full * _TOO_FEW:
        raise TrialsFailing(
            f"A full training has {snapshot.full} steps, but reports its score {counts[0]} times, "
            f"and each report counts as one step. Start a new study with --steps {counts[0]}, or "
            "give each report its step with archsift.log."
        )


def _check_pauses(snapshot: Snapshot, ended: Sequence[Trial]) -> None:
    """A script that trains in full each time, and reports only at its end, repeats its score."""
    entries = snapshot.record.entries
    resumed = (t for t in ended if t.curve and entries[t.number].earlier and len(t.curve) == 2)
    first = [[score for _, score in t.curve] for t in itertools.islice(resumed, _RELAPSES_TO_TELL)]
    has_ties = len({scores[0] for scores in first}) < _RELAPSES_TO_TELL
    if not has_ties and all(before == after for before, after in first):
        raise TrialsFailing(
            "Each training that was resumed gave the very score that it had before, so it does not "
            "end at `until`. Pass it {until}, or leave out `resumable`. Then start a new study."
        )


def _check_checkpoints(snapshot: Snapshot, ended: Sequence[Trial]) -> None:
    """A script may count its steps rightly, and still not load its weights."""
    verdicts = (_has_relapsed(snapshot, trial) for trial in ended)
    telling = (verdict for verdict in verdicts if verdict is not None)
    if sum(itertools.islice(telling, _RELAPSES_TO_TELL)) == _RELAPSES_TO_TELL:
        raise TrialsFailing(
            "Each training that was resumed fell back to the score of its first step, so its "
            "checkpoint is not loaded. Load it from the trial's folder whenever `step` is above 0, "
            "or leave out `resumable`. Then start a new study, since these curves are wrong."
        )


def _has_relapsed(snapshot: Snapshot, trial: Trial) -> bool | None:
    """Whether its last stretch began as the one before did, and as the first. None if unclear."""
    earlier = snapshot.record.entries[trial.number].earlier
    paused = [own for own in earlier if own.until and own.until < trial.step]
    if not paused:
        return None
    start, pause = paused[-1].step, paused[-1].until or 0
    before = [score for step, score in trial.curve if start < step <= pause]
    after = [score for step, score in trial.curve if step > pause]
    if len(before) < 2 or len(after) < 2:
        return None
    scores = [own.curve[-1][1] for own in snapshot.trained if own.curve]
    gain = snapshot.goal.sign * (before[-1] - before[0])
    if not scores or not gain > _CLEAR_GAIN * (max(scores) - min(scores)):
        return None
    pairs = [(trial.curve[0][1], after[0]), *zip(before, after, strict=False)]
    return all(abs(old - new) < _RELAPSE * gain for old, new in pairs)
