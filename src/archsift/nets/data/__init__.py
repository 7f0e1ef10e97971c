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
    """Load labelled images, and split them for training, validation and test.

    A part that the source lacks is taken from its training images, with a fixed seed.

    Args:
        source: "glyphs", which is generated; "cifar10" or "fashion-mnist", which are downloaded
            once; an `.npz` file; or a folder that has a folder of images for each class.
        image_size: The most pixels a side. Images in folders are scaled to one size within it.
        examples: How many images to keep for training, and at most for validation. By default, all.

    Returns:
        The `Dataset`, for `Trainer`.

    Raises:
        InputError: If the source is missing or damaged, or a class has too few images.

    Example:
        data = archsift.nets.load_data("glyphs", examples=200)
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
