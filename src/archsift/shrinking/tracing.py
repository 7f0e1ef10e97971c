"""One call of a model, as a graph that is cut at every layer.

Each layer's output starts afresh as a leaf of autograd's graph. What is left between layers are
islands, such as the inside of one attention, and a gradient shows what touches what in them.
"""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from archsift.shrinking.inputs import Batch, run, tensors_in
from archsift.shrinking.layers import Layer
from archsift.shrinking.surgery import twin_of
from archsift.spaces.facts.model_calls import ACTIVATIONS


class Point(NamedTuple):
    """A moment in a call of the model."""

    module: str
    is_output: bool
    call: int
    """How often that module had been called before."""


@contextlib.contextmanager
def watching(model: nn.Module, watch: Callable[[str, bool, Tensor], Any]) -> Iterator[None]:
    """Meanwhile, `watch(name, is_output, tensor)` sees the first tensor in and out of each module.

    What it returns replaces a module's output.
    """

    def before(name: str, _: nn.Module, arguments: Any, keywords: Any) -> None:
        for tensor in tensors_in((arguments, keywords))[:1]:
            watch(name, False, tensor)

    def after(name: str, _: nn.Module, __: Any, output: Any) -> Any:
        return next((watch(name, True, tensor) for tensor in tensors_in(output)), None)

    with contextlib.ExitStack() as hooks:
        for name, module in model.named_modules():
            hook = functools.partial(before, name)
            hooks.enter_context(module.register_forward_pre_hook(hook, with_kwargs=True))
            hooks.enter_context(module.register_forward_hook(functools.partial(after, name)))
        yield


class Trace:
    """
    Attributes:
        tensors: What passed each point, in order.
        layers: The modules that are layers, in order of their first call.
        leaves: By name, a layer's outputs, or the one parameter of that name.
        tuple_lengths: Those of the modules' outputs, or 0 for one that is no tuple.
        outputs: All the tensors that the model returned.
    """

    def __init__(self, model: nn.Module, batch: Batch) -> None:
        self._model = twin_of(model)
        self.tensors: dict[Point, Tensor] = {}
        self.layers: dict[str, Layer] = {}
        self.calls: collections.Counter[tuple[str, bool]] = collections.Counter()
        reals = {name: p for name, p in self._model.named_parameters() if p.is_floating_point()}
        self.leaves: dict[str, list[Tensor]] = {n: [p.requires_grad_()] for n, p in reals.items()}
        self.tuple_lengths: dict[str, int] = {}
        with contextlib.ExitStack() as hooks, torch.enable_grad(), _Unsaturated():
            hooks.enter_context(watching(self._model, self._watch))
            for name, module in self._model.named_modules():
                note = functools.partial(self._note_length, name)
                hooks.enter_context(module.register_forward_hook(note))
            self.outputs = tensors_in(run(self._model, batch))
        self._names = {id(leaf): name for name, leaves in self.leaves.items() for leaf in leaves}

    def inputs_of(self, layer: str) -> list[Tensor]:
        return [self.tensors[Point(layer, False, i)] for i in range(self.calls[layer, False])]

    def sources(self, tensors: list[Tensor]) -> set[str]:
        """The leaves that these are made from, with no layer in between."""
        seen, waiting = set(), [tensor.grad_fn for tensor in tensors]
        while waiting:
            if (node := waiting.pop()) is not None and node not in seen:
                seen.add(node)
                waiting += [earlier for earlier, _ in node.next_functions]
        leaves = (id(getattr(node, "variable", None)) for node in seen)
        return {self._names[leaf] for leaf in leaves if leaf in self._names}

    def _note_length(self, name: str, _: nn.Module, __: Any, output: Any) -> None:
        self.tuple_lengths[name] = len(output) if isinstance(output, tuple) else 0

    def _watch(self, name: str, is_output: bool, tensor: Tensor) -> Tensor | None:
        point, fresh = Point(name, is_output, self.calls[name, is_output]), None
        self.calls[name, is_output] += 1
        if is_output and (x := self.tensors.get(point._replace(is_output=False))) is not None:
            module = self._model.get_submodule(name)
            if layer := self.layers.get(name) or Layer.seen(module, x.detach(), tensor.detach()):
                self.layers[name] = layer
                self.leaves.setdefault(name, []).append(tensor.detach().requires_grad_())
                tensor = fresh = self.leaves[name][-1].clone()
        self.tensors[point] = tensor.clone()  # the model may go on to change it in place
        return fresh


class _Unsaturated(TorchFunctionMode):
    """Puts a sine for each activation: a unit that is off for this input would hide its edges."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "").removesuffix("_")
        if name in ACTIVATIONS and "prelu" not in name and args:
            return args[0].clone().sin()
        return func(*args, **kwargs or {})
