"""What a training function's scores depend on: its code, and whatever of the user's that uses.

Its own module is followed name by name, since that also holds the search, whose budget may change.
"""

import ast
import contextlib
import dis
import functools
import hashlib
import inspect
import linecache
import os
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from archsift.runners.base import Fingerprint
from archsift.runners.fingerprints.files import FileFingerprints, is_installed, modules
from archsift.runners.fingerprints.python_source import read_python

# Each version of Python compiles the same text to other code, so each has a fingerprint of its own.
_NAME = f"the training function (in Python {sys.version_info.major}.{sys.version_info.minor})"
_PLAIN = (bool, int, float, str, bytes, type(None))
_NOT_THE_USERS = (Path(sysconfig.get_path("stdlib")), Path(__file__).parents[2])


class FunctionFingerprints:
    """All that a function reaches.

    Attributes:
        names: Every name and attribute that its code mentions.
    """

    def __init__(self, train: object) -> None:
        self.names: set[str] = set()
        self._described: list[object] = []
        self._seen: dict[int, object] = {}
        self._paths: list[str] = []
        self._home: str | None = None
        self._add_value(train)
        self._digest = hashlib.sha256(ascii(self._described).encode()).hexdigest()
        self._files = FileFingerprints(self._paths, Path.cwd())

    def parts(self, study: Path) -> dict[str, Fingerprint]:
        files = self._files.parts(study)
        return {_NAME: Fingerprint(self._digest), **files}

    def _add_value(self, value: object) -> None:
        """Code counts as it is loaded. Data counts only as far as it names a file."""
        if id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, str | Path):
            if os.path.isfile(value):  # noqa: PTH113
                self._paths.append(str(value))
        elif isinstance(value, functools.partial):
            self._add_value(value.func)
            self._add_arguments([*value.args, *value.keywords.values()])
        elif isinstance(value, ModuleType):
            self._add_file(vars(value).get("__file__"))
        elif isinstance(value, FunctionType):
            self._add_function(value)
        else:
            for member in _members(value):
                self._add_value(member)

    def _add_arguments(self, values: list[object]) -> None:
        for value in values:
            self._described.append(value if type(value) in _PLAIN else None)
            self._add_value(value)

    def _add_file(self, file: str | None) -> None:
        if file and file != self._home and _is_the_users(file):
            self._paths.append(file)

    def _add_function(self, function: FunctionType) -> None:
        file = function.__code__.co_filename
        self._add_value(vars(function).get("__wrapped__"))
        if not _is_the_users(file):
            return
        self._home = self._home or file
        # A notebook's cells are not files, or not lasting ones.
        if file != self._home and function.__globals__.get("__file__"):
            self._add_file(file)
            return
        self._add_arguments(
            [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        )
        used, assigned = [], set()
        for instruction in _instructions(function.__code__):
            operation, argument = instruction.opname, instruction.argval
            is_constant = instruction.opcode in dis.hasconst
            self._described.append((operation, _spelled(argument) if is_constant else argument))
            if is_constant:
                self._add_value(argument if isinstance(argument, str) else None)
            elif isinstance(argument, str):
                self.names.add(argument)
            if operation in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"):
                used.append(argument)
            elif operation in ("STORE_GLOBAL", "STORE_DEREF"):
                assigned.add(argument)
            elif operation == "IMPORT_NAME":
                self._paths += map(str, modules(Path(file).parent, argument.split(".")))
        self._add_variables(function, [name for name in used if name not in assigned])

    def _add_variables(self, function: FunctionType, names: list[str]) -> None:
        """A variable counts by the statements that set it, as a training may change its value."""
        values = dict(function.__globals__)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with contextlib.suppress(ValueError):  # not set yet
                values[name] = cell.cell_contents
        statements, done = _assignments(function), set()
        for name in names:  # grows as it goes
            if name in done:
                continue
            done.add(name)
            self._add_value(values.get(name))
            if statements is None and type(values.get(name)) in _PLAIN:
                self._described.append(values.get(name))
            for statement in (statements or {}).get(name, ()):
                self._described.append(read_python(ast.unparse(statement).encode()))
                for node in ast.walk(statement):
                    names += [node.id] if isinstance(node, ast.Name) else []
                    self._add_value(node.value if isinstance(node, ast.Constant) else None)


def _members(value: Any) -> list[object]:
    """The code that calling or using a value may run."""
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, dict | list | tuple):
        return [
            member
            for member in (value.values() if isinstance(value, dict) else value)
            if callable(member)
        ]
    if not isinstance(value, type):
        return [type(value), inspect.getattr_static(value, "__wrapped__", None)]
    module = sys.modules.get(value.__module__)
    if value.__module__ != "__main__" and not _is_the_users(getattr(module, "__file__", None)):
        return []
    code = (FunctionType, staticmethod, classmethod, property)
    return [
        *value.__bases__,
        *(member for member in vars(value).values() if isinstance(member, code)),
    ]


def _is_the_users(file: str | None) -> bool:
    if not file or file.startswith("<frozen"):
        return False
    return not is_installed(Path(file)) and not any(map(Path(file).is_relative_to, _NOT_THE_USERS))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """With those of the functions within it, and without what only layout and docstrings change."""
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, CodeType):
            yield from _instructions(instruction.argval)
        elif instruction.opname not in ("NOP", "EXTENDED_ARG"):
            yield instruction


def _spelled(constant: object) -> object:
    """A set's order differs from one process to the next."""
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant


def _assignments(function: FunctionType) -> dict[str, list[ast.stmt]] | None:
    """By name, those of its module and of the functions around it. None if it has no file."""
    file, line = function.__code__.co_filename, function.__code__.co_firstlineno
    if not function.__globals__.get("__file__"):
        return None
    linecache.checkcache(file)
    found: dict[str, list[ast.stmt]] = {}
    nodes: list[ast.AST] = [_parsed("".join(linecache.getlines(file)))]
    for node in nodes:  # grows as it goes
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            names = {
                member.id for t in targets for member in ast.walk(t) if isinstance(member, ast.Name)
            }
            for name in names:
                found.setdefault(name, []).append(node)
        elif not isinstance(node, ast.FunctionDef) or node.lineno < line <= (node.end_lineno or 0):
            nodes += ast.iter_child_nodes(node)
    return found


@functools.lru_cache(4)
def _parsed(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError:  # it is being edited
        return ast.parse("")
