"""A recipe is a warp of the scores and a kind of kernel. The labels choose the one that fits."""

from typing import NamedTuple

from archsift.spaces import Array
from archsift.surrogates.encoding import Encoder
from archsift.surrogates.kernel import RUGGED, SMOOTH, Texture
from archsift.surrogates.warping import Warp


class Recipe(NamedTuple):
    focus: float
    width: float
    """With `focus`, the settings of its `Warp`."""
    texture: Texture
    steps: int
    """How many evaluations the fit of its kernel gets. With none, it keeps its prior's centre."""
    handicap: float = 0
    """The log of the odds against it, before any label is seen."""

    @property
    def is_smooth(self) -> bool:
        return self.texture.is_smooth

    def warp(self, scores: Array) -> Warp:
        return Warp(scores, self.focus, self.width)


# A search needs the best results told apart, and a ranking needs all of them in order.
FOR_SEARCH = Recipe(focus=0.9, width=0.4, texture=RUGGED, steps=8)
FOR_RANKING = Recipe(focus=0.7, width=0.7, texture=RUGGED, steps=14)
# For a scheduler, which fits anew for every trial. Much of what a curve goes on to gain is luck.
UNTUNED = FOR_SEARCH._replace(steps=0)
FOR_GAINS = UNTUNED._replace(texture=RUGGED._replace(noise=0.5))
# Where scores vary smoothly with reals, nearly raw scores place an optimum to several digits.
# A few points always look smooth, so this needs good evidence.
_FOR_SMOOTH_SCORES = Recipe(focus=0.9, width=30, texture=SMOOTH, steps=20, handicap=3)


def recipes_for(encoder: Encoder, usual: Recipe) -> list[Recipe]:
    """Smoothness means something only where a choice can change by a little."""
    return [usual, _FOR_SMOOTH_SCORES] if len(encoder.space.fine_genes) else [usual]
