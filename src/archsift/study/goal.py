"""What a study wants: its objectives, and the constraints that a result must meet."""

import functools
import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from archsift.errors import InputError, did_you_mean
from archsift.runners import Trial
from archsift.runners.trial import Metrics
from archsift.search.base import Prior, check_some_confirmed
from archsift.spaces import Array, Config, Genes, Space
from archsift.spaces.base import checked, is_number
from archsift.spaces.constraints.constraint import (
    Constraint,
    Predicate,
    Stage,
    check_constraints,
    on_choices,
)
from archsift.spaces.flat import columns_of, flatten, numeric_columns
from archsift.spaces.loading import has_own_facts, space_from_description
from archsift.spaces.projection.nearest import difference, project
from archsift.spaces.variables import with_fact_values
from archsift.study.settings import Settings, StoredPrior
from archsift.surrogates.model import DIRECTIONS
from archsift.surrogates.screening import screened
from archsift.tables.sheets import fold

_log = logging.getLogger(__name__)
# A prior's result whose config was moved by a tenth of a range counts as twice as noisy.
_NOISE_OF_A_GAP = 100


class Known(NamedTuple):
    """What is known of an architecture before its training."""

    arch: str
    config: Config
    inside: bool
    """Whether it lies in the present space."""
    facts: Metrics
    """The facts and numeric choices that the goal names."""
    allowed: bool
    """Whether it passes the rules on choices, and the predicates."""
    genes: list[int]
    """In the cover, if a rule has to be judged from recorded facts."""


class Goal:
    """A study's objectives and constraints, in its present space.

    A study may be opened without the user's Python code. Its facts and the answers of its
    predicates are then taken from the record, and the goal can judge results but not search.

    Attributes:
        cover: Holds `space`, and whatever was tried before that was narrowed.
        sign: 1 if the score is maximized, and else -1.
        constraints: The space's rules, then the study's limits, then its predicates.
        allowed: What a strategy may propose.
        baseline: The genes of the study's baseline in `cover`, as one row, or None.
    """

    def __init__(
        self,
        space: Space,
        cover: Space,
        settings: Settings,
        predicates: Sequence[Predicate],
        facts_file: Path | None = None,
        baseline: Genes | None = None,
    ) -> None:
        self.baseline = baseline
        self.space, self.cover, self._settings = space, cover, settings
        self.sign = DIRECTIONS[settings.direction]
        self._other_signs = {n: DIRECTIONS[way] for n, way in settings.other_objectives.items()}
        self.predicates = predicates if settings.has_predicates else ()
        self.lacks_predicates = settings.has_predicates and not predicates

        choices = space.choice_names
        from_choices = [*space.rules, *on_choices(settings.limits, self.predicates, choices)]
        self._by_choices = cover.under(from_choices)
        """It computes no fact for a result that a rule on choices or a predicate rejects."""
        facts = [*self.fact_names, *settings.facts] if settings.limits else []
        self.constraints = (
            *space.rules,
            *(Constraint.from_limit(text, choices, facts) for text in settings.limits),
            *map(Constraint.from_predicate, self.predicates),
        )
        self.allowed = screened(self._by_choices, self._enforced(), facts_file)

    # The constraints.

    @functools.cached_property
    def limits(self) -> list[Constraint]:
        """Those that bound one number of a trial: a metric, a fact or a numeric choice."""
        return [
            c
            for c in self.constraints
            if c.is_bound and (c.stage is not Stage.CHOICES or c.name in self._numeric_choices)
        ]

    @property
    def has_measured_limits(self) -> bool:
        return bool(self._at(Stage.TRAINING))

    def limited(self, space: Space) -> Space:
        """`space` under the constraints that need no training."""
        return space.under(self._enforced())

    def _at(self, stage: Stage) -> list[Constraint]:
        return [constraint for constraint in self.constraints if constraint.stage is stage]

    def _enforced(self) -> list[Constraint]:
        """Those that can be checked before training, with the Python code that was given."""
        computable = [
            constraint
            for constraint in self._at(Stage.FACTS)
            if {*self.space.choice_names, *self.fact_names}.issuperset(constraint.names)
        ]
        return [*self._at(Stage.CHOICES), *dict.fromkeys(computable)]

    # The baseline.

    @functools.cached_property
    def baseline_key(self) -> bytes | None:
        return None if self.baseline is None else self.cover.keys(self.baseline).item()

    @functools.cached_property
    def can_train_baseline(self) -> bool:
        """The limits do not bind it, but the space and its rules do."""
        if self.baseline is None:
            return False
        return bool(self.cover.under(self.space.rules).is_valid(self.baseline)[0])

    # The numbers that the goal names, by where they come from.

    @functools.cached_property
    def known_names(self) -> list[str]:
        """What the goal names that is known before training."""
        return [n for n in self._names if n in self._computable or n in self._settings.facts]

    @functools.cached_property
    def recorded_names(self) -> list[str]:
        """What each trial is given of those. A baseline is compared in all other facts too."""
        costs = [] if self.baseline is None else [*self.fact_names, *self._settings.facts]
        return list(dict.fromkeys([*self.known_names, *costs]))

    @functools.cached_property
    def measured(self) -> list[str]:
        """The metrics that every training must report, beside its score."""
        return [name for name in self._names if name not in self.known_names]

    @property
    def is_whole(self) -> bool:
        """False when the study was opened without the Python code that its limits need."""
        return not self.lacks_predicates and all(n in self._computable for n in self.known_names)

    @functools.cached_property
    def fact_names(self) -> list[str]:
        """Without the user's code, the built-in facts that it replaces do not count."""
        redefined = self._settings.redefined_facts
        hidden = redefined if redefined and not has_own_facts(self.space) else ()
        return [name for name in self._by_choices.fact_names if name not in hidden]

    @functools.cached_property
    def _names(self) -> list[str]:
        """All that a result needs beside its score."""
        return list(dict.fromkeys([*self._other_signs, *self._limited_names]))

    @functools.cached_property
    def _limited_names(self) -> list[str]:
        """The numbers that have a bound, and then the facts in other constraints."""
        choices = self.space.choice_names
        facts = (n for c in self._at(Stage.FACTS) for n in c.names if n not in choices)
        return [*(limit.name for limit in self.limits), *facts]

    @functools.cached_property
    def _computable(self) -> list[str]:
        """The numbers that follow from a config, with the Python code that was given."""
        return [*self.fact_names, *self._numeric_choices]

    @functools.cached_property
    def _numeric_choices(self) -> list[str]:
        return numeric_columns(self.space)

    # Refusing a goal.

    def check(self) -> None:
        """Refuse a limit that nothing meets, and a name that is surely a slip."""
        if not self.is_whole:
            self.check_python()
        for name in self.measured:
            _check_measured_name(name, self.space, self._computable)
        check_constraints(self._enforced(), self.space.without_rules, self.fact_names)
        if self.allowed is not self.cover:
            check_some_confirmed(checked(self.allowed))

    def check_python(self) -> None:
        """Python code is not stored, so a study that used some must be given it again."""
        self.check_facts()
        if self.lacks_predicates:
            raise InputError(
                "This study searches under a Python predicate. Resume it from Python, "
                "with that predicate in limits."
            )

    def check_facts(self) -> None:
        if missing := [name for name in self._settings.facts if name not in self.fact_names]:
            raise InputError(
                f"This study searches with the facts {missing}, which this space lacks. "
                "They come from Python code, which a study neither stores nor runs unasked. Give "
                "the space with those facts again, as with --space FILE.py:NAME."
            )

    # Judging an architecture, before its training.

    def known(self, genes: Genes, inside: Sequence[bool]) -> list[Known]:
        columns = self._known_values(genes).items()
        archs, configs = self.cover.format(genes), self.cover.configs(genes)
        allowed = np.ones(len(genes), bool)
        if self._at(Stage.CHOICES) and any(inside):
            allowed[inside] = self._by_choices.is_valid(genes[inside])
        needs_genes = any(not constraint.is_bound for constraint in self._at(Stage.FACTS))
        return [
            Known(
                archs[row],
                configs[row],
                inside[row],
                {
                    name: float(values[row])
                    for name, values in columns
                    if math.isfinite(values[row])
                },
                bool(allowed[row]),
                genes[row].tolist() if needs_genes else [],
            )
            for row in range(len(genes))
        ]

    def _known_values(self, genes: Genes) -> dict[str, Array]:
        """NaN for a choice that is inactive or has no number, and a fact that is not computed."""
        names = [name for name in self.recorded_names if name in self._computable]
        if not names:
            return {}
        canonical = self.cover.canonical(genes)
        choices = [name for name in names if name in self._numeric_choices]
        values = self._facts(canonical) if choices != names else {}
        rows = flatten(self.cover, canonical) if choices else []
        for name in choices:
            given = [row.get(name) for row in rows]
            values[name] = np.array([v if is_number(v) else np.nan for v in given], float)
        return {name: values[name] for name in names}

    def _facts(self, canonical: Genes) -> dict[str, Array]:
        """The baseline has them even where a limit on choices or a predicate rejects it."""
        facts = self._by_choices.facts(canonical)
        if not self.can_train_baseline:
            return facts
        is_baseline = np.array(
            [k == self.baseline_key for k in self.cover.keys(canonical).tolist()]
        )
        if not is_baseline.any():
            return facts
        own = self.cover.facts(canonical[is_baseline][:1])
        return {name: np.where(is_baseline, own[name], values) for name, values in facts.items()}

    def breaks_a_rule(self, known: Known, facts: Metrics) -> bool:
        """Of those that need facts, which may be recorded ones. One that lacks any is open."""
        if not known.genes or not known.inside:
            return False
        choices = self.cover.variables(np.array([known.genes], self.cover.dtype))
        variables = with_fact_values(choices, {name: [value] for name, value in facts.items()})
        rules = [c.expression for c in self._at(Stage.FACTS) if c.expression and not c.is_bound]
        judged = [rule for rule in rules if all(name in variables for name in rule.names)]
        return any(rule.excess(variables).any() for rule in judged)

    def breaks_a_limit(self, facts: Metrics) -> bool:
        return any(lim.name in facts and lim.excess(facts[lim.name]) > 0 for lim in self.limits)

    # Judging results.

    def losses(self, trials: Sequence[Trial]) -> Array:
        """(trials, objectives). Lower is better, and NaN is unknown."""
        scores = np.array([trial.value for trial in trials], float)
        others = [-sign * _metric(trials, name) for name, sign in self._other_signs.items()]
        return np.column_stack([-self.sign * scores, *others])

    def excesses(self, trials: Sequence[Trial]) -> Array:
        """(trials, measured limits)."""
        columns = [limit.excess(_metric(trials, limit.name)) for limit in self._at(Stage.TRAINING)]
        return np.reshape(columns, (len(columns), len(trials))).T

    def lacking(self, trial: Trial) -> list[str]:
        """The metrics that a result would need to be judged."""
        # What is ruled out needs no facts, and may have none.
        needed = self.measured if trial.ruled_out else self._names
        return [n for n in needed if n not in trial.metrics and n not in self._computable]

    def shortfall(self, trial: Trial) -> float:
        """Zero if a trial meets every limit, and more the further past them it is."""
        if any(name in self._limited_names for name in self.lacking(trial)):
            return math.inf
        total = 0.0
        for limit in self.limits:
            if limit.name in trial.metrics:
                total += max(float(limit.excess(trial.metrics[limit.name])), 0)
        return total or float(trial.ruled_out)

    @functools.cached_property
    def priors(self) -> tuple[Prior, ...]:
        """Raises `InputError` if one has nothing in common with the space."""
        return tuple(map(self._prior, self._settings.priors))

    def _prior(self, stored: StoredPrior) -> Prior:
        """An earlier study's results in this space, and as this goal judges them."""
        space = self.space.without_rules
        projection = project(stored["configs"], space)
        rows = np.flatnonzero(projection.shares_a_value)
        if len(rows) < 2:
            other = space_from_description(stored["space"])
            raise InputError(
                f"The prior {stored['name']} has nothing in common with this space. "
                f"{difference(projection, space, other)} Choices are matched by name. Rename them, "
                'or give the priors again without it: --prior "" (prior=[]) gives none.'
            )

        def metric(name: str) -> Array:
            return np.array([metrics.get(name) for metrics in stored["metrics"]], float)[rows]

        losses, noisiness = np.array(stored["losses"])[rows], np.array(stored["noisiness"])[rows]
        # What it optimized stands in for our score, unless it also measured that very metric.
        if (score := self._settings.metric) and score != stored["metric"]:
            measured = np.where(noisiness == 1, -self.sign * metric(score), np.nan)
            losses = measured if np.isfinite(measured).sum() > 1 else losses
        others = [-sign * metric(name) for name, sign in self._other_signs.items()]
        excesses = [limit.excess(metric(limit.name)) for limit in self._at(Stage.TRAINING)]
        return Prior(
            genes=self.cover.parse(space.configs(projection.genes[rows])),
            objectives=np.column_stack([losses, *others]),
            excesses=np.reshape(excesses, (len(excesses), len(rows))).T,
            noisiness=noisiness + _NOISE_OF_A_GAP * projection.square_gaps[rows],
        )


def _check_measured_name(name: str, space: Space, known: Sequence[str]) -> None:
    if name in columns_of(space):
        raise InputError(
            f"{name!r} is a choice that is not a number, so it cannot be a limit or an objective. "
            "To rule out some of its values, take them out of the space."
        )
    for other in known:
        if fold(other) == fold(name):
            raise InputError(
                f"{name!r} is known before training as {other!r}. Write it so, or give a metric "
                "of your own another name."
            )
    in_parts = [other for other in known if other.rpartition(".")[2] == name.rpartition(".")[2]]
    if hint := did_you_mean(name, in_parts, 0) or did_you_mean(name, known, 0.8):
        _log.warning("%r is not known before training, so trials must report it. %s", name, hint)


def _metric(trials: Sequence[Trial], name: str) -> Array:
    """Of a trial that has not run to the end, its latest report."""
    counts = (t.state == "complete" or (t.curve and t.state != "failed") for t in trials)
    return np.array(
        [t.metrics.get(name) if c else None for t, c in zip(trials, counts, strict=True)], float
    )
