"""Limits such as `params<=5e6` and `d % heads == 0`, and what is known before training."""

import collections
import contextlib
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from archsift.errors import InputError, quoted
from archsift.spaces.arrays import Array, Genes
from archsift.spaces.base import Config, Space, is_number
from archsift.spaces.choices.parameters import MAX_OPTIONS
from archsift.spaces.constraints.parsing import LONG_NAME, NUMBER, number_in
from archsift.spaces.constraints.rules import Rule, Variables
from archsift.spaces.flat import flatten, numeric_columns
from archsift.spaces.variables import Variable

Predicate = Callable[[Config], object]
_LIMIT = re.compile(rf"\s*+(?P<name>{LONG_NAME})\s*+(?P<way>[<>]=?)\s*+(?P<sign>[-+]?){NUMBER}\s*+")


@dataclass(frozen=True)
class Limit:
    """A simple limit: a name and a bound. It is the only kind that a measured metric may have."""

    text: str
    name: str
    sign: int
    """1 for an upper limit, -1 for a lower one."""
    bound: float
    """The last value that meets it."""

    @classmethod
    def parse(cls, text: object) -> "Limit":
        if (limit := cls.find(text)) is None:
            raise InputError(
                f"Cannot read the limit {quoted(text)}. Write a name, one of <= < >= > and a "
                'number, such as "params<=5e6". The number may end in k, M or G, and has no other '
                "unit and no comma."
            )
        return limit

    @classmethod
    def find(cls, text: object) -> "Limit | None":
        """None if the text is not a simple limit."""
        match = _LIMIT.fullmatch(text) if isinstance(text, str) else None
        if not match or not math.isfinite(bound := number_in(match)):
            return None
        bound = -bound if match["sign"] == "-" else bound
        sign = 1 if match["way"].startswith("<") else -1
        bound = bound if "=" in match["way"] else math.nextafter(bound, -sign * math.inf)
        without_spaces = "".join(match.groups(""))
        return cls(without_spaces, match["name"], sign, bound)

    def excess(self, values: ArrayLike) -> Array:
        """How far past the limit, as a share of it. Zero or less meets it."""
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
    simple = filter(None, map(Limit.find, texts))
    for upper, lower in itertools.permutations(simple, 2):
        if upper.name == lower.name and upper.sign > lower.sign and upper.bound < lower.bound:
            raise InputError(f"No architecture meets {upper.text} and {lower.text}. Loosen one.")
    return texts, [limit for limit in listed if callable(limit)]


def _as_stored(text: object) -> str:
    if isinstance(text, str) and not Limit.find(text):
        return text.strip()
    return Limit.parse(text).text


def rules_among(texts: Iterable[str], known: Collection[str]) -> dict[str, Rule]:
    """By its text, each limit that reads only known names.

    `a/b<=2` bounds a quotient if `a` and `b` are known, and otherwise a metric of that name.
    """
    rules = {}
    for text in texts:
        with contextlib.suppress(InputError):
            rule = Rule.parse(text, known)
            if all(name in known for name in rule.names):
                rules[text] = rule
    return rules


def choice_names(space: Space) -> list[str]:
    """The flat names of the choices and repeats, which a rule may use."""
    return list(space.variables(np.zeros((0, len(space.sizes)), space.dtype)))


def with_fact_values(choices: Variables, facts: Mapping[str, ArrayLike]) -> Variables:
    """A fact that is NaN is undefined, and breaks any rule on it."""
    columns = {name: np.asarray(own, float) for name, own in facts.items() if name not in choices}
    variables = {name: Variable(own, np.ones(len(own), bool)) for name, own in columns.items()}
    return collections.ChainMap(variables, choices)  # type: ignore[arg-type]


def check_rules(rules: Sequence[Rule], space: Space, fact_names: Iterable[str] = ()) -> None:
    """Refuse rules that do not suit the space. No fact is computed."""
    if not rules:
        return
    example = space.without_rules.sample(1, np.random.default_rng(0))
    choices = space.variables(example)
    variables = with_fact_values(choices, {name: [1.0] for name in fact_names})
    for rule in rules:
        named = (name for name in rule.names if name in choices)
        rule.check(variables, {name: _offered(space, example, name) for name in named})


def _offered(space: Space, example: Genes, name: str) -> list[Any] | None:
    """A choice's values, read off one architecture for each. None if it has too many."""
    columns = space.variables(example)[name].columns
    if columns is None:
        return None
    column = np.ravel(columns)[0]
    if (size := space.sizes[column]) > MAX_OPTIONS:
        return None
    genes = np.repeat(example, size, axis=0)
    genes[:, column] = np.arange(size)
    values = space.variables(genes)[name].values.reshape(size, -1)[:, 0].tolist()
    return [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]


def known_names(space: Space) -> list[str]:
    """What is known of an architecture before training: its facts, and its numeric choices."""
    return [*space.fact_names, *numeric_columns(space)]


def known_values(space: Space, canonical: Genes, names: Iterable[str]) -> dict[str, Array]:
    """NaN for a choice that is inactive or has no number, and for a fact that is not computed."""
    choices = [name for name in names if name in numeric_columns(space)]
    values = space.facts(canonical) if set(names) - set(choices) else {}
    rows = flatten(space, canonical) if choices else []
    for name in choices:
        given = [row.get(name) for row in rows]
        values[name] = np.array([value if is_number(value) else np.nan for value in given], float)
    return {name: values.get(name, np.full(len(canonical), np.nan)) for name in names}
