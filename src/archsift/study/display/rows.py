"""What is shown of a trial: by the commands, the progress bar, a notebook and the report."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from archsift.formatting import cell_text, clock, number
from archsift.runners import Trial
from archsift.spaces.flat import fields_of, flatten
from archsift.study import owners, ranking
from archsift.study.scoring import partial_score
from archsift.study.settings import Settings
from archsift.study.snapshot import Snapshot

MeetsLimits = Callable[[Trial], bool | None]


class Row(NamedTuple):
    """A trial, with what only its study knows of it."""

    trial: Trial
    meets_limits: bool | None
    """None without a result, or if a limit's metric was not measured."""
    in_space: bool
    on_front: bool
    """False in a study with one objective."""
    repeat_of: int | None
    """The first trial of the same architecture, unless it is that one."""

    @property
    def steps_done(self) -> int | None:
        """None if it has reported no step."""
        return self.trial.step if self.trial.curve else None


def rows_of(snapshot: Snapshot, meets_limits: MeetsLimits) -> list[Row]:
    """A row for each trial."""
    front = set()
    if snapshot.settings.other_objectives:
        front = {trial.number for trial in ranking.front(ranking.leaders(snapshot), snapshot.goal)}
    first_runs: dict[bytes, int] = {}
    rows = []
    for trial in snapshot.trials:
        first_run = first_runs.setdefault(snapshot.keys[trial.number], trial.number)
        rows.append(
            Row(
                trial,
                meets_limits=meets_limits(trial) if trial.state == "complete" else None,
                in_space=snapshot.known[trial.number].inside,
                on_front=trial.number in front,
                repeat_of=None if first_run == trial.number else first_run,
            )
        )
    return rows


def states_of(snapshot: Snapshot) -> list[str]:
    """Each trial's state. One that was running when its search died is "interrupted"."""
    interrupted = {trial.number for trial in owners.interrupted(snapshot)}
    return ["interrupted" if t.number in interrupted else t.state for t in snapshot.trials]


def metric_names(snapshot: Snapshot, trials: Sequence[Trial]) -> list[str]:
    """The score if it has a name, what the goal needs, and whatever else the trials reported."""
    goal = snapshot.goal
    reported = (name for trial in trials for name in trial.metrics)
    names = [snapshot.settings.metric, *goal.measured, *goal.known_names, *reported]
    return list(filter(None, dict.fromkeys(names)))


def other_metrics(snapshot: Snapshot, trials: Sequence[Trial]) -> list[str]:
    """The metrics beside the score, with the objectives first. A limit's choice is not one."""
    settings, goal = snapshot.settings, snapshot.goal
    names = dict.fromkeys([*settings.other_objectives, *metric_names(snapshot, trials)])
    shown = {settings.score_name, *(fields_of(goal.cover).keys() & goal.known_names)}
    return [name for name in names if name not in shown]


def choices_of(snapshot: Snapshot, trials: Sequence[Trial]) -> list[dict[str, Any]]:
    """Each trial's active choices, by the names of their columns."""
    genes = snapshot.genes[[trial.number for trial in trials]]
    return flatten(snapshot.goal.cover, genes) if trials else []


def beside(*groups: Mapping[str, Any]) -> dict[str, Any]:
    """The cells of all groups. Of those that share a name, the later ones gain underscores."""
    joined: dict[str, Any] = {}
    for group in groups:
        for name, value in group.items():
            if name in joined:
                while name in joined or any(name in other for other in groups):
                    name += "_"
            joined[name] = value
    return joined


def leader_cells(snapshot: Snapshot, leader: Trial) -> dict[str, Any]:
    """A leader stands for all the runs of its architecture."""
    cells = beside({"number": leader.number, "arch": leader.arch}, _scores(snapshot, leader))
    return beside(cells, {"runs": leader.runs} if leader.runs > 1 else {})


def result_cells(snapshot: Snapshot, trial: Trial, state: str) -> dict[str, Any]:
    """A trial without a result has its score so far, which `partial` marks."""
    cells = {"number": trial.number, "arch": trial.arch, "state": state}
    settings, scores = snapshot.settings, _scores(snapshot, trial)
    if not settings.steps:
        return beside(cells, scores)
    if (so_far := partial_score(trial, settings)) is not None:
        scores[settings.score_name] = so_far
    marks = {"steps_done": trial.step if trial.curve else None, "partial": so_far is not None}
    return beside(cells | marks, scores)


def _scores(snapshot: Snapshot, trial: Trial) -> dict[str, Any]:
    return {snapshot.settings.score_name: trial.value} | trial.metrics


def as_phrase(cells: Mapping[str, Any]) -> str:
    """Such as "accuracy 0.93, params 120,000"."""
    return ", ".join(f"{name} {cell_text(value)}" for name, value in cells.items())


def result_line(trial: Trial, metrics: Sequence[str], meets_limits: MeetsLimits) -> str:
    """For a trial that has completed, stopped or paused."""
    parts = [as_phrase({name: value for name, value in trial.metrics.items() if name in metrics})]
    if trial.state == "short":
        parts.append(f"in a short training of {trial.steps} steps")
    elif trial.state != "complete":
        parts.append(f"{trial.state} at step {trial.step}")
    elif not meets_limits(trial):
        parts.append("past a limit")
    return f"Trial {trial.number} ({trial.arch}): {', '.join(filter(None, parts))}"


def best_line(best: Trial, metric: str) -> str:
    return f"Best: {metric} {number(best.value)} (trial {best.number})  {best.arch}"


def running_line(trial: Trial, settings: Settings, now: float) -> str:
    notes = [f"step {trial.step} of {trial.steps}"] if trial.steps else []
    notes += [] if trial.curve else [clock(now - (trial.started or 0))]
    if (so_far := partial_score(trial, settings)) is not None:
        word = "now" if settings.score == "last" else f"{settings.score} so far"
        notes.append(f"{word} {number(so_far, 4)}")
    if trial.predicted is not None:
        notes.append(f"predicted {number(trial.predicted, 4)}")
    return f"Running {trial.number} ({', '.join(notes)})  {trial.arch}"
