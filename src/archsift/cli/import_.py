"""`archsift import`: results from before the study."""

import logging
from pathlib import Path

import click
from click import argument, option

import archsift
from archsift.cli import options
from archsift.cli.options import goal_options, open_study
from archsift.progress import progress

_log = logging.getLogger(__name__)


@click.command("import")
@options.run
@argument("source")
@options.space()
@options.metric()
@options.minimize
@option("--column", metavar="NAME", help="The score's column, if not the metric's name.")
@options.part_name
@options.finished
def import_(
    run: Path,
    source: str,
    space: str | None,
    metric: str | None,
    minimize: bool | None,
    column: str | None,
    name: str | None,
    finished: str | None,
) -> None:
    """Add earlier results. They cost no budget.

    SOURCE is a file (CSV, Excel, JSON Lines, JSON or Parquet), such as an export of W&B, MLflow,
    Optuna or Ray Tune; an Optuna storage, as sqlite:///optuna.db; or another study's folder.
    """
    from archsift.importing import add_runs, agreed_direction, read_source
    from archsift.importing.runs import UNNAMED_SCORE, read_runs
    from archsift.study.storage.sqlite import FILE_NAME

    with progress("Importing"):
        # The source is read first, so that one that is refused leaves the study as it was.
        is_new = space is not None and not (run / FILE_NAME).is_file()
        stored = None if is_new else archsift.Study.load(run)
        loaded = stored.space if stored and space is None else archsift.load_space(str(space))
        metric = metric or (stored.settings.metric if stored else None)
        required = stored.required_metrics if stored else []
        sheet = read_source(source, loaded, name)
        runs = read_runs(sheet, loaded, metric, required, column, finished)

        direction = None if minimize is None else "minimize" if minimize else "maximize"
        direction = direction or (stored.settings.direction if stored else None)
        if agreed_direction(runs, direction) != direction:
            minimize = runs.direction == "minimize"
        if metric is None and runs.score_column != UNNAMED_SCORE:
            metric = runs.score_column
        study = open_study(run, space, **goal_options(run, metric, minimize))
        counts = add_runs(study, runs)
    _log.info(
        "Added %d results, and amended the metrics of %d. Left out %d known ones.", *counts[:3]
    )
    for note in runs.notes:
        _log.info("%s", note)
    _log.info("The study will %s %s.", study.settings.direction, metric or "its score")
    if counts.repeats:
        _log.info("%d repeat an architecture, which then counts by its mean.", counts.repeats)
