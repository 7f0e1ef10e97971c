"""`archsift export`."""

import contextlib
import hashlib
import json
import logging
from functools import partial
from pathlib import Path
from typing import Any

import click
from click import option

import archsift
from archsift.cli import options
from archsift.cli.options import COUNT, PATH
from archsift.cli.output import show
from archsift.cli.remarks import nothing_within_limits
from archsift.errors import ArchsiftError, InputError, MissingExtra, given
from archsift.progress import progress

_log = logging.getLogger(__name__)
_ABOUT = "winner.json"
_NETWORK_FILES = ("model.py", "model.onnx", "weights.safetensors")

_size = partial(option, type=COUNT, help="For a network with no trained weights.")


@click.command()
@options.run
@option("--trial", "number", type=int, metavar="N", help="Export this trial, not the winner.")
@option("--out", type=PATH, help="The folder to write. By default RUN/export.")
@option("--optuna", metavar="URL", help="Instead, copy all trials to Optuna: sqlite:///a.db.")
@_size("--classes")
@_size("--channels")
@_size("--width")
@_size("--depth")
@_size("--image-size")
def export(
    run: Path, number: int | None, out: Path | None, optuna: str | None, **sizes: int | None
) -> None:
    """Write the winner, or any trial, as JSON and, for a cell or a chain, as Python and ONNX."""
    import tempfile

    if optuna and number is not None:
        raise InputError("--optuna copies all trials. Leave out either it or --trial.")
    study = archsift.Study.load(run)
    if optuna:
        from archsift.optuna import to_optuna

        exported = to_optuna(study, optuna, run.resolve().name)
        show([{"study": exported.study_name, "trials": len(exported.trials)}])
        return
    trial = _winner(study, run) if number is None else _result(study, run, number)
    folder = out or run / "export"
    earlier = _earlier_export(folder)
    folder.mkdir(parents=True, exist_ok=True)
    # The new files are made aside, so that an error leaves an earlier export whole.
    with tempfile.TemporaryDirectory(prefix=".export-", dir=folder) as aside:
        _write(trial, study, Path(aside), given(**sizes))
        written = [name for name in (_ABOUT, *_NETWORK_FILES) if Path(aside, name).exists()]
        ours = _files_of(earlier, folder)
        for name in set(written) - set(ours):
            if (folder / name).exists():
                raise InputError(
                    f"{folder / name} is not from an earlier export, or was edited since. "
                    "Move it, or choose another --out."
                )
        for name in ours:
            (folder / name).unlink(missing_ok=True)
        for name in written:
            Path(aside, name).replace(folder / name)
    if earlier and (earlier["number"], earlier["arch"]) != (trial.number, trial.arch):
        _log.info(
            "This replaced the export of trial %s in %s. To keep several, give each its own --out.",
            *(earlier["number"], folder),
        )
    show([{"file": str(folder / name)} for name in written])


def _winner(study: archsift.Study, run: Path) -> archsift.Trial:
    if best := study.best:
        return best
    no_result = f"{run} has no winner yet. See: archsift status {run}"
    raise ArchsiftError(nothing_within_limits(study) if study.nearest else no_result)


def _result(study: archsift.Study, run: Path, number: int) -> archsift.Trial:
    """Trial `number`. As in the leaders and the front, a first run stands for its repeats too."""
    from archsift.study.ranking import ranked

    snapshot = study.snapshot()
    remedy = f"Choose a complete trial from: archsift trials {run}"
    if not 0 <= number < len(snapshot.trials):
        held = f"trials 0 to {len(snapshot.trials) - 1}" if snapshot.trials else "none yet"
        raise InputError(f"There is no trial {number}: {run} has {held}. {remedy}")
    trial = next((t for t in ranked(snapshot) if t.number == number), snapshot.trials[number])
    if trial.state != "complete":
        raise InputError(
            f"Trial {number} has no result to export: its state is {trial.state}. {remedy}"
        )
    if not snapshot.known[number].inside:
        _log.info("Trial %d is outside the study's present space.", number)
    elif study.meets_limits(trial) is False:
        _log.info("Trial %d does not meet the study's limits.", number)
    return trial


def _earlier_export(folder: Path) -> dict[str, Any]:
    """What an earlier export in `folder` says of itself, if there is one."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        about = json.loads((folder / _ABOUT).read_bytes())
        if isinstance(about, dict) and {"number", "arch"} <= about.keys():
            return about
    return {}


def _files_of(export: dict[str, Any], folder: Path) -> list[str]:
    """Those that an earlier export wrote, and that nobody has edited."""
    if not (network := export.get("network")):
        return [_ABOUT] if export else []
    if "sha256" in export:
        unedited = _digests(folder).items() & export["sha256"].items()
        return [_ABOUT, *(name for name, _ in unedited)]
    code, onnx, weights = _NETWORK_FILES
    return [_ABOUT, code, onnx, weights] if network.get("trained") else [_ABOUT, code, onnx]


def _digests(folder: Path) -> dict[str, str]:
    files = (folder / name for name in _NETWORK_FILES)
    return {f.name: hashlib.sha256(f.read_bytes()).hexdigest() for f in files if f.is_file()}


def _write(
    trial: archsift.Trial, study: archsift.Study, folder: Path, sizes: dict[str, int]
) -> None:
    from archsift.spaces.flat import has_network

    fields = ("number", "arch", "config", "value", "metrics", "runs")
    about = {name: getattr(trial, name) for name in fields}
    # A result that was added has no files, and a training need not keep a checkpoint.
    places = {"dir": trial.dir, "log": trial.log, "checkpoint": trial.checkpoint}
    about |= {name: str(path) for name, path in places.items() if path.exists()}
    if has_network(study.space) or sizes:
        try:
            from archsift.nets.winner import export_network

            with progress("Exporting"):
                about["network"] = export_network(trial, study.space, folder, **sizes)
            about["sha256"] = _digests(folder)
            if not about["network"]["trained"]:
                _log.info("The network is untrained: only the built-in trainer keeps weights.")
        except (InputError, MissingExtra) as error:
            if sizes:
                raise
            _log.info("The network was not written. %s", error)
    (folder / _ABOUT).write_text(json.dumps(about, indent=2))
