"""Spaces made of several parts, such as a cell plus a learning rate."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from archsift.errors import ArchError, InputError, quoted
from archsift.spaces.base import Array, Config, Features, Genes, Space, all_combinations, read_each
from archsift.spaces.choices import NAME

MAX_PARTS = 64


class ProductSpace(Space):
    """One architecture from each named part. The text form is `name:text;name:text`."""

    dtype = np.int64

    def __init__(self, parts: Mapping[str, Space]) -> None:
        if not isinstance(parts, Mapping) or not 1 <= len(parts) <= MAX_PARTS:
            raise InputError(f"Give 1 to {MAX_PARTS} named parts, not {quoted(parts)}.")
        for name, part in parts.items():
            if not isinstance(name, str) or not NAME.fullmatch(name):
                raise InputError(
                    f"A part's name is letters, digits or _ . - /, not {quoted(name)}."
                )
            if not isinstance(part, Space) or isinstance(part, ProductSpace):
                raise InputError(f"The part {name!r} must be a space with no parts of its own.")
        self.parts = dict(parts)
        self.sizes = np.concatenate([part.sizes for part in parts.values()])
        self._starts = np.cumsum([0, *(len(part.sizes) for part in parts.values())])

    def _describe(self) -> dict[str, Any]:
        return {"parts": {name: part.describe() for name, part in self.parts.items()}}

    def split(self, genes: Genes) -> Iterator[tuple[str, Space, Genes]]:
        spans = itertools.pairwise(self._starts)
        for (name, part), (start, stop) in zip(self.parts.items(), spans, strict=True):
            yield name, part, genes[:, start:stop].astype(part.dtype)

    def canonical(self, genes: Genes) -> Genes:
        return self._join([part.canonical(own) for _, part, own in self.split(genes)])

    def is_valid(self, genes: Genes) -> Array:
        return np.logical_and.reduce([part.is_valid(own) for _, part, own in self.split(genes)])

    def decode(self, genes: Genes) -> list[Config]:
        return self.configs(genes)

    def sample(self, n: int, rng: Generator) -> Genes:
        return self._join([part.sample(n, rng) for part in self.parts.values()])

    def redraw(self, values: Array, columns: Array, rng: Generator) -> Array:
        redrawn = values.copy()
        for part, start in zip(self.parts.values(), self._starts, strict=False):
            own = (start <= columns) & (columns < start + len(part.sizes))
            redrawn[own] = part.redraw(values[own].astype(part.dtype), columns[own] - start, rng)
        return redrawn

    def list_all(self, limit: int) -> Genes | None:
        listings: list[Genes] = []
        for part in self.parts.values():
            listing = part.list_all(limit // math.prod(len(own) for own in listings))
            if listing is None:
                return None
            listings.append(listing)
        rows = all_combinations([len(listing) for listing in listings])
        return self._join([listing[own] for listing, own in zip(listings, rows.T, strict=True)])

    def features(self, genes: Genes) -> Features:
        return {
            f"{name}.{group}": block
            for name, part, own in self.split(genes)
            for group, block in part.features(own).items()
        }

    def facts(self, genes: Genes) -> dict[str, Array]:
        """A part's facts are called `part.fact`."""
        return super().facts(genes) | {
            f"{name}.{fact}": values
            for name, part, own in self.split(genes)
            for fact, values in part.facts(own).items()
        }

    def configs(self, genes: Genes) -> list[Config]:
        columns = [part.configs(own) for _, part, own in self.split(genes)]
        return [dict(zip(self.parts, row, strict=True)) for row in zip(*columns, strict=True)]

    def format(self, genes: Genes) -> list[str]:
        columns = [
            [f"{name}:{text}" for text in part.format(own)] for name, part, own in self.split(genes)
        ]
        return [";".join(row) for row in zip(*columns, strict=True)]

    def _parse(self, texts: Sequence[str]) -> Genes:
        def read(text: str) -> dict[str, str]:
            pieces = [piece.partition(":") for piece in text.split(";")]
            if sorted(name.strip() for name, _, _ in pieces) != sorted(self.parts):
                expected = ";".join(f"{name}:..." for name in self.parts)
                raise ArchError(f"expected each part once, as in {expected}")
            return {name.strip(): own for name, _, own in pieces}

        rows = read_each(texts, read)
        return self._join(
            [part._parse([row[name] for row in rows]) for name, part in self.parts.items()]
        )

    def _join(self, blocks: Sequence[Genes]) -> Genes:
        return np.concatenate(blocks, axis=1, dtype=self.dtype)
