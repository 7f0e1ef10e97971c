"""Where a search's scores come from: a table, the built-in trainer, or the user's command."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from archsift.errors import InputError, check_count, check_option
from archsift.progress import progress
from archsift.runners import Runner, Trial
from archsift.runners.table import TableRunner
from archsift.spaces import Space

_log = logging.getLogger(__name__)


class Source(NamedTuple):
    train: Callable[[Trial], Any] | Sequence[str] | Runner
    metric: str
    verdict: Callable[[Trial], dict[str, Any]] = lambda winner: {}
    """What to report about the winner alone."""
    check: Callable[[list[str]], object] = lambda metrics: None
    """Refuses metrics that the source is known to lack."""
    space: Space | None = None
    """The space with facts that only the source knows."""
    resumable: bool | None = None
    """Whether its trainings can pause. None where only the user knows."""


def from_command(command: Sequence[str], metric: str | None) -> Source:
    if metric is None:
        raise InputError("Give --metric NAME: the name under which the command prints its score.")
    return Source(command, metric)


def from_table(source: Path, space: Space, metric: str | None) -> Source:
    from archsift.benchmarks import official

    name = official.official_name(source)
    if not (metric := metric or (name and official.SIGNAL)):
        raise InputError("Give --metric NAME: the column of the table that holds the score.")
    with progress(f"Reading {source.name}"):
        table = official.open_table(source, space)
    if name is None:
        runner = TableRunner(table, [metric])
        return Source(runner, metric, check=runner.require)
    protocol = official.Protocol(name, table, metric)
    return Source(protocol, metric, protocol.verdict, protocol.require)


def from_trainer(source: str, space: Space, metric: str | None, recipe: dict[str, Any]) -> Source:
    """`recipe` has options of `load_data` and `Trainer`, and perhaps the study's `steps`."""
    from archsift.nets import Trainer, load_data
    from archsift.nets.trainer import METRICS
    from archsift.nets.winner import score_on_test

    check_option("metric", metric := metric or "accuracy", METRICS)
    if (steps := recipe.pop("steps", None)) is not None:
        recipe.setdefault("epochs", check_count("steps", steps))
    loading = {name: recipe.pop(name) for name in ("examples", "image_size") if name in recipe}
    with progress(f"Reading {source}"):
        data = load_data(source, **loading)
    trainer = Trainer(data, space, **recipe)
    _log.info(
        "Training on %d images and validating on %d, on the %s, with %s.",
        *(len(data.train.y), len(data.valid.y), trainer.device.upper(), trainer.recipe),
    )

    def verdict(winner: Trial) -> dict[str, Any]:
        is_ours = winner.origin != "added"
        return {"test_accuracy": score_on_test(winner, space, data)} if is_ours else {}

    def check(metrics: list[str]) -> None:
        for name in metrics:
            check_option("metric of the trainer", name, METRICS)

    return Source(trainer, metric, verdict, check, trainer.space, resumable=True)
