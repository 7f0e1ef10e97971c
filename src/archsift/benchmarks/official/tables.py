"""The official benchmarks, converted once to tables in the user's cache."""

import dataclasses
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from archsift.benchmarks.official import nasbench101
from archsift.benchmarks.official.nats_bench import SOURCES, read_nats
from archsift.downloads import cache_folder, download
from archsift.errors import InputError, check_option, located
from archsift.runners import Trial
from archsift.runners.table import TableRunner
from archsift.spaces import Space
from archsift.tables import Results, read_results
from archsift.tables.parquet import count_rows, write_parquet

BENCHMARKS = ("nasbench101", "nasbench201")
TABLES = {
    "nasbench101": "nasbench101",
    "nasbench201": "nasbench201-cifar10",
    **{name: name for name in SOURCES},
}
"""The table that each name stands for."""
SIGNAL, JUDGE = "valid_run1", "test"


def convert(
    benchmark: str, source: Path | None, progress: Callable[[int, int], object]
) -> dict[Path, int]:
    """Make a benchmark's tables from `source`, or from a download. Returns each one's rows."""
    check_option("benchmark", benchmark, BENCHMARKS)
    if source is None and (cached := _path(TABLES[benchmark])).exists():
        return {cached: count_rows(cached)}
    if source is None and benchmark == "nasbench201":
        raise InputError(
            "NATS-Bench has no direct download. Get NATS-tss-v1_0-3ffb9-simple.tar from the "
            "links in its README, and give it with --from."
        )
    file = source or download(nasbench101.URL, nasbench101.CHECKSUM)
    with located(f"Nothing was converted from {file}"):
        if benchmark == "nasbench201":
            tables = read_nats(file, progress)
        else:
            tables = {benchmark: nasbench101.read_nasbench101(file, progress)}
    for name, columns in tables.items():
        _write(_path(name), columns)
    if source is None:
        file.unlink()
    return {_path(name): len(columns["arch"]) for name, columns in tables.items()}


def open_table(source: str | os.PathLike[str], space: Space) -> Results:
    """A file, or the name of a converted table."""
    if (name := official_name(source)) is None:
        return read_results(source, space)
    if not _path(name).exists():
        benchmark = name.partition("-")[0]
        options = " --from ARCHIVE" * (benchmark == "nasbench201")
        raise InputError(f"{name} has not been converted. Run: archsift data {benchmark}{options}")
    return read_results(_path(name), space)


def official_name(source: str | os.PathLike[str]) -> str | None:
    return None if Path(source).is_file() else TABLES.get(str(source))


class Protocol(TableRunner):
    """A search on `signal`. Unless that is a test column, it sees none of those."""

    def __init__(self, name: str, table: Results, signal: str) -> None:
        self._whole, sheet = table, table.sheet
        if not signal.lower().startswith(JUDGE):
            seen = {
                name: column for name, column in sheet.columns.items() if not name.startswith(JUDGE)
            }
            table = dataclasses.replace(table, sheet=dataclasses.replace(sheet, columns=seen))
        super().__init__(table, [signal])
        epochs = 108 if name == "nasbench101" else 200
        self.source = f"{name} at {epochs} epochs: searched on {signal}; test is the mean over runs"

    def verdict(self, winner: Trial) -> dict[str, Any]:
        row = self._whole.rows_of(self._whole.space.parse([winner.arch]))[0]
        return {JUDGE: float(self._whole.numbers(JUDGE)[row]), "protocol": self.source}


def _path(name: str) -> Path:
    return cache_folder() / f"{name}.parquet"


def _write(path: Path, given: dict[str, Any]) -> None:
    """A column of runs becomes its mean, and one column a run. The file appears whole or not."""
    columns: dict[str, Any] = {}
    for name, values in given.items():
        if isinstance(values, list) or values.dtype.kind == "U":
            columns[name] = list(map(str, values))
        elif values.ndim == 1:
            columns[name] = values
        else:
            columns[name] = np.ma.masked_invalid(values).mean(1).filled(np.nan).round(4)
            for number, run in enumerate(values.T, 1):
                columns[f"{name}_run{number}"] = run.round(4)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        write_parquet(Path(scratch, path.name), columns)
        Path(scratch, path.name).replace(path)
