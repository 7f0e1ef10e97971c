"""What a reader should know of a search and its winner, in sentences."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from archsift.formatting import counted
from archsift.runners import Trial
from archsift.spaces.flat import fields_of
from archsift.study import ranking
from archsift.study.scheduling.budget import cut_short, trainings_saved
from archsift.study.snapshot import Snapshot

# On tables of real seeds, higher chances than this came true only about this often.
_SUREST = 0.9
# A real that lies within this share of its range from an end counts as being at it.
_EDGE = 0.02
_MOST_NAMED = 5
# Enough repeats to show the noise, and to settle most close pairs.
_CONFIRMATIONS = 6


def how_sure(snapshot: Snapshot) -> str | None:
    """Whether the winner's lead is more than luck. None if it has no rival."""
    if sure := ranking.certainty(snapshot):
        return _describe(sure, snapshot.settings.metric or "score")
    leaders = ranking.leaders(snapshot)
    if len(leaders) < 2 or leaders[0].runs > 1:
        return None
    first, second = leaders[:2]
    place = f"is tied with trial {second.number}" if first.value == second.value else "leads"
    return (
        f"Trial {first.number} {place} on a single run. If scores vary with the seed, that may be "
        f"luck. To repeat the leaders, search again with `--budget "
        f"{math.ceil(snapshot.spent) + _CONFIRMATIONS} --confirm {_CONFIRMATIONS}`."
    )


def what_stopping_saved(snapshot: Snapshot) -> str | None:
    verb = "Shortening" if snapshot.settings.shorten else "Stopping or pausing"
    if not (count := len(cut_short(snapshot))):
        return None
    return f"{verb} {counted(count, 'trial')} saved {trainings_saved(snapshot):.1f} full trainings"


def passed_over(snapshot: Snapshot, leaders: Sequence[Trial]) -> str | None:
    """Why the winner is not the architecture with the best mean, where failures are the reason."""
    failed = {snapshot.keys[trial.number] for trial in snapshot.in_state("failed")}
    losses = snapshot.goal.losses(leaders)[:, 0]
    for trial, loss in zip(leaders, losses.tolist(), strict=True):
        if loss < losses[0] and snapshot.keys[trial.number] in failed:
            return (
                f"Trial {trial.number} scored better, but a repeat of it failed. If that was not "
                "its fault, use `archsift retry` or `archsift forget` on the failure."
            )
    return None


def meaningful_decimals(snapshot: Snapshot) -> int | None:
    """Of the winner's score: down to the first digit of its standard error, if that is known.

    A rival that diverged can make that error huge, so the score keeps three digits at least.
    """
    sure = ranking.certainty(snapshot)
    if not sure or not 0 < sure.noise < math.inf:
        return None
    score = snapshot.trials[sure.best].value or 1
    least_digit = min(sure.noise / math.sqrt(sure.runs), abs(score) / 100)
    return max(0, -math.floor(math.log10(least_digit)))


def at_an_edge(
    snapshot: Snapshot, winner: Trial, best_ends: Mapping[str, str | None]
) -> str | None:
    """Which of the winner's numbers are the least or the greatest that the space offers.

    That may be chance, so it counts only where `best_ends` says that scores improve towards it.
    """
    space, edges = snapshot.goal.space, []
    genes = space.parse([winner.config])
    variables = space.variables(genes)
    # A repeat of bare values shares its name with them, so it is found through its values.
    outermost = {
        name: field.repeats[0] if field.repeats and field.key[-1] is None else field
        for name, field in fields_of(space).items()
    }
    for name, field in outermost.items():
        choice = field.dimension
        # Of two values, either is at an edge.
        if not choice or not choice.is_numeric or choice.size < 3 or field.repeats:
            continue
        if field.choice and not variables[name].present.all():
            continue
        gene = genes[:, field.columns].copy()
        (value,), levels = choice.values(gene), choice.levels(gene)
        assert levels is not None
        if choice.is_fine:
            is_least, is_most = levels[0] < _EDGE, levels[0] > 1 - _EDGE
        else:
            offered = choice.array(np.arange(choice.size))
            is_least, is_most = value == offered.min(), value == offered.max()
        # Below zero, or below one of something, there is usually nothing to try.
        is_floor = choice.least == 0 or (choice.least == 1 and isinstance(value, int))
        end = best_ends.get(f"{name} count" if field.repeat else name)
        if (is_most and end == "top") or (is_least and not is_floor and end == "bottom"):
            what = f"the length of {name}" if field.repeat else name
            edges.append(f"{what} ({value:g}) is at its {end}")
    if not edges:
        return None
    more = f", and {len(edges) - _MOST_NAMED} more are at theirs" * (len(edges) > _MOST_NAMED)
    return (
        f"The winner lies at an edge of the space: {', '.join(edges[:_MOST_NAMED])}{more}. "
        "A wider range may hold a better one, and keeps these results."
    )


def _describe(sure: ranking.Certainty, metric: str) -> str:
    winner = f"Trial {sure.best} ({counted(sure.runs, 'run')})"
    relation = "is tied with" if sure.is_tie else "leads" if sure.lead > 0 else "trails"
    verdict = f"{winner} {relation} trial {sure.runner_up} in {metric}"
    if not sure.noise:
        return f"{verdict}, and every repeat of a leader gave the very same score."
    chance = (
        f"about {max(sure.chance, 0.01):.0%}" if sure.chance <= _SUREST else f"over {_SUREST:.0%}"
    )
    return (
        f"{verdict}: their means differ by {abs(sure.lead):.2g}, runs vary by about "
        f"{sure.noise:.2g}, and its chance to be the best of {sure.contenders} leaders is {chance}."
    )
