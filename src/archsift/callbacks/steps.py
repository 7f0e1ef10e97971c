"""What the search has asked of a training: how many steps it has, and where it ends for now."""

import os

from archsift import channel
from archsift.callbacks.reporting import in_search


def pauses_at(step: int, until: int | None) -> bool:
    """Whether to end the training once `step` is done."""
    if until is None:
        return will_pause(until) and step >= _variable("UNTIL")
    return step >= until


def will_pause(until: int | None) -> bool:
    """Whether a pause lies ahead. A script ends its last stretch in its own way."""
    return 0 < (until or _variable("UNTIL")) < declared_steps()


def declared_steps() -> int:
    """The steps of a full training, as the search was told. 0 if it was not."""
    return channel.steps_of_function.get() or _variable("STEPS")


def is_declared(count: float) -> bool:
    """Whether a full training was said to have so many steps, rounded up or down."""
    return declared_steps() > 0 and abs(count - declared_steps()) < 1


def _variable(name: str) -> int:
    # A choice with this name sets the variable too, perhaps to a text.
    value = os.environ.get(f"ARCHSIFT_{name}", "")
    return int(value) if in_search() and value.isdecimal() else 0
