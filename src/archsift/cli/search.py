"""`archsift search`."""

import functools
import logging
import math
import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
from click import argument, option

import archsift
from archsift.cli import options
from archsift.cli.options import COUNT, PATH, goal_options
from archsift.cli.output import show
from archsift.cli.remarks import (
    certainty_fields,
    gain_fields,
    nothing_within_limits,
    tell_how_sure,
    tell_of_baseline,
    tell_of_unmeasured,
    tell_of_untold,
)
from archsift.errors import ArchsiftError, InputError, given
from archsift.formatting import share_of

_LEAST_SECONDS = 0.001
_log = logging.getLogger(__name__)


class _SearchCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            hint = "If it belongs to your command, put -- before the command."
            raise click.UsageError(f"{error.format_message()}\n{hint}", ctx) from None


@click.command(cls=_SearchCommand)
@options.space(help=f"{options.SPACE_HELP} A study in --out remembers it.")
@options.budget()
@option("--max-time", metavar="8h", help="End within this time, alone or with a budget.")
@options.steps
@options.resumable
@options.shorten
@options.warmup
@option("--out", type=PATH, help="The study's folder. Use it again to resume.")
@options.metric()
@options.minimize
@options.score
@options.limits
@options.objectives
@options.priors
@options.baseline
@options.strategy
@options.predictor
@options.seed()
@option("--start-with", multiple=True, metavar="ARCH", help="Try this one first.")
@option("--confirm", default=0, metavar="K", help="Spend the last K trainings on the leaders.")
@option(
    "--same-task", is_flag=True, help="Resume although the command, its script or the data changed."
)
@option("--workers", type=COUNT, help="Trainings at once.")
@option("--timeout", type=float, help="Seconds after which a trial fails.")
@option("--gpus", default="", metavar="0,1", help="The GPUs to divide among the workers.")
@option("--slurm", metavar='"OPTIONS"', help="Start each trial through srun, with these options.")
@option("--ray", metavar="ADDRESS", help="Run on this Ray cluster.")
@option("--trial-cpus", type=float, help="On Ray, the CPUs for each trial (1).")
@option("--trial-gpus", type=float, help="On Ray, the GPUs for each trial (0).")
@option("--table", type=PATH, help="Look scores up in a file, or in a table from `archsift data`.")
@option(
    "--train", metavar="DATA", help="Train on glyphs, cifar10, fashion-mnist, a folder or an .npz."
)
@option("--width", type=COUNT, help="With --train, the first stage's channels.")
@option("--depth", type=COUNT, help="With --train, the cells in each stage.")
@option("--epochs", type=COUNT, help="With --train, the passes over the data.")
@option("--examples", type=COUNT, help="With --train, train on only this many images.")
@option("--image-size", type=COUNT, help="With --train, a folder's most pixels a side (32).")
@options.as_json
@argument("command", nargs=-1, metavar="[-- COMMAND...]")
def search(
    space: str | None,
    budget: int | None,
    max_time: str | None,
    steps: int | None,
    resumable: bool | None,
    shorten: bool | None,
    warmup: int | None,
    out: Path | None,
    metric: str | None,
    minimize: bool | None,
    score: str | None,
    limits: Sequence[str],
    objectives: Sequence[str],
    priors: Sequence[str],
    baseline: str | None,
    strategy: str | None,
    predictor: str | None,
    seed: int | None,
    start_with: Sequence[str],
    confirm: int,
    same_task: bool,
    workers: int | None,
    timeout: float | None,
    gpus: str,
    slurm: str | None,
    ray: str | None,
    trial_cpus: float | None,
    trial_gpus: float | None,
    table: Path | None,
    train: str | None,
    as_json: bool,
    command: Sequence[str],
    **training: int | None,
) -> None:
    """Search a space for its best architecture. Run it again to resume.

    Scores come from --table, --train or a COMMAND. The command gets {arch}, {config}, {seed},
    {dir} and one {name} for each choice, and prints a line such as accuracy=0.93. With --steps it
    prints one after each step, and also gets {step}, {until}, {steps} and {checkpoint}.
    """
    from archsift.cli import score_sources
    from archsift.runners.factory import runner_for, worker_device
    from archsift.study.display.rows import beside
    from archsift.study.loop.interrupts import raising_on_signals

    if sum(map(bool, (command, table, train))) != 1:
        raise InputError("Give one source of scores: --table FILE, --train DATA, or -- COMMAND.")
    if budget is None and max_time is None:
        raise click.UsageError("Give --budget TRAININGS, --max-time 8h, or both.")
    deadline = None if max_time is None else time.time() + options.seconds_in(max_time)
    if train and shorten:
        raise InputError("The built-in trainer pauses its trainings. Leave out --shorten.")
    if table and (steps or resumable or shorten):
        raise InputError(
            "A table has no steps to stop at. For curves, see `archsift bench curves`."
        )
    for name in () if train else given(**training):
        raise InputError(
            f"--{name.replace('_', '-')} goes with --train. Put your command's options after --."
        )
    per_trial = given(cpus=trial_cpus, gpus=trial_gpus)
    for name in () if ray else per_trial:
        raise InputError(
            f"--trial-{name} goes with --ray. On one machine, --workers divides the cores, and "
            "--gpus 0,1 divides the GPUs. Without --gpus, a training sees them all."
        )
    if out is None and not table:
        raise InputError("Give --out FOLDER, so that no training is lost.")
    # A damaged study that has lost its settings opens only with them, so it is not read needlessly.
    stored = options.stored_study(out) if space is None or (command and not metric) else None
    if stored is None and space is None:
        where = f"{out} holds no study to resume" if out else "There is no --out to resume"
        raise click.UsageError(f"{where}. Give --space SPACE to start one.")
    loaded = stored.space if stored and space is None else archsift.load_space(str(space))
    metric = metric or (stored.settings.metric if stored else None)
    cluster = archsift.Ray(ray, **per_trial) if ray else None
    devices = gpus.replace(",", " ").split()
    if train:
        steps = steps or options.stored_settings(out).get("steps")
        recipe = given(**training, steps=steps, device=worker_device(devices, cluster, slurm))
        source = score_sources.from_trainer(train, loaded, metric, recipe)
    elif table:
        source = score_sources.from_table(table, loaded, metric)
    else:
        source = score_sources.from_command(command, metric)
    if stored and space is None and source.space is None:
        stored.snapshot().goal.check_python()  # before any setting is changed
    runner = runner_for(source.train, loaded, workers, timeout, devices, cluster, slurm=slurm)
    goal = goal_options(out, source.metric, minimize, objectives, limits, priors)
    if steps and resumable is None:
        resumable = source.resumable
    settings = goal | given(
        seed=seed,
        strategy=strategy,
        predictor=predictor,
        score=score,
        steps=steps,
        resumable=resumable,
    )
    settings |= given(shorten=shorten, warmup=warmup, baseline=baseline)
    study = archsift.Study(source.space or loaded, path=out, **settings)
    source.check(study.required_metrics)
    for arch in start_with:
        study.enqueue(arch)
    if study.spent:
        _log.info("Resuming %s: %s trainings are spent.", out, share_of(study.spent, budget))
    try:
        with raising_on_signals(KeyboardInterrupt, also=[signal.SIGINT]):
            # Loading the data has taken some of the time already.
            left = deadline and max(deadline - time.time(), _LEAST_SECONDS)
            study.optimize(
                runner,
                budget,
                max_time=left,
                confirm=confirm,
                same_task=same_task,
                callback=None if table else functools.partial(_announce, study),
            )
    except KeyboardInterrupt as stop:
        _log.info("Stopped." + " Results are saved: run the same command to resume." * bool(out))
        raise SystemExit(stop.args[0] if stop.args else 128 + signal.SIGINT) from None
    best, *others = _outcome(study, None if deadline else budget, source.verdict)
    if as_json:
        best = beside(best, certainty_fields(study), gain_fields(study))
    show([best, *others], as_json)
    tell_of_baseline(study)
    if not table:  # whose scores would only be looked up again
        tell_how_sure(study)
    if out:
        _log.info("The results are in %s.", out)


def _announce(study: archsift.Study, trial: archsift.Trial) -> None:
    from archsift.study.display.rows import result_line

    if trial.state != "failed":  # the loop tells of failures itself
        metrics = [study.settings.score_name, *study.required_metrics]
        _log.info("%s", result_line(trial, metrics, study.meets_limits))


def _outcome(
    study: archsift.Study,
    budget: int | None,
    verdict: Callable[[archsift.Trial], dict[str, Any]],
) -> list[dict[str, Any]]:
    from archsift.study.display.advice import what_stopping_saved
    from archsift.study.display.rows import leader_cells
    from archsift.study.loop.failures import explain

    if budget and study.spent <= budget - 1:
        _log.info("The space was used up after %.4g trainings. Widen it to go on.", study.spent)
    if saving := what_stopping_saved(study.snapshot()):
        _log.info("%s.", saving)
    tell_of_unmeasured(study)
    tell_of_untold(study)
    leaders, failures = study.leaders, study.snapshot().in_state("failed")
    if leaders and failures:
        _log.info("Failed trials: %d. `archsift retry` runs them again for free.", len(failures))
    if not leaders and study.nearest:
        raise ArchsiftError(nothing_within_limits(study))
    if not leaders and not failures and study.snapshot().in_state("short"):
        raise ArchsiftError(
            f"No training has all {study.settings.steps} steps yet, and short ones cannot win. "
            f"{study.spent:.3g} trainings are spent, so pass --budget {math.ceil(study.spent) + 3}."
        )
    if not leaders:
        raise ArchsiftError(
            "No trial of this space has a result. Give it more budget or time or, once the cause "
            "of any failures is mended, get their budget back with `archsift retry`.\n"
            + "".join(map(explain, failures[-1:]))
        )
    front = study.front if study.settings.other_objectives else []
    best, *others = front or leaders[:1]
    snapshot = study.snapshot()
    rows = [
        leader_cells(snapshot, best) | verdict(best),
        *(leader_cells(snapshot, trial) for trial in others),
    ]
    return [row | {"trainings": round(study.spent, 2)} for row in rows]
