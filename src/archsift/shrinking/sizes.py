"""The sizes that a model can be cut to, as a space: with their costs and their predicted errors."""

import collections
import itertools
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from archsift.shrinking.inputs import Batch, placed
from archsift.shrinking.structure import Structure
from archsift.shrinking.surgery import Block, Part, cut, joined
from archsift.shrinking.tracing import watching
from archsift.spaces import Array, ChoiceSpace, Genes, Space
from archsift.spaces.facts.torch_counts import count_flops

# A part with more units than this has so many sizes. Processors like multiples of 8.
_LEVELS, _MULTIPLE = 32, 8

type Removable = Part | Block
type Polynomial = dict[frozenset[Removable], float]
"""A cost: amounts that each scale with the kept share of some parts and blocks."""


class Choice(NamedTuple):
    """How many units some parts keep, or whether a block is kept (1) or not (0)."""

    name: str
    members: Sequence[Removable]
    levels: list[int]

    @property
    def is_block(self) -> bool:
        return isinstance(self.members[0], Block)


def choice_of(members: Sequence[Removable], name: str | None = None) -> Choice:
    first = members[0]
    if isinstance(first, Block):
        return Choice(f"{first.name}.kept", members, [0, 1])
    multiple = _MULTIPLE if first.units >= _LEVELS * _MULTIPLE // 2 else 1
    steps = np.ceil(np.arange(1, _LEVELS + 1) * first.units / _LEVELS / multiple) * multiple
    levels = np.unique(steps.clip(max=first.units)).astype(int).tolist()
    return Choice(f"{name or first.name}.{first.kind}", members, levels)


class Sizes:
    """A gene is a place in its choice's levels, so the highest genes are the original."""

    def __init__(
        self,
        choices: list[Choice],
        costs: Mapping[str, Polynomial],
        errors: Mapping[Removable, Array],
    ) -> None:
        self.choices, self._costs, self._errors = choices, costs, errors
        self.original = np.array([[len(choice.levels) - 1 for choice in choices]])
        self._blocks = [m for choice in choices for m in choice.members if isinstance(m, Block)]
        self._block_of = {
            member: next((b for b in self._blocks if b.holds(member.name)), None)
            for choice in choices
            for member in choice.members
        }

    @property
    def space(self) -> Space:
        names = [choice.name.split(".") for choice in self.choices]
        # What all names begin with is left out, but for the name of the list of blocks.
        levels = zip(*(name[:-3] for name in names), strict=False)
        shared = len(list(itertools.takewhile(lambda words: len(set(words)) == 1, levels)))
        short = [re.sub(r"\W|^(?=\d)", "_", "_".join(name[max(shared - 1, 0) :])) for name in names]
        space = ChoiceSpace({n: c.levels for n, c in zip(short, self.choices, strict=True)})
        return space.with_facts(self.facts, batch=True).with_signals(
            lambda genes: {"predicted_closeness": np.exp(-self.error(genes))}, batch=True
        )

    def kept(self, genes: Genes) -> dict[Removable, Array]:
        """The units of each part, and 1 or 0 for each block."""
        pairs = zip(self.choices, genes.T, strict=True)
        return {m: np.take(c.levels, column) for c, column in pairs for m in c.members}

    def facts(self, genes: Genes) -> dict[str, Array]:
        shares = {m: kept / getattr(m, "units", 1) for m, kept in self.kept(genes).items()}
        whole = np.ones(len(genes))
        return {
            name: sum(
                (amount * np.prod([whole, *(shares[m] for m in members if m in shares)], 0))
                for members, amount in polynomial.items()
            ).round()  # type: ignore[union-attr]
            for name, polynomial in self._costs.items()
        }

    def block_count(self, genes: Genes) -> Array:
        kept = self.kept(genes)
        return sum((kept[block] for block in self._blocks), np.zeros(len(genes)))

    def error(self, genes: Genes) -> Array:
        """The expected distance from the original's output. The parts' errors are taken to add."""
        kept, total = self.kept(genes), np.zeros(len(genes))
        for member, counts in kept.items():
            block = self._block_of[member]
            total += self._errors[member][counts] * (kept[block] if block else 1)
        return total


def costs_of(model: nn.Module, structure: Structure, example: Batch) -> dict[str, Polynomial]:
    """The parameters, and the FLOPs of one call with `example`."""
    scales = collections.defaultdict(list)
    for part in structure.parts:
        for name, _ in part.unit_of:
            scales[name].append(part)
    blocks = list(itertools.chain(*structure.blocks))

    def polynomial(amounts: Mapping[str, float]) -> Polynomial:
        terms: Polynomial = collections.defaultdict(float)
        for name, amount in amounts.items():
            terms[frozenset([*scales[name], *(b for b in blocks if b.holds(name))])] += amount
        return terms

    by_weight, rest = _flops(model, structure, example)
    flops = polynomial(by_weight)
    flops[frozenset()] += rest
    # The rest, such as attention's, is put down to parts and blocks by leaving some out.
    for group in structure.alike if rest else ():
        one = dict.fromkeys(group, torch.arange(1))
        saved = rest - _flops(cut(model, one), structure, example)[1]
        each = saved / len(group) / (1 - 1 / group[0].units)
        for part in group:
            flops[frozenset([part, *(b for b in blocks if b.holds(part.name))])] += each
            flops[frozenset(b for b in blocks if b.holds(part.name))] -= each
    for alike in structure.blocks if rest else ():
        each = (rest - _flops(cut(model, {}, alike), structure, example)[1]) / len(alike)
        for block in alike:
            flops[frozenset([block])] += each
            flops[frozenset()] -= each
    params = polynomial({name: p.numel() for name, p in model.named_parameters()})
    return {"params": params, "flops": flops}


@torch.no_grad()
def _flops(
    model: nn.Module, structure: Structure, example: Batch
) -> tuple[dict[str, float], float]:
    """Those of each layer's weight, grouped convolutions included, and the rest."""
    by_weight: dict[str, float] = collections.defaultdict(float)

    def watch(name: str, is_output: bool, y: Tensor) -> None:
        layer, module = structure.layers.get(name), model.get_submodule(name)
        if is_output and (layer or isinstance(module, nn.Conv1d | nn.Conv2d | nn.Conv3d)):
            rows = y.numel() // y.shape[layer.channel_axis if layer else 1]
            by_weight[joined(name, "weight")] += 2 * rows * module.get_parameter("weight").numel()

    with watching(model, watch), warnings.catch_warnings(action="ignore"):
        total, _ = count_flops(model, placed(example, model))
    return by_weight, total - sum(by_weight.values())
