"""A shrunk model on disk: its weights as safetensors, and its changes of structure as JSON."""

import os
from pathlib import Path
from typing import Any, Literal

import msgspec
import safetensors.torch
from torch import nn

from archsift.errors import InputError
from archsift.shrinking.attention import open_attention
from archsift.shrinking.surgery import Skipped, assign, attribute, joined, twin_of, unshare
from archsift.shrinking.timing import checked_model

DESCRIPTION, _WEIGHTS = "shrunk.json", "model.safetensors"


class _Description(msgspec.Struct):
    format: Literal[1]
    is_uniform: bool
    original: dict[str, list[int]]
    """The shape of each tensor at full size."""
    shapes: dict[str, list[int]]
    """Those that differ."""
    counts: dict[str, int]
    """The attributes that differ."""
    skipped: dict[str, int]
    """The blocks that are left out, with the lengths of their outputs."""


def save(model: Any, original: nn.Module, is_uniform: bool, folder: Path) -> None:
    """`original` has had its attention opened."""
    check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    before, counts = _shapes(original), _counts(original)
    description = _Description(
        1,
        is_uniform,
        before,
        shapes={n: shape for n, shape in _shapes(model).items() if shape != before.get(n)},
        counts={n: count for n, count in _counts(model).items() if count != counts.get(n, count)},
        skipped={n: m.tuple_length for n, m in model.named_modules() if isinstance(m, Skipped)},
    )
    (folder / DESCRIPTION).write_bytes(msgspec.json.format(msgspec.json.encode(description)))
    if is_uniform:
        model.save_pretrained(folder)
    else:
        safetensors.torch.save_model(model, str(folder / _WEIGHTS))


def check_folder(folder: Path) -> None:
    """A model that the user keeps there, such as the original, must not be written over."""
    is_taken = any((folder / name).exists() for name in (_WEIGHTS, "config.json"))
    if folder.is_file() or (is_taken and not (folder / DESCRIPTION).exists()):
        raise InputError(f"{folder} is a file or holds another model. Save to a new folder.")


def load_shrunk[Model: nn.Module](folder: str | os.PathLike[str], original: Model) -> Model:
    """Load what `Shrunk.save` or `archsift shrink` wrote. No code is run from the folder.

    Args:
        folder: Where it was saved.
        original: The same architecture at full size, trained or not. It is not changed.

    Returns:
        The shrunk model in evaluation mode, on the original's device and in its dtype.

    Raises:
        InputError: If the folder holds no shrunk model, or one of another architecture.
    """
    folder, model = Path(folder), twin_of(checked_model(original))
    try:
        saved = msgspec.json.decode((folder / DESCRIPTION).read_bytes(), type=_Description)
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(
            f"{folder} holds no shrunk model that this version can read: {error}. "
            "Give the folder that it was saved to."
        ) from None
    open_attention(model)
    shapes = _shapes(model)
    for name in (
        name for name in saved.original | shapes if shapes.get(name) != saved.original.get(name)
    ):
        raise InputError(
            f"The model in {folder} was shrunk from another architecture: its {name} had the shape "
            f"{saved.original.get(name)}, and this one's has {shapes.get(name)}. Pass the model "
            "as it was given to shrink, with any wrapper."
        )
    try:
        if saved.is_uniform:
            like = next(model.parameters())
            return type(model).from_pretrained(folder).to(like.device, like.dtype)  # type: ignore[attr-defined]
        _reshape(model, saved)
        unshare(model)
        safetensors.torch.load_model(model, folder / _WEIGHTS)
    except (OSError, KeyError, AttributeError, RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(f"The model in {folder} is damaged: {error}. Save it again.") from None
    return model.eval()  # type: ignore[return-value]


def _reshape(model: nn.Module, saved: _Description) -> None:
    counts = _counts(model)
    for name, shape in saved.shapes.items():
        assign(model, name, attribute(model, name).detach()[tuple(map(slice, shape))])
    for name in saved.counts.keys() & counts.keys():
        assign(model, name, saved.counts[name])
    for name, length in saved.skipped.items():
        assign(model, name, Skipped(length))


def _shapes(model: nn.Module) -> dict[str, list[int]]:
    return {name: list(tensor.shape) for name, tensor in model.state_dict().items()}


def _counts(model: nn.Module) -> dict[str, int]:
    return {
        joined(owner, name): value
        for owner, module in model.named_modules()
        for name, value in vars(module).items()
        if type(value) is int
    }
