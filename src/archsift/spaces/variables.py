"""A batch of architectures as named arrays, which is what rules are evaluated on."""

import collections
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from archsift.spaces.arrays import Array


class Variable(NamedTuple):
    """One choice, length or fact, for a batch of n architectures."""

    values: Array
    """Shape (n, *places), with one axis for each repeat around it, as long as that may be.
    Floats for numbers, and otherwise objects. Where it is absent, a value means nothing."""
    present: Array
    """Booleans of that shape: false past a repeat's length, and where a condition rules it out."""
    repeats: tuple[str, ...] = ()
    """The names of the repeats around it, outermost first."""
    columns: Array | None = None
    """Shape (*places): the gene behind each value. None for a fact."""


Variables = Mapping[str, Variable]


class LazyVariables(Mapping[str, Variable]):
    """Computes each variable when it is first asked for."""

    def __init__(self, names: Iterable[str], compute: Callable[[str], Variable]) -> None:
        self._known: dict[str, Variable | None] = dict.fromkeys(names)
        self._compute = compute

    def __getitem__(self, name: str) -> Variable:
        variable = self._known[name]
        if variable is None:
            variable = self._known[name] = self._compute(name)
        return variable

    def __contains__(self, name: object) -> bool:
        return name in self._known

    def __iter__(self) -> Iterator[str]:
        return iter(self._known)

    def __len__(self) -> int:
        return len(self._known)


def with_fact_values(choices: Variables, facts: Mapping[str, ArrayLike]) -> Variables:
    """Both as variables. A fact that is NaN is undefined, and breaks any rule on it."""
    variables = {}
    for name in facts:
        if name not in choices:
            values = np.asarray(facts[name], float)
            variables[name] = Variable(values, np.ones(len(values), bool))
    return collections.ChainMap(variables, choices)  # type: ignore[arg-type]
