"""NAS-Bench-101's official file (Ying et al., 2019), as columns."""

import array
import base64
import functools
import json
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from archsift.benchmarks.official.tfrecords import read_fields, read_records
from archsift.errors import InputError
from archsift.spaces import load_space

URL = "https://storage.googleapis.com/nasbench/nasbench_only108.tfrecord"
CHECKSUM = "sha256:4c39c3936e36a85269881d659e44e61a245babcb72cb374eacacf75d0e5f4fd1"
RUNS = 3
_EPOCHS = 108
# The numbers of the fields in the file's protocol buffers: a run's, and then an evaluation's.
_FINAL_EVALUATION, _PARAMETERS = 1, 2
_SECONDS, _VALID, _TEST = 2, 4, 5
_RECORDS_BETWEEN_UPDATES = 10_000  # fewer make a smoother bar, and take time from reading
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError, struct.error)


def read_nasbench101(path: Path, progress: Callable[[int, int], object]) -> dict[str, Any]:
    """The runs of 108 epochs, with a row for each cell. `progress` is told the bytes read.

    The columns are `arch`, `hash` and `params`, and, of shape (cells, runs), `valid` and `test` in
    percent and `train_seconds`. A missing run is NaN.
    """
    rows: dict[str, int] = {}
    archs: list[str] = []
    parameters, runs_of = array.array("d"), bytearray()
    measurements = array.array("d")
    with path.open("rb") as file:
        for number, payload in enumerate(read_records(file), 1):
            try:
                digest, epochs, adjacency, ops, encoded = json.loads(payload.decode())
                if epochs != _EPOCHS:
                    continue
                metrics = read_fields(base64.b64decode(encoded))
                final = read_fields(metrics[_FINAL_EVALUATION])
                if not (0 <= final[_VALID] <= 1 and 0 <= final[_TEST] <= 1):
                    raise ValueError("an accuracy is not a fraction")
                row = rows.setdefault(digest, len(rows))
                if row == len(archs):  # the cell's first run
                    archs.append(_text(adjacency, ops.split(",")))
                    parameters.append(metrics[_PARAMETERS])
                    runs_of.append(0)
                if runs_of[row] == RUNS:
                    raise ValueError(f"the cell has more than {RUNS} runs")
                measurements.extend(
                    (row, runs_of[row], final[_VALID], final[_TEST], final[_SECONDS])
                )
                runs_of[row] += 1
            except _MALFORMED as error:
                raise InputError(f"record {number:,} is not NAS-Bench-101's: {error!r}.") from None
            if number % _RECORDS_BETWEEN_UPDATES == 0:
                progress(file.tell(), path.stat().st_size)
    if not rows:
        raise InputError(f"it has no record of {_EPOCHS} epochs.")
    flat, space = np.reshape(measurements, (-1, 5)), load_space("nasbench101")
    cells, runs = flat[:, :2].astype(int).T
    by_run = np.full((3, len(rows), RUNS), np.nan)
    by_run[:, cells, runs] = flat[:, 2:].T
    valid, test, seconds = by_run
    return {
        "arch": space.format(space.parse(archs)),
        "hash": [str(digest) for digest in rows],
        "params": np.array(parameters),
        "valid": 100 * valid,
        "test": 100 * test,
        "train_seconds": seconds,
    }


def _text(adjacency: str, ops: list[str]) -> str:
    nodes = len(ops)
    if len(adjacency) != nodes**2:
        raise ValueError("the matrix does not fit the operations")
    return "|".join([f"{ops[node]}~{_sources(adjacency[node::nodes])}" for node in range(1, nodes)])


@functools.lru_cache(1024)
def _sources(column: str) -> str:
    return "+".join(str(source) for source, digit in enumerate(column) if digit == "1")
