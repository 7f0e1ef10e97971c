import gzip
import hashlib
import io
import os
import pickle
import tarfile

import numpy as np
import pytest
from PIL import Image

import archsift
from archsift.nets import load_data
from archsift.nets.data import public

CIFAR_BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
CIFAR_ROWS = np.column_stack([np.arange(20) % 2, np.tile(np.arange(3072) // 1024, (20, 1))])


@pytest.fixture
def pets(tmp_path):
    for name, colour in (("cat", "red"), ("dog", "blue")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "Thumbs.db").touch()
        (tmp_path / name / "._0.png").touch()
        for index in range(8):
            size = (80, 40) if index else (13, 57)
            Image.new("RGB", size, colour).save(
                tmp_path / name / f"{index}.{'JPG' if index % 2 else 'png'}"
            )
    return tmp_path


def test_a_folder_of_mixed_sizes_and_kinds_is_read(pets):
    Image.fromarray(np.full((9, 9), 2**15, np.uint16)).save(pets / "cat" / "deep.png")
    data = load_data(pets)
    assert data.classes == ["cat", "dog"]
    assert [len(part.y) for part in (data.train, data.valid, data.test)] == [13, 2, 2]
    assert data.train.x.shape[1:] == (3, 16, 32)
    assert (data.train.x[data.train.y == 1, 2] > 250).all()
    assert (
        sum((part.x == 128).all((1, 2, 3)).sum() for part in (data.train, data.valid, data.test))
        == 1
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "cat/1.JPG").write_bytes((f / "cat/1.JPG").read_bytes()[:-30]), "1.JPG"),
        (lambda f: (f / "dog/9.png").write_text("no image"), "9.png"),
        (lambda f: (f / "fish").mkdir(), "fish has no images"),
    ],
)
def test_a_fault_in_a_folder_is_named_before_any_training(pets, damage, message, cli):
    damage(pets)
    run = cli("search --space nasbench101 --budget 1 --out .run --train", pets)
    assert message in run.err
    assert not (pets / ".run").exists()


def test_an_npz_is_split_once_and_for_all_without_overlap(tmp_path):
    x = np.arange(100, dtype=float)[:, None, None, None] * np.ones((8, 8, 3))
    np.savez(tmp_path / "a.npz", X=x, y=np.eye(4)[np.arange(100) % 4])
    data = load_data(tmp_path / "a.npz")
    parts = [part.x[:, 0, 0, 0] for part in (data.train, data.valid, data.test)]
    assert sorted(np.concatenate(parts)) == list(range(100))
    assert (data.valid.y == parts[1] % 4).all()
    assert data.train.x.shape[1:] == (3, 8, 8)
    assert data.fingerprint == load_data(tmp_path / "a.npz").fingerprint


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"pictures": np.zeros((9, 4, 4))}, "expected arrays x and y"),
        ({"x": np.zeros((9, 16)), "y": np.arange(9)}, r"shape \(9, 16\)"),
        ({"x": np.zeros((9, 4, 4)), "y": np.arange(8)}, "needs one class"),
        ({"x": np.zeros((9, 4, 4)), "y": np.arange(9) // 8}, "class 1 has 1 images"),
        ({"x": np.array([{}]), "y": np.arange(1)}, "plain arrays"),
    ],
)
def test_a_bad_npz_is_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(archsift.InputError, match=message):
        load_data(tmp_path / "a.npz")


def test_cifar_is_downloaded_and_checked(served, monkeypatch):
    folder, url = served
    with tarfile.open(folder / "cifar.tar.gz", "w:gz") as archive:
        for name in CIFAR_BATCHES:
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}.bin")
            member.size = CIFAR_ROWS.size
            archive.addfile(member, io.BytesIO(CIFAR_ROWS.astype(np.uint8).tobytes()))
    monkeypatch.setattr(public, "CIFAR_URL", f"{url}/cifar.tar.gz")
    with pytest.raises(archsift.ArchsiftError, match="SHA256 hash"):
        load_data("cifar10")
    checksum = hashlib.sha256((folder / "cifar.tar.gz").read_bytes()).hexdigest()
    monkeypatch.setattr(public, "CIFAR_CHECKSUM", checksum)
    assert load_data("CIFAR-10").test.x[0, :, 5, 5].tolist() == [0, 1, 2]


def test_cifars_pickles_are_read_without_running_code(tmp_path):
    batch = {"labels": CIFAR_ROWS[:, 0].tolist(), "data": CIFAR_ROWS[:, 1:].astype(np.uint8)}
    for name in CIFAR_BATCHES:
        (tmp_path / name).write_bytes(pickle.dumps(batch, protocol=4))
    assert len(load_data(tmp_path).test.y) == 20
    (tmp_path / "test_batch").write_bytes(pickle.dumps(os.getcwd))
    with pytest.raises(archsift.InputError, match="getcwd, which is not plain data"):
        load_data(tmp_path)


def test_fashion_mnist_is_downloaded_or_read_from_a_folder(served, monkeypatch):
    folder, url = served
    for name in public.FASHION_CHECKSUMS:
        array = np.ones((20, 28, 28)) if "images" in name else np.arange(20) % 2
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        content = gzip.compress(header + array.astype(np.uint8).tobytes())
        (folder / f"{name}.gz").write_bytes(content)
        monkeypatch.setitem(
            public.FASHION_CHECKSUMS, name, f"md5:{hashlib.md5(content).hexdigest()}"
        )
    monkeypatch.setattr(public, "FASHION_URL", url)
    assert load_data("fashion-mnist").fingerprint == load_data(folder).fingerprint
    assert load_data(folder).test.x.shape == (20, 1, 28, 28)
