"""Users' own images: a folder of them by class, or an `.npz` file."""

import collections
import contextlib
import zipfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from archsift.errors import InputError
from archsift.nets.data.dataset import Images, Raw
from archsift.spaces import Array

_Size = tuple[int, int]
_SPLITS = {
    "train": ("train", "training"),
    "valid": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}
_NPZ_NAMES = (("x", "y"), ("images", "labels"), ("data", "target"), ("arr_0", "arr_1"))


def read_folder(folder: Path, most_pixels: int) -> Raw:
    """A folder for each class, perhaps inside train/, val/ and test/."""
    inner = {child.name.lower(): child for child in _subfolders(folder)}
    roots = {
        part: inner[name] for part, names in _SPLITS.items() for name in names if name in inner
    }
    if "train" not in roots:
        roots = {"train": folder}
    listings = {part: _listing(root) for part, root in roots.items()}
    files = [file for listing in listings.values() for file in listing]
    with ThreadPoolExecutor() as pool:
        size, mode = _common_format(list(pool.map(_header, files)), most_pixels)
        parts = {}
        for part, listing in listings.items():
            pixels = list(pool.map(lambda file: _pixels(file, size, mode), listing))
            parts[part] = Images(np.stack(pixels), np.array(list(listing.values())))
    return Raw(**parts, mirrors=False)


def _common_format(headers: list[tuple[_Size, bool]], most_pixels: int) -> tuple[_Size, str]:
    """The commonest size, scaled down to `most_pixels` a side, and grey or colour."""
    ((commonest, _),) = collections.Counter(size for size, _ in headers).most_common(1)
    scale = min(1, most_pixels / max(commonest))
    width, height = (max(2, round(side * scale)) for side in commonest)
    return (width, height), "L" if all(is_grey for _, is_grey in headers) else "RGB"


def _subfolders(folder: Path) -> list[Path]:
    return sorted(child for child in folder.iterdir() if child.is_dir() and _is_visible(child))


def _is_visible(path: Path) -> bool:
    return not path.name.startswith((".", "__MACOSX"))


def _listing(root: Path) -> dict[Path, str]:
    """Each image's class."""
    suffixes = {s for s, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    listing: dict[Path, str] = {}
    for folder in _subfolders(root):
        files = [
            file
            for file in sorted(folder.rglob("*"))
            if file.suffix.lower() in suffixes and _is_visible(file) and _is_visible(file.parent)
        ]
        if not files:
            raise InputError(f"the class folder {folder} has no images. Add some, or remove it.")
        listing |= dict.fromkeys(files, folder.name)
    if not listing:
        raise InputError(f"expected a folder of images for each class in {root}.")
    return listing


@contextlib.contextmanager
def _opened(file: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(file) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the image {file}: {error}. Replace or remove it.") from None


def _header(file: Path) -> tuple[_Size, bool]:
    """An image's size, and whether it is grey."""
    with _opened(file) as image:
        return image.size, Image.getmodebase(image.mode) == "L"


def _pixels(file: Path, size: _Size, mode: str) -> Array:
    with _opened(file) as image:
        if image.mode in ("I", "F"):
            raise ValueError("its 32-bit pixels have no fixed range, so give such data as .npz")
        image.draft(None, (2 * max(size),) * 2)  # JPEGs decode faster at a smaller scale
        upright = ImageOps.exif_transpose(image)
        if image.mode.startswith("I;16"):  # `convert` would clip these to white
            upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        return np.atleast_3d(np.asarray(upright.convert(mode).resize(size))).transpose(2, 0, 1)


def read_npz(file: Path) -> Raw:
    """Arrays x and y, or x_train, y_train, x_test and so on."""
    try:
        with np.load(file) as archive:
            arrays = {name.lower(): archive[name] for name in archive.files}
    except OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile, zlib.error:
        raise InputError("expected an .npz file of plain arrays, as numpy.savez writes.") from None
    parts = {
        part: _checked(arrays[x], arrays[y], x)
        for part in _SPLITS
        for x, y in _array_names(part)
        if x in arrays and y in arrays
    }
    if "train" not in parts:
        raise InputError(f"expected arrays x and y, or x_train and y_train, not {list(arrays)}.")
    if len({images.x.dtype for images in parts.values()}) > 1:
        raise InputError("some images are bytes and some are floats. Save all in one type.")
    return Raw(**parts, mirrors=False)


def _array_names(part: str) -> list[tuple[str, str]]:
    """What a part's images and labels may be called, such as x_val and y_val."""
    patterns = ["{}"] if part == "train" else []
    for name in _SPLITS[part]:
        patterns += ["{}_" + name, name + "_{}"]
    return [(pattern.format(x), pattern.format(y)) for pattern in patterns for x, y in _NPZ_NAMES]


def _checked(x: Array, y: Array, name: str) -> Images:
    if x.ndim not in (3, 4) or not x.size or x.dtype.kind not in "biuf" or not np.isfinite(x).all():
        raise InputError(
            f"{name} must hold finite numbers of shape (images, height, width), with channels "
            f"second or last if there are any. It has {x.dtype} of shape {x.shape}."
        )
    if y.ndim == 2 and y.size:
        if y.shape[1] == 1:
            y = y[:, 0]
        elif np.allclose(y.sum(1), 1):  # one-hot labels
            y = y.argmax(1)
    if y.shape != x.shape[:1] or (y.dtype.kind == "f" and (y != y.round()).any()):
        raise InputError(
            f"each of the {len(x)} images of {name} needs one class; got {y.shape} {y.dtype}."
        )
    if x.ndim == 3:
        x = x[:, None]
    elif x.shape[3] < x.shape[1]:  # the channels are last
        x = x.transpose(0, 3, 1, 2)
    return Images(x if x.dtype == np.uint8 else x.astype(np.float32), y)
