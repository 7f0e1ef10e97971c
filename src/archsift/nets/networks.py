"""The networks. An export copies this code, so it uses nothing but PyTorch."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from archsift.nets.operations import conv, conv_bn_relu, relu_conv_bn


class Classifier(nn.Module):
    """Standardizes images, runs the layers, averages over the image, and scores each class."""

    def __init__(
        self, layers: Sequence[nn.Module], channels: int, width: int, classes: int
    ) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.zeros(channels, 1, 1))
        self.deviation = nn.Buffer(torch.ones(channels, 1, 1))
        self.layers = nn.Sequential(*layers)
        self.head = nn.Linear(width, classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.layers((images - self.mean) / self.deviation).mean((2, 3)))


class NodeCell(nn.Module):
    """NAS-Bench-101's cell. `sources` and `widths` list each node after the input, node 0."""

    def __init__(
        self,
        ops: Sequence[Callable[[int], nn.Module]],
        sources: Sequence[Sequence[int]],
        widths: Sequence[int],
        inputs: int,
    ) -> None:
        super().__init__()
        self.sources, self.widths = sources, widths
        self.ops = nn.ModuleList(op(widths[node]) for node, op in enumerate(ops))
        self.projections = nn.ModuleDict(
            {
                str(node): conv_bn_relu(inputs, w)
                for node, w in enumerate(widths)
                if 0 in sources[node]
            }
        )

    def forward(self, x: Tensor) -> Tensor:
        values: list[Tensor] = []
        for node, (sources, width) in enumerate(zip(self.sources, self.widths, strict=True)):
            terms = [values[source - 1] for source in sources if source]
            if node == len(self.ops) and len(terms) > 1:
                terms = [torch.cat(terms, 1)]  # the output concatenates; other nodes add
            terms = [term if term.shape[1] == width else term[:, :width] for term in terms]
            if 0 in sources:
                terms.append(self.projections[str(node)](x))
            total = sum(terms[1:], terms[0])
            values.append(self.ops[node](total) if node < len(self.ops) else total)
        return values[-1]


def node_cell_network(
    ops: Sequence[Callable[[int], nn.Module]],
    sources: Sequence[Sequence[int]],
    stage_widths: Sequence[Sequence[int]],
    depth: int,
    channels: int,
    classes: int,
) -> nn.Module:
    width = stage_widths[0][-1]
    layers = [conv_bn_relu(channels, width, kernel=3)]
    for stage, widths in enumerate(stage_widths):
        if stage:
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
        for _ in range(depth):
            layers.append(NodeCell(ops, sources, widths, inputs=width))
            width = widths[-1]
    return Classifier(layers, channels, width, classes)


class EdgeCell(nn.Module):
    """NAS-Bench-201's cell: each node is the sum of its edges, given as (source, target, op)."""

    def __init__(
        self, edges: Sequence[tuple[int, int, Callable[[int], nn.Module]]], width: int
    ) -> None:
        super().__init__()
        self.ends = [(source, target) for source, target, _ in edges]
        self.ops = nn.ModuleList(op(width) for _, _, op in edges)

    def forward(self, x: Tensor) -> Tensor:
        values = {0: x}
        for (source, target), op in zip(self.ends, self.ops, strict=True):
            term = op(values[source])
            values[target] = values[target] + term if target in values else term
        return values[max(values)]


class Reduction(nn.Module):
    """A residual block that halves the image and doubles the width."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.main = nn.Sequential(
            relu_conv_bn(width, 2 * width, 3, 2), relu_conv_bn(2 * width, kernel=3)
        )
        self.shortcut = nn.Sequential(nn.AvgPool2d(2, ceil_mode=True), conv(width, 2 * width, 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.main(x) + self.shortcut(x)


def edge_cell_network(
    edges: Sequence[tuple[int, int, Callable[[int], nn.Module]]],
    width: int,
    depth: int,
    stages: int,
    channels: int,
    classes: int,
) -> nn.Module:
    layers = [conv(channels, width, 3), nn.BatchNorm2d(width)]
    for stage in range(stages):
        if stage:
            layers.append(Reduction(width))
            width *= 2
        layers += [EdgeCell(edges, width) for _ in range(depth)]
    return Classifier([*layers, nn.BatchNorm2d(width), nn.ReLU()], channels, width, classes)


def chain_network(
    ops: Sequence[Callable[[int], nn.Module]],
    width: int,
    depth: int,
    stages: int,
    channels: int,
    classes: int,
) -> nn.Module:
    """The chain is shared out over the stages, and each of its layers is stacked `depth` times."""
    layers = [conv_bn_relu(channels, width, kernel=3)]
    for stage in range(stages):
        if stage:
            layers.append(conv_bn_relu(width, 2 * width, kernel=3, stride=2))
            width *= 2
        of_stage = ops[stage * len(ops) // stages : (stage + 1) * len(ops) // stages]
        layers += [op(width) for op in of_stage for _ in range(depth)]
    return Classifier(layers, channels, width, classes)
