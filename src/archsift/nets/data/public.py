"""CIFAR-10 (Krizhevsky, 2009) and Fashion-MNIST (Xiao et al., 2017)."""

import contextlib
import gzip
import io
import pickle
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from archsift.downloads import download
from archsift.errors import InputError
from archsift.nets.data.dataset import Images, Raw
from archsift.plain_pickle import load_plain
from archsift.spaces import Array

CIFAR_URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
CIFAR_CHECKSUM = "sha256:c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
FASHION_URL = "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion"
# The authors publish MD5 sums only.
FASHION_CHECKSUMS = {
    "train-images-idx3-ubyte": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
    "train-labels-idx1-ubyte": "md5:25c81989df183df01b3e8a0aad5dffbe",
    "t10k-images-idx3-ubyte": "md5:bef4ecab320f06d8554ea6380940ec79",
    "t10k-labels-idx1-ubyte": "md5:bb300cfdad3c16e7a12a480ee83cd310",
}
_CIFAR_BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]


def cifar10() -> Raw:
    return _cifar_archive(download(CIFAR_URL, CIFAR_CHECKSUM))


def fashion_mnist() -> Raw:
    return _idx(
        [download(f"{FASHION_URL}/{name}.gz", md5) for name, md5 in FASHION_CHECKSUMS.items()]
    )


def read_if_public(folder: Path) -> Raw | None:
    """Either data set, as its authors or torchvision lay it out; else None."""
    places = ("", "raw", "FashionMNIST/raw", "cifar-10-batches-bin", "cifar-10-batches-py")
    with _clear_errors():
        for place in (folder / name for name in places):
            for suffix in (".gz", ""):
                if (place / f"train-images-idx3-ubyte{suffix}").is_file():
                    return _idx([place / f"{name}{suffix}" for name in FASHION_CHECKSUMS])
            for suffix in (".bin", ""):
                if (place / f"test_batch{suffix}").is_file():
                    files = [place / f"{name}{suffix}" for name in _CIFAR_BATCHES]
                    return _cifar({file.name: file.read_bytes() for file in files})
        return next(map(_cifar_archive, sorted(folder.glob("cifar-10-*.tar.gz"))), None)


def _idx(files: list[Path]) -> Raw:
    """The IDX files of the training images and labels, and then those of the test."""
    arrays = []
    for file in files:
        data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
        arrays.append(
            np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape.tolist())
        )
    return Raw(Images(arrays[0][:, None], arrays[1]), test=Images(arrays[2][:, None], arrays[3]))


def _cifar_archive(path: Path) -> Raw:
    with tarfile.open(path) as archive:
        members = ((member.name, archive.extractfile(member)) for member in archive)
        return _cifar({Path(name).name: file.read() for name, file in members if file})


def _cifar(files: Mapping[str, bytes]) -> Raw:
    *train, test = (_cifar_rows(files, name) for name in _CIFAR_BATCHES)
    train_part, test_part = (
        Images(rows[:, 1:].reshape(-1, 3, 32, 32), rows[:, 0]) for rows in (np.vstack(train), test)
    )
    return Raw(train_part, test=test_part, mirrors=True)


def _cifar_rows(files: Mapping[str, bytes], name: str) -> Array:
    """A label, then 3,072 pixels."""
    if f"{name}.bin" in files:
        return np.frombuffer(files[f"{name}.bin"], np.uint8).reshape(-1, 3073)
    batch = load_plain(io.BytesIO(files[name]))
    return np.column_stack([np.array(batch["labels"], np.uint8), batch["data"]])


@contextlib.contextmanager
def _clear_errors() -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        EOFError,
        ValueError,
        LookupError,
        zlib.error,
        tarfile.TarError,
        pickle.PickleError,
    ) as error:
        raise InputError(f"a file is missing or damaged ({error}). Fetch it again.") from None
