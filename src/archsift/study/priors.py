"""Earlier studies as a study stores them, and as its search takes them."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from archsift.errors import InputError, quoted
from archsift.search.base import Prior
from archsift.spaces import Array, Config, Space, space_from_description
from archsift.spaces.constraints.constraint import Constraint
from archsift.spaces.flat import columns_of
from archsift.spaces.projection.nearest import Projection, project

# A result whose config had to be moved by a tenth of a range counts as twice as noisy.
_NOISE_OF_A_GAP = 100


class StoredPrior(TypedDict):
    """All that is needed of an earlier study. The lists have one entry for each of its results."""

    name: str
    identity: float
    """The time of its first trial, which stays the same when that study is moved or goes on."""
    space: dict[str, Any]
    metric: str | None
    configs: list[Config]
    losses: list[float]
    """Lower is better, whatever its metric and direction were."""
    noisiness: list[float]
    """Above 1 for a forecast or a failure."""
    metrics: list[dict[str, float]]


def in_space(
    stored: StoredPrior,
    space: Space,
    cover: Space,
    score: tuple[str | None, int],
    other_signs: Mapping[str, int],
    limits: Sequence[Constraint],
) -> Prior:
    """A prior in our terms.

    Args:
        stored: The earlier study.
        space: Our space, without its rules.
        cover: The space whose genes the search uses.
        score: Our metric's name, with 1 if it is maximized and else -1.
        other_signs: The same for our further objectives.
        limits: Our limits on measured metrics.

    Raises:
        InputError: If the two spaces have nothing in common.
    """
    projection = project(stored["configs"], space)
    rows = np.flatnonzero(projection.shares_a_value)
    if len(rows) < 2:
        other = space_from_description(stored["space"])
        raise InputError(
            f"The prior {stored['name']} has nothing in common with this space. "
            f"{_difference(projection, space, other)} Choices are matched by name. Rename them, or "
            'give the priors again without it: --prior "" (prior=[]) gives none.'
        )

    def metric(name: str) -> Array:
        return np.array([metrics.get(name) for metrics in stored["metrics"]], float)[rows]

    losses, noisiness = np.array(stored["losses"])[rows], np.array(stored["noisiness"])[rows]
    # What it optimized stands in for our score, unless it also measured that very metric.
    name, sign = score
    if name and name != stored["metric"]:
        measured = np.where(noisiness == 1, -sign * metric(name), np.nan)
        losses = measured if np.isfinite(measured).sum() > 1 else losses
    others = [-sign * metric(name) for name, sign in other_signs.items()]
    excesses = [limit.excess(metric(limit.name)) for limit in limits]
    return Prior(
        genes=cover.parse(space.configs(projection.genes[rows])),
        objectives=np.column_stack([losses, *others]),
        excesses=np.reshape(excesses, (len(limits), len(rows))).T,
        noisiness=noisiness + _NOISE_OF_A_GAP * projection.square_gaps[rows],
    )


def _difference(projection: Projection, space: Space, other: Space) -> str:
    """Why the results of `other` share no value with `space`."""
    if not columns_of(space) or not columns_of(other):
        return f"It searched {quoted(other.describe(), 300)}, not {quoted(space.describe(), 300)}."
    matched = projection.matched
    groups = {
        "Only it has": projection.dropped,
        "Only this study has": [name for name in columns_of(space) if name not in matched],
        "It tried none of this study's values of": matched,
    }
    return " ".join(f"{lead} {quoted(names, 300)}." for lead, names in groups.items() if names)
