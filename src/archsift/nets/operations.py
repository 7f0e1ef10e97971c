"""Operations by name. Each takes a number of channels, and keeps the shape of its input."""

import re
from collections.abc import Callable
from functools import partial

from torch import Tensor, nn

from archsift.errors import InputError

Operation = Callable[[int], nn.Module]
ZERO_NAMES = ("none", "zero")


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)


def conv_bn_relu(inputs: int, outputs: int = 0, kernel: int = 1, stride: int = 1) -> nn.Module:
    outputs = outputs or inputs
    layers = conv(inputs, outputs, kernel, stride), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    return nn.Sequential(*layers)


def relu_conv_bn(inputs: int, outputs: int = 0, kernel: int = 1, stride: int = 1) -> nn.Module:
    outputs = outputs or inputs
    return nn.Sequential(nn.ReLU(), conv(inputs, outputs, kernel, stride), nn.BatchNorm2d(outputs))


def separable(channels: int, kernel: int, pointwise: Operation) -> nn.Module:
    return nn.Sequential(conv(channels, channels, kernel, groups=channels), pointwise(channels))


def max_pool(channels: int, kernel: int) -> nn.Module:
    return nn.MaxPool2d(kernel, 1, kernel // 2)


def average_pool(channels: int, kernel: int) -> nn.Module:
    return nn.AvgPool2d(kernel, 1, kernel // 2, count_include_pad=False)


def identity(channels: int) -> nn.Module:
    return nn.Identity()


class InvertedResidual(nn.Module):
    """MobileNetV2's block: widen, convolve each channel alone, narrow, and add the input."""

    def __init__(self, channels: int, expansion: int, kernel: int) -> None:
        super().__init__()
        wide = channels * expansion
        self.layers = nn.Sequential(
            conv_bn_relu(channels, wide),
            conv(wide, wide, kernel, groups=wide),
            nn.BatchNorm2d(wide),
            relu_conv_bn(wide, channels),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x)


def named_operation(name: str, convolution: Callable[..., nn.Module]) -> Operation:
    """`convolution` is the kind of cell's own order of convolution, batch norm and ReLU."""
    # The benchmarks write conv3x3 as nor_conv_3x3 and as conv3x3-bn-relu.
    bare = re.sub(r"^nor|bnrelu$", "", re.sub(r"[-_]", "", name.lower()))
    if bare in ("id", "identity", "skip", "skipconnect"):
        return identity
    if match := re.fullmatch(r"mb([1-9])k([13579])", bare):
        return partial(InvertedResidual, expansion=int(match[1]), kernel=int(match[2]))
    if match := re.fullmatch(r"(conv|sepconv|maxpool|avgpool|pool)(?:([13579])x\2)?", bare):
        kinds: dict[str, Callable[..., nn.Module]] = {
            "conv": convolution,
            "sepconv": partial(separable, pointwise=convolution),
            "avgpool": average_pool,
        }
        return partial(kinds.get(match[1], max_pool), kernel=int(match[2] or 3))
    raise InputError(
        f"No layer is known for the operation {name!r}. Known names are like conv3x3, "
        "sep_conv_5x5, maxpool3x3, avg_pool_3x3, mb6k5 and skip. "
        f"Add your own with ops={{{name!r}: make_layer}}."
    )
