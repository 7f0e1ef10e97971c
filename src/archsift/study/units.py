"""Percentages beside fractions, where a result would win by its unit alone."""

from archsift.errors import quoted
from archsift.study.snapshot import Snapshot

# The two units differ a hundredfold. This leaves room for runs that collapsed.
_TELLING_RATIO = 10


def doubt(snapshot: Snapshot) -> str | None:
    """The question to ask, if the scores given by hand may have another unit than the rest."""
    settings, entries = snapshot.settings, snapshot.record.entries
    results = (trial for trial in snapshot.trials if snapshot.may_train(trial))
    scores = {trial.number: trial.value for trial in results if trial.value is not None}
    name = (settings.metric or "").casefold()
    is_loss = "loss" in name  # which is never a percentage
    if settings.trusts_scales or is_loss or not any(0 < score < 1 for score in scores.values()):
        return None
    small = {number for number, score in scores.items() if score <= 1}
    large = scores.keys() - small
    # All that one script reports has one unit.
    trained = {n for n in scores if entries[n].owner and not entries[n].amendments}
    if not large or (trained & small and trained & large) or max(scores.values()) > 100:
        return None
    # An accuracy is a fraction or a percentage, so any above 1 is in doubt.
    ratio = 1 if "acc" in name else _TELLING_RATIO
    if min(scores.values()) < 0 or ratio * max(scores[n] for n in small) > max(scores.values()):
        return None
    return (
        f"The scores of trials {quoted(sorted(large), 60)} may be percentages, and those of "
        f"{quoted(sorted(small), 60)} fractions. If so, amend or forget one side, or the wrong "
        "trial wins. If they are comparable, pass --same-task (same_task=True)."
    )
