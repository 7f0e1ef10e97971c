"""A study at one moment: its record, and the trials that follow from it. Never changed."""

import contextlib
import dataclasses
import functools
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from archsift.errors import ArchError
from archsift.runners import Cause, Trial
from archsift.runners.trial import UNNAMED
from archsift.spaces import Genes, Space, space_from_description
from archsift.spaces.base import check_space
from archsift.spaces.constraints.constraint import Predicate
from archsift.spaces.projection.revision import carry_over
from archsift.study.goal import Goal, Known
from archsift.study.settings import Settings
from archsift.study.storage.events import Event, StudyEvent
from archsift.study.storage.record import Entry, Record
from archsift.study.trial_state import status_of
from archsift.study.trial_steps import NO_PROGRESS, TrialSteps, progress_of


@dataclasses.dataclass(frozen=True)
class Snapshot:
    folder: Path
    record: Record
    settings: Settings
    goal: Goal
    genes: Genes
    """One row a trial, in `goal.cover`."""
    keys: tuple[bytes, ...] = ()
    """Equal for trials of equivalent architectures."""
    known: tuple[Known, ...] = ()
    trials: tuple[Trial, ...] = ()

    @classmethod
    def of(
        cls, record: Record, folder: Path, space: Space | None, predicates: Sequence[Predicate]
    ) -> Snapshot:
        """`space` and `predicates` bring the user's Python code, which is not stored."""
        settings = Settings(**record.settings)
        if space is None or as_stored(space) != settings.space:
            space = space_from_description(settings.space)
        # The goal applies the space's rules, so a result that breaks one keeps its own genes.
        configs = [entry.config for entry in record.entries]
        count = len(configs)
        # The baseline is carried into a changed space as its trials are, and so stays their equal.
        configs += [settings.baseline] if settings.baseline else []
        revision = carry_over(space.without_rules, record.earlier_spaces, configs)
        baseline = revision.genes[count:] if settings.baseline else None
        facts_file = folder / "study.facts.json"
        goal = Goal(space, revision.space, settings, predicates, facts_file, baseline)
        empty = cls(folder, record, settings, goal, revision.genes[:0])
        return empty._with_new(revision.genes[:count], revision.inside[:count].tolist())

    def after(self, events: Sequence[Event]) -> Snapshot:
        """The same as `of` the longer record, but it judges only the trials that changed."""
        if not events:
            return self
        record = self.record.after(events)
        settings = Settings(**record.settings)
        if settings.judges_like(self.settings):
            with contextlib.suppress(ArchError):
                new = [entry.config for entry in record.entries[len(self.trials) :]]
                genes = self.goal.cover.parse(new)
                later = dataclasses.replace(self, record=record, settings=settings)
                trials = list(self.trials)
                for number in {e.trial for e in events if not isinstance(e, StudyEvent)}:
                    if number < len(trials):
                        trials[number] = later._trial(number, self.known[number])
                later = dataclasses.replace(later, trials=tuple(trials))
                return later._with_new(genes, [True] * len(new))
        return self.of(record, self.folder, self.goal.space, self.goal.predicates)

    @functools.cached_property
    def spent_steps(self) -> int:
        """What counts against the budget. A running trial holds all the steps that it may take."""
        return sum(map(self.steps_of, self.trials))

    @property
    def full(self) -> int:
        """The steps of a full training. Without `steps`, a training is one step."""
        return self.settings.steps or 1

    @property
    def spent(self) -> float:
        """In full trainings."""
        return self.spent_steps / self.full if self.settings.steps else self.spent_steps

    @functools.cached_property
    def taken(self) -> frozenset[bytes]:
        """The architectures that must not be proposed. Those of a former length may be again."""
        is_free = ("forgotten",) if self.settings.shorten else ("forgotten", "short")
        return frozenset(self.keys[t.number] for t in self.trials if t.state not in is_free)

    @property
    def usual_form(self) -> int:
        """The form in which the latest whole stretch reported its score."""
        stretches = (entry.stretch for entry in reversed(self.record.entries))
        return next(
            (stretch.form for stretch in stretches if stretch.has_ended_well and stretch.reports), 0
        )

    @property
    def reported_names(self) -> list[str]:
        """The metrics that the goal needs of a training, with the score first."""
        return [self.settings.metric or UNNAMED, *self.goal.measured]

    def progress_of(self, entry: Entry, steps: int) -> TrialSteps:
        return progress_of(entry, steps, self.reported_names, self.settings.score == "mean")

    def key_of(self, genes: Genes) -> bytes:
        return self.goal.cover.keys(genes).item()

    def in_state(self, state: str) -> list[Trial]:
        return [trial for trial in self.trials if trial.state == state]

    @property
    def trained(self) -> list[Trial]:
        """The trials that were trained in this study as far as they were meant to."""
        states = ("complete", "paused", "stopped", "short")
        return [trial for trial in self.trials if trial.state in states and trial.origin != "added"]

    @property
    def untold(self) -> list[Trial]:
        """The trials that `ask` handed out, and whose result has not been told."""
        return [t for t in self.in_state("running") if not self.record.entries[t.number].owner]

    @functools.cached_property
    def baseline_trials(self) -> list[Trial]:
        """Those of its architecture, whatever their origin. A failure at another length is none."""
        if (key := self.goal.baseline_key) is None:
            return []
        own = (t for t in self.trials if self.keys[t.number] == key and t.state != "forgotten")
        return [t for t in own if t.state != "failed" or t.steps == self.settings.steps]

    def may_train(self, trial: Trial) -> bool:
        """Whether it is within the space and the known limits, or else is the baseline."""
        is_baseline = self.keys[trial.number] == self.goal.baseline_key
        return not trial.ruled_out or (is_baseline and self.goal.can_train_baseline)

    def steps_of(self, trial: Trial) -> int:
        """What it counts for against the budget."""
        entry = self.record.entries[trial.number]
        stretch = entry.stretch
        if entry.started is None or (trial.origin, trial.state) == ("control", "forgotten"):
            return 0
        if trial.state == "waiting":
            return stretch.step
        # Nobody knows how far a training had come when it hung without a report.
        is_unknown = trial.cause == Cause.TIMEOUT and trial.step == stretch.step
        is_running = entry.is_running and trial.state != "forgotten"
        if is_running or is_unknown or (stretch.has_ended_well and not trial.step):
            return trial.until or 1
        return trial.step if stretch.has_ended_well else max(trial.step, stretch.step + 1)

    def _with_new(self, genes: Genes, inside: list[bool]) -> Snapshot:
        if not len(genes):
            return self
        known = self.goal.known(genes, inside)
        trials = [self._trial(number, one) for number, one in enumerate(known, len(self.trials))]
        return dataclasses.replace(
            self,
            genes=np.concatenate([self.genes, genes]),
            keys=(*self.keys, *self.goal.cover.keys(genes).tolist()),
            known=(*self.known, *known),
            trials=(*self.trials, *trials),
        )

    def _trial(self, number: int, known: Known) -> Trial:
        entry, goal, score = self.record.entries[number], self.goal, self.settings.metric or UNNAMED
        steps = entry.length or self.settings.steps
        progress = NO_PROGRESS
        if steps and entry.counts_steps:
            progress = self.progress_of(entry, steps)
        status = status_of(entry, self.settings, goal.measured, self.record.first_metric, progress)
        facts = {name: entry.facts[name] for name in goal.recorded_names if name in entry.facts}
        finite = {name: v for name, v in status.metrics.items() if name and math.isfinite(v)}
        is_unwanted = not known.allowed or (goal.lacks_predicates and not entry.allowed)
        is_unwanted = is_unwanted or goal.breaks_a_rule(known, facts | known.facts)
        curve = tuple((step, metrics[score]) for step, metrics in progress.points)
        if status.state == "short":  # it has no value, so its curve ends with its result
            end = progress.step or entry.length or 0
            curve = (*(point for point in curve if point[0] < end), (end, status.metrics[score]))
        return Trial(
            number,
            known.arch,
            known.config,
            entry.seed,
            self.folder / f"trials/{number}",
            status.state,
            value=status.metrics[score] if status.state == "complete" else None,
            metrics=facts | known.facts | finite,
            reason=status.reason,
            cause=status.cause,
            predicted=entry.predicted,
            origin=entry.origin,
            started=entry.started,
            finished=entry.stretch.finished,
            step=progress.step,
            until=entry.stretch.until or steps,
            steps=steps,
            curve=curve,
            ruled_out=not known.inside or is_unwanted or goal.breaks_a_limit(facts | known.facts),
        )


def as_stored(space: Any) -> dict[str, Any]:
    """A space's description, as it reads back from the store."""
    check_space(space)
    return json.loads(json.dumps(space.describe()))
