"""How a study stands at one moment, as any process can see it. No model is fit."""

import collections
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from archsift.formatting import counted, number, share_of
from archsift.runners import Trial
from archsift.study import ranking
from archsift.study.display.rows import best_line, running_line, states_of
from archsift.study.snapshot import Snapshot

_IN_WORDS = {
    "running": "The search is running",
    "interrupted": "The search was interrupted",
    "waiting": "The study is waiting to be told results",
    "idle": "No search is running",
}


class Standing(NamedTuple):
    snapshot: Snapshot
    leaders: list[Trial]
    states: list[str]
    """Each trial's."""
    search: str
    """One of "running", "interrupted", "waiting" for trials from `ask`, and "idle"."""

    @classmethod
    def of(cls, snapshot: Snapshot, is_searched: bool) -> Standing:
        """Learn whether it `is_searched` before taking the snapshot, or its end may be missed."""
        states = states_of(snapshot)
        search = "idle"
        if is_searched:
            search = "running"
        elif "interrupted" in states:
            search = "interrupted"
        elif "running" in states:  # if not from `ask`, its search has only just begun
            search = "waiting" if snapshot.untold else "running"
        return cls(snapshot, ranking.leaders(snapshot), states, search)

    @property
    def running(self) -> list[Trial]:
        return [trial for trial in self.snapshot.trials if self.states[trial.number] == "running"]

    def answer(self) -> str:
        settings = self.snapshot.settings
        if not self.leaders:
            return "No winner yet."
        line = best_line(self.leaders[0], settings.score_name)
        if settings.other_objectives:
            front = ranking.front(self.leaders, self.snapshot.goal)
            line += f"  ({len(front)} on the front)"
        return line

    def progress(self) -> list[str]:
        """The search, and then each running trial."""
        snapshot, settings = self.snapshot, self.snapshot.settings
        trained = share_of(trainings_done(snapshot), settings.budget)
        lines = [f"{_IN_WORDS[self.search]}: {trained} trained, in {trial_counts(self.states)}."]
        if self.search == "interrupted":
            lines.append("Run the same search again to resume it.")
        return lines + [running_line(trial, settings, time.time()) for trial in self.running]

    def goal(self) -> str:
        settings = self.snapshot.settings
        score = settings.score_name
        if settings.score != "last":
            score += f" (the {settings.score} of each trial)"
        objectives = {score: settings.direction} | settings.other_objectives
        text = ", ".join(f"{direction} {name}" for name, direction in objectives.items())
        return f"Goal: {text}{', with ' * bool(settings.limits)}{' and '.join(settings.limits)}."

    def cells(self) -> dict[str, Any]:
        """One row among other studies', or among this one's at other moments."""
        settings, best = self.snapshot.settings, next(iter(self.leaders), None)
        return {
            "metric": settings.score_name,
            "best": best and best.value,
            "trained": round(trainings_done(self.snapshot), 2),
            "budget": settings.budget,
            "search": self.search,
            "number": best and best.number,
            "arch": best and best.arch,
            "trials": len(self.states),
            **{state: self.states.count(state) for state in ("complete", "failed", "running")},
            "direction": settings.direction,
        }


def trainings_done(snapshot: Snapshot) -> float:
    """What is spent, less the steps that running trials only hold."""
    held = sum((trial.until or 1) - trial.step for trial in snapshot.in_state("running"))
    return (snapshot.spent_steps - held) / snapshot.full


def trial_counts(states: Sequence[str]) -> str:
    """Such as "9 trials (5 stopped, 4 complete)"."""
    each = ", ".join(f"{n} {state}" for state, n in collections.Counter(states).most_common())
    return counted(len(states), "trial") + (f" ({each})" if each else "")


def answer_among(standings: Mapping[str, Standing]) -> str:
    """Which of several studies, by their names, has the best winner."""
    settings = [standing.snapshot.settings for standing in standings.values()]
    if len({(one.score_name, one.direction) for one in settings}) > 1:
        return "These studies differ in their metric or its direction, so they are not ranked."
    winners = {name: one.leaders[0] for name, one in standings.items() if one.leaders}
    if not winners:
        return "No winner yet."
    pick = max if settings[0].direction == "maximize" else min
    best = pick(winner.value or 0 for winner in winners.values())
    first, *tied = (name for name, winner in winners.items() if winner.value == best)
    tie = f", tied with {' and '.join(tied)}" if tied else ""
    return (
        f"Best: {settings[0].score_name} {number(best)} "
        f"(trial {winners[first].number} of {first}{tie})  {winners[first].arch}"
    )
