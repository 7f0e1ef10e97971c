"""Limits on a shrunk model, such as "flops <= 50%"."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from archsift.errors import InputError, check_option, quoted
from archsift.formatting import number
from archsift.spaces.constraints.parsing import read_bound

COSTS = ("params", "flops", "latency")


class Limit(NamedTuple):
    text: str
    cost: str
    value: float
    """A count, milliseconds, or a share of the original's."""
    is_share: bool

    def bound(self, original: Mapping[str, float]) -> float:
        return self.value * original[self.cost] if self.is_share else self.value

    def unmet(self, least: float, original: float, reasons: str) -> InputError:
        amount = f"{least:.3g} ms" if self.cost == "latency" else number(least)
        percent = math.ceil(1000 * least / original) / 10
        return InputError(
            f"The limit {quoted(self.text)} cannot be met. The least that can is {amount}, which "
            f"is {percent:g}% of the original's. Loosen it. {reasons}".strip()
        )


def read_limits(limits: Iterable[str] | str) -> list[Limit]:
    texts = [limits] if isinstance(limits, str) or not isinstance(limits, Iterable) else limits
    return [_read(text) for text in texts]


def _read(text: object) -> Limit:
    match = re.fullmatch(r"(.*?)\s*(%|ms)?\s*", text, re.DOTALL) if isinstance(text, str) else None
    bound = read_bound(match[1]) if match else None
    if bound:
        check_option("cost", bound.name.lower(), COSTS)
    if (
        not match
        or not bound
        or bound.sign < 0
        or bound.value <= 0
        or (match[2] == "ms" and bound.name.lower() != "latency")
    ):
        raise InputError(
            f"Cannot read the limit {quoted(text)}. Bound params, flops or latency from above, as "
            'in "flops <= 50%", "params <= 12M" or "latency <= 8ms".'
        )
    is_share = match[2] == "%"
    return Limit(match[0], bound.name.lower(), bound.value / (100 if is_share else 1), is_share)
