"""What an architecture must meet, and when that can be checked."""

import contextlib
import dataclasses
import enum
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from archsift.errors import InputError, quoted
from archsift.spaces.arrays import Array, Genes
from archsift.spaces.constraints.expression import Expression
from archsift.spaces.constraints.parsing import read_bound
from archsift.spaces.genome import Genome
from archsift.spaces.variables import with_fact_values

Predicate = Callable[[dict[str, Any]], object]
"""Takes a config, and tells whether it is allowed."""

# A choice with more values is a range of numbers, which takes too long to list.
_MOST_LISTED_VALUES = 10_000


class Stage(enum.Enum):
    """What must be known to check a constraint."""

    CHOICES = enum.auto()
    FACTS = enum.auto()
    TRAINING = enum.auto()


class NotKnown(InputError):
    """A rule names something that is neither a choice nor a fact."""


@dataclasses.dataclass(frozen=True)
class Constraint:
    """A rule of a space, a limit of a study, or a predicate."""

    text: str
    stage: Stage
    names: tuple[str, ...] = ()
    """The choices, facts or metrics that it reads."""
    expression: Expression | None = None
    """Judges a batch before training. A predicate and a limit on a metric have none."""
    predicate: Predicate | None = None
    sign: int = dataclasses.field(default=0, compare=False)
    """For a limit that only bounds a name: 1 from above, and -1 from below. Otherwise 0."""
    bound: float = dataclasses.field(default=math.nan, compare=False)
    """The last value that meets such a limit."""

    @classmethod
    def from_rule(
        cls, text: object, choices: Sequence[str], facts: Sequence[str] = ()
    ) -> Constraint:
        """Raises `NotKnown` if it has any name but these."""
        known = [*choices, *facts]
        expression = Expression.parse(text, known)
        try:
            expression.check_names(known)
        except InputError as error:
            raise NotKnown(str(error)) from None
        stage = Stage.CHOICES if set(choices).issuperset(expression.names) else Stage.FACTS
        return cls(expression.text, stage, expression.names, expression)

    @classmethod
    def from_limit(cls, text: str, choices: Sequence[str], facts: Sequence[str]) -> Constraint:
        """A rule, or else a bound on a metric that a training reports.

        `a/b<=2` bounds a quotient if `a` and `b` are known, and otherwise a metric of that name.
        """
        bound = read_bound(text)
        try:
            limit = cls.from_rule(text, choices, facts)
        except InputError:
            if not bound:
                raise
            limit = cls(bound.text, Stage.TRAINING, (bound.name,))
        if bound and limit.names == (bound.name,):
            return dataclasses.replace(limit, sign=bound.sign, bound=bound.value)
        return limit

    @classmethod
    def from_predicate(cls, predicate: Predicate) -> Constraint:
        return cls("the predicate", Stage.CHOICES, predicate=predicate)

    @property
    def is_bound(self) -> bool:
        """Whether it is a limit such as `params<=5e6`. Only those have a `name` and an `excess`."""
        return self.sign != 0

    @property
    def name(self) -> str:
        (name,) = self.names
        return name

    def excess(self, values: ArrayLike) -> Array:
        """How far values lie past the bound, as a share of it. Zero or less meets it."""
        scale = abs(self.bound) if abs(self.bound) > 1e-300 else 1
        return self.sign * (np.asarray(values, float) - self.bound) / scale


def split_limits(
    limits: Iterable[str | Predicate] | str | Predicate,
) -> tuple[list[str], list[Predicate]]:
    """The texts, as a study stores them, and the predicates."""
    listed = (
        list(limits) if isinstance(limits, Iterable) and not isinstance(limits, str) else [limits]
    )
    texts = [_as_stored(limit) for limit in listed if not callable(limit)]
    for upper, lower in itertools.permutations(filter(None, map(read_bound, texts)), 2):
        if upper.name == lower.name and upper.sign > lower.sign and upper.value < lower.value:
            raise InputError(f"No architecture meets {upper.text} and {lower.text}. Loosen one.")
    return texts, [limit for limit in listed if callable(limit)]


def _as_stored(text: object) -> str:
    if not isinstance(text, str):
        raise InputError(
            f"Cannot read the limit {quoted(text)}. Write a name, one of <= < >= > and a "
            'number, such as "params<=5e6". The number may end in k, M or G, and has no other '
            "unit and no comma."
        )
    bound = read_bound(text)
    return bound.text if bound else text.strip()


def on_choices(
    texts: Iterable[str], predicates: Iterable[Predicate], choices: Sequence[str]
) -> list[Constraint]:
    """Those of some limits that need no facts.

    They are read first, since even the names of the facts come from a call of the user's code,
    which must see only the configs that these allow.
    """
    rules = []
    for text in dict.fromkeys(texts):
        with contextlib.suppress(InputError):
            rules.append(Constraint.from_rule(text, choices))
    return [*rules, *map(Constraint.from_predicate, predicates)]


def check_constraints(
    constraints: Iterable[Constraint], space: Genome, fact_names: Collection[str] = ()
) -> None:
    """Refuse expressions that do not suit the values of a space's choices. No fact is computed."""
    expressions = [constraint.expression for constraint in constraints if constraint.expression]
    if not expressions:
        return
    example = space.sample(1, np.random.default_rng(0))
    choices = space.variables(example)
    variables = with_fact_values(choices, {name: [1.0] for name in fact_names})
    for expression in expressions:
        named = (name for name in expression.names if name in choices)
        expression.check(variables, {name: _offered(space, example, name) for name in named})


def _offered(space: Genome, example: Genes, name: str) -> list[Any] | None:
    """A choice's values, read off one architecture for each. None if it has too many."""
    columns = space.variables(example)[name].columns
    if columns is None:
        return None
    column = np.ravel(columns)[0]
    if (size := space.sizes[column]) > _MOST_LISTED_VALUES:
        return None
    genes = np.repeat(example, size, axis=0)
    genes[:, column] = np.arange(size)
    values = space.variables(genes)[name].values.reshape(size, -1)[:, 0].tolist()
    return [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
