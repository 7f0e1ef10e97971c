"""What a Python file says and what it imports, without running it."""

import ast
import hashlib
import warnings
from typing import NamedTuple

_NO_MEANING = ("ctx", "kind", "type_comment", "type_ignores")


class Import(NamedTuple):
    """One name that a file imports.

    Attributes:
        level: The number of leading dots.
        parts: The dotted name's words.
    """

    level: int
    parts: tuple[str, ...]


class PythonSource(NamedTuple):
    """What matters about a Python file.

    Attributes:
        digest: Its fingerprint. Comments, docstrings, layout and Python's version do not change it.
        imports: All that it imports, at any depth of its code.
    """

    digest: str
    imports: tuple[Import, ...]


def read_python(content: bytes) -> PythonSource | None:
    """A file's fingerprint and imports, or None if this Python cannot parse it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes: list[ast.AST] = [ast.parse(content)]
        described = []
        for node in nodes:  # grows as it goes, since trees can be too deep for recursion
            description, children = _describe(node)
            described.append(description)
            nodes += children
        digest = hashlib.sha256(ascii(described).encode()).hexdigest()
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None
    return PythonSource(digest, tuple(found for node in nodes for found in _imports_in(node)))


def _describe(node: ast.AST) -> tuple[list[object], list[ast.AST]]:
    """Unlike `ast.dump`, leaves out empty fields, of which each version of Python adds some."""
    description: list[object] = [type(node).__name__]
    children = []
    for name, value in sorted(ast.iter_fields(node)):
        items = value if isinstance(value, list) else [value]
        items = [item for item in items if not _is_filler(item, node)]
        if name not in _NO_MEANING and value is not None and items:
            description += [name, [[] if isinstance(item, ast.AST) else item for item in items]]
            children += [item for item in items if isinstance(item, ast.AST)]
    return description, children


def _is_filler(item: object, parent: ast.AST) -> bool:
    """A docstring, or the empty text that some versions of Python put into f-strings."""
    if isinstance(parent, ast.JoinedStr):
        return isinstance(item, ast.Constant) and item.value == ""
    return isinstance(item, ast.Expr) and isinstance(item.value, ast.Constant)


def _imports_in(node: ast.AST) -> list[Import]:
    if isinstance(node, ast.Import):
        return [Import(0, tuple(alias.name.split("."))) for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        package = node.module.split(".") if node.module else []
        # Each name may be a module of that package.
        return [Import(node.level, (*package, alias.name)) for alias in node.names]
    return []
