"""Slow facts, and those of a user's own model."""

import json
import sys
import zlib
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

import archsift
from archsift.search import STRATEGIES

LAYERS = archsift.Repeat({"heads": [2, 3, 4], "ffn": [16, 32, 64, 128]}, length=(1, 6))
SPACE = archsift.ChoiceSpace({"d": [8, 16, 24, 32], "layers": LAYERS})


def size(config):
    d = config["d"]
    return sum(4 * d * d + 2 * d * layer["ffn"] for layer in config["layers"])


def counting(calls, fact=size):
    return SPACE.with_facts(lambda config: calls.append(config) or {"params": fact(config)})


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_few_facts_are_computed_and_no_training_breaks_a_limit(strategy):
    study = archsift.Study(counting(calls := []), limits=["params <= 9k"], strategy=strategy)
    study.optimize(lambda trial: size(trial.config), budget=20)
    assert max(size(trial.config) for trial in study.trials) <= 9000
    assert len(study.trials) == 20
    assert len(calls) < 600
    assert strategy != "guided" or study.best.value > 8500


@pytest.mark.parametrize("limit", [520, 1100])
def test_a_tight_limit_on_a_slow_fact_is_reached(limit):
    study = archsift.Study(counting(calls := []), limits=[f"params <= {limit}"])
    study.optimize(lambda trial: 1, budget=3)
    assert [size(trial.config) <= limit for trial in study.trials] == [True] * 3
    assert len(calls) < 600


def test_a_limit_that_nothing_meets_is_refused_after_few_facts():
    with pytest.raises(archsift.InputError, match="No architecture"):
        archsift.Study(counting(calls := []), limits=["params <= 500"])
    assert len(calls) < 600


def test_a_fact_that_cannot_be_estimated_is_computed():
    def scattered(config):
        return zlib.crc32(json.dumps(config).encode()) % 100

    study = archsift.Study(counting([], scattered), limits=["params <= 1"])
    study.optimize(lambda trial: 1, budget=4)
    assert [scattered(trial.config) <= 1 for trial in study.trials] == [True] * 4


def test_select_and_fit_compute_few_facts():
    space = counting(calls := [])
    configs = space.configs(space.parse(archsift.select(space, 30, limits=["params <= 5k"])))
    assert len(configs) == 30
    assert max(map(size, configs)) <= 5000
    archsift.fit(space, configs, list(map(size, configs))).predict(configs)
    assert len(calls) < 300


def test_a_resume_reuses_the_sample_unless_the_facts_have_changed(tmp_path):
    def search(folder, budget, fact=size):
        study = archsift.Study(counting(calls := [], fact), limits=["params<=9k"], path=folder)
        study.optimize(lambda trial: size(trial.config), budget)
        return [trial.arch for trial in study.trials], len(calls)

    search(tmp_path / "a", 1)
    assert search(tmp_path / "a", 2)[1] < 15
    assert search(tmp_path / "a", 12)[0] == search(tmp_path / "b", 12)[0]
    assert search(tmp_path / "a", 12, lambda config: 2 * size(config))[1] > 40


def build(config):
    d = config["d"]
    return nn.Sequential(
        *(
            nn.TransformerEncoderLayer(d, layer["heads"], layer["ffn"], batch_first=True)
            for layer in config["layers"]
        )
    )


def facts_of(space, config):
    return {name: values[0] for name, values in space.facts(space.parse([config])).items()}


class NeedsValues(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.body = build(config)

    def forward(self, x):
        return self.body(x) if x.sum().item() == 0 else x


@pytest.mark.parametrize("make", [build, NeedsValues])
def test_a_model_is_counted_on_the_meta_device_or_else_for_real(make):
    config, tokens, d = {"d": 8, "layers": [{"heads": 2, "ffn": 16}]}, 5, 8
    state = torch.random.get_rng_state()
    facts = facts_of(SPACE.with_model(make, lambda c: torch.zeros(1, tokens, c["d"])), config)
    assert torch.equal(state, torch.random.get_rng_state())
    assert facts["params"] == sum(p.numel() for p in build(config).parameters())
    assert facts["flops"] == 2 * tokens * size(config) + 4 * tokens * tokens * d


class Calls(nn.Module):
    def __init__(self, function, needs_values):
        super().__init__()
        self.function, self.needs_values = function, needs_values

    def forward(self, *tensors):
        if self.needs_values:
            tensors[0].sum().item()
        return self.function(*tensors)


def flops_of(function, shapes, needs_values=False):
    """Of two configs, so that a message which is repeated shows."""
    example = tuple(torch.ones(shape) for shape in shapes)
    space = archsift.ChoiceSpace({"n": [1, 2]})
    space = space.with_model(lambda _: Calls(function, needs_values), example)
    (flops,) = {facts_of(space, {"n": n})["flops"] for n in (1, 2)}
    return flops


def flash_attention(*tensors):
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]):
        return nn.functional.scaled_dot_product_attention(*tensors, enable_gqa=True)


def attention(query, key, value):
    key, value = (tensor.repeat(1, 2, 1, 1) for tensor in (key, value))
    return (query @ key.mT).softmax(-1) @ value


def bilinear(a, b, weights):
    halves = a.flatten(0, 1) @ weights.transpose(0, 1).flatten(1)
    return halves.unflatten(1, (len(weights), -1)) @ b.flatten(0, 1)[..., None]


@pytest.mark.parametrize("needs_values", [False, True])
@pytest.mark.parametrize(
    ("function", "with_matrices", "shapes"),
    [
        (torch.matmul, lambda a, b: a @ b[:, None], [(3, 5), (5,)]),
        (torch.matmul, lambda a, b: a @ b[:, None], [(2, 3, 5), (5,)]),
        (torch.matmul, lambda a, b: a[None] @ b[:, None], [(5,), (5,)]),
        (torch.vdot, lambda a, b: a[None] @ b[:, None], [(5,), (5,)]),
        (torch.addmv, lambda _, a, b: a @ b[:, None], [(3,), (3, 5), (5,)]),
        (torch.Tensor.addmm_, lambda _, a, b: a @ b, [(3, 7), (3, 5), (5, 7)]),
        (torch.addbmm, lambda _, a, b: a @ b, [(3, 7), (2, 3, 5), (2, 5, 7)]),
        (torch.Tensor.baddbmm_, lambda _, a, b: a @ b, [(2, 3, 7), (2, 3, 5), (2, 5, 7)]),
        (nn.functional.bilinear, bilinear, [(2, 4, 3), (2, 4, 5), (7, 3, 5)]),
        (flash_attention, attention, [(2, 4, 3, 8), (2, 2, 5, 8), (2, 2, 5, 8)]),
    ],
)
def test_a_product_counts_as_it_does_when_written_with_matrices(
    function, with_matrices, shapes, needs_values, caplog
):
    assert flops_of(function, shapes, needs_values) == flops_of(with_matrices, shapes) > 0
    assert not caplog.messages


@torch.library.custom_op("extension::square", mutates_args=())
def square(a: torch.Tensor) -> torch.Tensor:
    return a @ a


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (square, "extension.square"),
        (torch.linalg.matrix_exp, "aten.linalg_matrix_exp"),
        (lambda a: torch.cdist(a, a), "dist"),
        (lambda a: torch._int_mm(a.char(), a.char()), "aten._int_mm"),
        (lambda a: torch.conv_tbc(a[:, None], a[None], a[0]), "aten.conv_tbc"),
    ],
)
def test_a_product_that_cannot_be_counted_is_named_once(function, name, caplog):
    flops_of(function, [(32, 32)])
    (message,) = caplog.messages
    assert name in message


def test_what_multiplies_no_matrices_counts_nothing_and_gives_no_message(caplog):
    def function(a):
        larger = nn.functional.interpolate(a, scale_factor=2, mode="bilinear")
        return nn.functional.normalize(larger).cummax(0).values.lgamma().rsqrt()

    assert flops_of(function, [(1, 2, 3, 4)]) == 0
    assert not caplog.messages


def test_a_huge_model_is_counted_without_memory():
    space = archsift.ChoiceSpace({"n": [10**6]})
    space = space.with_model(lambda c: nn.Linear(c["n"], c["n"], False), torch.zeros(1, 10**6))
    assert facts_of(space, {"n": 10**6}) == {"params": 1e12, "flops": 2e12}


@pytest.mark.parametrize("strategy", ["guided", "random"])
def test_a_config_that_fails_to_build_costs_no_training(strategy):
    choices = {"d": [6, 8, 12], "layers": archsift.Repeat({"heads": [2, 3], "ffn": [4]}, (1, 2))}
    space = archsift.ChoiceSpace(choices).with_model(build, lambda c: torch.zeros(1, 2, c["d"]))
    study = archsift.Study(space, strategy=strategy)
    study.optimize(lambda trial: len(build(trial.config)), budget=30)
    assert [trial.state for trial in study.trials] == ["complete"] * (6 + 2 + 6)


def test_if_nothing_builds_the_error_is_shown():
    space = archsift.ChoiceSpace({"d": [4, 8]}).with_model(build, torch.zeros(1))
    with pytest.raises(archsift.InputError, match=r"No model could be built.*KeyError: 'layers'"):
        archsift.Study(space).ask()


MODEL = """
import archsift, helper
print("loading")
open("ran", "a").write("x")
space = archsift.ChoiceSpace({"n": [1, 2, 3]}).with_facts(lambda c: {"params": helper.K * c["n"]})
"""


def test_a_space_comes_from_a_python_file_that_reading_never_runs(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    Path("nets").mkdir()
    Path("nets/model.py").write_text(MODEL)
    Path("nets/helper.py").write_text("K = 10")
    search = "search --metric a --limit params<=20 --budget 3 --out run --space"
    assert cli(f"{search} nets/model.py:space -- echo a={{n}}").rows[0]["arch"] == "n=2"
    assert cli("status run").rows[0]["params"] == "20.0"
    assert cli("trials run").code == cli("report run").code == 0
    assert Path("ran").read_text() == "x"
    assert "Did you mean 'space'" in cli(f"{search} nets/model.py:spaces -- echo").err
    Path("bad.py").write_text("\nimport no_such_module")
    assert "bad.py, line 2: ModuleNotFoundError" in cli(f"{search} bad.py:space -- echo").err
