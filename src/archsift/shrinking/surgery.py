"""Copying a model with some of its units and blocks taken out."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn


@dataclass(eq=False)
class Part:
    """Units of one kind, such as a layer's heads, of which any may be removed."""

    kind: str
    units: int
    readers: list[str]
    """The layers that take the units' outputs. Each unit has equally many adjacent columns."""
    writers: list[str]
    unit_of: dict[tuple[str, int], Tensor]
    """For an axis of a named parameter or buffer, the unit that each index belongs to."""
    counts: list[str]
    """The attributes, such as `attention.num_heads`, that are proportional to the units."""

    @property
    def name(self) -> str:
        return self.readers[0]


@dataclass(frozen=True)
class Block:
    """A module that adds something to its input, and can be left out."""

    name: str
    tuple_length: int
    """Of its output, or 0 if that is a tensor."""

    def holds(self, name: str) -> bool:
        return name.startswith(f"{self.name}.")


class Skipped(nn.Module):
    """Stands where a block was, so that the others keep their numbers, and so their caches."""

    def __init__(self, tuple_length: int) -> None:
        super().__init__()
        self.tuple_length = tuple_length

    def forward(self, x: Tensor, *_: Any, **__: Any) -> Any:
        return (x, *[None] * (self.tuple_length - 1)) if self.tuple_length else x


def twin_of[Model: nn.Module](model: Model) -> Model:
    """A copy with modules and parameters of its own, whose numbers are shared."""
    shared: dict[int, Any] = {id(buffer): buffer for buffer in model.buffers()}
    shared |= {id(p): nn.Parameter(p.detach(), p.requires_grad) for p in model.parameters()}
    # A weight that a hook computes, as after `weight_norm`, cannot be copied with its graph.
    loose = (
        v for module in model.modules() for v in vars(module).values() if isinstance(v, Tensor)
    )
    return copy.deepcopy(model, {id(tensor): tensor.detach() for tensor in loose} | shared)


def unshare(model: nn.Module) -> None:
    """Give a twin numbers of its own, so that training it leaves the original alone."""
    for parameter in model.parameters():
        parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)
    for name, buffer in model.named_buffers(remove_duplicate=False):
        assign(model, name, buffer.clone())


def cut(model: nn.Module, kept: Mapping[Part, Tensor], dropped: Iterable[Block] = ()) -> nn.Module:
    """A twin with only those units of each part, and without those blocks. Nothing is refitted."""
    smaller = twin_of(model)
    for part, units in kept.items():
        for (name, axis), unit_of in part.unit_of.items():
            tensor = attribute(smaller, name)
            indices = torch.isin(unit_of, units).nonzero()[:, 0].to(tensor.device)
            assign(smaller, name, tensor.detach().index_select(axis, indices))
        for name in part.counts:
            assign(smaller, name, attribute(smaller, name) * len(units) // part.units)
    for block in dropped:
        assign(smaller, block.name, Skipped(block.tuple_length).train(model.training))
    return smaller


def attribute(model: nn.Module, name: str) -> Any:
    owner, _, last = name.rpartition(".")
    return getattr(model.get_submodule(owner), last)


def assign(model: nn.Module, name: str, value: Any) -> None:
    owner, _, last = name.rpartition(".")
    if isinstance(old := attribute(model, name), nn.Parameter):
        value = nn.Parameter(value, old.requires_grad)
    setattr(model.get_submodule(owner), last, value)


def joined(owner: str, name: str) -> str:
    return f"{owner}.{name}" if owner else name
