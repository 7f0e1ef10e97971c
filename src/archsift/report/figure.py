"""A chart or a drawing as an SVG image of its own."""

import os
import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from archsift.errors import InputError
from archsift.report.drawing import Drawing
from archsift.report.plot import Plot
from archsift.report.templates import ENVIRONMENT

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NOTE_LETTERS = 100


@dataclass(frozen=True)
class Figure:
    """An image that a notebook shows when it is a cell's value.

    Attributes:
        title: What it shows.
        svg: The image, as the text of an SVG file.
    """

    title: str
    svg: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the image as SVG.

        Args:
            path: The file to write. Its name must end in `.svg`.

        Returns:
            The file.

        Raises:
            InputError: If the name has another ending.
        """
        file = Path(path)
        if file.suffix.lower() != ".svg":
            raise InputError(f"A figure is saved as SVG, so {file.name!r} must end in .svg.")
        file.write_text(self.svg, "utf-8")
        return file

    def _repr_svg_(self) -> str:
        return self.svg

    @classmethod
    def of_plot(cls, plot: Plot) -> Self:
        notes = textwrap.wrap(" ".join(plot.notes), _NOTE_LETTERS)
        return cls._rendered(plot.title, plot=plot, notes=notes)

    @classmethod
    def of_drawing(cls, drawing: Drawing) -> Self:
        return cls._rendered(drawing.title or "The best architecture", drawing=drawing)

    @classmethod
    def _rendered(cls, title: str, **content: Any) -> Self:
        svg = ENVIRONMENT.get_template("figure.svg").render(title=title, **content)
        return cls(title, _NOT_IN_XML.sub("\ufffd", svg.strip()))
