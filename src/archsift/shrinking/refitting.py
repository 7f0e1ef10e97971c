"""Refitting a cut model by least squares, one layer after another.

Each layer is fitted to give what the original had there, from what the smaller layers before it
now give. So it also mends their errors, those in the residual stream too.

A group of batches goes through both models side by side, each as a coroutine that waits wherever a
layer is to be fitted. That takes one pass, needs no knowledge of the model's code, and holds only
the activations of one place. Each further group corrects the fit, by recursive least squares.
"""

import collections
import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import greenlet
import torch
from torch import Tensor, nn

from archsift.shrinking.calibration import Calibration
from archsift.shrinking.inputs import Batch, run
from archsift.shrinking.layers import bias_of
from archsift.shrinking.least_squares import Moments
from archsift.shrinking.structure import Sink, Structure
from archsift.shrinking.surgery import Block, Part, joined
from archsift.shrinking.tracing import Point, watching


class _Pass(greenlet.greenlet):
    """One batch on its way through one model. It waits at `point`, where `tensor` passes."""

    def __init__(self, model: nn.Module, batch: Batch, is_cut: bool) -> None:
        super().__init__()
        self._model, self._batch, self.is_cut = model, batch, is_cut
        self.calls: collections.Counter[tuple[str, bool]] = collections.Counter()
        self.inputs: dict[str, Tensor] = {}
        self.point: Point | None = None
        self.tensor = torch.zeros(())

    def run(self) -> None:
        run(self._model, self._batch)

    def go_on(self) -> None:
        self.point = None
        self.switch()


class Refit:
    """For a model that has only these `units` of some parts, and lacks the `dropped` blocks."""

    def __init__(
        self,
        structure: Structure,
        calibration: Calibration,
        units: Mapping[Part, Tensor],
        dropped: Sequence[Block],
    ) -> None:
        self._structure, self._rows = structure, calibration.rows

        def is_gone(name: str) -> bool:
            return any(block.holds(f"{name}.") for block in dropped)

        self._channels: dict[str, Tensor | slice] = {}
        """For each layer, which of the original's outputs it still has."""
        self._due: dict[Point, list[tuple[str, int, Sink]]] = collections.defaultdict(list)
        for name in (name for name in structure.refittable if not is_gone(name)):
            self._channels[name] = slice(None)
            for part in (part for part in units if name in part.writers):
                unit_of = part.unit_of[joined(name, "weight"), structure.layers[name].output_axis]
                self._channels[name] = torch.isin(unit_of, units[part])
            for call, sink in enumerate(structure.sinks[name]):
                sink = Sink.at_output(name, call) if is_gone(sink.point.module) else sink
                self._due[sink.point].append((name, call, sink))
        self._moments: dict[str, Moments] = {}

    @torch.no_grad()
    def run(self, model: nn.Module, original: nn.Module, batches: Mapping[int, Batch]) -> None:
        """`batches` are a group, by their numbers in the calibration."""
        pairs = {n: (_Pass(model, b, True), _Pass(original, b, False)) for n, b in batches.items()}
        with (
            _without_caches(model, original),
            watching(model, self._watch),
            watching(original, self._watch),
        ):
            try:
                moving = pairs
                for _ in range(len(self._due)):
                    for pair in moving.values():
                        for one in pair:
                            one.go_on()
                    waiting = {
                        n: p for n, p in pairs.items() if p[0].point and p[0].point == p[1].point
                    }
                    if not waiting:
                        break
                    point = next(iter(waiting.values()))[0].point
                    moving = {n: pair for n, pair in waiting.items() if pair[0].point == point}
                    assert point
                    for name, call, sink in self._due[point]:
                        self._fit(model.get_submodule(name), name, call, sink, moving)
            finally:
                # What comes after the last layer, such as a language model's head, is never run.
                for pair in pairs.values():
                    for one in pair:
                        one.throw()

    def _watch(self, name: str, is_output: bool, tensor: Tensor) -> None:
        current: Any = greenlet.getcurrent()
        point = Point(name, is_output, current.calls[name, is_output])
        current.calls[name, is_output] += 1
        if point in self._due:
            current.point, current.tensor = point, tensor
            current.parent.switch()
        if not is_output and name in self._channels and current.is_cut:
            current.inputs[name] = tensor

    def _fit(
        self,
        module: nn.Module,
        name: str,
        call: int,
        sink: Sink,
        pairs: dict[int, tuple[_Pass, _Pass]],
    ) -> None:
        layer, channels, bias = self._structure.layers[name], self._channels[name], bias_of(module)
        inputs = {number: ours.inputs.pop(name) for number, (ours, _) in pairs.items()}
        gain = sink.gain[channels] if len(sink.gain) > 1 else sink.gain
        gain = gain.to(module.get_parameter("weight").device)
        # A channel that a norm has all but switched off could mend nothing with sane weights.
        inverse_gain = gain / gain.square().clamp(min=float(gain.square().mean()) / 100 + 1e-30)
        moments = self._moments.setdefault(name, Moments(bias is not None))
        products = sums = torch.zeros(())
        for number, (ours, theirs) in pairs.items():
            # A router may have sent the two models' layer other rows, which cannot be paired.
            is_paired = layer.row_count(ours.tensor) == layer.row_count(theirs.tensor)
            if is_paired and (rows := self._rows.get((number, name, call))):
                wanted = layer.output_rows(theirs.tensor, rows.indices)[:, channels]
                errors = (wanted - layer.output_rows(ours.tensor, rows.indices)) * inverse_gain
                errors *= rows.weights[:, None]
                x = layer.input_rows(module, inputs[number], rows.indices)
                moments.add(x, rows.weights)
                products, sums = products + x.T @ errors, sums + errors.sum(0)
        if not sums.ndim or not moments.weight:
            return
        matrix_change, bias_change = moments.solve(products, sums)
        change = {"weight": layer.as_weight(module, matrix_change)}
        change |= {} if bias is None else {"bias": bias_change.to(bias)}
        for key, value in change.items():
            module.get_parameter(key).data += value
        # The passes are past the layer, so what it would now have given is added where they wait.
        for number, (ours, _) in pairs.items():
            added = layer.call_with(module, change, inputs[number]).movedim(layer.channel_axis, -1)
            ours.tensor.movedim(layer.channel_axis, -1).add_(added * gain.to(added))


@contextlib.contextmanager
def _without_caches(*models: nn.Module) -> Iterator[None]:
    """A Hugging Face model would keep every layer's keys and values for every waiting batch."""
    configs = (getattr(module, "config", None) for model in models for module in model.modules())
    caching: list[Any] = [config for config in configs if getattr(config, "use_cache", False)]
    try:
        for config in caching:
            config.use_cache = False
        yield
    finally:
        for config in caching:
            config.use_cache = True
