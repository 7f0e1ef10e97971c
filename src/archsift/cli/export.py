"""`archsift export`."""

import json
import logging
from pathlib import Path
from typing import Annotated

from typer import Option

import archsift
from archsift.cli.options import Run
from archsift.cli.output import progress, show
from archsift.errors import ArchsiftError, InputError, MissingExtra

_log = logging.getLogger(__name__)
_FILES = ("winner.json", "model.py", "model.onnx", "weights.safetensors")

Size = Annotated[int | None, Option(min=1, help="For a winner with no trained weights.")]


def export(
    run: Run,
    out: Annotated[Path | None, Option(help="The folder to write. By default RUN/export.")] = None,
    optuna: Annotated[
        str | None,
        Option(metavar="URL", help="Instead, copy all trials to Optuna's storage: sqlite:///a.db."),
    ] = None,
    classes: Size = None,
    channels: Size = None,
    width: Size = None,
    depth: Size = None,
    image_size: Size = None,
) -> None:
    """Write the winner as JSON and, for a cell or a chain, as Python and ONNX."""
    study = archsift.Study.load(run)
    if optuna:
        from archsift.optuna import to_optuna

        exported = to_optuna(study, optuna, run.resolve().name)
        show([{"study": exported.study_name, "trials": len(exported.trials)}])
        return
    if (best := study.best) is None:
        raise ArchsiftError(f"{run} has no winner yet. See: archsift status {run}")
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
    sizes = {
        "classes": classes,
        "channels": channels,
        "width": width,
        "depth": depth,
        "image_size": image_size,
    }
    given = {name: size for name, size in sizes.items() if size}
    if not isinstance(study.space, archsift.ChoiceSpace):
        try:
            from archsift.nets.winner import export_network

            with progress("Exporting"):
                network = export_network(best, study.space, folder, **given)
            files[0].write_text(json.dumps(winner | {"network": network}, indent=2))
            if not network["trained"]:
                _log.info("The network is untrained: only the built-in trainer keeps weights.")
        except (InputError, MissingExtra) as error:
            if given:
                raise
            _log.info("The network was not written. %s", error)
    show([{"file": str(file)} for file in files if file.exists()])
