"""The quick pieces of shrinking, against plain versions."""

import itertools

import pytest
import torch
from torch import nn

from archsift.shrinking.attention import Attention
from archsift.shrinking.layers import Layer
from archsift.shrinking.least_squares import Moments, rank_units


@pytest.mark.parametrize("width", [1, 3])
def test_the_errors_of_ranked_units_are_those_of_a_refit(width):
    torch.manual_seed(0)
    x, matrix = (
        torch.randn(400, 6 * width) @ torch.randn(6 * width, 6 * width),
        torch.randn(5, 6 * width),
    )
    moments = Moments(has_bias=True)
    moments.add(x, torch.ones(400))
    order, errors = rank_units([(matrix, moments)], 6)
    root, columns = moments.root(), torch.arange(6 * width).view(6, width)
    wanted = root.T @ matrix.T.double()

    def error(units):
        kept = root.T[:, columns[torch.as_tensor(units)].flatten()]
        return float((kept @ torch.linalg.lstsq(kept, wanted).solution - wanted).square().sum())

    assert errors[1:].tolist() == pytest.approx([error(order[:n]) for n in range(1, 7)], abs=1e-6)
    assert errors[5] == pytest.approx(min(map(error, itertools.combinations(range(6), 5))))


@pytest.mark.parametrize(
    "module",
    [
        nn.Conv1d(3, 4, 4, padding="same", dilation=2, padding_mode="circular"),
        nn.Conv2d(3, 4, (3, 2), stride=2, padding=1, bias=False),
        nn.Conv3d(3, 4, 2, dilation=2),
    ],
)
def test_a_convolution_is_a_product_of_rows(module):
    x = torch.randn(2, 3, *[7] * (module.weight.ndim - 2))
    layer = Layer.seen(module, x, y := module(x))
    rows = layer.input_rows(module, x, torch.arange(layer.row_count(y)))
    assert torch.allclose(layer.product(module, rows), layer.output_rows(y), atol=1e-5)
    assert Layer.seen(module, x, y.tanh() * 3) is None


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("shape", [(5, 2), (2, 5), (5,)])
def test_opened_attention_gives_what_pytorchs_does(shape, need_weights):
    torch.manual_seed(0)
    theirs = nn.MultiheadAttention(8, 2, batch_first=shape == (2, 5), kdim=6, vdim=6)
    query, key, batch = torch.randn(*shape, 8), torch.randn(*shape, 6), (2,) * (len(shape) - 1)
    padding, mask = torch.randn(*batch, 5), torch.randn(2 * len(shape), 5, 5)
    arguments = query, key, key, padding, need_weights, mask
    torch.testing.assert_close(Attention(theirs)(*arguments), theirs(*arguments))
