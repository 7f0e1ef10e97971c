"""Values in the grammar of Hydra's overrides, which is close to JSON but is not JSON.

See OverrideLexer.g4 and OverrideParser.g4 in Hydra's source.
"""

import json
import re
from typing import Any

from archsift.errors import InputError, quoted

_INTEGER = r"(?:0|[1-9](?:_?[0-9])*)"
_DIGITS = r"[0-9](?:_?[0-9])*"
_NUMBER = rf"[+-]?(?:(?:{_INTEGER}\.?|{_INTEGER}?\.{_DIGITS})(?:e[+-]?{_DIGITS})?|inf|nan)"
_NOT_TEXT = re.compile(rf"{_NUMBER}|true|false|null", re.IGNORECASE)
# Hydra drops spaces at either end, and takes a backslash before some characters for an escape.
_BARE_TEXT = re.compile(r"(?! )(?:[\w/\-+.$%*@?|: ]|\\(?![\\: ]))*(?<! )", re.ASCII)
# A dict's key cannot be quoted. These characters can be escaped in it, and no others.
_KEY_ESCAPES = re.compile(r"[\\()\[\]{}:=, \t]")
_KEY_TEXT = re.compile(rf"(?:[\w/\-+.$%*@?|]|{_KEY_ESCAPES.pattern})+", re.ASCII)
_INTERPOLATION = re.compile(r"(\\*)\$\{")
_MISSING = "???"


def override_value(value: Any) -> str:
    """What Hydra reads as `value`. Text has quotes only where Hydra needs them.

    Raises:
        InputError: Hydra has no way to write the value.
    """
    if not isinstance(value, str) or value == _MISSING:
        return _element(value)
    is_bare = _BARE_TEXT.fullmatch(value) and not _NOT_TEXT.fullmatch(value)
    return value if is_bare else in_quotes(value)


def in_quotes(text: str, quote: str = '"') -> str:
    """Text that neither Hydra nor OmegaConf's interpolation will alter."""
    # Both take backslashes as they are, but for those just before what is escaped.
    text = _INTERPOLATION.sub(r"\1\1\\${", text)

    def escape(match: re.Match[str]) -> str:
        backslashes, inner_quote = match.groups()
        return backslashes * 2 + ("\\" + quote if inner_quote else "")

    return quote + re.sub(rf"(\\*)({quote}|\Z)", escape, text) + quote


def _element(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_element, value)) + "]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{_key(key)}:{_element(item)}" for key, item in value.items()) + "}"
    if value == _MISSING:
        raise InputError(f"Hydra takes the text {_MISSING} for a missing value.")
    return in_quotes(value) if isinstance(value, str) else json.dumps(value)


def _key(key: Any) -> str:
    if isinstance(key, int | float):
        return json.dumps(key)
    if key is None or not _KEY_TEXT.fullmatch(key) or _NOT_TEXT.fullmatch(key):
        raise InputError(f"Hydra's overrides have no way to write the dict key {quoted(key)}.")
    return _KEY_ESCAPES.sub(r"\\\g<0>", key)
