"""Networks that are one operation after another."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from archsift.errors import ArchError, InputError, check_count, quoted
from archsift.spaces.arrays import Array, Genes, all_combinations, one_hot
from archsift.spaces.base import Carried, Config, Configs, Features
from archsift.spaces.cells.base import (
    CellOrChain,
    check_operations,
    operation_index,
    removed_operations,
)
from archsift.spaces.parsing import config_lists, length_range, read_each

MAX_LENGTH = 250
# Past this many features, neighbouring layers share theirs: fits stay quick, and lose some detail.
_MAX_POSITION_FEATURES = 2048
# Features for pairs of adjacent operations grow with the square of this.
_MAX_PAIRED_OPERATIONS = 12


class ChainSpace(CellOrChain):
    """Networks that are one operation after another. Each length is drawn as often.

    A config is `{"ops": [...]}`, and the text form is like `conv|pool|conv`.

    Args:
        ops: The names of the operations, without spaces or any of `| ~ + ;`. The attribute `ops`
            holds them as a tuple.
        length: The number of layers, or `(least, most)`, from 1 to 250.

    Raises:
        InputError: If a name or the length is not allowed.

    Example:
        archsift.ChainSpace(["mb3k3", "mb6k5", "skip"], length=(4, 8))
    """

    def __init__(self, ops: Iterable[str], length: int | Sequence[int]) -> None:
        self.ops = check_operations(ops)
        bounds = list(length) if isinstance(length, Sequence) else [length, length]
        if len(bounds) != 2:
            raise InputError(f"length must be a number or [least, most], not {quoted(length)}.")
        self.min_length = check_count("length", bounds[0], 1, MAX_LENGTH)
        self.max_length = check_count("The greatest length", bounds[1], self.min_length, MAX_LENGTH)
        self.slots = range(self.min_length, self.max_length + 1)
        self._varies = self.min_length < self.max_length
        # The genes are each layer's operation, and then the number of layers beyond the least.
        lengths = [self.max_length - self.min_length + 1] if self._varies else []
        self.sizes = np.array([len(self.ops)] * self.max_length + lengths)

    def _describe(self) -> dict[str, Any]:
        length = [self.min_length, self.max_length] if self._varies else self.max_length
        return {"chain": {"ops": list(self.ops), "length": length}}

    def canonical(self, genes: Genes) -> Genes:
        if not self._varies:
            return genes
        return np.hstack([genes[:, :-1] * self._present(genes), genes[:, -1:]])

    def _list_all(self, limit: int) -> Genes | None:
        lengths = range(self.min_length, self.max_length + 1)
        if sum(len(self.ops) ** length for length in lengths) > limit:
            return None
        blocks = []
        for length in lengths:
            block = np.zeros((len(self.ops) ** length, len(self.sizes)), self.dtype)
            block[:, -1] = length - self.min_length
            block[:, :length] = all_combinations(self.sizes[:length])
            blocks.append(block)
        return np.concatenate(blocks)

    def features(self, genes: Genes) -> Features:
        n, lengths = len(genes), self.lengths(genes)
        # Shape (layers, operations, n), and all false past a chain's length.
        ops = one_hot(genes.T[: self.max_length], len(self.ops)) & self._present(genes).T[:, None]
        counts = ops.astype(np.float32)
        # Neighbouring layers tend to matter alike, so stretches of them are counted together.
        stride = math.ceil(counts[..., :1].size / _MAX_POSITION_FEATURES)
        starts = np.arange(0, self.max_length, stride)
        quarters = np.unique(np.arange(4) * self.max_length // 4)
        features = {
            "size": lengths[None],
            "counts": counts.sum(0),
            "positions": np.add.reduceat(counts, starts).reshape(-1, n),
            "stretches": np.add.reduceat(counts, quarters).reshape(-1, n),
            "last": ops[lengths - 1, :, np.arange(n)].T,
        }
        if len(self.ops) <= _MAX_PAIRED_OPERATIONS:
            features["pairs"] = np.einsum("pkn,pln->kln", counts[:-1], counts[1:]).reshape(-1, n)
        return features

    def configs(self, genes: Genes) -> list[Config]:
        names = np.array(self.ops, object)[genes[:, : self.max_length]].tolist()
        return [
            {"ops": row[:length]} for row, length in zip(names, self.lengths(genes), strict=True)
        ]

    def format(self, genes: Genes) -> list[str]:
        return ["|".join(config["ops"]) for config in self.configs(genes)]

    def _parse(self, texts: Sequence[str]) -> Genes:
        return self._from_layers([text.split("|") for text in texts])

    def _parse_configs(self, configs: Configs) -> Genes:
        return self._from_layers(read_each(configs, _layers))

    def _carry(self, configs: Configs, earlier: Sequence[Self]) -> Carried:
        tried = read_each(configs, _layers)
        removed, lengths = removed_operations(tried, self.ops), list(map(len, tried))
        bounds = min(self.min_length, *lengths), max(self.max_length, *lengths)
        if not removed and bounds == (self.min_length, self.max_length):
            return super()._carry(configs, earlier)

        def fitted(layers: Sequence[str]) -> list[str]:
            kept = [self.ops[0] if op in removed else op for op in layers[: self.max_length]]
            return kept + kept[-1:] * (self.min_length - len(kept))

        nearest = list(map(fitted, tried))
        inside = np.array(
            [near == list(layers) for near, layers in zip(nearest, tried, strict=True)]
        )
        cover = ChainSpace([*self.ops, *removed], bounds)
        return Carried(cover, self._from_layers(nearest), inside)

    def _from_layers(self, chains: Sequence[Sequence[str]]) -> Genes:
        indices = {op: index for index, op in enumerate(self.ops)}

        def read(layers: Sequence[str]) -> list[int]:
            ops = [operation_index(name, indices) for name in layers]
            if not self.min_length <= len(ops) <= self.max_length:
                allowed = length_range(self.min_length, self.max_length)
                raise ArchError(f"it has {len(ops)} layers, and the space has {allowed}.")
            padding = [0] * (self.max_length - len(ops))
            length_gene = [len(ops) - self.min_length] if self._varies else []
            return ops + padding + length_gene

        return np.array(read_each(chains, read), self.dtype)

    def lengths(self, genes: Genes) -> Array:
        """The number of layers of each chain."""
        return self.min_length + genes[:, -1].astype(int) * self._varies

    def _present(self, genes: Genes) -> Array:
        return np.arange(self.max_length) < self.lengths(genes)[:, None]


def _layers(config: Mapping[str, Any]) -> Sequence[str]:
    return config_lists(config, "ops")[0]
