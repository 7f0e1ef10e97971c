"""A study's settings."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from archsift.errors import InputError, check_count, check_option, quoted
from archsift.predictors.model import DIRECTIONS
from archsift.strategies import STRATEGIES
from archsift.study.priors import StoredPrior

MAX_STEPS = 10_000
"""Each step is one report, and one write to the study."""
# Words that leave no doubt about a metric's direction. They are used to ask, never to decide.
_USUAL_DIRECTIONS = {
    "minimize": re.compile(
        r"\w*loss(es)?|m?error|errors|err|perplexity|ppl|r?mse|rmsle|mae|mape|nll|wer|cer|fid"
        r"|bpc|bpb|bpd|crossentropy|xent|latency|regret"
    ),
    "maximize": re.compile(r"acc|accuracy|auc|auroc|f1|precision|recall|dice|m?iou|map"),
}
_WORD = re.compile(r"f1|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


@dataclasses.dataclass(frozen=True)
class Settings:
    space: dict[str, Any]
    direction: str = "maximize"
    is_direction_given: bool = False
    metric: str | None = None
    score: str = "last"
    """Which of a training's reports of the metric counts: the "last" or the "best"."""
    trusts_scales: bool = False
    """Whether the user has said that added and trained scores are comparable."""
    other_objectives: dict[str, str] = dataclasses.field(default_factory=dict)
    limits: list[str] = dataclasses.field(default_factory=list)
    has_predicates: bool = False
    facts: list[str] = dataclasses.field(default_factory=list)
    """The names of the facts that the search has used."""
    redefined_facts: list[str] = dataclasses.field(default_factory=list)
    """Facts of a built-in space that the user's code replaces, as `with_model` does `params`."""
    seed: int = 0
    strategy: str = "guided"
    budget: int | None = None
    steps: int | None = None
    """The steps of a full training. Without them, no training is stopped."""
    resumable: bool = False
    source: str | None = None
    """The command, table or data that gave the scores."""
    scripts: dict[str, str] = dataclasses.field(default_factory=dict)
    """A fingerprint of each file of training code."""
    priors: list[StoredPrior] = dataclasses.field(default_factory=list, repr=False)

    def __post_init__(self) -> None:
        for direction in (self.direction, *self.other_objectives.values()):
            check_option("direction", direction, DIRECTIONS)
        check_option("strategy", self.strategy, STRATEGIES)
        check_option("score", self.score, ("last", "best"))
        if self.other_objectives and self.strategy not in ("guided", "random"):
            raise InputError(
                f"Several objectives need guided or random search, not {self.strategy}."
            )
        if self.priors and self.strategy != "guided":
            raise InputError(
                f"Priors guide only the guided search, not {self.strategy}. Use that, or drop them "
                'with --prior "" (prior=[]).'
            )
        object.__setattr__(self, "seed", check_count("seed", self.seed, 0))
        if self.budget is not None:
            object.__setattr__(self, "budget", check_count("budget", self.budget))
        if self.steps is not None:
            object.__setattr__(self, "steps", check_count("steps", self.steps, 1, MAX_STEPS))
        if not isinstance(self.resumable, bool) or (self.resumable and self.steps is None):
            raise InputError("resumable is True or False, and needs steps: a full training's.")
        if self.metric is not None and not isinstance(self.metric, str):
            raise InputError(f"metric must be a name, not {quoted(self.metric)}.")

    def judges_like(self, other: "Settings") -> bool:
        """Whether both give every trial the same verdict."""
        aside = ("is_direction_given", "seed", "strategy", "budget", "source", "scripts")
        return all(v == getattr(other, name) for name, v in vars(self).items() if name not in aside)


def usual_direction(metric: str) -> str | None:
    """The direction that a name such as `val_loss` plainly has, if any."""
    words = [word.lower() for word in _WORD.findall(metric.replace("cross_entropy", "xent"))]
    found = [way for way, own in _USUAL_DIRECTIONS.items() if any(map(own.fullmatch, words))]
    is_negated = metric.startswith("-") or {"neg", "negative", "minus"} & set(words)
    return found[0] if len(found) == 1 and not is_negated else None


def check_direction(metric: str, assumed: str = "maximize") -> None:
    """Refuse to assume a direction that the metric's name speaks against."""
    if (usual := usual_direction(metric)) not in (None, assumed):
        raise InputError(
            f"Say whether lower or higher {metric!r} is better: pass --{usual} "
            f"(direction={usual!r}), or --{assumed} if you mean that."
        )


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
