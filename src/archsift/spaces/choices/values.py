"""The values that a choice may have, and how they are spelled in JSON and in the text form.

JSON turns a tuple into a list, and every key into text. So a value is recognized by its JSON
form, and a space's description spells out, as Python literals, the values that JSON would alter.
"""

import ast
import json
import math
import re
from collections.abc import Hashable, Mapping
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from archsift.errors import InputError, quoted

CONTAINERS = (list, tuple, dict)
_SCALARS = (str, int, float, bool, type(None))
# Python reads literals of up to 200 levels. This also stops a list that holds itself.
_MAX_DEPTH = 100
# In a choice's table: the arguments that are written as Python literals.
_LITERALS = "python"
_NEEDS_ESCAPE = re.compile(r"[%|=;\x00-\x1f\x7f]|^\s|\s$")
_SYNONYMS = {"none": "null", "": "null", "yes": "true", "no": "false"}


def plain_value(value: Any, depth: int = 0) -> Any:
    """A copy with Python's numbers for NumPy's. Refuses what could not be stored and read back."""
    if isinstance(value, np.generic):
        value = value.item()
    if depth > _MAX_DEPTH:
        raise InputError(f"a value may be nested {_MAX_DEPTH} levels deep at most. Flatten it.")
    if type(value) in (list, tuple):
        return type(value)(plain_value(item, depth + 1) for item in value)
    if type(value) is dict:
        plain = {_plain_key(key): plain_value(item, depth + 1) for key, item in value.items()}
        if len(set(map(_json_key, plain))) < len(value):
            raise InputError(f"two keys of {quoted(value)} are the same as text. Rename one.")
        return plain
    if type(value) not in _SCALARS or (type(value) is float and not math.isfinite(value)):
        raise InputError(
            "values must be text, finite numbers, booleans, None, or plain lists, tuples and "
            f"dicts of those, unlike the {type(value).__name__} {quoted(value)}. "
            "Convert it, or list a name and look the object up in your training code."
        )
    return value


def json_form(value: Any) -> Any:
    """A plain value as it reads back from JSON."""
    return json.loads(json.dumps(value))


def value_key(value: Any) -> Hashable:
    """Equal for values that mean the same: 1 and 1.0, or a value and its JSON form.

    True is not 1, and what is not fit for JSON equals nothing.
    """
    if type(value) in (str, int, float) or value is None:
        return value
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, bool):
        return bool, value
    if isinstance(value, list | tuple):
        return list, *map(value_key, value)
    if isinstance(value, Mapping):
        return frozenset((_json_key(key), value_key(item)) for key, item in value.items())
    return value if isinstance(value, str | int | float) else object()


def with_literals(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A choice's arguments as a table that JSON leaves as it is."""
    literals = {name: repr(value) for name, value in arguments.items() if json_form(value) != value}
    table = {name: value for name, value in arguments.items() if name not in literals}
    return table | {_LITERALS: literals} if literals else table


def read_literals(table: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `with_literals`. No code is run."""
    arguments = dict(table)
    literals = arguments.pop(_LITERALS, {})
    try:
        read = {name: ast.literal_eval(text) for name, text in literals.items()}
    except AttributeError, ValueError, TypeError, SyntaxError, MemoryError, RecursionError:
        raise InputError(
            f"{_LITERALS} must give arguments as Python literals in quotes, such as "
            f'{{ values = "[(3, 3), (5, 5)]" }}, unlike {quoted(literals)}.'
        ) from None
    if twice := read.keys() & arguments.keys():
        raise InputError(f"{min(twice)} is given twice, once under {_LITERALS}. Remove one.")
    return arguments | read


def write_value(value: Any) -> str:
    """JSON, but text goes bare unless it would read as something else. % escapes separators."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    if isinstance(value, str) and value:
        try:
            json.loads(value)
        except ValueError, RecursionError:
            text = value
    return escape(text)


def escape(text: str) -> str:
    """Percent-encode the separators of the text form, and what would not survive in a line."""
    return _NEEDS_ESCAPE.sub(lambda match: quote(match[0], safe=""), text)


def loose(text: str) -> str:
    """What is left of a value's spelling without case, spaces, quotes and kinds of bracket."""
    bare = re.sub(r"""[\s"']""", "", unquote(text)).casefold()
    return _SYNONYMS.get(bare, bare.replace("(", "[").replace(")", "]"))


def _plain_key(key: Any) -> Any:
    if isinstance(key, tuple):
        raise InputError(
            f"a dict's keys must be text, numbers, booleans or None, unlike {quoted(key)}. "
            "Use a list of pairs instead."
        )
    return plain_value(key)


def _json_key(key: Any) -> Hashable:
    """The text that JSON makes of a key."""
    if isinstance(key, np.generic):
        key = key.item()
    if isinstance(key, str):
        return key
    return json.dumps(key) if isinstance(key, _SCALARS) else object()
