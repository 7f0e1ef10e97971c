"""A command's arguments, with their placeholders filled in."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from archsift.errors import InputError
from archsift.runners import hydra
from archsift.spaces import Options, Space
from archsift.spaces.flat import fields_of
from archsift.spaces.nodes import NAME

_NAME = NAME.pattern
# `${...}` is Hydra's and the shell's, and `{{name}}` stands for a literal `{name}`.
_PLACEHOLDER = re.compile(
    rf"\{{(?P<literal>\{{{_NAME}\}})\}}"
    rf"|(?<!\$)\{{(?P<name>{_NAME})(?:!raw|\?(?P<yes>[^{{}}:]*):(?P<no>[^{{}}]*))?\}}"
)
# One of Hydra's overrides, whose whole value is a placeholder, perhaps in the user's own quotes.
_OVERRIDE = re.compile(
    r"(?P<key>(?:\+\+?|~)?[\w$][\w$.\-/@]*=)"
    rf"""(?P<quote>['"]?)\{{(?P<name>{_NAME})\}}(?P=quote)"""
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
        if override := _OVERRIDE.fullmatch(argument):
            filled.append(_fill_override(override, values[override["name"]]))
            continue
        text = _PLACEHOLDER.sub(substitute, argument)
        if is_flags_value and alone and alone["name"]:
            filled += _with_flag(filled.pop(), values[alone["name"]])
        elif text or not is_switch:
            filled.append(text)
    return filled


def check_overrides(command: Sequence[str], space: Space) -> None:
    """Refuse now, and not in the midst of a search, a value that Hydra cannot be given."""
    choices = {name: field.choice for name, field in fields_of(space).items()}
    for override in filter(None, map(_OVERRIDE.fullmatch, command)):
        choice = choices.get(override["name"])
        for value in choice.options if isinstance(choice, Options) else ():
            _fill_override(override, value)


def _fill_override(override: re.Match[str], value: Any) -> str:
    key, quote, name = override.group("key", "quote", "name")
    if quote:
        return key + hydra.in_quotes(as_text(value), quote)
    try:
        return key + hydra.override_value(value)
    except InputError as error:
        raise InputError(
            f"The argument {override[0]} cannot carry the value {as_text(value)}. {error} "
            f"Read it from {{config}}, or write {key}{{{name}!raw}} if the script is not Hydra's."
        ) from None


def _with_flag(flag: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [flag] if value else []
    if isinstance(value, list | tuple):
        return [flag, *map(as_text, value)]
    text = as_text(value)
    # argparse would take -1e-05 for a flag.
    return [f"{flag}={text}"] if text.startswith("-") and flag.startswith("--") else [flag, text]


def names_in(argument: str) -> set[str]:
    return {match["name"] for match in _PLACEHOLDER.finditer(argument) if match["name"]}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
