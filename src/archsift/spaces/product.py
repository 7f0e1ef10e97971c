"""Spaces made of several parts, such as a cell plus a learning rate."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from archsift.errors import ArchError, InputError, located, quoted, suggest
from archsift.spaces.base import (
    Array,
    Carried,
    Config,
    Configs,
    Features,
    Genes,
    Space,
    all_combinations,
    carry_from,
    read_each,
)
from archsift.spaces.choices import NAME, ChoiceSpace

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
            parts = {name.strip(): own for name, _, own in pieces}
            if len(parts) < len(pieces) or not parts.keys() <= self.parts.keys():
                raise ArchError(self._expected())
            return parts

        return self._parse_configs(read_each(texts, read))

    def _parse_configs(self, configs: Configs) -> Genes:
        for index, config in enumerate(configs):
            for name in config.keys() - self.parts.keys():
                raise ArchError(f"unknown part {quoted(name)}. {suggest(name, self.parts)}", index)
        blocks = []
        for name, part in self.parts.items():
            try:
                # A part that is left out is made of its defaults, if it has them.
                blocks.append(part._read([config.get(name, {}) for config in configs]))
            except ArchError as error:
                is_given = name in configs[error.index]
                reason = f"in the part {name!r}, {error}"
                if not is_given:
                    reason = f"the part {name!r} is missing: {self._expected()}"
                raise ArchError(reason, error.index) from None
        return self._join(blocks)

    def _carry(self, configs: Configs, earlier: Sequence[Self]) -> Carried:
        for name in sorted(set().union(*configs) - self.parts.keys()):
            raise InputError(f"the part {name!r} was tried, and is gone. Keep it, with one value.")
        carried = {}
        for name, part in self.parts.items():
            own = [config.get(name, {}) for config in configs]
            with located(f"part {name!r}"):
                if not all(own) and not isinstance(part, ChoiceSpace):
                    raise InputError(
                        "earlier trials lack it. A new part must be made of choices, each with "
                        "a `default`: the value that earlier trials had."
                    )
                former = [before.parts[name] for before in earlier if name in before.parts]
                carried[name] = carry_from(part, own, former)
        return Carried(
            ProductSpace({name: part.cover for name, part in carried.items()}),
            self._join([part.nearest for part in carried.values()]),
            np.logical_and.reduce([part.inside for part in carried.values()]),
        )

    def _translate(self, source: Self, genes: Genes) -> Genes:
        return self._join(
            [self.parts[name]._translate(part, own) for name, part, own in source.split(genes)]
        )

    def _expected(self) -> str:
        return "expected each part once, as in " + ";".join(f"{name}:..." for name in self.parts)

    def _join(self, blocks: Sequence[Genes]) -> Genes:
        return np.concatenate(blocks, axis=1, dtype=self.dtype)
