"""What several commands say of a study, beside their results."""

import logging
from typing import Any

import archsift
from archsift.errors import quoted

_log = logging.getLogger(__name__)


def tell_of_unmeasured(study: archsift.Study) -> None:
    if unmeasured := study.unmeasured:
        lacking = dict.fromkeys(name for names in unmeasured.values() for name in names)
        _log.info(
            "Results that lack %s cannot be judged: %d, from trial %d on. Supply it with "
            "`archsift amend`, or add it to the output of `archsift trials` and import that.",
            *(" or ".join(lacking), len(unmeasured), min(unmeasured)),
        )


def tell_of_untold(study: archsift.Study) -> None:
    if untold := [trial.number for trial in study.snapshot().untold]:
        _log.info(
            "Trials %s were asked for and not yet told, and count against the budget. If a job is "
            "lost, `archsift retry RUN NUMBER` gives its budget back.",
            quoted(untold),
        )


def tell_how_sure(study: archsift.Study) -> None:
    """One sentence on whether the winner's lead is more than luck."""
    from archsift.study.display.advice import how_sure

    if sentence := how_sure(study.snapshot()):
        _log.info("%s", sentence)


def certainty_fields(study: archsift.Study) -> dict[str, Any]:
    sure = study.certainty
    return {"certainty": sure and vars(sure)}


def tell_of_baseline(study: archsift.Study) -> None:
    from archsift.study.display import comparison

    for sentence in comparison.sentences(study.snapshot()):
        _log.info("%s", sentence)


def gain_fields(study: archsift.Study) -> dict[str, Any]:
    """Nothing in a study without a baseline."""
    gain = study.gain
    return {"gain": gain and vars(gain)} if study.settings.baseline else {}


def nothing_within_limits(study: archsift.Study) -> str:
    from archsift.study.display.rows import as_phrase, leader_cells

    nearest = study.nearest
    shown = as_phrase(leader_cells(study.snapshot(), nearest)) if nearest else ""
    return (
        f"No trial meets the limits {' and '.join(study.settings.limits)}. The nearest: {shown}. "
        "Raise the budget or loosen a limit; the results are kept."
    )
