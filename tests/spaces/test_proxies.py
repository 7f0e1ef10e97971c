"""The training-free proxies of `with_model`."""

import copy
import dataclasses
import math
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import archsift
from archsift.nets import build

SPACE = archsift.ChoiceSpace({"depth": [1, 2, 3]})
TOKENS = torch.zeros(1, 6, dtype=torch.long)


def proxies(make, example):
    """Each proxy at each depth."""
    space = SPACE.with_model(lambda config: make(config["depth"]), example, proxies=True)
    return space.signals(SPACE.list_all(3))


def stack(depth, *makers):
    return nn.Sequential(*(make() for _ in range(depth) for make in makers))


def perceptron(depth, activation=nn.ReLU):
    return stack(depth, lambda: nn.Linear(16, 16), activation)


class Lambda(nn.Module):
    """Calls `function(*layers, *inputs)`."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *inputs, **named):
        return self.function(*self.layers, *inputs, **named)


@dataclasses.dataclass
class Output:
    logits: torch.Tensor


def cell(depth):
    arch = "|conv3x3~0|+|skip~0|avgpool3x3~1|+|skip~0|conv1x1~1|conv3x3~2|"
    return build(arch, width=4, depth=depth, stages=2)


def plain_log_synflow(model, example):
    """The paper's steps, with each weight at the mean size that He's rule gives it."""
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    for layer in layers:
        deviation = math.sqrt(2 / nn.init._calculate_correct_fan(layer.weight, "fan_out"))
        nn.init.constant_(layer.double().weight, deviation * math.sqrt(2 / math.pi))
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.forward = lambda x: x
    model.double()(torch.ones_like(example).double()).sum().backward()
    return sum((layer.weight * layer.weight.grad.log1p()).sum().item() for layer in layers)


def plain_naswot(model, batch):
    codes = []
    for layer in model.modules():
        if isinstance(layer, nn.ReLU):
            layer.register_forward_hook(lambda _, __, out: codes.append(out.flatten(1) > 0))
    model(batch)
    code = torch.cat(codes, 1)
    return (code[:, None] == code).sum(2).double().logdet().item()


def test_both_agree_with_the_papers_plain_steps():
    images = torch.randn(40, 3, 8, 8, generator=torch.Generator().manual_seed(1))
    models = {depth: cell(depth) for depth in (1, 2, 3)}
    found = proxies(models.get, images)
    naswot = [plain_naswot(model, images[:31]) for model in models.values()]
    assert found["naswot"] == pytest.approx(naswot, abs=0.05)
    synflow = [plain_log_synflow(model, images) for model in models.values()]
    assert found["logsynflow"] == pytest.approx(synflow, rel=1e-6)


@pytest.mark.parametrize("skips", [False, True])
def test_a_flow_beyond_the_range_of_float64_is_exact(skips):
    """Each layer multiplies the flow by one gain, so all weights have the same gradient."""
    width, layers = 64, 150

    def block():
        layer = nn.Linear(width, width, bias=False)
        return Lambda(lambda linear, x: x + linear(x), layer) if skips else layer

    found = proxies(lambda depth: stack(layers * depth, block), torch.zeros(1, width))
    weight = math.sqrt(4 / math.pi / width)
    depths, gain = layers * np.arange(1, 4), width * weight + skips
    assert depths[-1] * math.log10(gain) > 400
    expected = depths * width**2 * weight * (depths - 1) * math.log(gain)
    assert found["logsynflow"] == pytest.approx(expected, rel=1e-6)


def handwritten_norm(x):
    centred = x.float() - x.float().mean(-1, keepdim=True)
    return centred / (centred.pow(2).mean(-1, keepdim=True) + 1e-5).sqrt()


@pytest.mark.parametrize(
    "layer",
    [
        nn.Tanh,
        nn.GELU,
        lambda: nn.ReLU6(inplace=True),
        lambda: nn.Sequential(nn.LayerNorm(16), nn.Dropout(), nn.LogSoftmax(1)),
        lambda: Lambda(handwritten_norm),
    ],
)
def test_norms_and_activations_let_the_flow_through(layer):
    found = proxies(lambda depth: perceptron(depth, layer), torch.zeros(1, 16))
    plain = [plain_log_synflow(perceptron(depth), torch.zeros(1, 16)) for depth in (1, 2, 3)]
    assert found["logsynflow"] == pytest.approx(plain, rel=1e-6)


def encoder(depth, batch_first=True):
    layer = nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=batch_first)
    return nn.Sequential(nn.Embedding(50, 16, padding_idx=0), nn.TransformerEncoder(layer, depth))


def masked(depth):
    return Lambda(lambda m, ids, mask: m[1](m[0](ids), src_key_padding_mask=mask), encoder(depth))


def gated_block(fused):
    def forward(qkv, gate, up, norm, x):
        query, key, value = qkv(norm(x)).chunk(3, -1)
        if fused:
            x = x + functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        else:
            future = torch.ones(6, 6, dtype=torch.bool).triu(1)
            x = x + (query @ key.mT).masked_fill(future, -math.inf).softmax(-1) @ value
        return x + functional.silu(gate(x)) * up(x)

    return Lambda(forward, nn.Linear(16, 48), nn.Linear(16, 16), nn.Linear(16, 16), nn.RMSNorm(16))


def decoder(depth, fused):
    return nn.Sequential(nn.Embedding(50, 16), stack(6 * depth, lambda: gated_block(fused)))


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize(
    ("make", "example"),
    [
        (encoder, TOKENS),
        (
            lambda n: Lambda(lambda m, x: Output(m(x / 255)), perceptron(n)),
            torch.zeros(1, 16).byte(),
        ),
        (
            lambda n: stack(n, lambda: nn.Linear(16, 32), nn.GLU).bfloat16(),
            torch.zeros(1, 16).bfloat16(),
        ),
        (lambda depth: encoder(depth, batch_first=False), TOKENS.T),
        (masked, {"ids": TOKENS, "mask": TOKENS.bool()}),
        (lambda depth: decoder(depth, fused=True), TOKENS),
        (lambda depth: decoder(depth, fused=False), TOKENS),
        (lambda depth: stack(depth, lambda: nn.LazyLinear(8), nn.ReLU), torch.zeros(1, 5)),
        (
            lambda n: stack(n, lambda: nn.Linear(16, 16), lambda: nn.BatchNorm1d(16), nn.SiLU),
            lambda config: (torch.zeros(1, 16),),
        ),
    ],
)
def test_both_are_known_and_rise_with_depth(make, example, caplog):
    found = proxies(make, example)
    assert not caplog.records
    assert list(found) == ["naswot", "logsynflow"]
    for values in found.values():
        assert (np.diff(values) > 0).all()


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_a_recurrent_network_has_naswot_and_one_reason(kind, caplog):
    time_first = proxies(lambda depth: kind(4, 8, depth), torch.zeros(5, 1, 4))
    (message,) = caplog.messages
    assert "logsynflow" in message
    assert "recurrent layer" in message
    assert np.isnan(time_first["logsynflow"]).all()
    assert (np.diff(time_first["naswot"]) > 0).all()


def test_the_batch_axis_makes_no_difference():
    series = torch.randn(31, 5, 4, generator=torch.Generator().manual_seed(1))
    batch_first = proxies(lambda depth: nn.GRU(4, 8, depth, batch_first=True), series)
    time_first = proxies(lambda depth: nn.GRU(4, 8, depth), series.transpose(0, 1))
    assert time_first["naswot"] == pytest.approx(batch_first["naswot"], abs=0.1)


def one_hot(depth):
    return Lambda(lambda layers, x: layers(functional.one_hot(x, 16).float()), perceptron(depth))


@pytest.mark.parametrize(
    ("make", "example", "reason"),
    [
        (lambda depth: perceptron(depth, nn.Identity), torch.zeros(1, 16), "no activation"),
        (one_hot, TOKENS, "31 or more real inputs"),
        (
            lambda n: Lambda(lambda m, x: m(x.view(1, 16)), perceptron(n)),
            torch.zeros(1, 16),
            "Runt",
        ),
    ],
)
def test_naswot_is_left_out_with_one_reason(make, example, reason, caplog):
    found = proxies(make, example)
    (message,) = caplog.messages
    assert "naswot" in message
    assert reason in message
    assert np.isnan(found["naswot"]).all()
    assert np.isfinite(found["logsynflow"]).all()


def test_a_huge_model_is_never_given_memory(caplog):
    found = proxies(lambda depth: nn.Linear(10**6, depth * 10**6), torch.zeros(1, 10**6))
    (message,) = caplog.messages
    assert "too much memory" in message
    assert np.isnan(list(found.values())).all()


def test_the_random_state_is_neither_used_nor_changed():
    def make(depth):
        width = random.randint(8, 30) + np.random.randint(30)  # noqa: NPY002
        return nn.Sequential(perceptron(depth), nn.Linear(16, width), nn.ReLU(), nn.Dropout())

    def draw():
        return random.random(), np.random.random(), torch.rand(1).item()  # noqa: NPY002

    def seed(number):
        random.seed(number), np.random.seed(number), torch.manual_seed(number)  # noqa: NPY002

    example = torch.zeros(1, 16)
    seed(1)
    expected = draw()
    seed(1)
    first = proxies(make, example)
    assert draw() == expected
    with torch.inference_mode():
        np.testing.assert_equal(proxies(make, example), first)


def test_shared_modules_and_the_example_stay_as_they_were():
    shared = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(16, 16), nn.BatchNorm1d(16), nn.ReLU())
    example = torch.randn(31, 16)
    before = copy.deepcopy((shared.state_dict(), example))
    assert np.isfinite(list(proxies(lambda depth: shared, example).values())).all()
    torch.testing.assert_close((shared.state_dict(), example), before, rtol=0, atol=0)
    assert shared.training
    assert shared[1].weight.grad is None


def test_proxies_are_asked_for_and_are_no_facts():
    arguments = lambda config: perceptron(config["depth"]), torch.zeros(1, 16)
    assert not SPACE.with_model(*arguments).signals(SPACE.list_all(3))
    assert SPACE.with_model(*arguments, proxies=True).fact_names == ["params", "flops"]
    with pytest.raises(archsift.InputError, match="True or False"):
        SPACE.with_model(*arguments, proxies=["naswot"])
