"""Where the boxes and arrows of an architecture go in a picture."""

import collections
import itertools
import statistics
import textwrap
from typing import Any, NamedTuple

from archsift.report.templates import value_text
from archsift.spaces import Config, Space
from archsift.spaces.base import Graph
from archsift.spaces.fields import Field
from archsift.spaces.flat import fields_of, flatten

# In pixels.
_ROW, _GAP, _LETTER, _LINE, _PADDING, _STACK_GAP = 48, 40, 7.4, 16, 22, 18
_BLOCK_LETTERS = 36
"""The longest line in a block, so that a stack fits a phone."""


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
        _graph(name, part.ops, part.graph(part.configs(own)[0]))
        for name, part, own in space.split(genes)
        if part.ops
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
            text = f"{inner_name}={value_text(value)}" if inner_name else value_text(value)
            blocks[place] += [] if is_inactive else [text]
    return [textwrap.wrap("  ".join(own), _BLOCK_LETTERS) or [""] for own in blocks.values()]


def _stack(title: str, blocks: list[list[str]]) -> Drawing:
    """The first block is at the top."""
    width = max(len(line) for lines in blocks for line in lines) * _LETTER + 2 * _PADDING
    boxes: list[Box] = []
    arrows, top = [], 12.0
    for number, lines in enumerate(blocks, 1):
        if boxes:
            arrows.append(f"M{14 + width / 2} {top - _STACK_GAP}V{top - 1}")
        height = _box_height(lines)
        boxes.append(Box(14, top + height / 2, width, lines, blocks.index(lines), number))
        top += height + _STACK_GAP
    return Drawing(title, width + 28, top - _STACK_GAP + 8, boxes, arrows)


def _box_height(lines: list[str]) -> float:
    return 14 + _LINE * len(lines)


def _graph(title: str, ops: tuple[str, ...], graph: Graph) -> Drawing:
    """Columns by depth. An edge takes a free row in each column that it passes."""
    labels, edges, numbers = graph
    depths = [0] * len(labels)
    for source, target in sorted(edges):
        depths[target] = max(depths[target], depths[source] + 1)
    sizes = [max(len(label), 1) * _LETTER + _PADDING for label in labels]
    widths = [
        max((s for s, d in zip(sizes, depths, strict=True) if d == column), default=0)
        for column in range(max(depths) + 1)
    ]
    lefts = [14 + sum(widths[:column]) + _GAP * column for column in range(len(widths))]
    routes = [
        [i, *((i, j, column) for column in range(depths[i] + 1, depths[j])), j] for i, j in edges
    ]
    columns: dict[int, list[Any]] = collections.defaultdict(list)
    before: dict[Any, list[Any]] = collections.defaultdict(list)
    for route in routes:
        for earlier, later in itertools.pairwise(route):
            before[later].append(earlier)
    for item in dict.fromkeys([*range(len(labels)), *before]):
        columns[depths[item] if isinstance(item, int) else item[2]].append(item)
    height = _ROW * max(map(len, columns.values()))
    ys: dict[object, float] = {}
    for _, items in sorted(columns.items()):
        items.sort(key=lambda item: statistics.fmean([ys[e] for e in before[item]] or [0]))
        ys |= {
            item: (height + _ROW * (2 * row + 1 - len(items))) / 2 for row, item in enumerate(items)
        }
    boxes = [
        Box(
            lefts[d] + (widths[d] - size) / 2,
            ys[i],
            size,
            [label],
            ops.index(label) if label in ops else None,
            numbers.get(i),
        )
        for i, (label, size, d) in enumerate(zip(labels, sizes, depths, strict=True))
    ]
    arrows = []
    for (i, j), route in zip(edges, routes, strict=True):
        path = f"M{boxes[i].x + boxes[i].width} {ys[i]}"
        for column, (earlier, later) in enumerate(itertools.pairwise(route), depths[i] + 1):
            start, bend, end = (lefts[column] - back for back in (_GAP, _GAP / 2, 6))
            path += f"H{start}C{bend} {ys[earlier]} {bend} {ys[later]} {end} {ys[later]}"
        arrows.append(f"{path}H{boxes[j].x - 1}")
    return Drawing(title, lefts[-1] + widths[-1] + 8, height, boxes, arrows)
