"""Where a training is to end for now, in a resumable study."""

import os

from archsift.callbacks.reporting import in_search


def pauses_at(step: int, until: int | None) -> bool:
    """Whether to end the training once `step` is done.

    Args:
        step: The number of steps done.
        until: Where to end. With None, a command's variables tell.
    """
    until = _until_of_command() if until is None else until
    return until is not None and step >= until


def _until_of_command() -> int | None:
    """None for the last stretch, which the script ends in its own way."""
    until, steps = (os.environ.get(name, "") for name in ("ARCHSIFT_UNTIL", "ARCHSIFT_STEPS"))
    # A choice with one of these names sets the variable too, perhaps to a text.
    if in_search() and until.isdecimal() and steps.isdecimal() and int(until) < int(steps):
        return int(until)
    return None
