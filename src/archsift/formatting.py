"""Numbers and values as text for people: on a terminal, in a notebook and in the report.

The text is plain. Whatever puts it into HTML or gives it to Rich keeps it from being markup.
"""

import datetime
import json

# Whole numbers from here on are no longer exact as floats, so they get an exponent.
_HUGE = 1e15


def number(value: float | None, digits: int = 6) -> str:
    """To so many significant digits. A large one, such as a count of parameters, is in full."""
    if value is None:
        return ""
    separator = "," if abs(value) >= 10_000 else ""
    if 10**digits <= abs(value) < _HUGE:
        return f"{value:{separator}.0f}"
    return f"{value:{separator}.{digits}g}"


def cell_text(value: object) -> str:
    """Any cell of a table. An int, such as a trial's number or a seed, can be copied as it is."""
    return number(value) if value is None or isinstance(value, float) else str(value)


def choice_text(value: object) -> str:
    """A choice's value, unrounded and as a space file would have it."""
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def counted(count: int, noun: str) -> str:
    return f"{number(count)} {noun}{'' if count == 1 else 's'}"


def share_of(spent: float, budget: int | None) -> str:
    """Such as "2.5 of 10"."""
    return number(round(spent, 1)) + (f" of {number(budget)}" if budget else "")


def clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(max(seconds, 0))))


def printable(text: str) -> str:
    """On one line, and without the control codes that a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(sign if sign.isprintable() else " " for sign in text)


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
