"""The `when` of a choice or repeat, with each name tied to a field."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from archsift.errors import InputError, located, quoted, suggest
from archsift.spaces.arrays import Array, Genes
from archsift.spaces.choices.layout import Field
from archsift.spaces.choices.parameters import Options
from archsift.spaces.choices.values import write_value
from archsift.spaces.constraints.expression import Expression
from archsift.spaces.variables import Variable


class UnknownName(InputError):
    """A condition names a choice in a part that this space lacks, and a larger one may have."""


class Condition:
    """Where a field that has a `when` exists.

    `names` has the space's fields, by every name that they have from the root.

    Attributes:
        parents: The fields that it looks at, by the names that it has for them.
    """

    def __init__(self, field: Field, names: Mapping[str, Field]) -> None:
        assert field.dimension
        self._field, when = field, field.dimension.when
        place = f"The condition of {field.name!r}"
        with located(place):
            self._rule = Expression.parse(when, _endings(names)) if isinstance(when, str) else None
        used = sorted(self._rule.names) if self._rule else list(when)
        self.parents = {name: _look_up(name, field, names, place) for name in used}
        with located(place):
            listed = {} if isinstance(when, str) else when
            self._allowed = {name: self._genes_of(name, listed[name]) for name in listed}

    def check(self, variable: Callable[[Field], Variable]) -> None:
        """Refuse an expression that names a value which its choice lacks."""
        if self._rule:
            offers = {
                name: parent.node.options
                for name, parent in self.parents.items()
                if isinstance(parent.node, Options)
            }
            with located(f"The condition of {self._field.name!r}"):
                self._rule.check(
                    {k: variable(parent) for k, parent in self.parents.items()}, offers
                )

    def holds(
        self,
        genes: Genes,
        present: Mapping[Field, Array],
        variable: Callable[[Field], Variable],
        repeats: tuple[str, ...],
    ) -> Array:
        """Booleans that broadcast to (n, *places). `repeats` names those around the field."""
        if self._rule:
            variables = {name: variable(parent) for name, parent in self.parents.items()}
            return self._padded(self._rule.holds(variables, repeats))
        holds = np.ones((), bool)
        for name, allowed in self._allowed.items():
            parent = self.parents[name]
            is_listed = (genes[:, parent.columns, None] == allowed).any(-1)
            holds = holds & self._padded(present[parent] & is_listed)
        return holds

    def _padded(self, outer: Array) -> Array:
        return outer.reshape(outer.shape + (1,) * (1 + len(self._field.repeats) - outer.ndim))

    def _genes_of(self, name: str, values: list[object]) -> list[int]:
        parent = self.parents[name]
        if parent.dimension is None:
            raise InputError(f"{name!r} is a space, and not a choice. Name a choice.")
        if parent.repeats != self._field.repeats[: len(parent.repeats)]:
            raise InputError(
                f"{name!r} has a value in each block of another repeat. Say which you mean in an "
                f'expression, such as when="max({name}) > 2".'
            )
        return [parent.dimension.read(write_value(value)) for value in values]


def candidates(name: str, path: Sequence[str]) -> list[str]:
    """A name is sought beside the choice at `path`, and then in each group further out."""
    return [".".join([*path[:depth], str(name)]) for depth in reversed(range(len(path)))]


def _endings(names: Mapping[str, Field]) -> set[str]:
    """Every name that a field may go by, from the root or from a group around it."""
    paths = [field.path for field in names.values()]
    return {".".join(path[depth:]) for path in paths for depth in range(len(path))}


def _look_up(name: str, field: Field, names: Mapping[str, Field], place: str) -> Field:
    for full in candidates(name, field.path):
        if full in names:
            return names[full]
    message = f"{place}: Unknown choice {quoted(name)}. {suggest(name, names)}"
    part, dot, _ = str(name).partition(".")
    if dot and all(other.path[0] != part for other in names.values()):
        raise UnknownName(message)
    raise InputError(f"{message} For a choice of another part, write part.choice.")
