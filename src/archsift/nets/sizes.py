"""The parameters of many networks at once. Building each would take milliseconds."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import torch
from torch import nn

from archsift.nets.building import build, chosen_settings, network_part, operation
from archsift.nets.operations import Operation
from archsift.spaces import Array, ChainSpace, Genes, NodeCellSpace, Space
from archsift.spaces.nasbench import node_widths, projection_parameters

SIZES = ("width", "depth", "stages")


class ParameterFacts:
    """A space's fact `parameters`, for its networks as `build(**sizes)` makes them.

    A choice that is named after a size overrides it. One network is built for each width and
    number of stages, and the others differ from it only inside their cells.
    """

    def __init__(self, space: Space, ops: Mapping[str, Operation] | None, **sizes: int) -> None:
        self._space, self._ops, self._sizes = space, ops, sizes
        example = space.format(space.sample(1, np.random.default_rng(0)))[0]
        self._part, self._example = network_part(space, example)
        self._by_width: dict[int, list[int]] = {}
        self._outside_cells: dict[tuple[int, int], int] = {}

    def __call__(self, genes: Genes) -> dict[str, Array]:
        own = next(own for _, part, own in self._space.split(genes) if part is self._part)
        rows = chosen_settings(self._space, genes)
        widths, depths, all_stages = (
            np.array([row.get(name, self._sizes[name]) for row in rows]) for name in SIZES
        )
        counts = np.zeros(len(genes))
        for width, stages in set(zip(widths.tolist(), all_stages.tolist(), strict=True)):
            alike = (widths == width) & (all_stages == stages)
            inside = self._inside(own[alike], width, stages, depths[alike])
            counts[alike] = self._outside(width, stages) + inside
        return {"parameters": counts}

    def _outside(self, width: int, stages: int) -> int:
        if (width, stages) not in self._outside_cells:
            sizes = self._sizes | {"width": width, "stages": stages, "depth": 1}
            whole = _count(partial(build, self._example, ops=self._ops, space=self._part, **sizes))
            genes = self._part.canonical(self._part.parse([self._example]))
            self._outside_cells[width, stages] = whole - self._inside(genes, width, stages, 1)[0]
        return self._outside_cells[width, stages]

    def _inside(self, genes: Genes, width: int, stages: int, depth: int | Array) -> Array:
        part, total = self._part, np.zeros(len(genes), np.int64)
        if isinstance(part, NodeCellSpace):
            linked, _, ops = part.unpack(genes)
        for stage in range(stages):
            if isinstance(part, NodeCellSpace):
                widths = node_widths(linked, width << stage)
                distinct, places = np.unique(widths, return_inverse=True)
                each = np.array(list(map(self._operations, distinct.tolist())))[places, ops].T
                total += projection_parameters(linked, widths, width << max(stage - 1, 0), depth)
            elif isinstance(part, ChainSpace):
                start, end = (
                    part.lengths(genes)[:, None] * s // stages for s in (stage, stage + 1)
                )
                layers = np.arange(part.max_length)
                each = np.array(self._operations(width << stage))[genes[:, layers]]
                each *= (start <= layers) & (layers < end)
            else:
                each = np.array(self._operations(width << stage))[genes]
            total += depth * each.sum(1)
        return total

    def _operations(self, width: int) -> list[int]:
        """Each operation's parameters, and then 0 for a node that has none."""
        if width not in self._by_width:
            self._by_width[width] = [
                _count(partial(operation(self._part, name, self._ops), width))
                if width and name != getattr(self._part, "zero", None)
                else 0
                for name in self._part.ops
            ] + [0]
        return self._by_width[width]


def _count(make: Callable[[], nn.Module]) -> int:
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in make().parameters())
