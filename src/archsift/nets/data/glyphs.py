"""The embedded data set: seven-segment digits, bent and moved, among stray strokes.

The digits share their strokes and differ in how those are joined, so a network's depth and its
field of view matter.
"""

import numpy as np

from archsift.nets.data.dataset import Images, Raw
from archsift.spaces import Array

_SIZE = 16
_CORNERS = np.array([(x, y) for y in (-1, 0, 1) for x in (-0.6, 0.6)])
_SEGMENTS = {
    "a": (0, 1),
    "b": (1, 3),
    "c": (3, 5),
    "d": (4, 5),
    "e": (2, 4),
    "f": (0, 2),
    "g": (2, 3),
}
_DIGITS = ("abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg")
_STRAYS = 3


def glyphs() -> Raw:
    rng = np.random.default_rng(0)
    return Raw(_draw(3000, rng), _draw(2000, rng), _draw(2000, rng))


def _draw(n: int, rng: np.random.Generator) -> Images:
    labels = np.arange(n) % len(_DIGITS)
    angles = rng.uniform(-0.7, 0.7, (n, 1))
    points = (_CORNERS @ [1, 1j] + rng.normal(0, 0.08, (n, 6, 2)) @ [1, 1j]) * np.exp(1j * angles)
    points = points * rng.uniform(3.5, 5.5, (n, 1)) + rng.uniform(5.5, 9.5, (n, 1, 2)) @ [1, 1j]
    canvas = np.zeros((n, _SIZE, _SIZE))
    for name, (start, end) in _SEGMENTS.items():
        lit = np.array([name in digit for digit in _DIGITS])[labels, None, None]
        canvas = np.maximum(canvas, lit * _stroke(points[:, start], points[:, end]))
    for _ in range(_STRAYS):
        starts = rng.uniform(0, _SIZE, (n, 2)) @ [1, 1j]
        canvas = np.maximum(canvas, _stroke(starts, starts + 3 * np.exp(1j * rng.uniform(0, 7, n))))
    pixels = (0.15 + 0.7 * canvas + rng.normal(0, 0.1, canvas.shape)).clip(0, 1)
    return Images((255 * pixels[:, None]).astype(np.uint8), labels)


def _stroke(starts: Array, ends: Array) -> Array:
    """Points are complex numbers. Brightness falls with the distance from the line between them."""
    offsets = np.arange(_SIZE) + 1j * np.arange(_SIZE)[:, None] - starts[:, None, None]
    lines = (ends - starts)[:, None, None]
    return (1.2 - np.abs(offsets - (offsets / lines).real.clip(0, 1) * lines)).clip(0, 1)
