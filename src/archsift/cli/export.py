"""`archsift export`."""

import json
import logging
from functools import partial
from pathlib import Path

import click
from click import option

import archsift
from archsift.cli import options
from archsift.cli.options import COUNT, PATH
from archsift.cli.output import progress, show
from archsift.cli.rows import nothing_within_limits
from archsift.errors import ArchsiftError, InputError, MissingExtra, given

_log = logging.getLogger(__name__)
_FILES = ("winner.json", "model.py", "model.onnx", "weights.safetensors")

_size = partial(option, type=COUNT, help="For a winner with no trained weights.")


@click.command()
@options.run
@option("--out", type=PATH, help="The folder to write. By default RUN/export.")
@option("--optuna", metavar="URL", help="Instead, copy all trials to Optuna: sqlite:///a.db.")
@_size("--classes")
@_size("--channels")
@_size("--width")
@_size("--depth")
@_size("--image-size")
def export(run: Path, out: Path | None, optuna: str | None, **sizes: int | None) -> None:
    """Write the winner as JSON and, for a cell or a chain, as Python and ONNX."""
    study = archsift.Study.load(run)
    if optuna:
        from archsift.optuna import to_optuna

        exported = to_optuna(study, optuna, run.resolve().name)
        show([{"study": exported.study_name, "trials": len(exported.trials)}])
        return
    if (best := study.best) is None:
        no_result = f"{run} has no winner yet. See: archsift status {run}"
        raise ArchsiftError(nothing_within_limits(study) if study.nearest else no_result)
    folder = out or run / "export"
    files = [folder / name for name in _FILES]
    for file in files:
        if file.exists() and not files[0].exists():
            raise InputError(
                f"{file} is not from an earlier export. Move it, or choose another --out."
            )
    folder.mkdir(parents=True, exist_ok=True)
    for file in files[1:]:
        file.unlink(missing_ok=True)
    winner = {
        name: getattr(best, name)
        for name in ("number", "arch", "config", "value", "metrics", "runs")
    }
    files[0].write_text(json.dumps(winner, indent=2))
    from archsift.spaces.flat import has_network

    if has_network(study.space) or given(**sizes):
        try:
            from archsift.nets.winner import export_network

            with progress("Exporting"):
                network = export_network(best, study.space, folder, **given(**sizes))
            files[0].write_text(json.dumps(winner | {"network": network}, indent=2))
            if not network["trained"]:
                _log.info("The network is untrained: only the built-in trainer keeps weights.")
        except (InputError, MissingExtra) as error:
            if given(**sizes):
                raise
            _log.info("The network was not written. %s", error)
    show([{"file": str(file)} for file in files if file.exists()])
