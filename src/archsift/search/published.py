"""The paper's one-shot method: filter, label, fit the assessor once, evolve on it."""

import logging

import numpy as np
from numpy.random import Generator

from archsift.search.base import History, Proposal, Strategy
from archsift.search.design import select_genes
from archsift.search.top_predicted import evolve_on
from archsift.spaces import Genes, Space
from archsift.surrogates.model import Model
from archsift.surrogates.predictors import DEFAULT_PREDICTOR, new_assessor

# More labels make a better model, and leave fewer trainings to try what it predicts.
_LABEL_SHARE = 0.8
_log = logging.getLogger(__name__)


class PublishedSearch(Strategy):
    """Four fifths of the budget label filtered draws. The rest trains the predicted best."""

    def __init__(self, space: Space, seed: int, predictor: str = DEFAULT_PREDICTOR) -> None:
        super().__init__(space, seed, predictor)
        self._to_label: dict[int, Genes] = {}
        self._fitted: dict[bytes, tuple[Model, Genes]] = {}

    def propose(self, history: History, rng: Generator) -> Proposal:
        labels = max(2, int(_LABEL_SHARE * history.planned))
        labelled = np.flatnonzero(history.complete[:labels])
        if len(history.genes) < labels or len(labelled) < 2:
            return Proposal(self.first_new(self._filtered(labels), history, rng))
        genes, losses = history.genes[labelled], history.losses[labelled]
        # A broken limit counts as a bad score. What is outside the space is never proposed anyway.
        is_true = history.eligible[labelled] | ~self.space.is_inside(genes)
        losses = np.where(is_true, losses, losses + 2 * np.ptp(losses))
        signature = genes.tobytes() + losses.tobytes()
        if signature not in self._fitted:
            model = Model(self.space, genes, losses, new_assessor, sign=-1, seed=self.seed)
            ranked = evolve_on(model, self.space, np.random.default_rng(self.seed))
            self._fitted = {signature: (model, ranked)}
        model, ranked = self._fitted[signature]
        genes = self.first_new(ranked, history, rng)
        return Proposal(genes, float(model.predict_genes(genes)[0]))

    def _filtered(self, labels: int) -> Genes:
        if labels not in self._to_label:
            kept, dropped = select_genes(self.space, labels, self.seed, "filter")
            _log.info("The similarity filter kept %d draws and dropped %d.", len(kept), dropped)
            self._to_label = {labels: kept}
        return self._to_label[labels]
