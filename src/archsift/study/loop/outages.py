"""Telling a broken setup from architectures that fail.

After a streak of failures that chance hardly explains, an architecture that has worked is trained
again, as a control. If that fails too, the streak was an outage, and its budget comes back.
"""

from archsift.runners import Trial
from archsift.study import edits
from archsift.study.goal import Goal
from archsift.study.snapshot import Snapshot
from archsift.study.storage.events import (
    Event,
    Forgotten,
)

# A control costs a training, so a streak must be this long, and this unlikely at the earlier rate.
_SHORTEST_STREAK, _CHANCE = 4, 0.01


def streak(snapshot: Snapshot) -> list[Trial]:
    """The trainings that have failed since the last one that succeeded, if any has."""
    entries = snapshot.record.entries
    last_success = max((entries[trial.number].ending for trial in snapshot.trained), default=None)
    if last_success is None:
        return []
    failures = [trial for trial in snapshot.in_state("failed") if trial.origin != "added"]
    return [trial for trial in failures if entries[trial.number].ending > last_success]


def control(snapshot: Snapshot) -> Trial | None:
    """The trial to repeat, if a control is due."""
    failures = snapshot.in_state("failed")
    if len(failures) < _SHORTEST_STREAK or len(recent := streak(snapshot)) < _SHORTEST_STREAK:
        return None
    earlier, successes = len(failures) - len(recent), snapshot.trained
    rate = (earlier + 1) / (earlier + len(successes) + 2)  # Laplace's rule of succession
    is_under_way = any(trial.origin == "control" for trial in snapshot.in_state("running"))
    if rate ** len(recent) > _CHANCE or is_under_way:
        return None
    goal = snapshot.goal
    # Another run of the best is not wasted: it makes the winner surer.
    furthest = max(failure.step for failure in recent)
    passed = [trial for trial in successes if trial.state == "complete" or trial.step > furthest]
    usable = [trial for trial in passed if not trial.ruled_out and proves_script(trial, goal)]
    return max(usable, key=lambda trial: (trial.step, goal.sign * (trial.value or 0)), default=None)


def proves_script(trial: Trial, goal: Goal) -> bool:
    """Whether a successful training gave all that the goal asked of it so far."""
    return trial.state != "complete" or not goal.lacking(trial)


def failed_control(snapshot: Snapshot) -> Trial | None:
    failed = [trial for trial in snapshot.in_state("failed") if trial.origin == "control"]
    return failed[0] if failed else None


def refund(snapshot: Snapshot) -> list[Event]:
    """Put an outage's trials back in line, and forget its controls."""
    controls = [trial for trial in snapshot.in_state("failed") if trial.origin == "control"]
    victims = [trial for trial in streak(snapshot) if trial.origin != "control"]
    return [
        *(Forgotten(trial.number) for trial in controls),
        *(edits.retried(snapshot, trial) for trial in victims),
    ]
