"""A study's settings."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, TypedDict

import msgspec

from archsift.errors import InputError, check_count, check_option, quoted
from archsift.search import STRATEGIES
from archsift.spaces import Config
from archsift.surrogates.model import DIRECTIONS

MAX_STEPS = 10_000
"""Each step is one report and one write to the study, so more would slow every reader."""
# Words that leave no doubt about a metric's direction. They are used to ask, never to decide.
_USUAL_DIRECTIONS = {
    "minimize": re.compile(
        r"\w*loss(es)?|m?error|errors|err|perplexity|ppl|r?mse|rmsle|mae|mape|nll|wer|cer|fid"
        r"|bpc|bpb|bpd|crossentropy|xent|latency|regret"
    ),
    "maximize": re.compile(r"acc|accuracy|auc|auroc|f1|precision|recall|dice|m?iou|map"),
}
_WORD = re.compile(r"f1|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_NO_BEARING_ON_VERDICTS = {
    "is_direction_given",
    "seed",
    "strategy",
    "predictor",
    "budget",
    "source",
    "scripts",
    "uses",
}
_MAX_OBJECTIVES = 3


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


@dataclasses.dataclass(frozen=True)
class Settings:
    """All that a study stores beside its trials.

    Attributes:
        space: The space, as `Space.describe` gives it.
        direction: "maximize" or "minimize".
        is_direction_given: Whether the user chose the direction.
        metric: The name of the score. None while scores are bare numbers.
        score: Which of a training's reports of the metric counts: the "last", the "best", or the
            "mean" of its steps.
        trusts_scales: Whether the user has said that added and trained scores are comparable.
        other_objectives: The direction of each further objective, by its metric.
        limits: The limits that were given as text, such as "params <= 20M".
        has_predicates: Whether there are also limits in Python, which cannot be stored.
        facts: The names of the facts that the search has used.
        redefined_facts: Facts of a built-in space that the user's code replaces, as `with_model`
            does `params`.
        seed: The source of all the search's randomness, 0 or more.
        strategy: The name of the way to choose what to train next.
        predictor: The name of the guided search's surrogate. A reader need not have it registered.
        budget: The number of full trainings that may be spent, once one was given.
        steps: The steps of a full training. Without them, no training is stopped.
        resumable: Whether a training can pause and go on from its checkpoint.
        shorten: Whether architectures are screened by whole trainings of fewer steps.
        warmup: The steps within which no training is judged.
        ignores_until: Whether a training gave no sign that it paused, so that none is asked to.
        source: The command, table or data that gave the scores.
        scripts: A fingerprint of the training's code and of each file that it is given, by name.
        uses: What the trainings were seen to do with such a file: "read", "written", or "touched"
            while that is not clear yet.
        priors: The earlier studies that guide the search.
        baseline: The config that the search starts from, and that the winner is compared with.

    Raises:
        InputError: A setting has the wrong type or value, or contradicts another.
    """

    space: dict[str, Any]
    direction: str = "maximize"
    is_direction_given: bool = False
    metric: str | None = None
    score: str = "last"
    trusts_scales: bool = False
    other_objectives: dict[str, str] = dataclasses.field(default_factory=dict)
    limits: list[str] = dataclasses.field(default_factory=list)
    has_predicates: bool = False
    facts: list[str] = dataclasses.field(default_factory=list)
    redefined_facts: list[str] = dataclasses.field(default_factory=list)
    seed: int = 0
    strategy: str = "guided"
    predictor: str = "gp"
    budget: int | None = None
    steps: int | None = None
    resumable: bool = False
    shorten: bool = False
    warmup: int = 0
    ignores_until: bool = False
    source: str | None = None
    scripts: dict[str, str] = dataclasses.field(default_factory=dict)
    uses: dict[str, str] = dataclasses.field(default_factory=dict)
    priors: list[StoredPrior] = dataclasses.field(default_factory=list, repr=False)
    baseline: Config | None = None

    def __post_init__(self) -> None:
        for direction in (self.direction, *self.other_objectives.values()):
            check_option("direction", direction, DIRECTIONS)
        check_option("strategy", self.strategy, STRATEGIES)
        check_option("score", self.score, ("last", "best", "mean"))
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
        if self.resumable and self.steps is None:
            raise InputError("resumable is True or False, and needs steps: a full training's.")
        if (self.shorten or self.warmup) and self.steps is None:
            raise InputError("shorten and warmup need steps: those of a full training.")
        if self.score == "mean" and self.steps is None:
            raise InputError(
                "The score 'mean' is that of a training's steps. Say how many folds or seeds there "
                "are, as with --steps 5 (steps=5)."
            )
        if self.shorten and self.resumable:
            raise InputError(
                "A training is either paused or shortened. Pass --no-resumable (resumable=False) "
                "or --no-shorten (shorten=False)."
            )
        object.__setattr__(self, "warmup", check_count("warmup", self.warmup, 0, self.steps))
        self._check_types()

    def _check_types(self) -> None:
        try:
            msgspec.convert(vars(self), _DeclaredTypes)
        except msgspec.ValidationError as error:
            rule, _, path = str(error).partition(" - at ")
            name = next(word for word in re.findall(r"\w+", path) if word in vars(self))
            value = quoted(getattr(self, name))
            raise InputError(f"{name} cannot be {value}. {rule.replace('null', 'None')}.") from None

    @property
    def score_name(self) -> str:
        """What the score is called where it is shown."""
        return self.metric or "value"

    @property
    def pauses(self) -> bool:
        """Whether trainings are paused, and not only stopped."""
        return self.resumable and not self.ignores_until

    def judges_like(self, other: Settings) -> bool:
        """Whether both give every trial the same verdict."""
        names = vars(self).keys() - _NO_BEARING_ON_VERDICTS
        return all(getattr(self, name) == getattr(other, name) for name in names)


# Settings are made anew at every write, so the priors' thousands of results are not gone through.
_DeclaredTypes = msgspec.defstruct(
    "_DeclaredTypes",
    [(field.name, field.type) for field in dataclasses.fields(Settings) if field.name != "priors"],
)


def usual_direction(metric: str) -> str | None:
    """The direction that a metric's name plainly has.

    Returns:
        "maximize" or "minimize", or None if the name leaves any doubt.
    """
    words = [word.lower() for word in _WORD.findall(metric.replace("cross_entropy", "xent"))]
    found = [
        direction
        for direction, pattern in _USUAL_DIRECTIONS.items()
        if any(pattern.fullmatch(word) for word in words)
    ]
    is_negated = metric.startswith("-") or {"neg", "negative", "minus"} & set(words)
    return found[0] if len(found) == 1 and not is_negated else None


def check_direction(metric: str, assumed: str = "maximize") -> None:
    """Refuse to assume a direction that the metric's name speaks against.

    Raises:
        InputError: The name usually has the other direction.
    """
    if (usual := usual_direction(metric)) not in (None, assumed):
        raise InputError(
            f"Say whether lower or higher {metric!r} is better: pass --{usual} "
            f"(direction={usual!r}), or --{assumed} if you mean that."
        )


def objective_settings(
    objectives: Mapping[str, str] | None, chosen: Mapping[str, Any]
) -> dict[str, Any]:
    """The settings that a study's objectives stand for. The first objective is its score.

    Returns:
        `metric`, `direction` and `other_objectives`, or nothing without objectives.

    Raises:
        InputError: There are too many, or the first contradicts `chosen`.
    """
    if objectives is None:
        return {}
    if not isinstance(objectives, Mapping) or not 1 <= len(objectives) <= _MAX_OBJECTIVES:
        raise InputError(
            f"objectives must map 1 to {_MAX_OBJECTIVES} metrics to their directions, as in "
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
