"""How near a model's output is to the original's.

Outputs that a model itself names logits are compared as distributions, by their Kullback-Leibler
divergence. Any other is compared by its squared error, as a share of its variance.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from archsift.errors import InputError
from archsift.shrinking.inputs import Batch, run, tensors_in


class Output(NamedTuple):
    values: Tensor
    """Without padding."""
    is_logits: bool

    @property
    def _spread(self) -> Tensor:
        """Around the mean over the inputs, since an offset that they share would hide any error."""
        centre = self.values.mean(0) if len(self.values) > 1 else 0
        return (
            (self.values - centre)
            .norm()
            .clamp(min=1e-3 * float(self.values.detach().norm()) + 1e-15)
        )

    def distance(self, other: Output) -> float:
        if not self.is_logits:
            return float(((other.values - self.values).norm() / self._spread) ** 2)
        own, theirs = self.values.log_softmax(-1), other.values.log_softmax(-1)
        return float((own.exp() * (own - theirs)).nansum(-1).mean())

    @torch.no_grad()
    def random_direction(self, generator: torch.Generator) -> Tensor:
        """The square of a small change along it is that change's `distance`, in expectation."""
        bits = torch.randint(2, self.values.shape, dtype=torch.int8, generator=generator)
        signs = bits.to(self.values).mul_(2).sub_(1)
        if not self.is_logits:
            return signs.div_(self._spread)
        chances = self.values.softmax(-1)
        direction = signs.mul_(chances.sqrt())
        direction.addcmul_(chances, direction.sum(-1, keepdim=True), value=-1)
        return direction.div_(math.sqrt(2 * chances[..., 0].numel()))


def outputs_of(model: nn.Module, batch: Batch, must_be_finite: bool = False) -> list[Output]:
    """Each tensor of reals that it returns, but for a loss, which is one number."""
    result = run(model, batch)
    named = result.items() if isinstance(result, Mapping) else [("", result)]
    reals = [
        (tensor, str(name).endswith("logits") and tensor.shape[-1] > 1)
        for name, value in named
        for tensor in tensors_in(value)
        if tensor.is_floating_point() and tensor.ndim
    ]
    if not reals:
        raise InputError(
            f"The model gives a {type(result).__name__} that holds no tensor of reals, so there is "
            "nothing to keep close. Wrap it in a module that returns its logits or embeddings."
        )
    outputs = [Output(_unpadded(tensor, batch).float(), is_logits) for tensor, is_logits in reals]
    if must_be_finite and not all(output.values.sum().isfinite() for output in outputs):
        raise InputError("The model's output for a batch has NaN or infinity. Drop such inputs.")
    return outputs


def _unpadded(output: Tensor, batch: Any) -> Tensor:
    mask = batch.get("attention_mask") if isinstance(batch, dict) else None
    if isinstance(mask, Tensor) and output.ndim > mask.ndim == 2 and output.shape[:2] == mask.shape:
        return output[mask.to(output.device, torch.bool)]
    return output


@torch.no_grad()
def distances(
    models: Sequence[nn.Module], original: nn.Module, batches: list[Batch]
) -> list[float]:
    """The mean distance of each model's outputs from the original's."""
    totals = [0.0] * len(models)
    for batch in batches:
        # The original's are computed again, since a language model's would fill the memory.
        wanted = outputs_of(original, batch)
        for index, model in enumerate(models):
            pairs = zip(wanted, outputs_of(model, batch), strict=True)
            totals[index] += sum(own.distance(other) for own, other in pairs) / len(batches)
    return totals
