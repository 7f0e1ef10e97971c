"""Where the boxes and arrows of an architecture go in a picture."""

import collections
import itertools
import math
import statistics
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from archsift.formatting import choice_text
from archsift.spaces import Config, Space
from archsift.spaces.cells.base import Graph
from archsift.spaces.choices.layout import Field
from archsift.spaces.flat import cells_and_chains, fields_of, flatten

# In pixels.
_ROW_HEIGHT, _LINE_HEIGHT, _LETTER_WIDTH = 48, 16, 7.4
_MARGIN, _PADDING, _ARROWHEAD, _STACK_GAP = 14, 22, 6, 18
_BLOCK_LETTERS = 36
"""The longest line in a box, so that it fits a phone."""

_Stop = int | tuple[int, int, int]
"""A node, or the place where an edge passes a layer: its source, its target and that layer."""


class Box(NamedTuple):
    x: float
    """Its left side."""
    y: float
    """Its middle."""
    width: float
    lines: list[str]
    colour: int | None
    """Equal for equal operations or blocks. None for the input, the output and sums."""
    number: int | None
    """A node's number in its cell, or a block's in its stack."""

    @property
    def height(self) -> float:
        return _box_height(self.lines)


class Drawing(NamedTuple):
    title: str
    width: float
    height: float
    boxes: list[Box]
    arrows: list[str]
    """SVG paths."""


class _Flow(NamedTuple):
    """The way that a graph runs. Its layers follow each other along it, and spread across it."""

    is_upright: bool
    layer_gap: float
    most_across: float
    """What the boxes of one layer may take. Further ones go to a later layer."""
    lane: float
    """What an edge takes across a layer that it passes."""

    def along(self, box: Box) -> float:
        return box.height if self.is_upright else box.width

    def across(self, box: Box) -> float:
        """With the gap to its neighbour."""
        return box.width + _MARGIN if self.is_upright else _ROW_HEIGHT

    def point(self, along: float, across: float) -> tuple[float, float]:
        along, across = round(along, 1), round(across, 1)
        return (across, along) if self.is_upright else (along, across)


_RIGHTWARDS = _Flow(False, layer_gap=40, most_across=math.inf, lane=_ROW_HEIGHT)
_DOWNWARDS = _Flow(True, layer_gap=30, most_across=290, lane=12)


def drawings(space: Space, config: Config, *, is_upright: bool = False) -> list[Drawing]:
    """A graph for each cell or chain, and a stack for each repeat that is not inside another.

    A graph runs from left to right. An upright one runs down, and is narrow enough for a phone.
    """
    flow = _DOWNWARDS if is_upright else _RIGHTWARDS
    genes = space.parse([config])
    found = [
        _graph(name, part.ops, part.graph(part.configs(part_genes)[0]), flow)
        for name, part, part_genes in cells_and_chains(space, genes)
    ]
    (row,) = flatten(space, genes)
    repeats: dict[Field, dict[str, Field]] = collections.defaultdict(dict)
    for name, field in fields_of(space).items():
        if field.repeats and row.get(name):
            repeats[field.repeats[0]][name] = field
    for repeat, fields in repeats.items():
        found.append(_stack(repeat.name, _block_lines(repeat, fields, row)))
    return found


def _block_lines(repeat: Field, fields: dict[str, Field], row: dict[str, Any]) -> list[list[str]]:
    """What each block of a repeat holds, from the flat `row`."""
    blocks: dict[int, list[str]] = collections.defaultdict(list)
    for name, field in fields.items():
        inner_name = ".".join(field.path[len(repeat.path) :])
        for place, value in enumerate(row[name]):
            is_inactive = value is None and field.dimension and field.dimension.when
            text = f"{inner_name}={choice_text(value)}" if inner_name else choice_text(value)
            blocks[place] += [] if is_inactive else [text]
    return [textwrap.wrap("  ".join(texts), _BLOCK_LETTERS) or [""] for texts in blocks.values()]


def _stack(title: str, blocks: list[list[str]]) -> Drawing:
    """The first block is at the top."""
    width = max(len(line) for lines in blocks for line in lines) * _LETTER_WIDTH + 2 * _PADDING
    boxes: list[Box] = []
    arrows, top = [], 12.0
    for number, lines in enumerate(blocks, 1):
        if boxes:
            arrows.append(f"M{_MARGIN + width / 2} {top - _STACK_GAP}V{top - 1}")
        height = _box_height(lines)
        boxes.append(Box(_MARGIN, top + height / 2, width, lines, blocks.index(lines), number))
        top += height + _STACK_GAP
    return Drawing(title, width + 2 * _MARGIN, top - _STACK_GAP + 8, boxes, arrows)


def _box_height(lines: list[str]) -> float:
    return 14 + _LINE_HEIGHT * len(lines)


def _graph(title: str, ops: tuple[str, ...], graph: Graph, flow: _Flow) -> Drawing:
    """A layered layout. An edge takes a lane in each layer that it passes."""
    labels, edges, numbers = graph
    boxes = []
    for node, label in enumerate(labels):
        lines = textwrap.wrap(label, _BLOCK_LETTERS) or [""]
        width = max(1, *map(len, lines)) * _LETTER_WIDTH + _PADDING
        colour = ops.index(label) if label in ops else None
        boxes.append(Box(0, 0, width, lines, colour, numbers.get(node)))
    depths = _depths(boxes, edges, flow)
    lengths = [0.0] * (max(depths) + 1)
    for depth, box in zip(depths, boxes, strict=True):
        lengths[depth] = max(lengths[depth], flow.along(box))
    starts = list(itertools.accumulate((own + flow.layer_gap for own in lengths), initial=_MARGIN))
    middles = [starts[depth] + lengths[depth] / 2 for depth in depths]

    routes: list[list[_Stop]] = [
        [i, *((i, j, layer) for layer in range(depths[i] + 1, depths[j])), j] for i, j in edges
    ]
    places, breadth = _places_across(boxes, depths, routes, flow)
    for node, box in enumerate(boxes):
        x, y = flow.point(middles[node], places[node])
        boxes[node] = box._replace(x=x - box.width / 2, y=y)
    arrows = [
        _arrow(
            (middles[i] + flow.along(boxes[i]) / 2, middles[j] - flow.along(boxes[j]) / 2 - 1),
            [places[stop] for stop in route],
            starts[depths[i] + 1 :],
            flow,
        )
        for (i, j), route in zip(edges, routes, strict=True)
    ]
    return Drawing(title, *flow.point(starts[-1] - flow.layer_gap + 8, breadth), boxes, arrows)


def _depths(boxes: list[Box], edges: Iterable[tuple[int, int]], flow: _Flow) -> list[int]:
    """Each node's layer: the first that follows its sources' and has room. Sources come first."""
    sources = collections.defaultdict(list)
    for source, target in edges:
        sources[target].append(source)
    depths: list[int] = []
    taken: dict[int, float] = collections.defaultdict(float)
    for node, box in enumerate(boxes):
        depth = max((depths[source] + 1 for source in sources[node]), default=0)
        while taken[depth] and taken[depth] + flow.across(box) > flow.most_across:
            depth += 1
        taken[depth] += flow.across(box)
        depths.append(depth)
    return depths


def _places_across(
    boxes: list[Box], depths: list[int], routes: list[list[_Stop]], flow: _Flow
) -> tuple[dict[_Stop, float], float]:
    """The middle of each stop, and the breadth of the picture.

    A layer is sorted by the mean place of what leads to each stop, so that few edges cross.
    """
    sources: dict[_Stop, list[_Stop]] = collections.defaultdict(list)
    for route in routes:
        for earlier, later in itertools.pairwise(route):
            sources[later].append(earlier)
    layers: dict[int, dict[_Stop, float]] = collections.defaultdict(dict)
    for stop in dict.fromkeys([*range(len(depths)), *sources]):
        if isinstance(stop, int):
            layers[depths[stop]][stop] = flow.across(boxes[stop])
        else:
            layers[stop[2]][stop] = flow.lane

    breadth = max(sum(sizes.values()) for sizes in layers.values()) + _MARGIN
    places: dict[_Stop, float] = {}
    for _, sizes in sorted(layers.items()):
        edge = (breadth - sum(sizes.values())) / 2
        pulls = {
            stop: statistics.fmean([places[s] for s in sources[stop]] or [0]) for stop in sizes
        }
        for stop in sorted(sizes, key=pulls.__getitem__):
            places[stop] = edge + sizes[stop] / 2
            edge += sizes[stop]
    return places, breadth


def _arrow(
    ends: tuple[float, float], places: list[float], starts: Sequence[float], flow: _Flow
) -> str:
    """An SVG path through `places`. It bends in the gap before each layer's start."""

    def at(along: float, across: float) -> str:
        return "{:g} {:g}".format(*flow.point(along, across))

    path = f"M{at(ends[0], places[0])}"
    for start, (earlier, later) in zip(starts, itertools.pairwise(places), strict=False):
        bend = start - flow.layer_gap / 2
        path += f"L{at(start - flow.layer_gap, earlier)}"
        path += f"C{at(bend, earlier)} {at(bend, later)} {at(start - _ARROWHEAD, later)}"
    return f"{path}L{at(ends[1], places[-1])}"
