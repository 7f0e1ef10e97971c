"""`archsift select`."""

import logging
from collections.abc import Sequence

import click
from click import option

import archsift
from archsift.cli import options
from archsift.cli.output import show
from archsift.progress import progress

_log = logging.getLogger(__name__)


@click.command()
@options.space(required=True)
@option(
    "-n",
    "--count",
    "n",
    type=int,
    required=True,
    help="How many; with --threshold, how many draws.",
)
@option("--method", default="coverage", help="coverage (default), filter or random.")
@option("--threshold", type=float, help="Drop draws that are more similar than this, from 0 to 1.")
@options.limits
@options.seed(default=0)
@options.as_json
def select(
    space: str,
    n: int,
    method: str,
    threshold: float | None,
    limits: Sequence[str],
    seed: int,
    as_json: bool,
) -> None:
    """Choose which architectures to train."""
    with progress("Selecting"):
        archs = archsift.select(
            archsift.load_space(space),
            n,
            seed=seed,
            method=method,
            threshold=threshold,
            limits=limits,
        )
    if method == "filter":
        _log.info("The similarity filter kept %d draws and dropped %d.", len(archs), archs.dropped)
    if len(archs) < n and threshold is None:
        _log.info("There are only %d distinct architectures to choose from.", len(archs))
    show([{"arch": arch} for arch in archs], as_json)
