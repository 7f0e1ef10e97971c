"""The named operations of a cell or a chain."""

import itertools
import re
from collections.abc import Iterable, Mapping

from archsift.errors import ArchError, InputError, quoted, suggest

MAX_OPERATIONS = 128
_NAME = re.compile(r"[^\s|~+;]+")


def check_operations(ops: Iterable[str], reserved: Iterable[str] = ()) -> tuple[str, ...]:
    if isinstance(ops, str) or not isinstance(ops, Iterable):
        raise InputError(f"ops must be a list of names, not {quoted(ops)}.")
    names = tuple(ops)
    if not 1 <= len(names) <= MAX_OPERATIONS:
        raise InputError(f"ops must hold 1 to {MAX_OPERATIONS} names, not {len(names)}.")
    for name in names:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise InputError(
                f"The operation {quoted(name)} must be text without spaces or any of | ~ + ; "
                "since the text form uses those. Rename it."
            )
        if name in reserved:
            raise InputError(f"The name {name!r} is reserved. Leave it out of ops.")
        if names.count(name) > 1:
            raise InputError(f"The operation {name!r} is listed twice. Remove one.")
    return names


def operation_index(name: object, indices: Mapping[str, int]) -> int:
    index = indices.get(name.strip()) if isinstance(name, str) else None
    if index is None:
        raise ArchError(f"unknown operation {quoted(name)}. {suggest(name, indices)}")
    return index


def removed_operations(tried: Iterable[Iterable[str]], known: Iterable[str]) -> list[str]:
    """The operations that tried architectures use, and a space no longer has."""
    return sorted(set(itertools.chain.from_iterable(tried)).difference(known))
