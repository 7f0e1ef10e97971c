"""What can be removed from a model. Each removal is tried, and kept only if the model agrees."""

import collections
import contextlib
import dataclasses
import itertools
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from archsift.shrinking.inputs import Batch, run, tensors_in
from archsift.shrinking.layers import is_close
from archsift.shrinking.surgery import Block, Part, attribute, cut, joined
from archsift.shrinking.tracing import Point, Trace, watching
from archsift.shrinking.units import islands, part_of

# The most attributes, such as a count of heads, that are changed together to make a cut work.
_MOST_COUNTS = 3


class Sink(NamedTuple):
    """Where a layer's output has joined the residual stream, each channel times its `gain`."""

    point: Point
    gain: Tensor

    @classmethod
    def at_output(cls, layer: str, call: int) -> Sink:
        return cls(Point(layer, True, call), torch.ones(1))


class Structure:
    """
    Attributes:
        alike: The parts, in groups that are built alike. `blocks` are grouped in the same way.
        sinks: For each layer, one for each of its calls.
        left: Why each matrix of weights keeps its size, by its module's name.
        widest: The most numbers that a part's layer reads or writes at once, for this batch.
        refittable: The layers whose weights are their own, and whose output is not vast.
    """

    def __init__(self, model: nn.Module, batch: Batch) -> None:
        self._model, self._batch, trace = model, batch, Trace(model, batch)
        self.layers, self._output_shapes = trace.layers, [t.shape for t in trace.outputs]
        self._reasons: dict[str, str] = {}
        self._tied = _tied(model)
        self.alike = [
            group for group in _grouped(self._candidates(trace)) if self._find_counts(group)
        ]
        self.blocks = [
            group
            for group in _grouped(_blocks(model, trace))
            if self._outputs(cut(model, {}, group))
        ]
        self.sinks = {name: _sinks(trace, name) for name in trace.layers}
        read = [trace.inputs_of(name)[0] for name in trace.layers]
        written = [trace.leaves[name][0] for part in self.parts for name in part.writers]
        self.widest = max((tensor.numel() for tensor in read + written), default=1)
        readers = {name for part in self.parts for name in part.readers}
        self.refittable = [
            name
            for name in trace.layers
            if joined(name, "weight") not in self._tied
            and (name in readers or trace.leaves[name][0].numel() <= self.widest)
        ]

    @property
    def parts(self) -> list[Part]:
        order = list(self.layers).index
        return sorted(itertools.chain(*self.alike), key=lambda part: order(part.name))

    @property
    def left(self) -> dict[str, str]:
        shrunk = {name for part in self.parts for name, _ in part.unit_of}
        matrices = [n for n, p in self._model.named_parameters() if p.ndim > 1 and n not in shrunk]
        owners = [name.rpartition(".")[0] or name for name in matrices]
        other = "it is not called as a linear layer or a convolution"
        joins = "it reads the model's input and writes its output"
        return {n: self._reasons.get(n, joins if n in self.layers else other) for n in owners}

    def leave(self, parts: Iterable[Part], reason: str) -> None:
        """Let these keep their size."""
        for part in parts:
            self._reasons |= dict.fromkeys(part.readers + part.writers, reason)
            others = ([other for other in group if other is not part] for group in self.alike)
            self.alike = [group for group in others if group]

    def keep(self, modules: Sequence[str]) -> None:
        """Leave these whole: their parts, the blocks in them, and the blocks that hold them."""

        def touches(name: str) -> bool:
            pairs = itertools.chain(*(((name, m), (m, name)) for m in modules))
            return any(f"{inner}.".startswith(f"{outer}.") for inner, outer in pairs)

        kept = [part for part in self.parts if any(touches(name) for name, _ in part.unit_of)]
        self.leave(kept, "you named it, or a layer that shares its units, in keep")
        groups = ([block for block in group if not touches(block.name)] for group in self.blocks)
        self.blocks = [group for group in groups if group]

    def _candidates(self, trace: Trace) -> Iterator[tuple[Hashable, Part]]:
        model, returned = self._model, trace.sources(trace.outputs)
        for readers, leaves in islands(trace):
            if not (writers := leaves & trace.layers.keys()):
                continue
            if leaves & returned:
                reason = "its width is that of the model's output"
            elif not (part := part_of(model, trace, readers, leaves)):
                reason = "its channels are mixed by a norm, or joined with others"
            elif any(name in self._tied for name, _ in part.unit_of):
                reason = "its weights are tied to others"
            else:
                shapes = [(role(name), attribute(model, name).shape) for name, _ in part.unit_of]
                yield (*shapes, trace.inputs_of(part.name)[0].shape), part
                continue
            self._reasons = dict.fromkeys([*readers, *writers], reason) | self._reasons

    def _find_counts(self, group: list[Part]) -> bool:
        """Find the fewest attributes to change, so that a cut acts as silencing its units does."""
        half = torch.arange(1, group[0].units, 2)
        wanted = self._outputs(self._model, group, silenced_but=half)
        counts = {part: _possible_counts(self._model, part) for part in group}
        sizes = range(_MOST_COUNTS + 1)
        for names in (c for n in sizes for c in itertools.combinations(counts[group[0]], n)):
            extra = {part: [c for name in names for c in counts[part][name]] for part in group}
            tried = {dataclasses.replace(p, counts=p.counts + extra[p]): half for p in group}
            found = self._outputs(cut(self._model, tried), group)
            if found and all(is_close(found[key], wanted[key]) for key in wanted):
                for part in group:
                    part.counts += extra[part]
                return True
        reason = "the model's code does not work with it at another size"
        self._reasons |= {name: reason for part in group for name in part.readers + part.writers}
        return False

    @torch.no_grad()
    def _outputs(
        self, model: nn.Module, parts: Iterable[Part] = (), silenced_but: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Those of the model and of the parts' readers. Empty if it fails or changes shape."""
        readers = {name: part for part in parts for name in part.readers}
        # The outputs of one that also writes units lose channels, and show in those of the next.
        compared = readers.keys() - {name for part in readers.values() for name in part.writers}
        found = {}

        def watch(name: str, is_output: bool, tensor: Tensor) -> None:
            if is_output and name in compared:
                found[name] = tensor.clone()

        def silence(name: str, x: Tensor) -> Tensor:
            axis, units = self.layers[name].channel_axis, readers[name].units
            assert silenced_but is not None
            is_kept = torch.isin(torch.arange(units), silenced_but).to(x.device)
            is_kept = is_kept.repeat_interleave(x.shape[axis] // units)
            return (x.movedim(axis, -1) * is_kept).movedim(-1, axis)

        with contextlib.ExitStack() as hooks, contextlib.suppress(Exception):
            hooks.enter_context(watching(model, watch))
            for name in readers if silenced_but is not None else ():
                hook = model.get_submodule(name).register_forward_pre_hook(
                    lambda _, arguments, name=name: silence(name, *arguments)
                )
                hooks.enter_context(hook)
            outputs = tensors_in(run(model, self._batch))
            if [output.shape for output in outputs] == self._output_shapes:
                return found | {f"output {index}": t for index, t in enumerate(outputs)}
        return {}


def role(name: str) -> str:
    """The same for the modules of one place in repeated blocks."""
    return re.sub(r"(?<![^.])\d+(?![^.])", "*", name)


def _tied(model: nn.Module) -> set[str]:
    """The parameters that several modules have."""
    named = list(model.named_parameters(remove_duplicate=False))
    owners = collections.defaultdict(set)
    for name, parameter in named:
        owners[parameter].add(model.get_submodule(name.rpartition(".")[0]))
    return {name for name, parameter in named if len(owners[parameter]) > 1}


def _grouped[Item](keyed: Iterable[tuple[Hashable, Item]]) -> list[list[Item]]:
    groups = collections.defaultdict(list)
    for key, item in keyed:
        groups[key].append(item)
    return list(groups.values())


def _possible_counts(model: nn.Module, part: Part) -> dict[str, list[str]]:
    """By their own names, the attributes around its layers that are multiples of its units."""
    found = collections.defaultdict(list)
    for owner in dict.fromkeys(name.rpartition(".")[0] for name in part.writers + part.readers):
        for name, value in vars(model.get_submodule(owner)).items():
            if type(value) is int and value > 0 and value % part.units == 0:
                found[name].append(joined(owner, name))
    return found


def _blocks(model: nn.Module, trace: Trace) -> Iterator[tuple[Hashable, Block]]:
    """Members of a list that hold layers, and whose input goes on past those to their output.

    The first of a list stays: a cache counts its tokens there.
    """
    outer: list[Block] = []
    lists = nn.ModuleList | nn.Sequential
    for owner, parent in model.named_modules():
        for own, module in list(parent.named_children())[1:] if isinstance(parent, lists) else ():
            name = joined(owner, own)
            x, y = (trace.tensors.get(Point(name, side, 0)) for side in (False, True))
            if x is None or y is None or x.shape != y.shape or trace.calls[name, True] > 1:
                continue
            block, before = Block(name, trace.tuple_lengths.get(name, 0)), trace.sources([x])
            is_residual = bool(before) and before <= trace.sources([y])
            is_inner = any(other.holds(name) for other in outer)
            if is_residual and not is_inner and any(map(block.holds, trace.layers)):
                outer.append(block)
                yield (role(name), x.shape, *(p.shape for p in module.parameters())), block


def _sinks(trace: Trace, name: str) -> list[Sink]:
    """The first point at which most has been added to the layer's output, and nothing else done."""
    own = [Sink.at_output(name, call) for call in range(len(trace.leaves[name]))]
    if len(own) > 1:
        return own
    (leaf,), layer, sink, most = trace.leaves[name], trace.layers[name], own[0], 1
    points = list(trace.tensors)
    for point in points[points.index(sink.point) + 1 :]:
        if name not in (sources := trace.sources([tensor := trace.tensors[point]])):
            continue
        if tensor.shape != leaf.shape:
            break
        probe = torch.rand(leaf.shape, generator=torch.Generator().manual_seed(0)).to(leaf) + 1
        (gradient,) = torch.autograd.grad(tensor, leaf, probe, retain_graph=True)
        gains = layer.output_rows(gradient / probe)
        if not is_close(gains, gains[:1].expand_as(gains)):
            break
        if len(sources) > most:
            sink, most = Sink(point, gains.mean(0).cpu()), len(sources)
        if point.module in trace.layers:
            break  # from here on, a change would come too late for that layer
    return [sink]
