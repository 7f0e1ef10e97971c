"""Which channels and weights make up each head, neuron or channel, as gradients show it.

A gradient of NaN is sent back from some units' columns of the layers that read them. It reaches
just what those units are made from, whatever the weights are. A few such probes spell out each
channel's unit in binary.
"""

import itertools
import math

import torch
from torch import Tensor, nn

from archsift.shrinking.surgery import Part, joined
from archsift.shrinking.tracing import Trace

# The names under which layers and norms keep their own sizes.
_INPUT_SIZES = ("in_features", "in_channels", "nx")
_OUTPUT_SIZES = ("out_features", "out_channels", "nf")
_CHANNEL_COUNTS = ("num_features", "num_parameters", "in_channels", "out_channels", "groups")


def islands(trace: Trace) -> list[tuple[list[str], set[str]]]:
    """The layers that read from each island, and its leaves."""
    found: list[tuple[list[str], set[str]]] = []
    order = list(trace.layers).index
    for reader in trace.layers:
        readers, leaves = [reader], trace.sources(trace.inputs_of(reader))
        for other in [island for island in found if island[1] & leaves]:
            found.remove(other)
            readers, leaves = other[0] + readers, other[1] | leaves
        found.append((sorted(readers, key=order), leaves))
    return sorted(found, key=lambda island: order(island[0][0]))


def part_of(model: nn.Module, trace: Trace, readers: list[str], leaves: set[str]) -> Part | None:
    """The island in its smallest units. None if everything in it touches everything."""
    layers = trace.layers
    widths = [trace.inputs_of(name)[0].shape[layers[name].channel_axis] for name in readers]
    divisors = (n for n in range(math.gcd(*widths), 1, -1) if math.gcd(*widths) % n == 0)
    writers = [name for name in layers if name in leaves]
    # The writers alone decide, since the gradient of an embedding would be slow to probe.
    units = next((count for count in divisors if _units_of(trace, readers, writers, count)), 0)
    if not units or not (found := _units_of(trace, readers, sorted(leaves), units)):
        return None
    unit_of: dict[tuple[str, int], Tensor] = {}
    counts: list[str] = []

    def add(name: str, axis: int, labels: Tensor, sizes: tuple[str, ...]) -> None:
        """With the module's vectors of that length, such as a bias or a norm's statistics."""
        owner, _, _ = name.rpartition(".")
        module = model.get_submodule(owner)
        unit_of[name, axis] = labels
        own = itertools.chain(
            module.named_parameters(owner, False), module.named_buffers(owner, False)
        )
        if sizes is not _INPUT_SIZES and name.endswith(("weight", "bias")):
            unit_of.update({(n, 0): labels for n, t in own if t.shape == labels.shape})
        counts.extend(joined(owner, size) for size in sizes if size in vars(module))

    for name, width in zip(readers, widths, strict=True):
        labels = torch.arange(width) // (width // units)
        add(joined(name, "weight"), 1 - layers[name].output_axis, labels, _INPUT_SIZES)
    for name, (axis, labels) in found.items():
        if name in layers:
            add(joined(name, "weight"), layers[name].output_axis, labels, _OUTPUT_SIZES)
        else:
            add(name, axis, labels, _CHANNEL_COUNTS)
    is_spatial = any(layers[name].is_convolution for name in readers + writers)
    kind = "channels" if is_spatial else "neurons" if units == widths[0] else "heads"
    return Part(kind, units, readers, writers, unit_of, list(dict.fromkeys(counts)))


def _units_of(
    trace: Trace, readers: list[str], leaves: list[str], units: int
) -> dict[str, tuple[int, Tensor]] | None:
    """For each leaf, the axis along which it belongs to units, and the unit of each index.

    A parameter that all units share is left out. None if the writers do not split into so many.
    """
    axes = {
        name: [trace.layers[name].channel_axis]
        if name in trace.layers
        else range(trace.leaves[name][0].ndim)
        for name in leaves
    }
    labels = {(name, axis): torch.tensor(0) for name in leaves for axis in axes[name]}
    for bit in range((units - 1).bit_length()):
        has_bit = (torch.arange(units) >> bit & 1).bool()
        ones, zeros = (_reached(trace, readers, leaves, side) for side in (has_bit, ~has_bit))
        for name, axis in list(labels):
            one, zero = (_along(side[name], axis) for side in (ones, zeros))
            if (one ^ zero).all():
                labels[name, axis] = labels[name, axis] + (one.long() << bit)
            elif name in trace.layers:
                return None
            else:
                del labels[name, axis]
    # Unequal units, as after a concatenation, could leave a layer with no channel at all.
    if any(found.bincount(minlength=units).diff().any() for found in labels.values()):
        return None
    return {name: (axis, found) for (name, axis), found in labels.items()}


def _reached(
    trace: Trace, readers: list[str], leaves: list[str], chosen: Tensor
) -> dict[str, list[Tensor]]:
    """For each leaf, which of its numbers the chosen units are made from."""
    inputs, probes = [], []
    for name in readers:
        axis = trace.layers[name].channel_axis
        for x in filter(lambda x: x.requires_grad, trace.inputs_of(name)):
            probe = torch.zeros_like(x)
            columns = chosen.repeat_interleave(x.shape[axis] // len(chosen)).to(x.device)
            probe.movedim(axis, -1)[..., columns] = math.nan
            inputs.append(x)
            probes.append(probe)
    tensors = [tensor for name in leaves for tensor in trace.leaves[name]]
    gradients = iter(
        torch.autograd.grad(inputs, tensors, probes, retain_graph=True, materialize_grads=True)
    )
    return {name: [next(gradients).isnan() for _ in trace.leaves[name]] for name in leaves}


def _along(masks: list[Tensor], axis: int) -> Tensor:
    flat = [mask.movedim(axis, 0).reshape(mask.shape[axis], -1).any(1) for mask in masks]
    return torch.stack(flat).any(0).cpu()
