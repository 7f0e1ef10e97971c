"""The winner beside the baseline, in sentences."""

from archsift.formatting import choice_text, counted, number, printable, shortened
from archsift.study import ranking
from archsift.study.gain import Gain, gain_of
from archsift.study.snapshot import Snapshot

_MOST_NAMED = 8
_LONGEST_VALUE = 80


def sentences(snapshot: Snapshot) -> list[str]:
    """All that is said of the baseline. Nothing in a study that has none."""
    if not (gain := gain_of(snapshot)):
        return [] if snapshot.goal.baseline is None else [_why_none(snapshot)]
    if gain.best == gain.baseline:
        return [headline(snapshot, gain)]
    _, *costs = (_cost(name, *values) for name, values in gain.metrics.items())
    choices = [
        f"{name} from {_shown(old)} to {_shown(new)}" for name, (old, new) in gain.choices.items()
    ]
    said = [
        headline(snapshot, gain),
        *([f"Beside the score: {_listed(costs)}."] if costs else []),
        *([f"It changes {_listed(choices)}."] if choices else []),
        noise_verdict(gain),
    ]
    return list(map(printable, said))


def headline(snapshot: Snapshot, gain: Gain) -> str:
    (before, after), *_ = gain.metrics.values()
    metric = snapshot.settings.metric or "score"
    if gain.best == gain.baseline:
        return f"The baseline (trial {gain.baseline}) still leads, with {metric} {number(before)}."
    baseline = ranking.baseline(snapshot)
    assert baseline
    standing = ""
    if not snapshot.known[baseline.number].inside:
        standing = ", now outside the space"
    elif snapshot.goal.shortfall(baseline):
        is_open = not baseline.ruled_out and snapshot.goal.lacking(baseline)
        standing = ", not known to meet the limits" if is_open else ", past a limit"
    rival = f"the baseline (trial {gain.baseline}{standing})"
    if not gain.score:
        return f"Trial {gain.best} equals {rival} in {metric}: {number(after)}."
    return (
        f"Trial {gain.best} {'beats' if gain.score > 0 else 'trails'} {rival} in {metric} by "
        f"{number(abs(gain.score), 3)}: {number(after)} against {number(before)}."
    )


def noise_verdict(gain: Gain) -> str:
    what = "loss" if gain.score < 0 else "gain"
    if gain.interval is None:
        return (
            f"Whether that {what} is beyond noise is not known, since neither a leader nor the "
            "baseline was trained twice, as `--confirm` would do."
        )
    if not gain.noise:
        return (
            "Every repeat gave the very same score. So the difference is not noise, unless the "
            "training ignores its seed."
        )
    low, high = gain.interval
    verdict = "The difference is within the noise"
    if gain.is_beyond_noise:
        verdict = f"The winner is {'better' if low > 0 else 'worse'} beyond noise"
    return (
        f"{verdict}: runs vary by about {number(gain.noise, 2)}, and the true gain lies between "
        f"{number(low, 2)} and {number(high, 2)} (95% interval)."
    )


def change(before: float, after: float) -> str:
    """Such as "-35%". A share of nothing, or of a negative number, would mislead."""
    if before == after:
        return "the same"
    if before > 0 and after >= 0:
        return f"{'+' if after > before else '-'}{number(100 * abs(after / before - 1), 3)}%"
    return f"{after - before:+.3g}"


def _why_none(snapshot: Snapshot) -> str:
    baseline = ranking.baseline(snapshot)
    if baseline and baseline.value is not None:
        return (
            f"The baseline (trial {baseline.number}) has {snapshot.settings.metric or 'score'} "
            f"{number(baseline.value)}, but no result is known to meet the limits."
        )
    if not snapshot.goal.can_train_baseline:
        return "The baseline has no result to compare with, and is now outside the space."
    if failed := [trial.number for trial in snapshot.baseline_trials if trial.state == "failed"]:
        return (
            f"The baseline (trial {failed[-1]}) failed, so nothing is compared with it. "
            "`archsift retry` runs it again, and `archsift amend` gives it a known result."
        )
    if baseline and baseline.state in ("running", "waiting"):
        return f"The baseline (trial {baseline.number}) has not ended yet."
    return "The baseline has no result yet. It is trained next, if the budget allows."


def _cost(name: str, before: float, after: float) -> str:
    return f"{name} {number(after, 4)} against {number(before, 4)} ({change(before, after)})"


def _shown(value: object) -> str:
    return shortened(choice_text(value), _LONGEST_VALUE)


def _listed(phrases: list[str]) -> str:
    rest = len(phrases) - _MOST_NAMED
    return ", ".join(phrases[:_MOST_NAMED]) + f", and {counted(rest, 'other')}" * (rest > 0)
