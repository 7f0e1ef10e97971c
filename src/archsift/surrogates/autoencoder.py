"""The auto-encoder behind the assessor and the similarity filter."""

import numpy as np
import torch
from torch import Tensor, nn

from archsift.spaces import Array

_CODE_SIZE = 64
_PRETRAINING_STEPS = 200
_BATCH = 128


class AutoEncoder(nn.Module):
    """Three layers, the middle one narrower."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.code_size = max(1, min(_CODE_SIZE, features * 3 // 4))
        self.encode = nn.Sequential(nn.Linear(features, self.code_size), nn.ELU())
        self.decode = nn.Linear(self.code_size, features)

    def pretrain(self, unlabelled: Tensor) -> None:
        optimizer = torch.optim.Adam(self.parameters(), 5e-3, fused=True)
        for _ in range(_PRETRAINING_STEPS):
            batch = unlabelled[torch.randint(len(unlabelled), (_BATCH,))]
            optimizer.zero_grad()
            (self.decode(self.encode(batch)) - batch).square().mean().backward()
            optimizer.step()


def similarity(distances: Tensor, width: float) -> Tensor:
    """The paper's equation 1, where `width` is 2 sigma^2."""
    return distances.div(-width).exp_()


class CodeSimilarity:
    """Similarity by an auto-encoder that saw no labels. The median pair scores 0.25."""

    def __init__(self, unlabelled: Array, seed: int) -> None:
        rows = torch.tensor(unlabelled).contiguous()
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.manual_seed(seed)
            self._coder = AutoEncoder(rows.shape[1])
            self._coder.pretrain(rows)
        self._coder.requires_grad_(False)
        distances = torch.pdist(self._coder.encode(rows[:1000]))
        self._width = max(float(distances.median().nan_to_num()), 1e-6) / np.log(4)

    def codes(self, x: Array) -> Array:
        return self._coder.encode(torch.tensor(x)).numpy()

    def between(self, codes: Array, others: Array) -> Array:
        distances = torch.cdist(torch.from_numpy(codes), torch.from_numpy(others))
        return similarity(distances, self._width).numpy()
