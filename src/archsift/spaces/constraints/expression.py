"""An expression such as `d % layers.heads == 0`, for a constraint or the `when` of a choice."""

import ast
import contextlib
import dataclasses
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from archsift.errors import InputError, located, quoted, suggest
from archsift.spaces.arrays import Array
from archsift.spaces.constraints.evaluation import Truth, as_number, evaluate, has_members, padded
from archsift.spaces.constraints.parsing import (
    ORDERINGS,
    function_of,
    names_in,
    no_comparison,
    read_tree,
    shown,
)
from archsift.spaces.variables import Variables

Offers = Mapping[str, Sequence[Any] | None]
"""The values of each choice that lists them."""


@dataclasses.dataclass(frozen=True)
class Expression:
    """A condition on the choices and facts of an architecture."""

    text: str
    names: tuple[str, ...]
    """The choices, repeats and facts that it reads."""
    tree: ast.expr = dataclasses.field(compare=False, repr=False)

    @classmethod
    def parse(cls, text: object, known: Collection[str] = ()) -> Expression:
        """Read a rule, or raise `InputError` with the place and the remedy.

        A `known` name is read whole, though it holds a `/`, `-` or `@`. Otherwise `a-b` is a
        difference.
        """
        with located(f"Cannot read the rule {quoted(text)}"):
            if not isinstance(text, str):
                raise InputError('a rule is text, such as "width % heads == 0".')
            tree = read_tree(text.strip(), known)
            if not (names := names_in(tree)):
                raise InputError("it names no choice and no fact. Write a name without quotes.")
        return cls(text.strip(), tuple(names), tree)

    def check_names(self, known: Collection[str]) -> None:
        """Refuse a name that is not among these."""
        for name in self.names:
            if name not in known:
                with self._located():
                    raise InputError(_unknown(name, known))

    def check(self, variables: Variables, offers: Offers) -> None:
        """Refuse a value that its choice lacks, and arithmetic on text. Any batch will do."""
        self._evaluate(variables)
        with self._located():
            _check_switch(self.tree, offers)
            for node in ast.walk(self.tree):
                _check_values(node, offers)
                _check_length(node, variables, offers)

    def holds(self, variables: Variables, repeats: Sequence[str] = ()) -> Array:
        """Where the rule is true, as the condition of a choice inside `repeats`.

        It is false where it needs a choice that is absent. The shape is (n, *places), with
        length 1 along a repeat that the rule does not look into.
        """
        truth = self._evaluate(variables)
        if truth.repeats != tuple(repeats[: len(truth.repeats)]):
            with self._located():
                raise InputError(
                    f"it has an answer for each element of {truth.repeats[-1]!r}, and needs a "
                    "single one here. Put it in any(...) or all(...), or use an index."
                )
        return padded(truth.present & (truth.to_true == 0), len(repeats))

    def excess(self, variables: Variables) -> Array:
        """Shape (n,): zero where it holds for every element, and more the further from that.

        An absent choice meets any limit on it.
        """
        excesses = self.excess_by_element(variables)[0]
        return np.sum(excesses, tuple(range(1, excesses.ndim)))

    def excess_by_element(self, variables: Variables) -> tuple[Array, tuple[str, ...]]:
        """The excess, of shape (n, *places), and the repeats that those places belong to."""
        truth = self._evaluate(variables)
        return truth.excess, truth.repeats

    def clauses(self) -> list[Expression]:
        """Smaller expressions that all hold where this one does: the parts of `and` and `all`."""
        match self.tree:
            case ast.BoolOp(op=ast.And(), values=parts):
                pass
            case ast.Call(args=parts) if function_of(self.tree) == "all":
                pass
            case _:
                return [self]
        smaller = [Expression(ast.unparse(part), tuple(names_in(part)), part) for part in parts]
        return [clause for part in smaller if part.names for clause in part.clauses()]

    @property
    def ordering(self) -> int:
        """1 if the rule is just that one choice never shrinks, -1 if it never grows, or else 0."""
        match self.tree:
            case ast.Call(args=[ast.Name()]) if function_of(self.tree) in ORDERINGS:
                return 1 if function_of(self.tree) == "never_shrinks" else -1
        return 0

    def _evaluate(self, variables: Variables) -> Truth:
        self.check_names(variables)
        with self._located():
            return evaluate(self.tree, variables)

    def _located(self) -> contextlib.AbstractContextManager[None]:
        return located(f"In the rule {quoted(self.text)}")


def _unknown(name: str, known: Collection[str]) -> str:
    in_full = [other for other in known if other.endswith(f".{name}")]
    hint = f"Did you mean {in_full[0]!r}?" if in_full else suggest(name, known)
    return (
        f"{name!r} is not known before training. {hint if known else 'Nothing here has a name.'} "
        "Text goes in quotes, and a measured metric stands only in a limit such as latency<=5."
    )


def _check_values(node: ast.AST, offers: Offers) -> None:
    """Refuse a comparison with a value that is not offered, and arithmetic on text."""
    match node:
        case ast.Compare(left=first, ops=operators, comparators=others):
            pairs = itertools.pairwise([first, *others])
            for sides, operator in zip(pairs, operators, strict=True):
                if isinstance(operator, ast.Eq | ast.NotEq | ast.In | ast.NotIn):
                    _check_offered(sides[0], sides[1], offers)
                    _check_offered(sides[1], sides[0], offers)
                else:
                    _check_numbers(sides, node, offers)
        case ast.BoolOp(values=parts):
            for part in parts:
                _check_switch(part, offers)
        case ast.UnaryOp(op=ast.Not(), operand=part):
            _check_switch(part, offers)
        case ast.Call(args=[part]) if function_of(node) in ("any", "all"):
            _check_switch(part, offers)
        case ast.Call(args=parts) if function_of(node) != "len":
            _check_numbers(parts, node, offers)
        case ast.UnaryOp(operand=part):
            _check_numbers([part], node, offers)
        case ast.BinOp(left=left, right=right):
            _check_numbers([left, right], node, offers)


def _check_length(node: ast.AST, variables: Variables, offers: Offers) -> None:
    match node:
        case ast.Call(args=[ast.Name(id=name)]) if function_of(node) == "len" and name in offers:
            if not variables[name].repeats and not has_members(name, variables):
                raise InputError(f"{shown(node)} needs a repeat, and {name!r} is a single choice.")


def _values_of(node: ast.expr, offers: Offers) -> Sequence[Any] | None:
    """None for what is computed, and for a choice from a range. Either is a number."""
    while isinstance(node, ast.Subscript):
        node = node.value
    if isinstance(node, ast.Constant):
        return [node.value]
    return offers.get(node.id) if isinstance(node, ast.Name) else None


def _check_numbers(operands: Sequence[ast.expr], node: ast.AST, offers: Offers) -> None:
    for operand in operands:
        values = _values_of(operand, offers)
        if values and all(np.isnan(as_number(value)) for value in values):
            kind = (
                "no number"
                if isinstance(operand, ast.Constant)
                else "a choice that is not a number"
            )
            raise InputError(
                f"{shown(node)} needs numbers, and {quoted(ast.unparse(operand))} is {kind}. "
                "Compare it with ==, != or in."
            )


def _check_switch(node: ast.expr, offers: Offers) -> None:
    """Refuse a name that stands as a condition, unless its choice is true or false."""
    if not all(isinstance(value, bool) for value in _values_of(node, offers) or ()):
        raise no_comparison(node)


def _check_offered(subject: ast.expr, other: ast.expr, offers: Offers) -> None:
    if isinstance(subject, ast.Constant | ast.List | ast.Tuple):
        return
    values = _values_of(subject, offers)
    for constant in _constants(other):
        if values is not None and constant not in values:
            raise InputError(
                f"{shown(subject)} is never {quoted(constant)}. {suggest(constant, values)}"
            )


def _constants(node: ast.expr) -> Iterator[Any]:
    items = node.elts if isinstance(node, ast.List | ast.Tuple) else [node]
    return (item.value for item in items if isinstance(item, ast.Constant))
