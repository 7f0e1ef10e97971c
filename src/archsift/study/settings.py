"""A study's settings, and which changes to them would make its results wrong."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from archsift.errors import InputError, check_count, check_option, quoted
from archsift.predictors.model import DIRECTIONS
from archsift.spaces import Space, space_from_description
from archsift.strategies import STRATEGIES
from archsift.study.store import FILE_NAME, Store


@dataclasses.dataclass(frozen=True)
class Settings:
    space: dict[str, Any]
    direction: str = "maximize"
    metric: str | None = None
    seed: int = 0
    strategy: str = "guided"
    budget: int | None = None
    source: str | None = None
    """The command, table or data that gave the scores."""
    other_objectives: dict[str, str] = dataclasses.field(default_factory=dict)
    limits: list[str] = dataclasses.field(default_factory=list)
    has_predicates: bool = False
    facts: list[str] = dataclasses.field(default_factory=list)
    """The names of the facts that the search has used."""

    def __post_init__(self) -> None:
        for direction in (self.direction, *self.other_objectives.values()):
            check_option("direction", direction, DIRECTIONS)
        check_option("strategy", self.strategy, STRATEGIES)
        if self.other_objectives and self.strategy not in ("guided", "random"):
            raise InputError(
                f"Several objectives need guided or random search, not {self.strategy}."
            )
        object.__setattr__(self, "seed", check_count("seed", self.seed, 0))
        if self.budget is not None:
            object.__setattr__(self, "budget", check_count("budget", self.budget))
        if self.metric is not None and not isinstance(self.metric, str):
            raise InputError(f"metric must be a name, not {quoted(self.metric)}.")

    @property
    def course(self) -> tuple[object, ...]:
        """What decides which trial comes next, and which is best."""
        goal = self.direction, self.other_objectives, self.limits, self.has_predicates
        return *goal, self.strategy, self.seed


def stored_settings(folder: Path | None) -> dict[str, Any]:
    """Empty where the folder holds no study."""
    return Store(folder).settings() if folder and (folder / FILE_NAME).is_file() else {}


def settings_after(
    changes: dict[str, Any], store: Store, space: Space, same_task: bool
) -> Settings:
    """The stored settings, with `changes` stored too unless they make earlier results wrong."""
    if changes.items() <= (stored := store.settings()).items():
        return Settings(**stored)
    with store.transaction():
        old = Settings(**(store.settings() or changes))
        new = dataclasses.replace(old, **changes)
        forgiven = dataclasses.replace(old, source=None) if same_task else old
        _check_change(forgiven, new, store.has_results())
        if new.space != old.space:
            _check_widening(old.space, space, store.archs())
        store.set(**dataclasses.asdict(new))
    return new


def objective_settings(
    objectives: Mapping[str, str] | None, chosen: Mapping[str, Any]
) -> dict[str, Any]:
    """The first objective is the study's metric."""
    if objectives is None:
        return {}
    if not isinstance(objectives, Mapping) or not 1 <= len(objectives) <= 3:
        raise InputError(
            "objectives must map 1 to 3 metrics to their directions, as in "
            f"{{'accuracy': 'maximize', 'latency_ms': 'minimize'}}. Got {quoted(objectives)}."
        )
    (metric, direction), *others = objectives.items()
    first = {"metric": metric, "direction": direction}
    if any(chosen.get(name, value) != value for name, value in first.items()):
        raise InputError(
            f"The first objective is the score: {direction} {metric!r}. List the score first in "
            "objectives, and leave out metric and direction."
        )
    return first | {"other_objectives": dict(others)}


def _check_change(old: Settings, new: Settings, has_results: bool) -> None:
    for name in ("direction", "metric", "source"):
        before, after = getattr(old, name), getattr(new, name)
        if has_results and before not in (None, after):
            same = ", or pass --same-task (same_task=True) if their scores are comparable"
            raise InputError(
                f"This study's results have the {name} {quoted(before, 2000)}, not "
                f"{quoted(after, 2000)}. Keep it or use a new folder{same * (name == 'source')}."
            )


def _check_widening(stored: dict[str, Any], space: Space, archs: list[str]) -> None:
    """Every architecture that was tried must still be in the space, and mean the same."""
    before, after = _flat(stored), _flat(space.describe())
    changed = [key for key in before | after if before.get(key) != after.get(key)]
    if not changed or not archs:
        return
    old = space_from_description(stored)
    try:
        respelled = old.parse(space.format(space.parse(archs)))
        if (old.keys(respelled) != old.keys(old.parse(archs))).any() or any(
            key.endswith(("edge_cell.zero", "edge_cell.identity")) and key in before
            for key in changed
        ):
            raise InputError("The tried architectures would mean other networks.")
    except InputError as error:
        differences = "; ".join(
            f"{key} was {quoted(before.get(key))} and is {quoted(after.get(key))}"
            for key in changed[:5]
        )
        raise InputError(
            f"The space has changed in a way that loses this study's results: {differences}. "
            f"{error} A space may only be widened: undo the change, or use a new folder."
        ) from None


def _flat(description: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in description.items():
        is_table = isinstance(value, Mapping)
        flat |= _flat(value, f"{prefix}{key}.") if is_table else {f"{prefix}{key}": value}
    return flat
