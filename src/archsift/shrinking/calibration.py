"""One pass over the inputs: in what order each part's units go, and what that costs the output.

The gradient of a random projection of the output tells how much each row and each direction of a
layer's output matters. Padding gets no weight from it, and a class token much.
"""

import collections
import functools
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from archsift.shrinking.closeness import outputs_of
from archsift.shrinking.inputs import Batch, blaming
from archsift.shrinking.layers import bias_of
from archsift.shrinking.least_squares import Moments, precise, rank_units
from archsift.shrinking.structure import Structure
from archsift.shrinking.surgery import Part, twin_of
from archsift.shrinking.tracing import watching

# A layer learns from at most about so many rows for each of its columns. More change little.
_ROWS_A_COLUMN = 64
# The share of a layer's output metric that weighs all directions alike, since few rows set it.
_ISOTROPY = 0.1


class Rows(NamedTuple):
    """Those of one call of a layer that it learns from."""

    indices: Tensor
    weights: Tensor


class Calibration:
    """
    Attributes:
        rows: By the batch's number, the layer's name and its call.
        order: Each part's units, from the most needed on. A part that saw too few rows has none.
        errors: The distance from the original's output that is expected with 0, 1, ... of those.
    """

    def __init__(
        self,
        model: nn.Module,
        structure: Structure,
        batches: list[Batch],
        advance: Callable[[int, int], None],
    ) -> None:
        self._model, self._layers = twin_of(model).requires_grad_(False), structure.layers
        self._generator, self._batch_count = torch.Generator().manual_seed(0), len(batches)
        self._readers = {name for part in structure.parts for name in part.readers}
        self._refittable = set(structure.refittable)
        self._inputs: dict[str, Moments] = {}
        self._gradients: dict[str, Tensor] = collections.defaultdict(lambda: torch.zeros(()))
        self._seen: collections.Counter[str] = collections.Counter()
        self.rows: dict[tuple[int, str, int], Rows] = {}
        for number, batch in enumerate(batches):
            with blaming("A batch"):
                self._learn_from(number, batch)
            # Made among the batch's activations, these would keep the heap from using their room.
            for key in [key for key in self.rows if key[0] == number]:
                self.rows[key] = Rows(*(tensor.clone() for tensor in self.rows[key]))
            advance(number + 1, len(batches))
        self.order: dict[Part, Tensor] = {}
        self.errors: dict[Part, Tensor] = {}
        for part in structure.parts:
            if max(self._seen[name] for name in part.readers) >= part.units:
                readers = [self._reader(name) for name in part.readers if name in self._inputs]
                if readers:
                    self.order[part], self.errors[part] = rank_units(readers, part.units)
        del self._inputs, self._gradients

    def _learn_from(self, number: int, batch: Batch) -> None:
        inputs: dict[str, Tensor] = {}
        calls: collections.Counter[str] = collections.Counter()
        anchor = torch.zeros((), requires_grad=True)

        def watch(name: str, is_output: bool, tensor: Tensor) -> Tensor | None:
            if name not in self._refittable:
                return None
            if not is_output:
                inputs[name] = tensor.detach()
                return None
            output = tensor + anchor
            output.register_hook(  # type: ignore[no-untyped-call]
                functools.partial(self._add, (number, name, calls[name]), inputs.pop(name))
            )
            calls[name] += 1
            return output

        with torch.enable_grad(), watching(self._model, watch):
            outputs = outputs_of(self._model, batch, must_be_finite=True)
        outputs = [output for output in outputs if output.values.requires_grad]
        directions = [output.random_direction(self._generator) for output in outputs]
        if outputs:
            torch.autograd.grad([o.values for o in outputs], anchor, directions, allow_unused=True)

    def _add(self, key: tuple[int, str, int], x: Tensor, gradient: Tensor) -> None:
        name = key[1]
        layer, module = self._layers[name], self._model.get_submodule(name)
        gradients = layer.output_rows(gradient)
        self._seen[name] += len(gradients)
        # The norm and not its square, with which a few rows would rule the fit.
        weights = gradients.norm(dim=1)
        if not weights.any():
            return
        # Importance sampling: a row is taken by its weight, and stands for those that are not.
        wanted = _ROWS_A_COLUMN * layer.matrix(module).shape[1] / self._batch_count
        chances = (weights > 0).float()
        if chances.sum() > wanted:
            chances = (wanted * weights / weights.sum()).clamp(max=1)
        draws = torch.rand(len(chances), generator=self._generator).to(chances.device)
        indices = (draws < chances).nonzero()[:, 0]
        self.rows[key] = rows = Rows(indices, weights[indices] / chances[indices])
        if name in self._readers and len(indices):
            moments = self._inputs.setdefault(name, Moments(bias_of(module) is not None))
            moments.add(layer.input_rows(module, x, indices), rows.weights)
            self._gradients[name] = self._gradients[name] + gradients.T @ gradients

    def _reader(self, name: str) -> tuple[Tensor, Moments]:
        """Its matrix, scaled by what its outputs matter (as in K-FAC; Martens and Grosse, 2015)."""
        moments, metric = self._inputs.pop(name), precise(self._gradients.pop(name))
        mean = metric.diagonal().mean()
        metric *= 1 - _ISOTROPY
        metric.diagonal().add_(_ISOTROPY * mean)
        root = torch.linalg.cholesky(metric / moments.weight / self._batch_count)
        return root.T @ precise(self._layers[name].matrix(self._model.get_submodule(name))), moments
