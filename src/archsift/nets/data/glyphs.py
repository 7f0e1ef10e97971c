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
# More stray strokes make the digits harder to read.
_STRAYS = 3


def glyphs() -> Raw:
    rng = np.random.default_rng(0)
    return Raw(_draw(3000, rng), _draw(2000, rng), _draw(2000, rng))


def _draw(n: int, rng: np.random.Generator) -> Images:
    labels = np.arange(n) % len(_DIGITS)
    angles = rng.uniform(-0.7, 0.7, (n, 1))
    # Points are complex numbers, so that a rotation is a product.
    bent = _complex(_CORNERS) + _complex(rng.normal(0, 0.08, (n, 6, 2)))
    scales = rng.uniform(3.5, 5.5, (n, 1))
    centres = _complex(rng.uniform(5.5, 9.5, (n, 1, 2)))
    points = bent * np.exp(1j * angles) * scales + centres
    canvas = np.zeros((n, _SIZE, _SIZE))
    for name, (start, end) in _SEGMENTS.items():
        lit = np.array([name in digit for digit in _DIGITS])[labels, None, None]
        canvas = np.maximum(canvas, lit * _stroke(points[:, start], points[:, end]))
    for _ in range(_STRAYS):
        starts = _complex(rng.uniform(0, _SIZE, (n, 2)))
        ends = starts + 3 * np.exp(1j * rng.uniform(0, 7, n))
        canvas = np.maximum(canvas, _stroke(starts, ends))
    pixels = (0.15 + 0.7 * canvas + rng.normal(0, 0.1, canvas.shape)).clip(0, 1)
    return Images((255 * pixels[:, None]).astype(np.uint8), labels)


def _complex(pairs: Array) -> Array:
    return pairs @ [1, 1j]


def _stroke(starts: Array, ends: Array) -> Array:
    """One image for each line. Brightness falls with the distance from the line."""
    offsets = np.arange(_SIZE) + 1j * np.arange(_SIZE)[:, None] - starts[:, None, None]
    lines = (ends - starts)[:, None, None]
    nearest_on_line = (offsets / lines).real.clip(0, 1) * lines
    return (1.2 - np.abs(offsets - nearest_on_line)).clip(0, 1)
