"""`archsift select` and `archsift predict`: the two halves of a search done by hand."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

import archsift
from archsift.cli.options import Json, Metric, Minimize, Seed, SpaceName
from archsift.cli.output import progress, show

_log = logging.getLogger(__name__)


def select(
    space: SpaceName,
    n: Annotated[int, Option("-n", "--count", help="How many; with --threshold, how many draws.")],
    method: Annotated[str, Option(help="filter or random.")] = "filter",
    threshold: Annotated[
        float | None, Option(help="Drop draws that are more similar than this, from 0 to 1.")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Choose which architectures to train."""
    with progress("Selecting"):
        archs = archsift.select(
            archsift.load_space(space), n, seed=seed, method=method, threshold=threshold
        )
    if method == "filter":
        _log.info("The similarity filter kept %d draws and dropped %d.", len(archs), archs.dropped)
    if len(archs) < n and threshold is None:
        _log.info("The space has only %d distinct architectures.", len(archs))
    show([{"arch": arch} for arch in archs], as_json)


def predict(
    space: SpaceName,
    labels: Annotated[Path, Option(help="A results file: architectures and their scores.")],
    metric: Metric,
    top: Annotated[int, Option(min=1, help="How many to print.")] = 10,
    minimize: Minimize = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Rank untrained architectures, from the results of trained ones."""
    import numpy as np

    from archsift.strategies.base import is_new
    from archsift.strategies.published import evolve_on
    from archsift.tables import read_results

    with progress("Predicting"):
        loaded = archsift.load_space(space)
        known = read_results(labels, loaded)
        direction = "minimize" if minimize else "maximize"
        archs = loaded.format(known.genes)
        model = archsift.fit(loaded, archs, known.numbers(metric), direction=direction, seed=seed)
        ranked = evolve_on(model, np.random.default_rng(seed))
        best = loaded.format(ranked[is_new(loaded, ranked, set(loaded.keys(known.genes)))][:top])
    rows = zip(best, model.predict(best).tolist(), strict=True)
    show([{"arch": arch, "predicted": value} for arch, value in rows], as_json)
