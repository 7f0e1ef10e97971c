"""Complete tables of the kinds of space that engineers search, with results as log ranks."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import rankdata

from archsift.benchmarks.oracles.table import TableOracle
from archsift.spaces import Array, ChainSpace, ChoiceSpace, Config, Genes, Space
from archsift.spaces.constraints.constraint import Predicate
from archsift.tables import Results
from archsift.tables.files import read_sheet
from archsift.tables.sheets import Sheet

SIGNAL = "valid"
_NO_ROW = -1
_NOT_ONLY_SKIPS = "op_1 != 'skip' or op_2 != 'skip' or op_3 != 'skip' or op_4 != 'skip'"
# A TransNAS module is 1 (plain), 2 (doubles the channels), 3 (halves the image) or 4 (both).
_MODULES, _DOUBLING, _HALVING = ("1", "2", "3", "4"), ("2", "4"), ("3", "4")
_SHORTEST, _LONGEST = 4, 6

Columns = Mapping[str, Sequence[Any]]


class _Encoding(ChoiceSpace):
    """Flat choices, as the peers search them. A combination without a row is invalid."""

    def __init__(self, spellings: Columns, rows: Array) -> None:
        self.options = {name: sorted(set(column)) for name, column in spellings.items()}
        super().__init__(self.options)
        self.spelled = np.column_stack(
            [np.searchsorted(self.options[name], column) for name, column in spellings.items()]
        )
        self._rows = np.full(self.sizes, _NO_ROW)
        self._rows[tuple(self.spelled.T)] = rows

    def rows_of(self, genes: Genes) -> Array:
        return self._rows[tuple(genes.T)]

    def _is_valid(self, genes: Genes) -> Array:
        return self.rows_of(genes) != _NO_ROW


@dataclass(frozen=True)
class Grid(Results):
    """A table whose `space` is the peers' encoding.

    Attributes:
        user_space: The space that a user of archsift would write.
        limits: That user's limits.
        encode: Turns a config of `user_space` into one of `space`.
        decode: The reverse.
        minimize: Whether lower scores are better.
    """

    space: _Encoding
    user_space: Space
    limits: Sequence[str | Predicate] = ()
    encode: Callable[[Config], Config] = dict
    decode: Callable[[Config], Config] = dict
    minimize: bool = False

    def rows_of(self, genes: Genes) -> Array:
        return self.space.rows_of(genes)

    def genes_of(self, config: Config) -> Genes:
        """The peers' genes for a config of `user_space`."""
        return self.space.parse([self.encode(config)])

    def user_config(self, row: int) -> Config:
        return self.decode(self.space.configs(self.genes[[row]])[0])

    @functools.cached_property
    def scores(self) -> Array:
        return self.numbers(SIGNAL)

    @functools.cached_property
    def seconds(self) -> Array | None:
        """How long each row took to train, if the table says."""
        return self.numbers("seconds") if self.sheet.find("seconds") else None

    @functools.cached_property
    def log_ranks(self) -> Array:
        """log10 of each row's place. Rows that tie share the best of their places."""
        return np.log10(rankdata(self.scores if self.minimize else -self.scores, method="min"))

    def oracle(self, budget: int, seed: int) -> TableOracle:
        higher_is_better = -self.scores if self.minimize else self.scores
        return TableOracle(self, higher_is_better[:, None], budget, seed)


@functools.cache
def open_grid(path: Path) -> Grid:
    """Read a table whose choices are the columns before `valid`.

    The start of the file's name tells its family. `fcnet` is minimized, `transnas_macro` is a
    chain, and `graph` needs the file `graph_aliases.csv.gz` beside it.
    """
    sheet = read_sheet(path, lambda row: SIGNAL in row)
    if path.name.startswith("transnas_macro"):
        return _chain_grid(sheet)
    names = list(sheet.columns)[: list(sheet.columns).index(SIGNAL)]
    if path.name.startswith("graph"):
        return _graph_grid(sheet, names)
    space = _Encoding({name: _values(sheet, name) for name in names}, np.arange(len(sheet.rows)))
    minimize = path.name.startswith("fcnet")
    return Grid(space, space.spelled, sheet, ChoiceSpace(space.options), minimize=minimize)


def _values(sheet: Sheet, name: str) -> Sequence[Any]:
    """A column as whole numbers, or else as reals, or else as text."""
    for kind in (int, float):
        try:
            return [kind(cell) for cell in sheet.column(name)]
        except ValueError:
            continue
    return sheet.column(name)


def _with_spellings(spellings: Columns, rows: Sequence[int]) -> tuple[_Encoding, Genes]:
    """The encoding, and the genes of each row's first spelling."""
    space = _Encoding(spellings, np.array(rows))
    return space, space.spelled[np.unique(rows, return_index=True)[1]]


def _graph_grid(sheet: Sheet, names: Sequence[str]) -> Grid:
    def cells(source: Sheet, prefix: str = "") -> list[tuple[str, ...]]:
        return list(zip(*(source.column(prefix + name) for name in names), strict=True))

    aliases = read_sheet(sheet.path.with_name("graph_aliases.csv.gz"), lambda row: names[0] in row)
    row_of = {cell: row for row, cell in enumerate(cells(sheet))}
    rows = [row_of[cell] for cell in cells(aliases, "row_")]
    space, genes = _with_spellings({name: aliases.column(name) for name in names}, rows)
    return Grid(space, genes, sheet, ChoiceSpace(space.options), [_NOT_ONLY_SKIPS])


def _chain_grid(sheet: Sheet) -> Grid:
    """Peers choose a length and six modules. Those past the length have no effect."""
    configs, rows = [], []
    for row, arch in enumerate(sheet.column("arch")):
        for unused in itertools.product(_MODULES, repeat=_LONGEST - len(arch)):
            configs.append(_flat_chain({"ops": [*arch, *unused]}) | {"length": len(arch)})
            rows.append(row)
    spellings = {name: [config[name] for config in configs] for name in configs[0]}
    space, genes = _with_spellings(spellings, rows)
    chains = ChainSpace(_MODULES, (_SHORTEST, _LONGEST))
    return Grid(space, genes, sheet, chains, [_is_transnas_chain], _flat_chain, _chain)


def _flat_chain(config: Config) -> Config:
    modules = config["ops"]
    padded = modules + [_MODULES[0]] * (_LONGEST - len(modules))
    return {"length": len(modules)} | {f"module_{i}": op for i, op in enumerate(padded, 1)}


def _chain(flat: Config) -> Config:
    return {"ops": [flat[f"module_{i}"] for i in range(1, flat["length"] + 1)]}


def _is_transnas_chain(config: Config) -> bool:
    doublings = sum(module in _DOUBLING for module in config["ops"])
    halvings = sum(module in _HALVING for module in config["ops"])
    return 1 <= doublings <= 3 and 1 <= halvings <= 4
