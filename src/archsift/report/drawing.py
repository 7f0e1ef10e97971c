"""Where the boxes and arrows of an architecture go in a picture."""

import collections
import itertools
import statistics
import textwrap
from typing import Any, NamedTuple

from archsift.formatting import choice_text
from archsift.spaces import Config, Space
from archsift.spaces.cells.base import Graph
from archsift.spaces.choices.layout import Field
from archsift.spaces.flat import cells_and_chains, fields_of, flatten

# In pixels.
_ROW_HEIGHT, _LINE_HEIGHT, _LETTER_WIDTH = 48, 16, 7.4
_COLUMN_GAP, _STACK_GAP = 40, 18
_MARGIN, _PADDING, _ARROWHEAD = 14, 22, 6
_BLOCK_LETTERS = 36
"""The longest line in a block, so that a stack fits a phone."""

_Stop = int | tuple[int, int, int]
"""A node, or the place where an edge passes a column: its source, its target and that column."""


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


def drawings(space: Space, config: Config) -> list[Drawing]:
    """A graph for each cell or chain, and a stack for each repeat that is not inside another."""
    genes = space.parse([config])
    found = [
        _graph(name, part.ops, part.graph(part.configs(part_genes)[0]))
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


def _graph(title: str, ops: tuple[str, ...], graph: Graph) -> Drawing:
    """A layered layout: a column for each depth. An edge takes a row in each that it passes."""
    labels, edges, numbers = graph
    depths = [0] * len(labels)
    for source, target in sorted(edges):
        depths[target] = max(depths[target], depths[source] + 1)

    box_widths = [max(len(label), 1) * _LETTER_WIDTH + _PADDING for label in labels]
    widths = [0.0] * (max(depths) + 1)
    for depth, width in zip(depths, box_widths, strict=True):
        widths[depth] = max(widths[depth], width)
    lefts = [_MARGIN + sum(widths[:column]) + _COLUMN_GAP * column for column in range(len(widths))]

    routes: list[list[_Stop]] = [
        [i, *((i, j, column) for column in range(depths[i] + 1, depths[j])), j] for i, j in edges
    ]
    ys, height = _vertical_places(depths, routes)

    boxes = []
    for node, (label, width, depth) in enumerate(zip(labels, box_widths, depths, strict=True)):
        x = lefts[depth] + (widths[depth] - width) / 2
        colour = ops.index(label) if label in ops else None
        boxes.append(Box(x, ys[node], width, [label], colour, numbers.get(node)))
    arrows = [
        _arrow(
            boxes[source], boxes[target], [ys[stop] for stop in route], lefts[depths[source] + 1 :]
        )
        for (source, target), route in zip(edges, routes, strict=True)
    ]
    return Drawing(title, lefts[-1] + widths[-1] + 8, height, boxes, arrows)


def _vertical_places(
    depths: list[int], routes: list[list[_Stop]]
) -> tuple[dict[_Stop, float], float]:
    """The middle of each stop, and the height of the picture.

    A column is sorted by the mean height of what leads to each stop, so that few edges cross.
    """
    sources: dict[_Stop, list[_Stop]] = collections.defaultdict(list)
    for route in routes:
        for earlier, later in itertools.pairwise(route):
            sources[later].append(earlier)
    columns: dict[int, list[_Stop]] = collections.defaultdict(list)
    for stop in dict.fromkeys([*range(len(depths)), *sources]):
        columns[depths[stop] if isinstance(stop, int) else stop[2]].append(stop)

    height = _ROW_HEIGHT * max(map(len, columns.values()))
    ys: dict[_Stop, float] = {}
    for _, stops in sorted(columns.items()):
        stops.sort(
            key=lambda stop: statistics.fmean([ys[source] for source in sources[stop]] or [0])
        )
        for row, stop in enumerate(stops):
            ys[stop] = (height + _ROW_HEIGHT * (2 * row + 1 - len(stops))) / 2
    return ys, height


def _arrow(source: Box, target: Box, ys: list[float], lefts: list[float]) -> str:
    """An SVG path through the heights `ys`. It bends in the gap before each column's left side."""
    path = f"M{source.x + source.width} {source.y}"
    for left, (earlier, later) in zip(lefts, itertools.pairwise(ys), strict=False):
        start, bend, end = left - _COLUMN_GAP, left - _COLUMN_GAP / 2, left - _ARROWHEAD
        path += f"H{start}C{bend} {earlier} {bend} {later} {end} {later}"
    return f"{path}H{target.x - 1}"
