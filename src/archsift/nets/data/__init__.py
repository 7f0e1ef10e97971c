"""Image data for the built-in trainer, split with a fixed seed."""

import os
from pathlib import Path

from archsift.errors import InputError, check_count, located, suggest
from archsift.nets.data import files, public
from archsift.nets.data.dataset import Dataset, Images, split
from archsift.nets.data.glyphs import glyphs

__all__ = ["Dataset", "Images", "load_data"]

_NAMED = {"glyphs": glyphs, "cifar10": public.cifar10, "fashionmnist": public.fashion_mnist}


def load_data(
    source: str | os.PathLike[str], *, image_size: int = 32, examples: int | None = None
) -> Dataset:
    """`glyphs`, `cifar10`, `fashion-mnist`, an `.npz` file, or a folder.

    Images in folders are scaled to one size, of at most `image_size` pixels a side.
    `examples` keeps only that many for training, and at most as many for validation.
    """
    path, name = Path(source), str(source).lower().replace("-", "").replace("_", "")
    check_count("image_size", image_size, 2, 1024)
    with located(str(source)):
        if path.is_dir():
            raw = public.read_if_public(path) or files.read_folder(path, image_size)
        elif path.is_file():
            raw = files.read_npz(path)
        elif name in _NAMED:
            raw = _NAMED[name]()
        else:
            known = ["glyphs", "cifar10", "fashion-mnist"]
            raise InputError(f"no such file, folder or data set. {suggest(source, known)}")
        return split(raw, None if examples is None else check_count("examples", examples, 2))
