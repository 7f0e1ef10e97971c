"""`archsift select` and `archsift predict`: the two halves of a search done by hand."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

import archsift
from archsift.cli.options import Json, Limits, Metric, Minimize, Seed, SpaceName
from archsift.cli.output import progress, show

_log = logging.getLogger(__name__)


def select(
    space: SpaceName,
    n: Annotated[int, Option("-n", "--count", help="How many; with --threshold, how many draws.")],
    method: Annotated[str, Option(help="coverage, filter or random.")] = "coverage",
    threshold: Annotated[
        float | None, Option(help="Drop draws that are more similar than this, from 0 to 1.")
    ] = None,
    limit: Limits = [],
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Choose which architectures to train."""
    with progress("Selecting"):
        archs = archsift.select(
            archsift.load_space(space),
            n,
            seed=seed,
            method=method,
            threshold=threshold,
            limits=limit,
        )
    if method == "filter":
        _log.info("The similarity filter kept %d draws and dropped %d.", len(archs), archs.dropped)
    if len(archs) < n and threshold is None:
        _log.info("There are only %d distinct architectures to choose from.", len(archs))
    show([{"arch": arch} for arch in archs], as_json)


def predict(
    space: SpaceName,
    labels: Annotated[Path, Option(help="A results file: architectures and their scores.")],
    metric: Metric,
    top: Annotated[
        int | None, Option(min=1, help="How many to print. By default 10, or all candidates.")
    ] = None,
    candidates: Annotated[Path | None, Option(help="Rank the architectures in this file.")] = None,
    predictor: Annotated[str, Option(help="gp or assessor.")] = "gp",
    level: Annotated[float, Option(help="The probability between low and high.")] = 0.9,
    minimize: Minimize = False,
    limit: Limits = [],
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Rank untrained architectures, from the results of trained ones."""
    import numpy as np

    from archsift.spaces.limited import within
    from archsift.strategies.ranking import best_untrained
    from archsift.tables import read_results

    with progress("Predicting"):
        loaded = archsift.load_space(space)
        allowed = within(loaded, limit)
        known = read_results(labels, loaded)
        given = candidates and read_results(candidates, loaded)
        scores = known.numbers(metric)
        usable = np.isfinite(scores)
        if not usable.all():
            first = known.sheet.place(int(usable.argmin()))
            _log.info("Left out %d rows with no %s; the first is %s.", sum(~usable), metric, first)
        model = archsift.fit(
            loaded,
            loaded.format(known.genes[usable]),
            scores[usable],
            predictor=predictor,
            direction="minimize" if minimize else "maximize",
            seed=seed,
        )
        genes = given.genes if given else best_untrained(model, allowed, top or 10, seed)
        if given and limit:
            genes = genes[allowed.is_valid(genes)]
            _log.info("%d of %d candidates meet the limits.", len(genes), len(given.genes))
        predicted = model.predict_genes(genes)
        order = np.argsort(-model.sign * predicted, kind="stable")[:top]
        archs = loaded.format(genes[order])
        numbers = np.column_stack(
            [predicted[order], *model.interval_of_genes(genes[order], level)]
        ).tolist()
    _log.info(
        "Cross-validated Kendall's tau on %d labels: %.2f (1 is a perfect ranking, 0 is chance).",
        usable.sum(),
        model.cross_validated_tau,
    )
    if not archs and not given:
        _log.info("Every architecture of the space has a label already.")
    columns = ["arch", "predicted", "low", "high"]
    rows = [dict(zip(columns, [a, *n], strict=True)) for a, n in zip(archs, numbers, strict=True)]
    show(rows, as_json, columns)
