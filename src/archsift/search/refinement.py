"""Moving a candidate's reals up the acquisition's gradient, to more digits than mutation finds."""

import numpy as np
import scipy

from archsift.search.acquisition import Acquisition
from archsift.spaces import Array, Genes
from archsift.surrogates import Encoder

# Shares of a range. The first must pass the step of a range of whole numbers, which is rounded to.
_PROBE, _DIFFERENCE = 0.03, 1e-5
# Evaluations of the gradient. More would place an optimum more finely than a proposal is rounded.
_STEPS = 12
# A gradient costs an evaluation for each gene, so long repeats are left to mutation.
MOST_FINE_GENES = 64


def refined(genes: Genes, encoder: Encoder, acquisition: Acquisition) -> Genes:
    """Points on the way from one architecture to the acquisition's nearest peak.

    Features are linear in a choice's level, so they are computed once and not at each step. Facts
    and limits are not linear, so the caller judges the points afresh.
    """
    space, count = encoder.space, len(encoder.space.fine_genes)
    levels = space.fine_levels(genes)[0]
    inwards = np.diag(np.where(levels < 0.5, _PROBE, -_PROBE))
    probes = space.with_fine_levels(
        genes.repeat(count + 1, 0), np.vstack([levels, levels + inwards])
    )
    x, probed = encoder.rough(probes).astype(float), space.fine_levels(probes)
    moves = (probed[1:] - probed[0]).diagonal()
    slopes = (x[1:] - x[0]) / np.where(moves, moves, np.inf)[:, None]
    stencil = np.vstack([x[0], x[0] + _DIFFERENCE * slopes])

    def demerit(shifts: Array) -> tuple[float, Array]:
        merits = acquisition(stencil + shifts @ slopes, float)
        return -merits[0], (merits[0] - merits[1:]) / _DIFFERENCE

    found = scipy.optimize.minimize(
        demerit,
        np.zeros(count),
        method="L-BFGS-B",
        jac=True,
        bounds=scipy.optimize.Bounds(-levels, 1 - levels),
        options={"maxfun": _STEPS},
    )
    return space.with_fine_levels(genes.repeat(2, 0), levels + np.outer([1, 0.5], found.x))
