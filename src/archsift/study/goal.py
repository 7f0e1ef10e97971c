"""What a study wants: its objectives, and the limits that a result must meet."""

import functools
import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from archsift.errors import InputError, did_you_mean
from archsift.runners import Trial
from archsift.runners.trial import Metrics
from archsift.search.base import Prior, check_some_confirmed
from archsift.spaces import Array, Config, Genes, Space
from archsift.spaces.constraints.limited import checked, limited
from archsift.spaces.constraints.limits import (
    Limit,
    Predicate,
    check_rules,
    choice_names,
    known_values,
    rules_among,
    with_fact_values,
)
from archsift.spaces.constraints.rules import Rule
from archsift.spaces.flat import columns_of, numeric_columns
from archsift.spaces.loading import has_own_facts
from archsift.study.priors import in_space
from archsift.study.settings import Settings
from archsift.surrogates.model import DIRECTIONS
from archsift.surrogates.screening import screened
from archsift.tables.sheets import fold

_log = logging.getLogger(__name__)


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
    """`cover` holds `space`, and whatever was tried before that was narrowed."""

    def __init__(
        self,
        space: Space,
        cover: Space,
        settings: Settings,
        predicates: Sequence[Predicate],
        facts_file: Path | None = None,
    ) -> None:
        self.space, self.cover, self._stored_facts = space, cover, settings.facts
        self._redefined, self._stored_priors = settings.redefined_facts, settings.priors
        self.predicates = predicates if settings.has_predicates else ()
        self.lacks_predicates = settings.has_predicates and not predicates
        self._metric, self.sign = settings.metric, DIRECTIONS[settings.direction]
        self._others = {name: DIRECTIONS[way] for name, way in settings.other_objectives.items()}
        choices = choice_names(space) if settings.limits else []
        self._on_choices = [*space.rules, *rules_among(settings.limits, choices).values()]
        self._by_choices = limited(cover, self._on_choices, self.predicates)
        """It computes no fact for a result that a rule on choices or a predicate rejects."""
        facts = self.fact_names if settings.limits or self._others else []
        known = [*choices, *facts, *settings.facts]
        rules = rules_among(settings.limits, known)
        self.limits = _simple_limits(settings.limits, rules, space, known)
        """Those that are a name and a bound. Only they may be on measured metrics."""
        simple = {limit.text for limit in self.limits}
        self._rules = [rule for text, rule in rules.items() if text not in simple]
        """The other limits."""
        self._on_facts = [rule for rule in self._rules if not set(choices).issuperset(rule.names)]

        self._named = list(dict.fromkeys([*self._others, *(limit.name for limit in self.limits)]))
        in_rules = (name for rule in self._on_facts for name in rule.names if name not in choices)
        self._facts_in_rules = list(dict.fromkeys(in_rules))
        self._named += [name for name in self._facts_in_rules if name not in self._named]
        self._numbers = [*facts, *numeric_columns(space)] if self._named else []
        self._at_hand = [name for name in self._named if name in self._numbers]
        self.known_names = [n for n in self._named if n in self._at_hand or n in settings.facts]
        """What the goal names that is known before training."""
        self.measured = [name for name in self._named if name not in self.known_names]
        """The metrics that every training must report, beside its score."""
        self.is_whole = not self.lacks_predicates and self._at_hand == self.known_names
        """False when the study was opened without the Python code that its limits need."""
        self._measured_limits = [limit for limit in self.limits if limit.name in self.measured]
        self._enforced = list(rules_among(settings.limits, [*choices, *facts]).values())
        on_facts = [rule for rule in self._enforced if rule not in self._on_choices]
        self.allowed = screened(self._by_choices, on_facts, facts_file)
        """What a strategy may propose."""

    @functools.cached_property
    def priors(self) -> tuple[Prior, ...]:
        """Raises `InputError` if one has nothing in common with the space."""
        space, score = self.space.without_rules, (self._metric, self.sign)
        return tuple(
            in_space(stored, space, self.cover, score, self._others, self._measured_limits)
            for stored in self._stored_priors
        )

    @property
    def has_measured_limits(self) -> bool:
        return bool(self._measured_limits)

    def limited(self, space: Space) -> Space:
        """`space` under the limits that are known before training."""
        return limited(space, [*self.space.rules, *self._enforced], self.predicates)

    def check(self) -> None:
        """Refuse a limit that nothing meets, and a name that is surely a slip."""
        if not self.is_whole:
            self.check_python()
        for name in self.measured:
            _check_measured_name(name, self.space, self._numbers)
        check_rules(self._enforced, self.space, self.fact_names)
        if self.allowed is not self.cover:
            check_some_confirmed(checked(self.allowed))

    def check_python(self) -> None:
        """Python code is not stored, so a study that used some must be given it again."""
        if missing := [name for name in self._stored_facts if name not in self.fact_names]:
            raise InputError(
                f"This study searches with the facts {missing}, which this space lacks. "
                "Resume it as it was started, on the space with those facts."
            )
        if self.lacks_predicates:
            raise InputError(
                "This study searches under a Python predicate. Resume it from Python, "
                "with that predicate in limits."
            )

    @functools.cached_property
    def fact_names(self) -> list[str]:
        """Without the user's code, the built-in facts that it replaces do not count."""
        hidden = self._redefined if self._redefined and not has_own_facts(self.space) else ()
        return [name for name in self._by_choices.fact_names if name not in hidden]

    def known(self, genes: Genes, inside: Sequence[bool]) -> list[Known]:
        canonical = self.cover.canonical(genes) if self._at_hand else genes
        columns = known_values(self._by_choices, canonical, self._at_hand).items()
        archs, configs = self.cover.format(genes), self.cover.configs(genes)
        allowed = np.ones(len(genes), bool)
        if (self._on_choices or self.predicates) and any(inside):
            allowed[inside] = self._by_choices.is_valid(genes[inside])
        return [
            Known(
                archs[row],
                configs[row],
                inside[row],
                {name: float(own[row]) for name, own in columns if math.isfinite(own[row])},
                bool(allowed[row]),
                genes[row].tolist() if self._on_facts else [],
            )
            for row in range(len(genes))
        ]

    def breaks_a_rule(self, known: Known, facts: Metrics) -> bool:
        """Of the rules that need facts, which may be recorded ones. One that lacks any is open."""
        if not self._on_facts or not known.inside:
            return False
        choices = self.cover.variables(np.array([known.genes], self.cover.dtype))
        variables = with_fact_values(choices, {name: [value] for name, value in facts.items()})
        judged = [rule for rule in self._on_facts if all(n in variables for n in rule.names)]
        return any(rule.excess(variables).any() for rule in judged)

    def breaks_a_limit(self, facts: Metrics) -> bool:
        return any(lim.name in facts and lim.excess(facts[lim.name]) > 0 for lim in self.limits)

    def losses(self, trials: Sequence[Trial]) -> Array:
        """(trials, objectives). Lower is better, and NaN is unknown."""
        scores = np.array([trial.value for trial in trials], float)
        others = [-sign * _metric(trials, name) for name, sign in self._others.items()]
        return np.column_stack([-self.sign * scores, *others])

    def excesses(self, trials: Sequence[Trial]) -> Array:
        """(trials, measured limits)."""
        columns = [limit.excess(_metric(trials, limit.name)) for limit in self._measured_limits]
        return np.reshape(columns, (len(columns), len(trials))).T

    def lacking(self, trial: Trial) -> list[str]:
        """The metrics that a result would need to be judged."""
        # What is ruled out needs no facts, and may have none.
        settled = self.known_names if trial.ruled_out else self._at_hand
        return [n for n in self._named if n not in trial.metrics and n not in settled]

    def shortfall(self, trial: Trial) -> float:
        """Zero if a trial meets every limit, and more the further past them it is."""
        bounded = {*self._facts_in_rules, *(limit.name for limit in self.limits)}
        if bounded.intersection(self.lacking(trial)):
            return math.inf
        total = 0.0
        for limit in self.limits:
            if limit.name in trial.metrics:
                total += max(float(limit.excess(trial.metrics[limit.name])), 0)
        return total or float(trial.ruled_out)


def _simple_limits(
    texts: Sequence[str], rules: Mapping[str, Rule], space: Space, known: Sequence[str]
) -> list[Limit]:
    """The limits on one number a trial. Refuses any other that is not among `rules`."""
    if not texts:
        return []
    choices = space.variables(space.without_rules.sample(1, np.random.default_rng(0)))
    numbers, limits = numeric_columns(space), []
    others = {name for name in choices if name not in numbers or choices[name].repeats}
    for text in texts:
        limit, rule = Limit.find(text), rules.get(text)
        if not limit and not rule:
            check_rules([Rule.parse(text, known)], space, known)
        elif limit and (not rule or (rule.names == (limit.name,) and limit.name not in others)):
            limits.append(limit)
    return limits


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
