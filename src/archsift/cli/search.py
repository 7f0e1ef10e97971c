"""`archsift search`."""

import contextlib
import logging
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import archsift
from archsift.cli.options import (
    Budget,
    Json,
    Limits,
    Minimize,
    Objectives,
    SpaceName,
    StoredSeed,
    StoredStrategy,
    goal_options,
)
from archsift.cli.output import show
from archsift.cli.rows import leader_row, nothing_within_limits
from archsift.errors import ArchsiftError, InputError, given

_log = logging.getLogger(__name__)


def search(
    space: SpaceName,
    budget: Budget,
    command: Annotated[
        list[str] | None,
        Argument(
            metavar="[-- COMMAND...]",
            help="A training command. It gets {arch}, {config}, {seed}, {dir} and one {name} for "
            "each choice, and prints a line such as accuracy=0.93.",
        ),
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="The name of the score. With --train: accuracy.")
    ] = None,
    train: Annotated[
        str | None,
        Option(
            metavar="DATA",
            help="Use the built-in trainer instead, on glyphs, cifar10, fashion-mnist, a folder "
            "of images by class, or an .npz file.",
        ),
    ] = None,
    table: Annotated[
        Path | None,
        Option(help="Look scores up instead: in a file, or in a table from `archsift data`."),
    ] = None,
    out: Annotated[Path | None, Option(help="The study's folder. Use it again to resume.")] = None,
    minimize: Minimize = False,
    limit: Limits = [],
    objective: Objectives = [],
    strategy: StoredStrategy = None,
    seed: StoredSeed = None,
    start_with: Annotated[list[str], Option(metavar="ARCH", help="Try this one first.")] = [],
    confirm: Annotated[
        int, Option(metavar="K", help="Spend the last K trainings on repeating the leaders.")
    ] = 0,
    workers: Annotated[int | None, Option(min=1, help="Trainings at once.")] = None,
    timeout: Annotated[float | None, Option(help="Seconds after which a trial fails.")] = None,
    gpus: Annotated[str, Option(metavar="0,1", help="One GPU for each worker.")] = "",
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster.")] = None,
    trial_cpus: Annotated[float, Option(help="On Ray, the CPUs for each trial.")] = 1,
    trial_gpus: Annotated[float, Option(help="On Ray, the GPUs for each trial.")] = 0,
    width: Annotated[int | None, Option(help="With --train, the first stage's channels.")] = None,
    depth: Annotated[int | None, Option(help="With --train, the cells in each stage.")] = None,
    epochs: Annotated[int | None, Option(help="With --train, the passes over the data.")] = None,
    examples: Annotated[int | None, Option(help="With --train, train on only this many.")] = None,
    image_size: Annotated[
        int | None, Option(help="With --train, the most pixels a side for a folder's images: 32.")
    ] = None,
    same_task: Annotated[
        bool, Option("--same-task", help="Resume although the command or the data has changed.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Search a space for its best architecture. Run it again to resume."""
    from archsift.cli import sources
    from archsift.cli.live import watch
    from archsift.runners.choice import runner_for

    loading = given(examples=examples, image_size=image_size)
    recipe = given(width=width, depth=depth, epochs=epochs)
    if sum(map(bool, (command, table, train))) != 1:
        raise InputError("Give one source of scores: --table FILE, --train DATA, or -- COMMAND.")
    for name in () if train else loading | recipe:
        raise InputError(
            f"--{name.replace('_', '-')} goes with --train. Put your command's options after --."
        )
    if out is None and not table:
        raise InputError("Give --out FOLDER, so that no training is lost.")
    loaded = archsift.load_space(space)
    if train:
        source = sources.from_trainer(train, loaded, metric, loading, recipe)
    elif table:
        source = sources.from_table(table, loaded, metric)
    else:
        source = sources.from_command(command or [], metric)
    cluster = archsift.Ray(ray, trial_cpus, trial_gpus) if ray else None
    runner = runner_for(
        source.train, loaded, workers, timeout, gpus.replace(",", " ").split(), cluster
    )
    goal = goal_options(source.metric, minimize, objective, limit)
    study = archsift.Study(loaded, seed=seed, path=out, strategy=strategy, **goal)
    source.check(study.required_metrics)
    for arch in start_with:
        study.enqueue(arch)
    if study.spent:
        _log.info("Resuming %s: %d of %d trainings are spent.", out, study.spent, budget)
    try:
        with _interrupt_on_signals(), watch(study, budget, lines=not table) as announce:
            study.optimize(runner, budget, confirm=confirm, same_task=same_task, callback=announce)
    except KeyboardInterrupt as stop:
        _log.info("Stopped." + " Results are saved: run the same command to resume." * bool(out))
        raise Exit(128 + (stop.args[0] if stop.args else signal.SIGINT)) from None
    show(_outcome(study, budget, source.verdict), as_json)
    if out:
        _log.info("The results are in %s.", out)


@contextlib.contextmanager
def _interrupt_on_signals() -> Iterator[None]:
    signals = [
        signal.SIGINT,
        signal.SIGTERM,
        *([signal.SIGHUP] if hasattr(signal, "SIGHUP") else []),
    ]

    def stop(number: int, _: object) -> None:
        for other in signals:
            signal.signal(other, signal.SIG_IGN)  # let the cleanup finish
        raise KeyboardInterrupt(number)

    before = {number: signal.getsignal(number) for number in signals}
    for number, handler in before.items():
        if number == signal.SIGINT or handler != signal.SIG_IGN:  # honour nohup
            signal.signal(number, stop)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)


def _outcome(
    study: "archsift.Study", budget: int, verdict: Callable[["archsift.Trial"], dict[str, Any]]
) -> list[dict[str, Any]]:
    from archsift.study.loop import explain

    if study.spent < budget:
        _log.info("The space was used up after %d trainings.", study.spent)
    if not study.leaders and study.nearest:
        raise ArchsiftError(nothing_within_limits(study))
    if not study.leaders:
        failures = [trial for trial in study.trials if trial.state == "failed"]
        raise ArchsiftError(
            "No trial gave a result. Mend the cause, then raise --budget or use a new folder.\n"
            + "".join(map(explain, failures[-1:]))
        )
    best, *others = study.front if study.settings.other_objectives else study.leaders[:1]
    rows = [
        leader_row(study, best) | verdict(best),
        *(leader_row(study, trial) for trial in others),
    ]
    return [row | {"trainings": study.spent} for row in rows]
