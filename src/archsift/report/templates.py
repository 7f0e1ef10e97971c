"""The templates of the page and the figures, and how they write numbers and values."""

import json
from typing import Any

import jinja2


def number(value: float | None, digits: int = 5) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.{digits}g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def value_text(value: Any) -> str:
    """A choice's value, for people."""
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("archsift.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
ENVIRONMENT.filters |= {own.__name__: own for own in (number, counted, value_text, shortened)}
ENVIRONMENT.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
