"""The built-in trainer's files of tensors: no pickles, and written whole or not at all."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from archsift.nets.fitting import State


class Checkpoint(NamedTuple):
    state: State
    seconds: float
    """What the training has taken so far."""


def save_tensors(
    tensors: Mapping[str, Tensor], path: Path, texts: dict[str, str] | None = None
) -> None:
    scratch = path.with_name(f"{path.name}.new")
    save_file({name: value.cpu().contiguous() for name, value in tensors.items()}, scratch, texts)
    with scratch.open("r+b") as file:
        os.fsync(file.fileno())
    scratch.replace(path)


def save_checkpoint(checkpoint: Checkpoint, path: Path, label: str) -> None:
    """`label` says which training this is, and how far it has come."""
    texts = {"label": label, "state": checkpoint.state.text, "seconds": str(checkpoint.seconds)}
    save_tensors(checkpoint.state.tensors, path, texts)


def load_checkpoint(path: Path, label: str) -> Checkpoint | None:
    """None if the file is missing or damaged, or was saved under another label."""
    try:
        with safe_open(path, "pt") as file:
            texts = file.metadata() or {}
    except FileNotFoundError, SafetensorError:
        return None
    if texts.get("label") != label:
        return None
    return Checkpoint(State(load_file(path), texts["state"]), float(texts["seconds"]))
