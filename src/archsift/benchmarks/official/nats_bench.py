"""NATS-Bench's archive of the topology space (Dong et al., 2021), as columns."""

import bz2
import io
import itertools
import os
import re
import tarfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from archsift.errors import InputError
from archsift.plain_pickle import load_plain
from archsift.spaces import load_space

_CELLS = 15_625
_CELL_FILE = re.compile(r"\d{6}\.pickle\.pbz2")
_MAX_CELL_BYTES = 2**25
_SEEDS = (777, 888, 999)
# For each table: the (training, evaluation) that gives validation, and the one that gives test.
SOURCES = {
    "nasbench201-cifar10": (("cifar10-valid", "x-valid"), ("cifar10", "ori-test")),
    "nasbench201-cifar100": (("cifar100", "x-valid"), ("cifar100", "x-test")),
    "nasbench201-imagenet16": (("ImageNet16-120", "x-valid"), ("ImageNet16-120", "x-test")),
}


def read_nats(path: Path, progress: Callable[[int, int], object]) -> dict[str, dict[str, Any]]:
    """The columns of each data set's table, at 200 epochs, from the tar file or its folder."""
    cells: list[dict[str, dict[str, Any]]] = []
    files = _cell_files(path)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        while batch := list(itertools.islice(files, 64)):
            cells += pool.map(_read_cell, *zip(*batch, strict=True))
            progress(len(cells), _CELLS)
    if not cells:
        raise InputError("it has no file like 000000.pickle.pbz2. Give the 'simple' tss archive.")
    load_space("nasbench201").parse(row["arch"] for cell in cells for row in cell.values())
    return {
        table: {name: np.array([cell[table][name] for cell in cells]) for name in cells[0][table]}
        for table in SOURCES
    }


def _cell_files(path: Path) -> Iterator[tuple[str, bytes]]:
    if path.is_dir():
        files = sorted(file for file in path.rglob("*.pbz2") if _CELL_FILE.fullmatch(file.name))
        yield from ((file.name, file.read_bytes()) for file in files)
        return
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if _CELL_FILE.fullmatch(Path(member.name).name) and (
                    file := archive.extractfile(member)
                ):
                    yield member.name, file.read(_MAX_CELL_BYTES)
    except (tarfile.TarError, EOFError) as error:
        raise InputError(f"the archive is cut off or is no tar file: {error}.") from None


def _read_cell(name: str, compressed: bytes) -> dict[str, dict[str, Any]]:
    try:
        with bz2.open(io.BytesIO(compressed)) as file:
            cell = load_plain(io.BytesIO(file.read(_MAX_CELL_BYTES)))["200"]
        rows = {}
        for table, ((training, valid), (test_training, test)) in SOURCES.items():
            runs, test_runs = _runs(cell, training), _runs(cell, test_training)
            rows[table] = {
                "arch": cell["arch_str"],
                "params": round(runs[0]["params"] * 1e6),
                "flops": round(runs[0]["flop"] * 1e6),
                "valid": _padded([run["eval_acc1es"][f"{valid}@199"] for run in runs]),
                "test": _padded([run["eval_acc1es"][f"{test}@199"] for run in test_runs]),
                "train_seconds": _padded([sum(run["train_times"].values()) for run in runs]),
            }
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(f"{name} is damaged or is not a cell's results: {error}.") from None
    return rows


def _runs(cell: dict[str, Any], training: str) -> list[dict[str, Any]]:
    results = cell["all_results"]
    return [results[training, seed] for seed in _SEEDS if (training, seed) in results]


def _padded(values: list[float]) -> list[float]:
    return [float(value) for value in values] + [np.nan] * (len(_SEEDS) - len(values))
