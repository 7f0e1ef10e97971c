"""Lists in the text form, such as `[[2,4],[8]]` or `[0.9,-,0.5]`. A `-` marks what is absent."""

import re
from typing import Any
from urllib.parse import quote, unquote

from archsift.errors import ArchError, quoted
from archsift.spaces.choices.parameters import UNSET
from archsift.spaces.choices.value_text import escape, write_value

_ABSENT = "-"
_NEEDS_ESCAPE = re.compile(r"""[,"'()\[\]{}]|^-$""")
# Quoted text is skipped whole. Tables written by Python have single quotes and parentheses.
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[,()\[\]{}]""")


def write_item(value: Any) -> str:
    text = write_value(value)
    is_bare = isinstance(value, str) and text == escape(value)
    return bare_item(value) if is_bare else text


def bare_item(text: str) -> str:
    """Text that has no quotes around it, with all that would end an item percent-encoded."""
    return _NEEDS_ESCAPE.sub(lambda match: quote(match[0]).replace("-", "%2D"), escape(text))


def write_list(items: Any) -> str:
    """Nested lists of written items, and of UNSET for those that are absent."""
    if isinstance(items, list):
        return f"[{','.join(map(write_list, items))}]"
    return _ABSENT if items is UNSET else str(items)


def read_list(text: str, depth: int) -> Any:
    """Lists that are nested `depth` deep. Each item is as it would stand outside a list."""
    text = text.strip()
    if text == _ABSENT:
        return UNSET
    if not depth:
        return escape(unquote(text))
    if text[:1] + text[-1:] not in ("[]", "()"):
        raise ArchError(f"expected a list in brackets, such as [2,4], not {quoted(text)}.")
    return [read_list(item, depth - 1) for item in _split(text[1:-1])]


def _split(text: str) -> list[str]:
    """Cut at the commas that are outside all brackets and quotes."""
    items, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == "," and not depth:
            items.append(text[start : token.start()])
            start = token.end()
    last = text[start:]
    return [*items, last] if last.strip() else items
