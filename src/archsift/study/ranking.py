"""Who leads. An architecture that was trained several times counts by all its runs."""

import collections
import dataclasses
import itertools
import math
import statistics
from collections.abc import Sequence

import numpy as np

from archsift.runners import Cause, Trial
from archsift.search import pareto
from archsift.search.best_arm import Contest, field
from archsift.spaces import Array
from archsift.study.goal import Goal
from archsift.study.measured_limits import Margins
from archsift.study.snapshot import Snapshot

# These failures say nothing about an architecture.
BLAMELESS = (Cause.UNREPORTED, Cause.LOST, Cause.STEPS)
# Two architectures are tied unless one is this likely to be the better.
_CLEAR_CHANCE = 0.9
# Scripts report the largest float for a run that diverged. Its square in noises must stay finite.
_DIVERGED = 1e100
# Numbers that differ by less than this share are equal but for rounding in single precision.
_ROUNDING = 1e-6


@dataclasses.dataclass(frozen=True)
class Certainty:
    """How sure it is that the winner is the best by its score, judged from repeated runs.

    Attributes:
        best: The winner's trial number.
        chance: The probability that it has the best mean over endless runs, among the contenders.
        contenders: How many leaders were compared, the winner included.
        runner_up: The trial number of the contender that is likeliest to be better.
        is_tie: Whether neither the winner nor the runner-up is 90% sure to be the better one.
        lead: How far the winner's measured mean is ahead of the runner-up's, in the score's unit.
            It is negative if, for instance, the runner-up had one lucky run.
        noise: The estimated standard deviation between the winner's runs. It is 0 if no repeat
            differed, as when a script ignores its seed.
        runs: How many results the winner has.
    """

    best: int
    chance: float
    contenders: int
    runner_up: int
    is_tie: bool
    lead: float
    noise: float
    runs: int


def ranked(snapshot: Snapshot, end: int | None = None) -> list[Trial]:
    """One entry for each architecture of the space, by the trials before number `end`.

    The best come first, and those past a limit last, nearest first. Those that may meet a
    measured limit by luck come after those that surely do. The finalists of the last
    confirmation, and later trials, come before the rest. One that failed in a larger share of its
    runs comes after one that failed less, since a mean of the surviving runs would flatter it.
    """
    trials, keys, goal = snapshot.trials[:end], snapshot.keys, snapshot.goal
    runs = _runs_by_key(snapshot, end)
    means = {key: mean for key, group in runs.items() if (mean := _mean(group))}
    finalists = set(means)
    if confirming := [trial.number for trial in trials if trial.origin == "confirming"]:
        after = confirming[-1] + 1
        confirmed = closing_confirmations(trials[:after])
        contenders = [*confirmed, *leaders(snapshot, confirmed[-1].number)[:2], *trials[after:]]
        finalists = {keys[trial.number] for trial in contenders}
    # The other objectives break a tie, so that the best is on the front.
    losses = np.nan_to_num(_trade_offs(list(means.values()), goal), nan=np.inf).tolist()
    doubtful = set()
    if (margins := _margins(snapshot, runs)).is_known:
        doubtful = set(itertools.compress(means, ~margins.are_sure(list(means.values()))))
    places = {
        key: (
            goal.shortfall(mean),
            key in doubtful,
            key not in finalists,
            _failure_share(runs[key]),
            loss,
        )
        for (key, mean), loss in zip(means.items(), losses, strict=True)
    }
    return [means[key] for key in sorted(means, key=places.__getitem__)]


def leaders(snapshot: Snapshot, end: int | None = None) -> list[Trial]:
    """The part of the ranking that meets every limit."""
    return within_limits(ranked(snapshot, end), snapshot.goal)


def within_limits(trials: Sequence[Trial], goal: Goal) -> list[Trial]:
    return [trial for trial in trials if not goal.shortfall(trial)]


def baseline(snapshot: Snapshot) -> Trial | None:
    """By the mean of its runs. Without a result, it is its latest trial."""
    trials = snapshot.baseline_trials
    return _mean(trials) or next(reversed(trials), None)


def certainty(snapshot: Snapshot) -> Certainty | None:
    """None without two contenders, or if none has a second result to show the noise."""
    contenders, losses = contenders_of(snapshot)
    if len(contenders) < 2 or all(trial.runs == 1 for trial in contenders):
        return None
    contest = Contest(losses)
    chance, of_beating = contest.chances()
    rival = 1 + int(of_beating[1:].argmin())
    return Certainty(
        best=contenders[0].number,
        chance=chance,
        contenders=len(contenders),
        runner_up=contenders[rival].number,
        is_tie=bool(1 - _CLEAR_CHANCE < of_beating[rival] < _CLEAR_CHANCE),
        lead=statistics.mean(losses[rival]) - statistics.mean(losses[0]),
        noise=float(contest.noises[0]),
        runs=contenders[0].runs,
    )


def front(contenders: Sequence[Trial], goal: Goal) -> list[Trial]:
    losses = _trade_offs(contenders, goal)
    whole = np.flatnonzero(~np.isnan(losses).any(1))
    return [contenders[row] for row in whole[pareto.front(losses[whole])].tolist()]


def closing_confirmations(trials: Sequence[Trial]) -> list[Trial]:
    """The confirmations since the last trial of the search, the latest first."""
    aside = ("added", "control", "remeasuring")
    searched = (trial for trial in reversed(trials) if trial.origin not in aside)
    return list(itertools.takewhile(lambda trial: trial.origin == "confirming", searched))


def next_to_confirm(snapshot: Snapshot) -> Trial | None:
    """The contender whose next run is likeliest to change the winner."""
    contenders, losses = contenders_of(snapshot)
    if not contenders:
        return None
    keys = snapshot.keys
    # A run that failed counts like one under way, so that the next tends to go elsewhere.
    awaited = collections.Counter(
        keys[trial.number]
        for trial in closing_confirmations(snapshot.trials)
        if trial.state in ("waiting", "running", "failed")
    )
    return contenders[Contest(losses).most_telling([awaited[keys[t.number]] for t in contenders])]


def next_to_remeasure(snapshot: Snapshot, trainings_left: int) -> Trial | None:
    """The best result that may meet a measured limit by luck, if further runs can settle that."""
    goal, runs = snapshot.goal, _runs_by_key(snapshot)
    margins, keys = _margins(snapshot, runs), snapshot.keys
    repeats = (trial for trial in snapshot.trials if trial.origin == "remeasuring")
    unavailable = {keys[trial.number] for trial in repeats if trial.state != "complete"}
    means = sorted(leaders(snapshot), key=lambda trial: -goal.sign * (trial.value or 0))
    are_sure, can_be_sure = margins.are_sure(means), margins.are_sure(means, trainings_left)
    for mean, is_sure, can_be in zip(means, are_sure, can_be_sure, strict=True):
        if is_sure:
            return None
        if (can_be or not margins.is_known) and keys[mean.number] not in unavailable:
            return mean
    return None


def room_to_leave(snapshot: Snapshot) -> Array | float:
    """How far within each measured limit a search must aim."""
    has_limits = snapshot.goal.has_measured_limits
    return _margins(snapshot, _runs_by_key(snapshot)).room if has_limits else 0


def _trade_offs(trials: Sequence[Trial], goal: Goal) -> Array:
    """The losses. With several objectives, rounding must not outweigh a real difference."""
    losses = goal.losses(trials)
    for column in losses.T if losses.shape[1] > 1 else ():
        equal = math.nan
        for row in np.argsort(column).tolist():
            if not math.isclose(column[row], equal, rel_tol=_ROUNDING):
                equal = column[row]
            column[row] = equal
    return losses


def _margins(snapshot: Snapshot, runs: dict[bytes, list[Trial]]) -> Margins:
    limited = runs.values() if snapshot.goal.has_measured_limits else ()
    return Margins(
        snapshot, [[run for run in group if run.state == "complete"] for group in limited]
    )


def contenders_of(snapshot: Snapshot) -> tuple[list[Trial], list[list[float]]]:
    """The winner and then the leaders that may be better, with the losses of their runs."""
    runs, allowed = _runs_by_key(snapshot), leaders(snapshot)
    own_runs = [runs[snapshot.keys[trial.number]] for trial in allowed]
    losses = [losses_of_runs(group, snapshot.goal) for group in own_runs]
    # No score would make up for failing more often than the winner.
    shares = [_failure_share(group) for group in own_runs]
    steady = [row for row, share in enumerate(shares) if share <= shares[0]]
    rows = [steady[place] for place in field([losses[row] for row in steady])]
    return [allowed[row] for row in rows], [losses[row] for row in rows]


def losses_of_runs(runs: Sequence[Trial], goal: Goal) -> list[float]:
    """Of those that have a score."""
    scores = [run.value for run in runs if run.value is not None]
    return np.clip(np.multiply(-goal.sign, scores), -_DIVERGED, _DIVERGED).tolist()


def _runs_by_key(snapshot: Snapshot, end: int | None = None) -> dict[bytes, list[Trial]]:
    """The complete and the failed trials before number `end` that count, by architecture."""
    runs = collections.defaultdict(list)
    for trial in snapshot.trials[:end]:
        if snapshot.known[trial.number].inside and trial.state in ("complete", "failed"):
            runs[snapshot.keys[trial.number]].append(trial)
    return runs


def _failure_share(runs: list[Trial]) -> float:
    if len(runs) == 1:
        return 0
    trained = [run for run in runs if run.origin != "added" and run.cause not in BLAMELESS]
    # One failed training beside an added result is how a user supplies a score by hand.
    return statistics.mean(run.state == "failed" for run in trained) if len(trained) > 1 else 0


def _mean(runs: list[Trial]) -> Trial | None:
    runs = [run for run in runs if run.state == "complete"]
    if len(runs) <= 1:
        return runs[0] if runs else None
    metrics = {
        name: statistics.mean(run.metrics[name] for run in runs if name in run.metrics)
        for name in dict.fromkeys(name for run in runs for name in run.metrics)
    }
    value = statistics.mean(run.value or 0 for run in runs)
    return dataclasses.replace(runs[0], value=value, metrics=metrics, runs=len(runs))
