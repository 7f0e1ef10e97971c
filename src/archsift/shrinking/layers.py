"""Linear layers and convolutions as one thing: rows of inputs, times a matrix, plus a bias."""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Layer:
    """How a module of that name computes. It holds for the module at any size."""

    is_convolution: bool
    output_axis: int
    """Of its weight. It is 1 for a linear layer that keeps its matrix transposed."""

    @classmethod
    def seen(cls, module: nn.Module, x: Tensor, y: Tensor) -> Layer | None:
        """None unless the module made `y` from `x` as a layer would, whatever its class."""
        weight = dict(module.named_parameters(recurse=False)).get("weight")
        if weight is None or weight.ndim < 2 or not x.is_floating_point() or not y.numel():
            return None
        is_convolution = weight.ndim > 2
        for layer in [cls(True, 0)] if is_convolution else [cls(False, 0), cls(False, 1)]:
            try:
                first = torch.arange(min(layer.row_count(y), 16), device=y.device)
                product = layer.product(module, layer.input_rows(module, x, first))
                if is_close(product, layer.output_rows(y, first)):
                    return layer
            except AttributeError, IndexError, RuntimeError, TypeError, ValueError:
                continue  # its shapes or settings are those of something else
        return None

    @property
    def channel_axis(self) -> int:
        """Of its input and its output."""
        return 1 if self.is_convolution else -1

    def matrix(self, module: nn.Module) -> Tensor:
        """A view of the weight, as (outputs, columns). An input channel's columns are adjacent."""
        weight = module.get_parameter("weight").data
        return weight.T if self.output_axis else weight.flatten(1)

    def as_weight(self, module: nn.Module, matrix: Tensor) -> Tensor:
        weight = module.get_parameter("weight")
        return (matrix.T if self.output_axis else matrix).reshape(weight.shape).to(weight)

    def call_with(self, module: nn.Module, parameters: dict[str, Tensor], x: Tensor) -> Tensor:
        """What the module would give with other parameters. No hook sees this call."""
        other = copy.copy(module)
        other._parameters = module._parameters | parameters  # type: ignore[assignment]
        return other.forward(x)

    def product(self, module: nn.Module, rows: Tensor) -> Tensor:
        bias = bias_of(module)
        return rows @ self.matrix(module).T.to(rows.dtype) + (0 if bias is None else bias)

    def row_count(self, y: Tensor) -> int:
        return y.numel() // y.shape[self.channel_axis]

    def output_rows(self, y: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
        """(rows, outputs). A row is a token, or a pixel of an image."""
        return (
            y.movedim(self.channel_axis, -1).reshape(-1, y.shape[self.channel_axis])[rows].float()
        )

    def input_rows(self, module: nn.Module, x: Tensor, rows: Tensor) -> Tensor:
        """(rows, columns): what each of those rows of the output is made from."""
        if not self.is_convolution:
            return x.reshape(-1, x.shape[-1])[rows].float()
        settings = vars(module)
        mode = settings["padding_mode"].replace("zeros", "constant")
        patches = nn.functional.pad(x, settings["_reversed_padding_repeated_twice"], mode)
        windows = zip(
            settings["kernel_size"], settings["stride"], settings["dilation"], strict=True
        )
        for axis, (size, stride, dilation) in enumerate(windows, 2):
            patches = patches.unfold(axis, dilation * (size - 1) + 1, stride)[..., ::dilation]
        patches = patches.movedim(1, x.ndim - 1)
        return patches[torch.unravel_index(rows, patches.shape[: x.ndim - 1])].flatten(1).float()


def bias_of(module: nn.Module) -> Tensor | None:
    bias = getattr(module, "bias", None)
    return bias.data if isinstance(bias, Tensor) else None


def is_close(found: Tensor, wanted: Tensor) -> bool:
    """Within what half precision, or a GPU's quick products, may round away."""
    if found.shape != wanted.shape:
        return False
    return bool((found.float() - wanted.float()).norm() <= 0.03 * wanted.float().norm())
