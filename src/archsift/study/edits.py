"""What a user may tell a study. Each function checks a request, and gives its events."""

import logging
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from archsift.errors import InputError, check_count, did_you_mean, quoted
from archsift.runners import Cause, Outcome, Trial
from archsift.runners.trial import UNNAMED, Form, Metrics, Report, metrics_in
from archsift.spaces import Config, Genes
from archsift.study import owners, ranking
from archsift.study.metric_names import named, respelled
from archsift.study.settings import Settings, check_direction
from archsift.study.snapshot import Snapshot
from archsift.study.storage import folders
from archsift.study.storage.events import (
    Amended,
    Assessed,
    Configured,
    Created,
    Dequeued,
    Ended,
    Event,
    Forgotten,
    Queued,
    Reported,
    Retried,
    Started,
)
from archsift.study.storage.record import Entry
from archsift.study.trial_state import status_of
from archsift.study.trial_steps import NO_PROGRESS, step_reached
from archsift.surrogates.space_signals import signals_of

_SPOILING = (Cause.NOT_FINITE, Cause.STEPS, Cause.UNREPORTED)
_LEADERS_TRAINED_LONGER = 3
_log = logging.getLogger(__name__)


def configure(stored: Mapping[str, Any], changes: Mapping[str, Any]) -> list[Event]:
    given = {"is_direction_given": True} if "direction" in changes else {}
    wanted = Settings(**{**stored, **changes, **given})
    if changes.get("metric") and not given:
        # A direction that was given for one metric says nothing about another.
        is_same = stored.get("metric") in (None, wanted.metric)
        if not (is_same and (wanted.is_direction_given or wanted.direction == "minimize")):
            check_direction(changes["metric"], wanted.direction)
    before = vars(Settings(**stored)) if stored else {}
    changed = {name: v for name, v in vars(wanted).items() if not before or before[name] != v}
    return [Configured(changed)] if changed else []


def check_change(before: Snapshot, after: Snapshot) -> None:
    """Refuse settings that would take the meaning from the results."""
    metric, results = after.settings.metric, before.in_state("complete")
    steps, later_steps = before.settings.steps, after.settings.steps
    if steps and (later_steps or 0) < steps and any(trial.started for trial in before.trials):
        raise InputError(
            f"This study's trainings have {steps} steps, which can be raised but not lowered to "
            f"{later_steps}. Keep the steps, or use a new folder."
        )
    if after.settings.score == "mean" != before.settings.score:
        for trial in (after.trials[result.number] for result in results):
            if trial.cause == Cause.STEPS:
                raise InputError(
                    f"Trial {trial.number} did not report every step, so it has no mean. Keep the "
                    f"score {before.settings.score!r}, forget such trials, or use a new folder."
                )
    seen = dict.fromkeys(name for trial in results for name in trial.metrics)
    if results and not after.in_state("complete") + after.in_state("short"):
        raise InputError(
            f"This study's results have the metric {before.settings.metric!r}, not {metric!r}. "
            f"{did_you_mean(metric, seen)}Name one that they reported, or use a new folder."
        )
    seen = dict.fromkeys(name for trial in after.trained for name in trial.metrics)
    for name in after.goal.measured:
        is_new = name not in seen and name not in before.goal.measured
        if is_new and (hint := did_you_mean(name, seen, 0.75)):
            _log.warning("No trial has reported %r so far, so none can win yet. %s", name, hint)


def queue_leaders(before: Snapshot, after: Snapshot) -> list[Event]:
    """When the steps are raised, the leaders are the first to be trained at the new length."""
    if (after.settings.steps or 0) <= (before.settings.steps or math.inf):
        return []
    leaders = ranking.leaders(before)[:_LEADERS_TRAINED_LONGER]
    # The baseline needs no place in the queue: it is trained first whenever it lacks a result.
    baseline = {trial.number for trial in after.baseline_trials}
    configs = [leader.config for leader in leaders if leader.number not in baseline]
    queue = before.record.queue
    return [
        *(Dequeued() for _ in queue),
        *(Queued(config, repeat=True) for config in configs),
        *(Queued(other.config, other.repeat) for other in queue if other.config not in configs),
    ]


def assess(snapshot: Snapshot, first: int = 0) -> list[Event]:
    """Keep what the user's Python code says of each trial, for readers who lack that code."""
    events: list[Event] = []
    goal = snapshot.goal
    if goal.is_whole and (goal.predicates or goal.recorded_names or goal.space.all_signal_sources):
        columns = {}
        if goal.space.all_signal_sources and first < len(snapshot.genes):
            columns = signals_of(goal.allowed, goal.cover.canonical(snapshot.genes[first:]))
        for number, known in enumerate(snapshot.known[first:], first):
            entry = snapshot.record.entries[number]
            facts = entry.facts | {n: v for n, v in known.facts.items() if n in goal.fact_names}
            computed = {name: float(values[number - first]) for name, values in columns.items()}
            signals = entry.signals | {n: v for n, v in computed.items() if math.isfinite(v)}
            said = (facts, known.allowed, signals)
            if known.inside and said != (entry.facts, entry.allowed, entry.signals):
                events.append(Assessed(number, *said))
    return events


def tell(snapshot: Snapshot, trial: Trial | int, result: Any, failed: str | None) -> list[Event]:
    told = _find(snapshot, trial)
    if told.state not in ("running", "waiting"):
        running = [other.number for other in snapshot.in_state("running")]
        raise InputError(
            f"Trial {told.number} is {told.state}. To change its result, amend it. "
            f"The running ones: {quoted(running)}."
        )
    entry = snapshot.record.entries[told.number]
    # A trial that was put back in line may still be told by whoever had asked for it.
    start = started(snapshot, told.number, step=entry.stretch.step, until=entry.stretch.until)
    end = end_of(snapshot, told.number, _outcome(snapshot, entry, result, failed))
    return [end] if entry.is_running else [start, end]


def end_of(snapshot: Snapshot, number: int, outcome: Outcome) -> Ended:
    """The end of a trial's present call, with the steps that it has done by then."""
    steps, entries = snapshot.trials[number].steps, snapshot.record.entries
    if outcome.cause or not steps:
        return Ended(number, outcome)
    step = step_reached(entries, number, outcome, steps, snapshot.reported_names)
    if snapshot.settings.score == "mean" and not entries[number].owner:
        # What is told may be the last step's score, even if an earlier step had the same.
        step = max(step, snapshot.trials[number].until or steps)
    return Ended(number, outcome, step)


def add(snapshot: Snapshot, archs: Iterable[str | Config], results: Iterable[Any]) -> list[Event]:
    space, told = snapshot.goal.space, list(results)
    configs = space.configs(space.parse(archs))
    if len(told) != len(configs):
        raise InputError(f"Got {len(told)} results for {len(configs)} architectures.")
    if snapshot.goal.lacks_predicates:
        snapshot.goal.check_python()
    events: list[Event] = []
    for number, (config, result) in enumerate(
        zip(configs, told, strict=True), len(snapshot.trials)
    ):
        outcome = _outcome(snapshot, Entry(config, 0, "added"), result, None)
        events.append(Created(number, config, seed=0, origin="added"))
        events.append(Ended(number, outcome))
    return events


def enqueue(snapshot: Snapshot, arch: str | Config, repeat: bool) -> list[Event]:
    space, goal = snapshot.goal.space, snapshot.goal
    genes = space.parse([arch])
    if not space.is_valid(genes)[0]:
        raise InputError(f"{arch} has no path from input to output, so it cannot be trained.")
    (config,) = space.configs(genes)
    if (covered := trainable(snapshot, config)) is None:
        raise InputError(f"{arch} breaks a limit. Choose another, or loosen the limit.")
    key = goal.cover.keys(covered).item()
    runs = [t for t in snapshot.trials if snapshot.keys[t.number] == key and t.state != "forgotten"]
    if repeat or not runs:
        return [Queued(config, repeat)]
    if all(run.state in ("failed", "stopped", "paused", "short") for run in runs):
        # Its steps stay spent, and it has no checkpoint of a full training.
        if runs[-1].state == "stopped" or runs[-1].steps != snapshot.settings.steps:
            return [Queued(config, repeat=True)]
        return [retried(snapshot, runs[-1], in_full=True)]
    _log.info("%s is trial %d already, and is not trained twice.", runs[-1].arch, runs[-1].number)
    return []


def trainable(snapshot: Snapshot, config: Config) -> Genes | None:
    """A config's genes, if it is in the present space, and the baseline or within the limits."""
    goal = snapshot.goal
    try:
        genes = goal.cover.parse(goal.space.configs(goal.space.parse([config])))
    except InputError:
        return None
    if goal.can_train_baseline and snapshot.key_of(genes) == goal.baseline_key:
        return genes
    # An estimate of a slow fact must not refuse what the user asks for.
    is_valid = goal.allowed.confirmed if goal.allowed.slow_sources else goal.allowed.is_valid
    return genes if is_valid(genes)[0] else None


def started(
    snapshot: Snapshot,
    number: int,
    owner: str | None = None,
    token: str | None = None,
    *,
    step: int = 0,
    until: int | None = None,
    stop_at: int | None = None,
    afresh: bool = False,
) -> Started:
    """The start of a call, under the study's present goal."""
    required, counts_steps = snapshot.goal.measured, bool(snapshot.settings.steps)
    return Started(number, token, owner, required, counts_steps, step, until, stop_at, afresh)


def retried(
    snapshot: Snapshot, trial: Trial, in_full: bool = False, is_spoiled: bool = False
) -> Retried:
    """From its last pause, unless its files may be spoiled. `in_full` to the end."""
    entry = snapshot.record.entries[trial.number]
    is_spoiled = is_spoiled or trial.state in ("stopped", "forgotten") or trial.cause in _SPOILING
    stretch = entry.earlier[0] if is_spoiled and entry.earlier else entry.stretch
    step, until, stop_at = stretch.step, stretch.until, entry.stop_at
    if in_full or trial.state == "stopped":
        step = trial.step if trial.state == "paused" else step
        until, stop_at = None, snapshot.settings.steps
    return Retried(trial.number, 0 if is_spoiled else step, until, stop_at, afresh=is_spoiled)


def report(snapshot: Snapshot, trial: Trial | int, result: Any, step: int | None) -> list[Reported]:
    found, metrics = _find(snapshot, trial), _metrics(snapshot, result)
    score = snapshot.settings.metric or UNNAMED
    if found.state != "running":
        raise InputError(f"Trial {found.number} is {found.state}. Only a running trial reports.")
    if score not in respelled(metrics, [score]):
        raise InputError(f"A report needs a number for {score or 'the score'}: {quoted(result)}.")
    step = None if step is None else check_count("step", step, 0, found.steps)
    return [Reported(found.number, [Report(metrics, step, Form.CHANNEL)])]


def retry(snapshot: Snapshot, trials: Iterable[Trial | int] | None) -> list[Retried]:
    if trials is None:
        failed = snapshot.in_state("failed")
        trials = [t for t in failed if t.origin != "added" and snapshot.may_train(t)]
    chosen = {trial.number: trial for trial in (_find(snapshot, listed) for listed in trials)}
    idle = {trial.number for trial in (*snapshot.untold, *owners.interrupted(snapshot))}
    for number, trial in chosen.items():
        if trial.state in ("complete", "paused", "short"):
            raise InputError(
                f"Trial {number} is {trial.state}. To replace its result, forget it first."
            )
        if trial.state == "running" and number not in idle:
            raise InputError(f"Trial {number} is being trained. Retry it once it has failed.")
        if not snapshot.may_train(trial):
            raise InputError(
                f"Trial {number} is outside the space or its limits. Widen them first."
            )
    return [retried(snapshot, trial) for trial in chosen.values()]


def forget(snapshot: Snapshot, trials: Iterable[Trial | int]) -> list[Event]:
    return [Forgotten(_find(snapshot, trial).number) for trial in trials]


def deletable(snapshot: Snapshot, trials: Iterable[Trial | int] | None) -> list[Path]:
    """The files of those trials, or by default of the trainings that were given up."""
    if trials is None:
        return [p for t in snapshot.trials for p in folders.leftovers(t, t.state == "stopped")]
    paths = []
    for number in dict.fromkeys(_find(snapshot, listed).number for listed in trials):
        trial = snapshot.trials[number]
        if trial.state in ("running", "waiting", "paused"):
            raise InputError(f"Trial {trial.number} is {trial.state}, and needs its files.")
        paths += folders.leftovers(trial, with_latest=True)
        paths += [trial.checkpoint] if trial.checkpoint.exists() else []
    return paths


def amend(snapshot: Snapshot, results: Mapping[int, Any]) -> list[Event]:
    events: list[Event] = []
    score = snapshot.settings.metric or UNNAMED
    for number, result in results.items():
        trial, metrics = _find(snapshot, number), _metrics(snapshot, result)
        is_whole = len(metrics) == (len(result) if isinstance(result, Mapping) else 1)
        if not metrics or not is_whole or not all(map(math.isfinite, metrics.values())):
            raise InputError(
                f"Amend trial {trial.number} with a dict of finite numbers, such as "
                f"{{'latency_ms': 3.2}}, not {quoted(result)}."
            )
        entry = snapshot.record.entries[trial.number]
        if trial.state == "paused":
            raise InputError(f"Trial {trial.number} is paused. Enqueue it to train it to its end.")
        if entry.outcome is None:
            raise InputError(f"Trial {trial.number} has not ended. Tell its result instead.")
        metrics = respelled(metrics, [score, *trial.metrics])
        mended = entry._replace(amendments=entry.amendments | metrics, is_forgotten=False)
        steps = trial.steps if entry.counts_steps else None
        progress = snapshot.progress_of(mended, steps) if steps else NO_PROGRESS
        first_metric = snapshot.record.first_metric
        status = status_of(
            mended, snapshot.settings, snapshot.goal.measured, first_metric, progress
        )
        if status.state not in ("complete", "short") or (
            entry.is_forgotten and score not in metrics
        ):
            raise InputError(
                f"Trial {trial.number} is {trial.state}. To make it count, amend its score, "
                f"{quoted(score) if score else 'as a bare number'}. Got {quoted(result)}."
            )
        events.append(Amended(trial.number, metrics))
    return events


def _find(snapshot: Snapshot, trial: Trial | int) -> Trial:
    number = check_count("A trial", trial.number if isinstance(trial, Trial) else trial, 0)
    if number >= len(snapshot.trials):
        raise InputError(
            f"Trial {number} is not among this study's {len(snapshot.trials)}, counted from 0."
        )
    return snapshot.trials[number]


def _metrics(snapshot: Snapshot, result: Any) -> Metrics:
    return named(metrics_in(result), snapshot.settings.metric or UNNAMED)


def _outcome(snapshot: Snapshot, entry: Entry, result: Any, failed: str | None) -> Outcome:
    """A result that lacks a metric is refused, since its sender can still correct it."""
    if failed is not None:
        return Outcome(_metrics(snapshot, result), Cause.TOLD, str(failed))
    outcome = Outcome(_metrics(snapshot, result))
    if not outcome.metrics and not isinstance(result, Mapping):
        raise InputError(f"A result must be a number or a dict of numbers, not {quoted(result)}.")
    told = entry._replace(stretch=entry.stretch._replace(outcome=outcome), is_forgotten=False)
    status = status_of(told, snapshot.settings, snapshot.goal.measured, UNNAMED)
    if status.cause == Cause.UNREPORTED:
        raise InputError(status.reason)
    return outcome
