"""A command's arguments, with their placeholders filled in."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from archsift.spaces.choices import NAME

_NAME = NAME.pattern
# `${...}` is Hydra's and the shell's, and `{{name}}` stands for a literal `{name}`.
_PLACEHOLDER = re.compile(
    rf"\{{(?P<literal>\{{{_NAME}\}})\}}"
    rf"|(?<!\$)\{{(?P<name>{_NAME})(?:\?(?P<yes>[^{{}}:]*):(?P<no>[^{{}}]*))?\}}"
)
_FLAG = re.compile(r"--?[^\W\d][\w.\-]*")
_OWN_KEY = re.compile(r"-|[^{=]*=")


def fill(command: Sequence[str], values: Mapping[str, Any]) -> list[str]:
    """The arguments for one trial. A name that `values` lacks is an inactive choice."""

    def substitute(match: re.Match[str]) -> str:
        if match["literal"]:
            return match["literal"]
        value = values[match["name"]]
        return as_text(value) if match["yes"] is None else match["yes" if value else "no"]

    filled: list[str] = []
    for previous, argument in zip(["", *command], command, strict=False):
        alone = _PLACEHOLDER.fullmatch(argument)
        is_switch = bool(alone and alone["yes"] is not None)
        is_flags_value = (
            bool(_FLAG.fullmatch(previous)) and not is_switch and not _OWN_KEY.match(argument)
        )
        if not names_in(argument) <= values.keys():
            if is_flags_value:
                filled.pop()
            continue
        text = _PLACEHOLDER.sub(substitute, argument)
        if is_flags_value and alone and alone["name"]:
            filled += _with_flag(filled.pop(), values[alone["name"]])
        elif text or not is_switch:
            filled.append(text)
    return filled


def _with_flag(flag: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [flag] if value else []
    if isinstance(value, list):
        return [flag, *map(as_text, value)]
    text = as_text(value)
    # argparse would take -1e-05 for a flag.
    return [f"{flag}={text}"] if text.startswith("-") and flag.startswith("--") else [flag, text]


def names_in(argument: str) -> set[str]:
    return {match["name"] for match in _PLACEHOLDER.finditer(argument) if match["name"]}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
