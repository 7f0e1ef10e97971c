"""A recipe is a warp of the scores and a kind of kernel. The labels choose the one that fits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archsift.spaces import Array
from archsift.surrogates.encoding import Encoder
from archsift.surrogates.kernel import RUGGED, SMOOTH, Kernel, Texture
from archsift.surrogates.warping import Warp


class Recipe(NamedTuple):
    focus: float
    width: float
    """With `focus`, the settings of its `Warp`."""
    texture: Texture
    steps: int
    """How many evaluations the fit of its kernel gets."""
    handicap: float = 0
    """The log of the odds against it, before any label is seen."""

    def warp(self, scores: Array) -> Warp:
        return Warp(scores, self.focus, self.width)


# A search needs the best results told apart, and a ranking needs all of them in order.
FOR_SEARCH = Recipe(focus=0.9, width=0.4, texture=RUGGED, steps=8)
FOR_RANKING = Recipe(focus=0.7, width=0.7, texture=RUGGED, steps=14)
# Where scores vary smoothly with reals, nearly raw scores place an optimum to several digits.
# A few points always look smooth, so this needs good evidence.
_FOR_SMOOTH_SCORES = Recipe(focus=0.9, width=30, texture=SMOOTH, steps=20, handicap=3)


def recipes_for(encoder: Encoder, usual: Recipe) -> list[Recipe]:
    """Smoothness means something only where a choice can change by a little."""
    return [usual, _FOR_SMOOTH_SCORES] if len(encoder.space.fine_genes) else [usual]


def likeliest(
    recipes: Sequence[Recipe], encoder: Encoder, x: Array, scores: Array
) -> tuple[Recipe, Kernel]:
    """The recipe under which the scores are likeliest, and its fitted kernel."""
    fits = []
    for recipe in recipes:
        warp, prior = recipe.warp(scores), encoder.kernel_prior(recipe.texture)
        kernel, loss = prior.fit(x, warp.targets, np.ones(len(x)), recipe.steps)
        fits.append((loss - warp.log_jacobian + recipe.handicap, recipe, kernel))
    _, recipe, kernel = min(fits, key=lambda fit: fit[0])
    return recipe, kernel
