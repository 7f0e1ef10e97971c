"""A command's arguments, with their placeholders filled in."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from archsift.errors import InputError
from archsift.runners.command import hydra
from archsift.spaces import Options, Space
from archsift.spaces.choices.schema import NAME
from archsift.spaces.flat import fields_of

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


class Blocks(list[Any]):
    """A repeat's dicts, which go into one argument as JSON. Other lists take one for each item."""


def fill(
    command: Sequence[str], values: Mapping[str, Any], apart: Collection[str] = ()
) -> list[str]:
    """The arguments for one trial.

    Args:
        command: The arguments, with placeholders.
        values: By name. A name that it lacks is an inactive choice.
        apart: The names that are never one of a flag's several values, as `dir` is not in
            `--lr {lr} {dir}`.

    Returns:
        The program and its arguments, with no placeholder left.

    Raises:
        InputError: A value of a `key={name}` argument cannot be written in Hydra's grammar.
    """

    def substitute(match: re.Match[str]) -> str:
        if match["literal"]:
            return match["literal"]
        value = values[match["name"]]
        return as_text(value) if match["yes"] is None else match["yes" if value else "no"]

    def fill_one(argument: str) -> list[str]:
        if not names_in(argument) <= values.keys():
            return []
        if override := _OVERRIDE.fullmatch(argument):
            return [_fill_override(override, values[override["name"]])]
        text = _PLACEHOLDER.sub(substitute, argument)
        return [text] if text or not _is_switch(argument) else []

    filled: list[str] = []
    for first, *flag_values in _with_their_values(command, apart):
        if not flag_values:
            filled += fill_one(first)
            continue
        active = [argument for argument in flag_values if names_in(argument) <= values.keys()]
        name = _lone_name(flag_values[0]) if flag_values[0] in active else None
        if name and (len(flag_values) == 1 or isinstance(values[name], bool)):
            filled += _with_flag(first, values[name])
            filled += [text for argument in active[1:] for text in fill_one(argument)]
        elif active:
            filled.append(first)
            for argument in active:
                lone = _lone_name(argument)
                filled += _items(values[lone]) if lone else fill_one(argument)
    return filled


def _with_their_values(command: Sequence[str], apart: Collection[str]) -> list[list[str]]:
    """Each flag with the arguments that are its values, and each other argument alone.

    After its first value, a flag takes only further choices: plain text may be positional.
    """

    def is_choice(argument: str) -> bool:
        name = _lone_name(argument)
        return name is not None and name not in apart

    groups: list[list[str]] = []
    for argument in command:
        last = groups[-1] if groups else [""]
        is_value = not _is_switch(argument) and not _OWN_KEY.match(argument)
        goes_on = len(last) == 1 or (is_choice(last[-1]) and is_choice(argument))
        if _FLAG.fullmatch(last[0]) and is_value and goes_on:
            last.append(argument)
        else:
            groups.append([argument])
    return groups


def _lone_name(argument: str) -> str | None:
    """The name of the placeholder that is the whole argument, if there is one."""
    match = _PLACEHOLDER.fullmatch(argument)
    return match["name"] if match else None


def _is_switch(argument: str) -> bool:
    match = _PLACEHOLDER.fullmatch(argument)
    return bool(match and match["yes"] is not None)


def _items(value: Any) -> list[str]:
    return list(map(as_text, value)) if _is_spread(value) else [as_text(value)]


def _is_spread(value: Any) -> bool:
    return isinstance(value, list | tuple) and not isinstance(value, Blocks)


def check_overrides(command: Sequence[str], space: Space) -> None:
    """Refuse now, and not in the midst of a search, a value that Hydra cannot be given.

    Raises:
        InputError: An option cannot be written in Hydra's grammar.
    """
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
    if _is_spread(value):
        return [flag, *_items(value)]
    text = as_text(value)
    # argparse would take -1e-05 for a flag.
    return [f"{flag}={text}"] if text.startswith("-") and flag.startswith("--") else [flag, text]


def names_in(argument: str) -> set[str]:
    """The names of an argument's placeholders."""
    return {match["name"] for match in _PLACEHOLDER.finditer(argument) if match["name"]}


def as_text(value: Any) -> str:
    """A value as a command gets it: text as it is, and anything else as compact JSON."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
