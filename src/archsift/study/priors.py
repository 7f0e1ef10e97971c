"""Earlier studies as a study stores them, and as its search takes them."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from archsift.errors import InputError
from archsift.search.base import Prior
from archsift.spaces import Array, Config, Space, space_from_description
from archsift.spaces.constraints.constraint import Constraint
from archsift.spaces.projection.overlap import difference, overlap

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
    rows, configs, square_gaps = overlap(space, stored["configs"])
    if len(rows) < 2:
        other = space_from_description(stored["space"])
        raise InputError(
            f"The prior {stored['name']} has nothing in common with this space. "
            f"{difference(space, other)} Choices are matched by name. Rename them, or give the "
            'priors again without it: --prior "" (prior=[]) gives none.'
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
        genes=cover.parse(configs),
        objectives=np.column_stack([losses, *others]),
        excesses=np.reshape(excesses, (len(limits), len(rows))).T,
        noisiness=noisiness + _NOISE_OF_A_GAP * square_gaps,
    )
