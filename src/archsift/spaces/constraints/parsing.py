"""Reading the text of a rule into a syntax tree. Nothing in it is ever run as Python."""

import ast
import math
import re
from collections.abc import Collection
from typing import NamedTuple

from archsift.errors import InputError, quoted, suggest

# Together these bound the cost of a rule: each node is a few operations on arrays of floats.
MAX_LENGTH = 2000
MAX_DEPTH = 100

_NUMBER = (
    r"(?P<digits>[0-9](?:_?[0-9])*+\.?[0-9]*+|\.[0-9]++)(?P<exponent>[eE][-+]?[0-9]{1,4})?"
    r"(?:\s*+(?P<suffix>[kKMG])(?!\w))?"
)
_LONG_NAME = r"[^\W\d][\w./@-]*+"
"""Choices, facts and metrics may have these names, which can look like arithmetic."""
ORDERINGS = ("never_shrinks", "never_grows")
FUNCTIONS = ("abs", "sum", "min", "max", "len", "any", "all", *ORDERINGS)

_POWERS = {None: 0, "k": 3, "K": 3, "M": 6, "G": 9}
_PLAIN_NAME = re.compile(r"[^\W\d]\w*+(?:\.\w++)*+")
_TOKEN = re.compile(
    rf"""\s*+(?:{_NUMBER}|(?P<name>{_LONG_NAME})|(?P<text>"[^"]*+"|'[^']*+')"""
    r"|(?P<sign>\*\*|//|[<>=!]=|[-+*/%<>=()\[\],])|(?P<other>.))",
    re.DOTALL,
)
_BOUND = re.compile(
    rf"\s*+(?P<name>{_LONG_NAME})\s*+(?P<way>[<>]=?)\s*+(?P<sign>[-+]?){_NUMBER}\s*+"
)
_KEYWORDS = ("and", "or", "not", "in")
_CONSTANTS = {"true": True, "True": True, "false": False, "False": False, "None": None}
_REMEDIES = {
    "&": "Write `and`.",
    "|": "Write `or`.",
    "!": "Write `not`, or != for a difference.",
    "^": "Write ** for a power.",
    ".": "Put an index after the whole name, as in layers.width[0].",
    '"': "Close the quotes.",
    "'": "Close the quotes.",
}
_EXAMPLE = 'Write a comparison, such as "params <= 5M" or "width % heads == 0".'
_Leaf = ast.Name | ast.Constant


class Bound(NamedTuple):
    """A text such as `params <= 5M`: a name, a comparison and a number."""

    text: str
    """Without spaces."""
    name: str
    sign: int
    """1 for an upper bound, -1 for a lower one."""
    value: float
    """The last one that meets it."""


def read_bound(text: str) -> Bound | None:
    """None if the text is anything else."""
    match = _BOUND.fullmatch(text)
    if not match or not math.isfinite(value := _number_in(match)):
        return None
    value = -value if match["sign"] == "-" else value
    sign = 1 if match["way"].startswith("<") else -1
    value = value if "=" in match["way"] else math.nextafter(value, -sign * math.inf)
    return Bound("".join(match.groups("")), match["name"], sign, value)


def read_tree(text: str, known: Collection[str]) -> ast.expr:
    """The tree of a rule, in which a dotted name is one `ast.Name`."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"a rule has {MAX_LENGTH:,} characters at most. Split it into several.")
    source, leaves = _with_placeholders(text, known)
    too_deep = f"a rule nests {MAX_DEPTH} operations deep at most. Split it into several."
    try:
        tree = ast.parse(source, mode="eval").body
    except RecursionError, MemoryError:
        raise InputError(too_deep) from None
    except SyntaxError:
        if re.search(r" = (?!.*\))|^[^(]* = ", source):
            raise InputError("= does not compare. Write ==, <= or >=.") from None
        raise InputError(
            f"an operator, a value or a bracket is missing or out of place. {_EXAMPLE}"
        ) from None
    if _depth(tree) > MAX_DEPTH:
        raise InputError(too_deep)
    restored: ast.expr = _Restorer(leaves).visit(tree)
    _check_condition(restored)
    return restored


def names_in(node: ast.AST) -> list[str]:
    """The choices and facts that a tree reads, in the order written."""
    if isinstance(node, ast.Name):
        return [node.id]
    parts = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return list(dict.fromkeys(name for part in parts for name in names_in(part)))


def function_of(node: ast.AST) -> str | None:
    """The name of the function, if the node is a call."""
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def is_condition(node: ast.AST) -> bool:
    """Whether a node gives true or false, whatever its names stand for."""
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.Not)
    is_test = function_of(node) in ("any", "all", *ORDERINGS)
    return is_test or isinstance(node, ast.Compare | ast.BoolOp)


def shown(node: ast.AST) -> str:
    return f"`{ast.unparse(node)}`"


def no_comparison(node: ast.AST) -> InputError:
    return InputError(f"{shown(node)} is no comparison. {_EXAMPLE}")


def _number_in(match: re.Match[str]) -> float:
    """The value of a match of `_NUMBER`. It is one conversion, since 4.1 * 1e6 < 4.1e6."""
    power = int((match["exponent"] or "e0")[1:]) + _POWERS[match["suffix"]]
    return float(f"{match['digits']}e{power}")


def _with_placeholders(text: str, known: Collection[str]) -> tuple[str, list[_Leaf]]:
    """Python's parser sees only operators, and `_0`, `_1`, ... for the names and values.

    So a choice may be called `lambda`, and a number may end in M.
    """
    words: list[str] = []
    leaves: list[_Leaf] = []
    position = 0
    while match := _TOKEN.match(text, position):
        token, position = _read_token(match, known)
        if isinstance(token, str):
            words.append(token)
        else:
            words.append(f"_{len(leaves)}")
            leaves.append(token)
    return " ".join(words), leaves


def _read_token(match: re.Match[str], known: Collection[str]) -> tuple[str | _Leaf, int]:
    """An operator or a leaf, and where it ends."""
    if other := match["other"]:
        remedy = _REMEDIES.get(other, _EXAMPLE)
        raise InputError(f"{other!r}, at character {match.end()}, has no meaning here. {remedy}")
    if match["text"]:
        return ast.Constant(match["text"][1:-1]), match.end()
    if match["digits"]:
        value = _number_in(match)
        unit = _PLAIN_NAME.match(match.string, match.end())
        if unit or not math.isfinite(value):
            raise InputError(
                f"{quoted(match[0].strip() + (unit[0] if unit else ''))} is not a finite number. "
                "A number may end in k, M or G, and has no other unit. Write * to multiply."
            )
        return ast.Constant(int(value) if value.is_integer() else value), match.end()
    if match["sign"]:
        return match["sign"], match.end()
    name = _first_name(match["name"], known)
    end = match.start("name") + len(name)
    if name in known or name not in (*_KEYWORDS, *_CONSTANTS):
        return ast.Name(name), end
    return name if name in _KEYWORDS else ast.Constant(_CONSTANTS[name]), end


def _first_name(run: str, known: Collection[str]) -> str:
    """Of `a-b/c`, the longest start that is a known name, or else `a`."""
    signs = [sign.start() for sign in re.finditer("[/-]", run)]
    ends = [len(run), *reversed(signs)]
    plain = _PLAIN_NAME.findall(run)[0]
    return next((run[:end] for end in ends if run[:end] in known), plain)


class _Restorer(ast.NodeTransformer):
    """Puts the names and values back in place of their placeholders."""

    def __init__(self, leaves: list[_Leaf]) -> None:
        self._leaves = leaves

    def visit_Name(self, node: ast.Name) -> _Leaf:
        return self._leaves[int(node.id[1:])]

    def visit_keyword(self, node: ast.keyword) -> ast.keyword:
        raise InputError("= does not compare. Write ==, <= or >=.")

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        """A negative number is one constant, as an index or in a list."""
        self.generic_visit(node)
        value = node.operand.value if isinstance(node.operand, ast.Constant) else None
        if isinstance(node.op, ast.USub) and isinstance(value, int | float):
            return ast.Constant(-value)
        return node


def _depth(tree: ast.AST) -> int:
    depth, level = 0, [tree]
    while level:
        depth, level = depth + 1, [part for node in level for part in ast.iter_child_nodes(node)]
    return depth


def _check_condition(node: ast.expr) -> None:
    """A name may stand alone, since its choice may be true or false."""
    _check(node)
    if not is_condition(node) and not isinstance(node, ast.Name | ast.Subscript):
        raise no_comparison(node)


def _check(node: ast.expr) -> None:
    """Refuse any syntax that the language of rules lacks."""
    match node:
        case ast.Name() | ast.Constant():
            pass
        case ast.BoolOp(values=parts):
            for part in parts:
                _check_condition(part)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            _check_condition(operand)
        case ast.UnaryOp(operand=operand):
            _check(operand)
        case ast.BinOp(left=left, right=right):
            _check(left)
            _check(right)
        case ast.Compare():
            _check_comparison(node)
        case ast.Call():
            _check_call(node)
        case ast.Subscript(value=ast.Name() | ast.Subscript(), slice=ast.Constant(value=int())):
            _check(node.value)
        case ast.Subscript():
            raise InputError(
                f"in {shown(node)}, an index must be a whole number after a name, as in widths[-1]."
            )
        case ast.List() | ast.Tuple():
            raise InputError(
                f"the list {shown(node)} may stand only after `in`. Write a number without commas, "
                "and join conditions with `and`."
            )
        case _:
            raise InputError(f"{shown(node)} has no meaning in a rule. {_EXAMPLE}")


def _check_comparison(node: ast.Compare) -> None:
    _check(node.left)
    for operator, right in zip(node.ops, node.comparators, strict=True):
        is_last = right is node.comparators[-1]
        is_membership = isinstance(operator, ast.In | ast.NotIn)
        if not (is_last and is_membership and isinstance(right, ast.List | ast.Tuple)):
            _check(right)
        elif not right.elts:
            raise InputError(f"the list in {shown(node)} is empty. Give it a value.")
        else:
            for item in right.elts:
                _check(item)


def _check_call(node: ast.Call) -> None:
    function = function_of(node)
    if function not in FUNCTIONS:
        name = ast.unparse(node.func)
        raise InputError(f"there is no function {quoted(name)}. {suggest(name, FUNCTIONS)}")
    if len(node.args) != 1 and not (node.args and function in ("min", "max")):
        raise InputError(f"{function} takes one argument, as in {function}(layers.width).")
    for argument in node.args:
        (_check_condition if function in ("any", "all") else _check)(argument)
