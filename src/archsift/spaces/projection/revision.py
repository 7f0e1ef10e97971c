"""Carrying a study's results over to its changed space."""

import contextlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from archsift.errors import ArchError, InputError
from archsift.spaces.arrays import Array, Genes
from archsift.spaces.base import Config, Configs, Features, Space
from archsift.spaces.choices.space import ChoiceSpace
from archsift.spaces.facts.sources import FactSource
from archsift.spaces.loading import space_from_description
from archsift.spaces.parsing import read_rows
from archsift.spaces.projection.cover import ChoiceCover, in_cover
from archsift.spaces.projection.nearest import carry, project
from archsift.spaces.variables import LazyVariables, Variable


@dataclass(frozen=True)
class Revision:
    space: Space
    """The space for a strategy: the present one, or one that also holds the results outside it."""
    genes: Genes
    """One row for each config, in `space`."""
    inside: Array
    """Which configs lie in the present space."""


def carry_over(space: Space, earlier: Sequence[Mapping[str, Any]], configs: Configs) -> Revision:
    """Give genes to all that a study has tried, in its present space or outside it.

    `earlier` has the descriptions of its former spaces, oldest first, without those that were
    replaced before the first trial. Raises `InputError` where the configs would lose their meaning.
    """
    if not earlier or not configs:
        with contextlib.suppress(ArchError):
            return Revision(space, space.parse(configs), np.ones(len(configs), bool))
    former = [space_from_description(description) for description in earlier]
    try:
        cover, nearest, inside, outside = _carried(configs, space, former)
    except InputError as error:
        raise InputError(
            f"The space has changed in a way that loses this study's results: {error} "
            "You can also undo the change, or use a new folder."
        ) from None
    if inside.all():
        return Revision(space, nearest, inside)

    _, first, numbers = np.unique(cover.keys(outside), return_index=True, return_inverse=True)
    revised = RevisedSpace(space, cover, outside[first], nearest[~inside][first])
    genes = revised.from_present(nearest)
    genes[~inside] = revised.outside[numbers]
    return Revision(revised, genes, inside)


def _carried(
    configs: Configs, space: Space, earlier: Sequence[Space]
) -> tuple[Space, Genes, Array, Genes]:
    """The fields of `Carried`, and the configs that are outside as genes of the cover."""
    if not isinstance(space, ChoiceSpace):
        cover, nearest, inside = carry(configs, space, earlier)
        return cover, nearest, inside, cover._read(list(itertools.compress(configs, ~inside)))
    # The cover comes first, since it refuses a choice that has become another kind of node.
    cover = ChoiceCover(space, configs, earlier)
    projection = project(configs, space, earlier or [space])
    nearest, inside = projection.genes, projection.inside
    outside = cover._read(list(itertools.compress(configs, ~inside)))
    nearest[~inside] = cover.tree.without_absent(nearest[~inside], outside)
    return cover, space.canonical(nearest), inside, outside


class RevisedSpace(Space):
    """The present space, plus a list of architectures outside it, which are never proposed.

    The genes are the present space's, and then a tag: 0 inside, and k for the k-th architecture
    outside. Such a row's other genes are those of its stand-in, a similar architecture inside,
    which takes its place as a parent. So the search moves in the present space alone, however
    small that is. Features come from the cover, which has every architecture's true values.

    `outside` has the distinct architectures outside as genes of `cover`, and `stand_ins` has genes
    of `present` for each of them.
    """

    dtype = np.int64

    def __init__(self, present: Space, cover: Space, outside: Genes, stand_ins: Genes) -> None:
        self._present, self._cover, self._in_cover = present, cover, outside
        self.sizes = np.r_[present.sizes, 1]  # a search gives the tag one value
        self.fact_sources = present.fact_sources
        self._tags = {key: tag for tag, key in enumerate(cover.keys(outside).tolist(), 1)}
        is_sound = present.is_valid(stand_ins)[:, None]
        stand_ins = np.where(is_sound, stand_ins, present.sample(1, np.random.default_rng(0)))
        self._outside = self.from_present(present.canonical(stand_ins))
        self._outside[:, -1] = np.arange(1, len(outside) + 1)

    def from_present(self, genes: Genes) -> Genes:
        return np.column_stack([genes, np.zeros(len(genes), self.dtype)])

    @property
    def declared(self) -> Space:
        return self._present

    @property
    def outside(self) -> Genes:
        return self._outside

    def _nearest(self, genes: Genes) -> Genes:
        return self.from_present(genes[:, :-1])

    def per_row[Row](self, genes: Genes, show: Callable[[Space, Genes], list[Row]]) -> list[Row]:
        tags = genes[:, -1]
        inside = iter(show(self._present, self._untagged(genes[tags == 0])))
        outside = iter(show(self._cover, self._in_cover[tags[tags > 0] - 1]))
        return [next(outside if tag else inside) for tag in tags.tolist()]

    def format(self, genes: Genes) -> list[str]:
        return self.per_row(genes, lambda space, rows: space.format(rows))

    def configs(self, genes: Genes) -> list[Config]:
        return self.per_row(genes, lambda space, rows: space.configs(rows))

    def features(self, genes: Genes) -> Features:
        return self._cover.features(self._cover.canonical(self._covered(genes)))

    @property
    def all_fact_sources(self) -> list[FactSource]:
        return self._present.all_fact_sources

    def _facts(self, genes: Genes) -> dict[str, Array]:
        """NaN outside the space, for which the user's function was not written."""
        facts = self._present.facts(self._untagged(genes))
        return {name: np.where(genes[:, -1] == 0, column, np.nan) for name, column in facts.items()}

    @property
    def all_signal_sources(self) -> list[FactSource]:
        return self._present.all_signal_sources

    def signals(self, genes: Genes) -> dict[str, Array]:
        return self._present.signals(self._untagged(genes))

    def variables(self, genes: Genes) -> Mapping[str, Variable]:
        """With a row from outside, a repeat may have more places, and no value has a gene."""
        if not genes[:, -1].any():
            return self._present.variables(self._untagged(genes))
        covered = self._cover.variables(self._covered(genes))
        return LazyVariables(covered, lambda name: covered[name]._replace(columns=None))

    def canonical(self, genes: Genes) -> Genes:
        return np.column_stack([self._present.canonical(self._untagged(genes)), genes[:, -1]])

    def _is_valid(self, genes: Genes) -> Array:
        return self._present.is_valid(self._untagged(genes)) & (genes[:, -1] == 0)

    def _sample(self, n: int, rng: Generator) -> Genes:
        return self.from_present(self._present.sample(n, rng))

    def redraw(self, values: Array, columns: Array, rng: Generator) -> Array:
        redrawn, is_gene = values.copy(), columns < len(self._present.sizes)
        before = values[is_gene].astype(self._present.dtype)
        redrawn[is_gene] = self._present.redraw(before, columns[is_gene], rng)
        return redrawn

    def _step(self, genes: Genes, rng: Generator, columns: Array | None = None) -> Genes:
        columns = None if columns is None else columns % len(self._present.sizes)
        return self.from_present(self._present.step(self._untagged(genes), rng, columns))

    @property
    def fine_genes(self) -> Array:
        return self._present.fine_genes

    def fine_levels(self, genes: Genes) -> Array:
        return self._present.fine_levels(self._untagged(genes))

    def with_fine_levels(self, genes: Genes, levels: Array) -> Genes:
        return self.from_present(self._present.with_fine_levels(self._untagged(genes), levels))

    def _list_all(self, limit: int) -> Genes | None:
        listing = self._present.list_all(limit)
        return None if listing is None else self.from_present(listing)

    def _describe(self) -> dict[str, Any]:
        return self._present.describe()

    def _parse(self, texts: Sequence[str]) -> Genes:
        return self._read(texts)

    def _parse_configs(self, configs: Configs) -> Genes:
        return self._read(configs)

    def _read(self, archs: Sequence[Any]) -> Genes:
        tags = np.array(self._tags_of(archs), int)
        genes = self._outside[np.maximum(tags - 1, 0)]
        rows = np.flatnonzero(tags == 0).tolist()
        genes[rows] = self.from_present(read_rows(archs, rows, self._present._read))
        return genes

    def _tags_of(self, archs: Sequence[Any]) -> list[int]:
        """Zero for what the cover cannot read, so that the present space words the error."""
        try:
            keys = self._cover.keys(self._cover._read(archs))
        except ArchError:
            if len(archs) == 1:
                return [0]
            middle = len(archs) // 2
            return self._tags_of(archs[:middle]) + self._tags_of(archs[middle:])
        return [self._tags.get(key, 0) for key in keys.tolist()]

    def _covered(self, genes: Genes) -> Genes:
        tags = genes[:, -1]
        covered = self._in_cover[np.maximum(tags - 1, 0)]
        if (inside := tags == 0).any():
            covered[inside] = in_cover(self._untagged(genes[inside]), self._present, self._cover)
        return covered

    def _untagged(self, genes: Genes) -> Genes:
        return genes[:, :-1].astype(self._present.dtype)
