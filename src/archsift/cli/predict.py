"""`archsift predict`."""

import logging
from collections.abc import Sequence
from pathlib import Path

import click
from click import option

import archsift
from archsift.cli import options
from archsift.cli.options import COUNT, PATH
from archsift.cli.output import show
from archsift.progress import progress

_log = logging.getLogger(__name__)


@click.command()
@options.space(help=f"{options.SPACE_HELP} By default, that of the study in --labels.")
@option("--labels", metavar="SOURCE", required=True, help="Results, as `import` takes them.")
@options.part_name
@options.finished
@options.metric(help="The name of the score. By default, that of the study in --labels.")
@options.minimize
@option("--top", type=COUNT, help="How many to print. By default 10, or all candidates.")
@option("--candidates", type=PATH, help="Rank the architectures in this file.")
@option("--predictor", default="gp", help="gp (default), assessor, or one of your own.")
@option("--level", default=0.9, help="The probability between low and high (0.9).")
@options.limits
@options.seed(default=0)
@options.as_json
def predict(
    space: str | None,
    labels: str,
    name: str | None,
    finished: str | None,
    metric: str | None,
    minimize: bool | None,
    top: int | None,
    candidates: Path | None,
    predictor: str,
    level: float,
    limits: Sequence[str],
    seed: int,
    as_json: bool,
) -> None:
    """Rank untrained architectures, from the results of trained ones."""
    import numpy as np

    from archsift.importing import agreed_direction, read_source
    from archsift.importing.runs import read_runs
    from archsift.search.top_predicted import best_untrained
    from archsift.study.settings import check_direction
    from archsift.surrogates.screening import within
    from archsift.tables import read_results

    with progress("Predicting"):
        loaded, metric = _space_and_metric(space, metric, Path(labels), bool(limits))
        allowed = within(loaded, limits)
        known = read_runs(read_source(labels, loaded, name), loaded, metric, finished=finished)
        given = candidates and read_results(candidates, loaded)
        for note in known.notes:
            _log.info("%s", note)
        direction = None if minimize is None else "minimize" if minimize else "maximize"
        if (direction := agreed_direction(known, direction)) is None:
            check_direction(metric)
        model = archsift.fit(
            # Under its rules, no fact or signal is computed for a config that may be no network.
            allowed if loaded.slow_sources or loaded.all_signal_sources else loaded,
            loaded.format(known.genes),
            known.scores,
            predictor=predictor,
            direction=direction or "maximize",
            seed=seed,
        )
        genes = given.genes if given else best_untrained(model, allowed, top or 10, seed)
        if given and limits:
            genes = genes[(allowed.confirmed if allowed.slow_sources else allowed.is_valid)(genes)]
            _log.info("%d of %d candidates meet the limits.", len(genes), len(given.genes))
        predicted = model.predict_genes(genes)
        order = np.argsort(-model.sign * predicted, kind="stable")[:top]
        archs = loaded.format(genes[order])
        numbers = np.column_stack(
            [predicted[order], *model.interval_of_genes(genes[order], level)]
        ).tolist()
    _log.info(
        "Cross-validated Kendall's tau on %d labels: %.2f (1 is a perfect ranking, 0 is chance).",
        len(known.scores),
        model.cross_validated_tau,
    )
    if not archs and not given:
        _log.info("Every architecture of the space has a label already.")
    columns = ["arch", "predicted", "low", "high"]
    rows = [dict(zip(columns, [a, *n], strict=True)) for a, n in zip(archs, numbers, strict=True)]
    show(rows, as_json, columns)


def _space_and_metric(
    space: str | None, metric: str | None, labels: Path, has_limits: bool
) -> tuple[archsift.Space, str]:
    """Those that are not given come from the study that holds the labels."""
    from archsift.importing.runs import UNNAMED_SCORE

    if space and metric:
        return archsift.load_space(space), metric
    if (study := options.stored_study(labels)) is None:
        missing = "--metric NAME" if space else "--space SPACE"
        raise click.UsageError(f"Give {missing}, since --labels is not the folder of a study.")
    if space is None and (has_limits or study.space.rules):
        study.snapshot().goal.check_facts()
    loaded = archsift.load_space(space) if space else study.space
    return loaded, metric or study.settings.metric or UNNAMED_SCORE
