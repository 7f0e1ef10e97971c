"""How a choice's value is spelled in the text form of an architecture."""

import json
import re
from typing import Any
from urllib.parse import quote, unquote

_NEEDS_ESCAPE = re.compile(r"[%|=;\x00-\x1f\x7f]|^\s|\s$")
_SYNONYMS = {"none": "null", "": "null", "yes": "true", "no": "false"}


def write_value(value: Any) -> str:
    """JSON, but text goes bare unless it would read as something else. % escapes separators."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    if isinstance(value, str) and value:
        try:
            json.loads(value)
        except (ValueError, RecursionError):
            text = value
    return escape(text)


def escape(text: str) -> str:
    """Percent-encode the separators of the text form, and what would not survive in a line."""
    return _NEEDS_ESCAPE.sub(lambda match: quote(match[0], safe=""), text)


def loose(text: str) -> str:
    """What is left of a value's spelling without case, spaces, quotes and kinds of bracket."""
    bare = re.sub(r"""[\s"']""", "", unquote(text)).casefold()
    return _SYNONYMS.get(bare, bare.replace("(", "[").replace(")", "]"))
