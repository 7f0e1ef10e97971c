"""The names under which a training's numbers count."""

from collections.abc import Sequence

from archsift.runners.trial import UNNAMED, Metrics
from archsift.tables.sheets import fold


def named(metrics: Metrics, name: str) -> Metrics:
    """With a bare number under `name`."""
    return (
        {reported or name: value for reported, value in metrics.items()}
        if UNNAMED in metrics
        else metrics
    )


def respelled(metrics: Metrics, names: Sequence[str]) -> Metrics:
    """A metric that is one of `names` but for its letter case takes that name."""
    missing = {fold(name): name for name in names if name not in metrics}
    if not missing:
        return metrics
    return {
        name if name in names else missing.pop(fold(name), name): value
        for name, value in metrics.items()
    }
