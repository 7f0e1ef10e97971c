"""The errors that archsift raises on purpose, and helpers that word them."""

import contextlib
import difflib
import importlib
import inspect
import math
import numbers
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any

_MOST_NAMES_LISTED = 20  # a longer list would bury the rest of the message
_LONGEST_COMPARED = 100  # characters; the comparison is quadratic


class ArchsiftError(Exception):
    """The base of every error that archsift raises on purpose.

    The command line prints these without a traceback.
    """


class InputError(ArchsiftError, ValueError):
    """An argument, a file or a setting breaks a rule. It is also a `ValueError`."""


class ArchError(InputError):
    """An architecture cannot be read."""

    def __init__(self, message: str, index: int = 0) -> None:
        super().__init__(message)
        self.index = index


class SpaceExhausted(ArchsiftError):
    """Every distinct architecture that the limits allow has been tried."""


class BudgetSpent(ArchsiftError):
    """The study has as many trainings as its budget allows. `ask` raises it."""


class TrialsFailing(ArchsiftError):
    """So many trainings fail that the script, or something outside the search, must be broken."""


class Stopped(ArchsiftError):
    """Raised by `trial.report` and `archsift.log` in a training that cannot win.

    Let it pass, since `optimize` expects it. A function may also raise it to stop itself.
    """


class StoreError(ArchsiftError):
    """A study's files cannot be read or written."""


class MissingExtra(ArchsiftError, ImportError):
    """An optional dependency is not installed."""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency.

    Raises:
        MissingExtra: It cannot be imported.
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"{purpose} needs {module}, which cannot be imported ({error}). "
            f"In archsift's folder, run: pip install '.[{extra}]'"
        ) from error


def quoted(value: object, width: int = 200) -> str:
    """A value's `repr`, short enough for a message."""
    text = repr(value)
    return text if len(text) <= width else f"{text[:width]}..."


def did_you_mean(name: object, known: Iterable[str], likeness: float = 0.6) -> str:
    """A question that offers the nearest known name, or no text if none is near.

    Args:
        name: What the user wrote.
        known: The names that exist.
        likeness: How alike they must be, from 0 to 1. Less catches more slips, and offers more
            names that were not meant.
    """
    lowered = {option.lower(): option for option in known}
    close = difflib.get_close_matches(str(name)[:_LONGEST_COMPARED].lower(), lowered, 1, likeness)
    return f"Did you mean {lowered[close[0]]!r}? " if close else ""


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name and lists the others."""
    names = [str(option) for option in known]
    listed = ", ".join(names[:_MOST_NAMES_LISTED])
    more = ", ..." if len(names) > _MOST_NAMES_LISTED else ""
    return f"{did_you_mean(name, names)}Choose from: {listed}{more}."


def check_option(what: str, name: object, known: Collection[str]) -> None:
    """Refuse a name that is not among the known ones.

    Raises:
        InputError: It is unknown. The message offers the nearest.
    """
    if not isinstance(name, str) or name not in known:
        raise InputError(f"Unknown {what} {quoted(name)}. {suggest(name, known)}")


@contextlib.contextmanager
def located(place: str) -> Iterator[None]:
    """Meanwhile, put a place before the message of any `InputError`.

    Example:
        with located("space.toml"):
            check_count("depth", 3)
    """
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def given(**options: Any) -> dict[str, Any]:
    """The options that are not None."""
    return {name: value for name, value in options.items() if value is not None}


def call_with[Built](build: Callable[..., Built], arguments: object) -> Built:
    """Call a function or class with the keys of a file's table as its arguments.

    Raises:
        InputError: It is no table, or a key is misspelled or missing.
    """
    parameters = inspect.signature(build).parameters
    if not isinstance(arguments, Mapping):
        raise InputError(f"expected a table of {', '.join(parameters)}, not {quoted(arguments)}.")
    for name in arguments:
        check_option("key", name, parameters)
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in arguments:
            raise InputError(f"the key {name!r} is missing. Add it.")
    return build(**arguments)


def check_number(
    what: str, value: object, least: float = -math.inf, most: float = math.inf
) -> float:
    """A number within bounds, as a float.

    Raises:
        InputError: It is no number, is NaN, or is out of bounds.
    """
    if isinstance(value, numbers.Real) and least <= float(value) <= most:
        return float(value)
    raise InputError(f"{what} must be a number from {least:g} to {most:g}, not {quoted(value)}.")


def check_count(what: str, value: object, least: int = 1, most: int | None = None) -> int:
    """A whole number within bounds, as an int.

    Raises:
        InputError: It is no whole number, or is out of bounds.
    """
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        count = int(value)
        if count >= least and (most is None or count <= most):
            return count
    bounds = f"of {least:,} or more" if most is None else f"from {least:,} to {most:,}"
    raise InputError(f"{what} must be a whole number {bounds}, not {quoted(value)}.")
