"""Evaluating the tree of a rule on a batch of architectures.

A condition is true, false, unknown (it needs a choice that is absent) or undefined (it divides
by zero, or overflows). Unknown spreads as in Kleene's three-valued logic. Numbers are floats, so
no operation costs more than another, and NaN stands for undefined.
"""

import ast
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from archsift.errors import InputError
from archsift.spaces.arrays import Array
from archsift.spaces.constraints.parsing import function_of, is_condition, no_comparison, shown
from archsift.spaces.variables import Variable, Variables

Repeats = tuple[str, ...]

# The gap of a comparison that fails by nothing, as 3 < 3 does.
_LEAST_GAP = 1e-12
# Gaps are capped, so that their sums stay finite.
_MOST_GAP = 1e100
_ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
}
_COMPARISONS: dict[type, np.ufunc] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_ALWAYS = np.ones(1, bool)


class Term(NamedTuple):
    """The value of an expression. Its arrays broadcast to (n, *places)."""

    values: Array
    present: Array
    exists: Array = _ALWAYS
    """False past the length of a repeat."""
    repeats: Repeats = ()
    is_constant: bool = False


class Truth(NamedTuple):
    """The value of a condition. Its arrays broadcast to (n, *places)."""

    to_true: Array
    """Zero where it is true, and more the further it is from that."""
    to_false: Array
    """Likewise. Where the condition is undefined, neither is zero."""
    present: Array
    """False where it is unknown."""
    exists: Array = _ALWAYS
    repeats: Repeats = ()

    def negated(self) -> Truth:
        return self._replace(to_true=self.to_false, to_false=self.to_true)

    @property
    def excess(self) -> Array:
        return np.where(self.present, self.to_true, 0.0)


def evaluate(node: ast.expr, variables: Variables) -> Truth:
    """Raises `InputError` where the rule does not suit the variables."""
    with np.errstate(all="ignore"):
        return _Evaluator(variables).truth(node)


def has_members(name: str, variables: Variables) -> bool:
    """Whether a name is that of a repeat or group with named choices in it."""
    return any(other.startswith(f"{name}.") for other in variables)


def as_number(value: object) -> float:
    """True and false count as 1 and 0. Anything else that is no number gives NaN."""
    return float(value) if isinstance(value, int | float) else np.nan


def numbers_in(values: Array) -> Array:
    """The values as floats, with NaN for any that is no number."""
    return np.vectorize(as_number, otypes=[float])(values) if values.dtype == object else values


def padded(array: Array, depth: int) -> Array:
    """With axes of length 1 for the inner repeats, so that it broadcasts over `depth` repeats."""
    return array.reshape(array.shape + (1,) * (depth + 1 - array.ndim))


class _Evaluator:
    def __init__(self, variables: Variables) -> None:
        self._variables = variables

    def truth(self, node: ast.expr) -> Truth:
        match node:
            case ast.BoolOp(op=operator, values=parts):
                join = _all_of if isinstance(operator, ast.And) else _any_of
                return join([self.truth(part) for part in parts], node)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self.truth(operand).negated()
            case ast.Compare(left=first, ops=operators, comparators=others):
                # Each side is evaluated once, or nested chains would cost exponential time.
                term = functools.cache(self.term)
                links = zip(itertools.pairwise([first, *others]), operators, strict=True)
                return _all_of([_link(term, *sides, op, node) for sides, op in links], node)
            case ast.Call(args=[argument]) if function_of(node) == "all":
                return _every(self.truth(argument), node)
            case ast.Call(args=[argument]) if function_of(node) == "any":
                return _every(self.truth(argument).negated(), node).negated()
            case ast.Call(args=[argument]) if is_condition(node):
                return _ordered(self.number(argument), node)
        switch = self.term(node)
        if switch.values.dtype != object:
            raise no_comparison(node)
        is_on = switch.values.astype(bool)
        return Truth(1.0 - is_on, 1.0 * is_on, switch.present, switch.exists, switch.repeats)

    def term(self, node: ast.expr) -> Term:
        if is_condition(node):
            truth = self.truth(node)
            values = np.where(truth.to_true == 0, 1, np.where(truth.to_false == 0, 0, np.nan))
            return Term(values, truth.present, truth.exists, truth.repeats)
        match node:
            case ast.Constant(value=value):
                kind = float if isinstance(value, int | float) else object
                return Term(np.array([value], kind), _ALWAYS, is_constant=True)
            case ast.UnaryOp(op=operator, operand=operand):
                term = self.number(operand)
                return term._replace(values=-term.values) if type(operator) is ast.USub else term
            case ast.BinOp(left=left, op=operator, right=right):
                sides = [self.number(left), self.number(right)]
                return _combined(_ARITHMETIC[type(operator)], sides, node)
            case ast.Call():
                return self._call(node)
        return self._read(node)

    def number(self, node: ast.expr) -> Term:
        return _numeric(self.term(node))

    def _call(self, node: ast.Call) -> Term:
        function = function_of(node)
        if function == "len":
            return self._length(node)
        terms = [self.number(argument) for argument in node.args]
        term = terms[0]
        if function == "abs":
            return term._replace(values=np.abs(term.values))
        extreme, neutral = (np.minimum, np.inf) if function == "min" else (np.maximum, -np.inf)
        if len(terms) > 1:
            return _combined(extreme, terms, node)
        axes = _axes(term.repeats, node)
        if function == "sum":
            return Term(np.where(term.present, term.values, 0).sum(axes), _ALWAYS)
        values = extreme.reduce(np.where(term.present, term.values, neutral), axes)
        return Term(values, np.asarray(term.present.any(axes)))

    def _length(self, node: ast.Call) -> Term:
        """Of the innermost repeat, so a repeat within another has a length for each place."""
        term, named = self.term(node.args[0]), node.args[0]
        while isinstance(named, ast.Subscript):
            named = named.value
        if isinstance(named, ast.Name) and self._is_length(named.id, node):
            return term
        _axes(term.repeats, node)
        exists = np.asarray(term.exists.any(-1)) if len(term.repeats) > 1 else _ALWAYS
        return Term(term.present.sum(-1).astype(float), exists, exists, term.repeats[:-1])

    def _is_length(self, name: str, node: ast.Call) -> bool:
        """The name of a repeat of groups stands for its length already."""
        repeats = self._variables[name].repeats
        if not repeats or has_members(name, self._variables):
            return True
        if repeats[-1] in self._variables or repeats[-1].rstrip("[]").endswith(name):
            return False
        # A condition is given only the variables that it names, and those do not tell.
        raise InputError(f"for {shown(node)}, write the repeat's own name: that is its length.")

    def _read(self, node: ast.expr) -> Term:
        """A name, with an index for each of its outer repeats."""
        whole, indices = node, list[Any]()
        while isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
            indices.insert(0, node.slice.value)
            node = node.value
        assert isinstance(node, ast.Name)
        variable = self._variables[node.id]
        if len(indices) > len(variable.repeats):
            raise InputError(
                f"{shown(whole)} has more indices than {node.id!r} has repeats around it. "
                "Index a choice in a repeat, as in layers.width[0]."
            )
        values, present = variable.values, variable.present
        masks = [self._exists(variable, level) for level in range(len(variable.repeats))]
        rows = np.arange(len(values))
        for index in indices:
            longest = values.shape[1]
            if not -longest <= index < longest:
                raise InputError(
                    f"{shown(whole)} is past the end of a repeat of at most {longest}. "
                    "The first index is 0, and the last is -1."
                )
            places = index + masks[0].sum(1) * (index < 0)
            is_there = padded(places >= 0, values.ndim - 2)
            values, present = values[rows, places], present[rows, places] & is_there
            masks = [mask[rows, places] & padded(places >= 0, mask.ndim - 2) for mask in masks[1:]]
        exists = masks[-1] if masks else _ALWAYS
        return Term(values, present, exists, variable.repeats[len(indices) :])

    def _exists(self, variable: Variable, level: int) -> Array:
        """Which places of the variable's repeat at `level` lie within that repeat's length."""
        repeat = self._variables.get(variable.repeats[level])
        if repeat is not None and len(repeat.repeats) == level:
            lengths = np.where(repeat.present, repeat.values, 0)
            return np.arange(variable.values.shape[level + 1]) < lengths[..., None]
        return np.any(variable.present, tuple(range(level + 2, variable.present.ndim)))


def _link(
    term: Callable[[ast.expr], Term],
    left: ast.expr,
    right: ast.expr,
    operator: ast.cmpop,
    node: ast.expr,
) -> Truth:
    """One link of a chained comparison."""
    if not isinstance(operator, ast.In | ast.NotIn):
        return _compared(term(left), term(right), type(operator), node)
    if isinstance(right, ast.List | ast.Tuple):
        found = _any_of([_compared(term(left), term(e), ast.Eq, node) for e in right.elts], node)
    else:
        found = _every(_compared(term(left), term(right), ast.NotEq, node), node).negated()
    return found if isinstance(operator, ast.In) else found.negated()


def _compared(left: Term, right: Term, operator: type, node: ast.expr) -> Truth:
    """One comparison, with the gap by which it holds or fails."""
    if operator not in (ast.Eq, ast.NotEq):
        left, right = _numeric(left), _numeric(right)
    repeats = _deepest([left, right], node)
    a, b = (padded(term.values, len(repeats)) for term in (left, right))
    holds = _COMPARISONS[operator](a, b)
    if a.dtype == object or b.dtype == object:
        gap = np.where((a != a) | (b != b), np.nan, 1.0)
    else:
        gap = np.clip(np.abs(a - b) / _scale(left, right, a, b), _LEAST_GAP, _MOST_GAP)
    is_undefined = np.isnan(gap)
    to_true = np.where(is_undefined, 1.0, gap * ~holds)
    to_false = np.where(is_undefined, 1.0, gap * holds)
    return Truth(to_true, to_false, *_shared([left, right], repeats), repeats)


def _scale(left: Term, right: Term, a: Array, b: Array) -> Array:
    """A gap is a share of the bound, or of the larger side where neither is a constant."""
    constants = [term.values for term in (right, left) if term.is_constant]
    scale = np.abs(constants[0]) if constants else np.maximum(np.abs(a), np.abs(b))
    return np.where(scale > 0, scale, 1)


def _ordered(term: Term, node: ast.Call) -> Truth:
    """Each element against the most extreme one before it, through all repeats in order."""
    _axes(term.repeats, node)
    sign = 1 if function_of(node) == "never_shrinks" else -1
    values, present = np.broadcast_arrays(sign * term.values, term.present)
    flat = (len(values), int(np.prod(values.shape[1:])))
    values, present = values.reshape(flat), present.reshape(flat)
    highest = np.maximum.accumulate(np.where(present, values, -np.inf), axis=1)
    scale = np.maximum(np.maximum(np.abs(highest), np.abs(values)), _LEAST_GAP)
    drops = np.nan_to_num(np.where(present, (highest - values) / scale, 0), nan=1).sum(1)
    is_undefined = np.isnan(highest[:, -1])
    return Truth(drops, 1.0 * ((drops == 0) | is_undefined), _ALWAYS)


def _all_of(parts: Sequence[Truth], node: ast.expr) -> Truth:
    """The conjunction. One false part makes it false, even if another is unknown."""
    if len(parts) == 1:
        return parts[0]
    repeats = _deepest(parts, node)
    depth = len(repeats)
    to_true = functools.reduce(np.add, [padded(part.excess, depth) for part in parts])
    to_false = functools.reduce(
        np.minimum, [padded(np.where(p.present, p.to_false, _MOST_GAP), depth) for p in parts]
    )
    present, exists = _shared(parts, repeats)
    return Truth(to_true, to_false, (present | (to_true > 0)) & exists, exists, repeats)


def _any_of(parts: Sequence[Truth], node: ast.expr) -> Truth:
    return _all_of([part.negated() for part in parts], node).negated()


def _every(truth: Truth, node: ast.expr) -> Truth:
    """Over the elements that are present."""
    axes = _axes(truth.repeats, node)
    to_false = np.where(truth.present, truth.to_false, np.inf).min(axes)
    return Truth(truth.excess.sum(axes), np.where(np.isinf(to_false), 1.0, to_false), _ALWAYS)


def _combined(operation: np.ufunc, terms: Sequence[Term], node: ast.expr) -> Term:
    repeats = _deepest(terms, node)
    operands = [padded(term.values, len(repeats)) for term in terms]
    values = functools.reduce(operation, operands)
    # The operands count too, since NaN ** 0 is 1.
    is_defined = functools.reduce(np.logical_and, map(np.isfinite, [values, *operands]))
    is_constant = all(term.is_constant for term in terms)
    return Term(
        np.where(is_defined, values, np.nan), *_shared(terms, repeats), repeats, is_constant
    )


def _numeric(term: Term) -> Term:
    """Where a choice such as [None, 8, 16] has no number, it counts as absent."""
    if term.values.dtype != object:
        return term
    values = numbers_in(term.values)
    return term._replace(values=values, present=term.present & ~np.isnan(values))


def _shared(parts: Sequence[Term | Truth], repeats: Repeats) -> tuple[Array, Array]:
    """Where all parts are present, and where all exist."""
    present = functools.reduce(np.logical_and, [padded(p.present, len(repeats)) for p in parts])
    exists = functools.reduce(np.logical_and, [padded(p.exists, len(repeats)) for p in parts])
    return present, exists


def _deepest(parts: Sequence[Term | Truth], node: ast.expr) -> Repeats:
    """The repeats that the parts broadcast to. Refuses parts in unrelated repeats."""
    deepest = max((part.repeats for part in parts), key=len)
    for part in parts:
        if part.repeats != deepest[: len(part.repeats)]:
            raise InputError(
                f"{shown(node)} pairs the elements of the unrelated repeats {part.repeats[-1]!r} "
                f"and {deepest[-1]!r}. Reduce one with sum, min or max, or give it an index."
            )
    return deepest


def _axes(repeats: Repeats, node: ast.expr) -> tuple[int, ...]:
    """The axes of the repeats, for a function that reduces over them. Refuses a single value."""
    if not repeats:
        raise InputError(
            f"{shown(node)} needs a list or the elements of a repeat, such as layers.width, "
            "and is given a single value."
        )
    return tuple(range(1, len(repeats) + 1))
