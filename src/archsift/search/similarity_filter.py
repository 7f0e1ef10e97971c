"""The similarity filter of Noguchi and Yamauchi: of two similar draws, train only one."""

import numpy as np

from archsift.errors import import_extra
from archsift.spaces import Array, Genes, Space
from archsift.surrogates import encoder_for

# So many draws are compared at once, which bounds the memory.
_BLOCK = 1024
# Halvings of the range of thresholds.
_BISECTIONS = 12


class SimilarityFilter:
    def __init__(self, space: Space, seed: int) -> None:
        import_extra("torch", "torch", "The similarity filter")
        from archsift.surrogates.autoencoder import CodeSimilarity

        self._encoder = encoder_for(space)
        self._similarity = CodeSimilarity(self._encoder.unlabelled, seed)

    def by_threshold(self, genes: Genes, threshold: float) -> Array:
        """The rows to keep: each that is no more similar than `threshold` to one kept before."""
        codes = self._similarity.codes(self._encoder.rough(genes))
        kept: list[int] = []
        for start in range(0, len(codes), _BLOCK):
            block = codes[start : start + _BLOCK]
            dropped = self._similarity.between(block, codes[kept]).max(1, initial=0) > threshold
            clashes = self._similarity.between(block, block) > threshold
            for row in range(len(block)):
                if not dropped[row]:
                    kept.append(start + row)
                    dropped |= clashes[row]
        return np.array(kept, int)

    def by_count(self, genes: Genes, n: int) -> Array:
        """`n` rows, from the strictest threshold that keeps enough."""
        strict, loose = 0.0, 1.0
        kept = np.arange(len(genes))
        for _ in range(_BISECTIONS):
            middle = (strict + loose) / 2
            survivors = self.by_threshold(genes, middle)
            if len(survivors) >= n:
                kept, loose = survivors, middle
            else:
                strict = middle
        return kept[:n]
