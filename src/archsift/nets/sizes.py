"""The parameters of many networks at once. Building each would take milliseconds."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import torch
from torch import nn

from archsift.nets.building import build, chosen_settings, network_part
from archsift.nets.families import family_of
from archsift.nets.operations import Operation
from archsift.spaces import Array, Genes, Space
from archsift.spaces.flat import cells_and_chains

SIZES = ("width", "depth", "stages")


class ParameterFacts:
    """A space's fact `params`, for its networks as `build(**sizes)` makes them.

    A choice that is named after a size overrides it. One network is built for each width and
    number of stages, and the others differ from it only inside their cells.
    """

    def __init__(self, space: Space, ops: Mapping[str, Operation] | None, **sizes: int) -> None:
        self._space, self._ops, self._sizes = space, ops, sizes
        example = space.format(space.sample(1, np.random.default_rng(0)))[0]
        self._part, self._example = network_part(space, example)
        self._family = family_of(self._part, ops)
        self._by_width: dict[int, list[int]] = {}
        self._by_shape: dict[tuple[int, int], int] = {}

    def __call__(self, genes: Genes) -> dict[str, Array]:
        ((_, _, cells),) = cells_and_chains(self._space, genes)
        rows = chosen_settings(self._space, genes)
        widths, depths, all_stages = (
            np.array([row.get(name, self._sizes[name]) for row in rows]) for name in SIZES
        )
        counts = np.zeros(len(genes))
        for width, stages in set(zip(widths.tolist(), all_stages.tolist(), strict=True)):
            alike = (widths == width) & (all_stages == stages)
            inside = self._in_cells(cells[alike], width, stages, depths[alike])
            counts[alike] = self._outside_of_cells(width, stages) + inside
        return {"params": counts}

    def _outside_of_cells(self, width: int, stages: int) -> int:
        """The parameters that all networks of one shape share: the stem, reductions and head."""
        if (width, stages) not in self._by_shape:
            sizes = self._sizes | {"width": width, "stages": stages, "depth": 1}
            whole = _count(partial(build, self._example, ops=self._ops, space=self._part, **sizes))
            genes = self._part.canonical(self._part.parse([self._example]))
            self._by_shape[width, stages] = whole - self._in_cells(genes, width, stages, 1)[0]
        return self._by_shape[width, stages]

    def _in_cells(self, genes: Genes, width: int, stages: int, depth: int | Array) -> Array:
        in_stage = partial(self._family.stage_parameters, genes, self._operations, width)
        return np.sum([in_stage(stage, stages, depth) for stage in range(stages)], axis=0)

    def _operations(self, width: int) -> list[int]:
        """Each operation's parameters, and then 0 for a node that has none."""
        if width not in self._by_width:
            counts = [self._operation(name, width) for name in self._part.ops]
            self._by_width[width] = [*counts, 0]
        return self._by_width[width]

    def _operation(self, name: str, width: int) -> int:
        is_built = width and name != self._part.zero
        return _count(partial(self._family.operation(name), width)) if is_built else 0


def _count(make: Callable[[], nn.Module]) -> int:
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in make().parameters())
