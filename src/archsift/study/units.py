"""Imported percentages would beat every fraction that is trained, and the other way round."""

import logging
from collections.abc import Sequence

from archsift.errors import InputError
from archsift.runners import Trial

# Fewer scores may be collapsed runs.
ENOUGH_TO_TELL = 3
_log = logging.getLogger(__name__)


def check_units(trials: Sequence[Trial]) -> None:
    added, trained = (
        {t.value for t in trials if t.value is not None and (t.origin == "added") == is_added}
        for is_added in (True, False)
    )
    if not added or not trained:
        return
    low, high = sorted((added, trained), key=max)
    if 0 < min(low) <= max(low) <= 1 < 20 * max(low) < min(high) <= max(high) <= 100:
        message = (
            f"The added results reach {max(added):g} and the trained ones {max(trained):g}, like "
            "percentages and fractions, which cannot be ranked together. Import them in one unit "
            "into a new folder, or pass --same-task (same_task=True) if they are comparable."
        )
        if min(len(added), len(trained)) >= ENOUGH_TO_TELL:
            raise InputError(message)
        _log.warning(message)
