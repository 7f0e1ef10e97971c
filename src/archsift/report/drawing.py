"""Where the nodes and edges of an architecture go in a picture."""

import collections
import itertools
import statistics
from typing import Any, NamedTuple

from archsift.spaces import Space

_ROW, _GAP, _LETTER = 48, 40, 7.4


class Box(NamedTuple):
    x: float
    y: float
    width: float
    label: str
    colour: int | None
    """The operation's number, or None for the input, the output and sums."""


class Drawing(NamedTuple):
    title: str
    width: float
    height: float
    boxes: list[Box]
    arrows: list[str]
    """SVG paths."""


def drawings(space: Space, arch: str) -> list[Drawing]:
    genes = space.canonical(space.parse([arch]))
    found = []
    for name, part, own in space.split(genes):
        if part.ops:
            found.append(_lay_out(name, part.ops, *part.graph(part.configs(own)[0])))
    return found


def _lay_out(
    title: str, ops: tuple[str, ...], labels: list[str], edges: list[tuple[int, int]]
) -> Drawing:
    """Columns by depth. An edge takes a free row in each column that it passes."""
    depths = [0] * len(labels)
    for source, target in sorted(edges):
        depths[target] = max(depths[target], depths[source] + 1)
    sizes = [len(label) * _LETTER + 22 for label in labels]
    widths = [
        max((s for s, d in zip(sizes, depths, strict=True) if d == column), default=0)
        for column in range(max(depths) + 1)
    ]
    lefts = [8 + sum(widths[:column]) + _GAP * column for column in range(len(widths))]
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
            label,
            ops.index(label) if label in ops else None,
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
