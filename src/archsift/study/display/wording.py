"""The phrases that Python, notebooks and the command line have in common."""

from archsift.study.snapshot import Snapshot


def share_of(spent: float, budget: int | None) -> str:
    return f"{round(spent, 1):g}" + (f" of {budget}" if budget else "")


def what_stopping_saved(snapshot: Snapshot) -> str | None:
    short = len(snapshot.in_state("stopped")) + len(snapshot.in_state("paused"))
    message = f"Stopping or pausing {short} trials saved {snapshot.saved:.1f} full trainings"
    return message if short else None
