"""The semi-supervised assessor of Tang et al. (CVPR 2020): auto-encoder, relation graph, GCN."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from archsift.spaces import Array
from archsift.surrogates.autoencoder import AutoEncoder, similarity
from archsift.surrogates.base import Surrogate

_STEPS = 250
_BATCH = 128  # labelled, and as many unlabelled
_HIDDEN = 128
_INPUT_NOISE = 0.3
# In the relation graph, a typical cell has this similarity to its nearest neighbour.
_NEAREST_SIMILARITY = 0.07
_WEAK_EDGE = 0.03


class Assessor(Surrogate):
    """`reconstruction` is the paper's lambda. `graph=False` leaves each cell with its own loop.

    As published, it counts all labels alike, and is as sure of one prediction as of another.
    """

    def __init__(self, *arguments: Any, graph: bool = True, reconstruction: float = 0.5) -> None:
        super().__init__(*arguments)
        self._graph, self._reconstruction = graph, reconstruction

    def fit(self, x: Array, y: Array, noisiness: Array) -> None:
        labelled, targets = torch.tensor(x).float().contiguous(), torch.tensor(y).float()
        unlabelled = torch.tensor(self.encoder.unlabelled).contiguous()
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.manual_seed(self.seed)
            self._coder = AutoEncoder(x.shape[1])
            if self._reconstruction:
                self._coder.pretrain(unlabelled)
            self._first = nn.Linear(self._coder.code_size, _HIDDEN)
            self._second = nn.Linear(_HIDDEN, _HIDDEN)
            self._head = nn.Linear(_HIDDEN, 1)
            modules = nn.ModuleList([self._coder, self._first, self._second, self._head])
            self._train(modules, labelled, targets, unlabelled, self._reconstruction)
            anchors = torch.cat([_draw(labelled), _draw(unlabelled)]).double()
        # Doubles, so that rounding does not depend on the size of a query.
        modules.double().requires_grad_(False)
        self._anchor_codes = self._coder.encode(anchors)
        self._width = _graph_width(torch.cdist(self._anchor_codes, self._anchor_codes))
        self._anchor_states = self._assess_batch(self._anchor_codes)[1]

    def mean(self, x: Array) -> Array:
        """Each query is joined to the fixed anchors, never to other queries."""
        means = []
        for chunk in torch.split(torch.tensor(x), 512):
            codes = self._coder.encode(chunk.double())
            edges = self._edges(torch.cdist(codes, self._anchor_codes), self._width)
            hidden = self._first(_convolve(edges, codes, self._anchor_codes)).relu()
            hidden = self._second(_convolve(edges, hidden, self._anchor_states)).relu()
            means.append(self._head(hidden)[:, 0])
        return torch.cat(means).numpy()

    def predict(self, x: Array) -> tuple[Array, Array]:
        return self.mean(x), np.ones(len(x))

    def _train(
        self, modules: nn.Module, labelled: Tensor, y: Tensor, unlabelled: Tensor, weight: float
    ) -> None:
        decay = 20 / len(y) ** (1 / 3)  # few labels overfit sooner
        optimizer = torch.optim.AdamW(modules.parameters(), 4e-3, weight_decay=decay, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _STEPS)
        for _ in range(_STEPS):
            rows = torch.randperm(len(y))[:_BATCH]
            batch = torch.cat([labelled[rows], _draw(unlabelled)])
            codes = self._coder.encode(batch + _INPUT_NOISE * torch.randn_like(batch))
            predicted = self._assess_batch(codes)[0][: len(rows)]
            regression = (predicted - y[rows]).square().mean()
            errors = (self._coder.decode(codes) - batch).square().mean(1)
            reconstruction = errors[: len(rows)].mean() + errors[len(rows) :].mean()
            optimizer.zero_grad()
            ((1 - weight) * regression + weight * reconstruction).backward()
            optimizer.step()
            schedule.step()

    def _assess_batch(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """The scores of a batch joined by its own graph, and the first layer's states."""
        with torch.no_grad():
            distances = torch.cdist(codes, codes)
            edges = self._edges(distances, _graph_width(distances)).fill_diagonal_(0)
        states = self._first(_convolve(edges, codes, codes)).relu()
        hidden = self._second(_convolve(edges, states, states)).relu()
        return self._head(hidden)[:, 0], states

    def _edges(self, distances: Tensor, width: float) -> Tensor:
        # Weak edges fade to zero, so that a score is continuous in the code.
        return similarity(distances, width).sub_(_WEAK_EDGE).relu_().mul_(self._graph)


def _convolve(edges: Tensor, nodes: Tensor, neighbours: Tensor) -> Tensor:
    """The weighted mean of a node and its neighbours."""
    return (nodes + edges @ neighbours) / (1 + edges.sum(1, keepdim=True))


def _graph_width(distances: Tensor) -> float:
    nearest = distances.masked_fill(distances < 1e-2, math.inf).amin(1).median()
    return min(float(nearest), 1e6) / -math.log(_NEAREST_SIMILARITY)


def _draw(rows: Tensor) -> Tensor:
    return rows[torch.randperm(len(rows))[:_BATCH]]
