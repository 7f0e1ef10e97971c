"""Limits such as `params<=5e6`. They are parsed, never evaluated."""

import itertools
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from archsift.errors import InputError, quoted
from archsift.spaces.base import Array, Config, Genes, Space, is_number
from archsift.spaces.flat import flatten, numeric_columns

Predicate = Callable[[Config], object]
_LIMIT = re.compile(
    r"\s*+([^\W\d][\w./@-]*+)\s*+(<=|>=|<|>)\s*+"
    r"([-+]?(?:[0-9](?:_?[0-9])*+\.?[0-9]*+|\.[0-9]++))([eE][-+]?[0-9]{1,4})?\s*+([kKMG]?)\s*+"
)
_POWERS = {"": 0, "k": 3, "K": 3, "M": 6, "G": 9}


@dataclass(frozen=True)
class Limit:
    text: str
    name: str
    sign: int
    """1 for an upper limit, -1 for a lower one."""
    bound: float
    """The last value that meets it."""

    @classmethod
    def parse(cls, text: object) -> "Limit":
        match = _LIMIT.fullmatch(text) if isinstance(text, str) else None
        # One conversion, since 4.1 * 1e6 falls short of 4.1e6.
        power = int((match[4] or "e0")[1:]) + _POWERS[match[5]] if match else 0
        if not match or not math.isfinite(bound := float(f"{match[3]}e{power}")):
            raise InputError(
                f"Cannot read the limit {quoted(text)}. Write a name, one of <= < >= > and a "
                'number, such as "params<=5e6". The number may end in k, M or G, and has no other '
                "unit and no comma. Give each bound as a limit of its own, in quotes in a shell."
            )
        sign = 1 if match[2].startswith("<") else -1
        bound = bound if "=" in match[2] else math.nextafter(bound, -sign * math.inf)
        return cls("".join(match.groups("")), match[1], sign, bound)

    def excess(self, values: ArrayLike) -> Array:
        """How far past the limit, as a share of it. Zero or less meets it."""
        scale = abs(self.bound) if abs(self.bound) > 1e-300 else 1
        return self.sign * (np.asarray(values, float) - self.bound) / scale


def split_limits(
    limits: Iterable[str | Predicate] | str | Predicate,
) -> tuple[list[Limit], list[Predicate]]:
    listed = (
        list(limits) if isinstance(limits, Iterable) and not isinstance(limits, str) else [limits]
    )
    parsed = [Limit.parse(limit) for limit in listed if not callable(limit)]
    for upper, lower in itertools.permutations(parsed, 2):
        if upper.name == lower.name and upper.sign > lower.sign and upper.bound < lower.bound:
            raise InputError(f"No architecture meets {upper.text} and {lower.text}. Loosen one.")
    return parsed, [limit for limit in listed if callable(limit)]


def known_names(space: Space) -> list[str]:
    """What is known of an architecture before training: its facts, and its numeric choices."""
    return [*space.fact_names, *numeric_columns(space)]


def known_values(space: Space, canonical: Genes, names: Iterable[str]) -> dict[str, Array]:
    """NaN for a choice that is inactive or has no number, and for a fact outside the space."""
    choices = [name for name in names if name in numeric_columns(space)]
    values = space.facts(canonical) if set(names) - set(choices) else {}
    rows = flatten(space, canonical) if choices else []
    for name in choices:
        given = [row.get(name) for row in rows]
        values[name] = np.array([value if is_number(value) else np.nan for value in given], float)
    return {name: values[name] for name in names}
