"""Shrinking tiny random models of each family."""

import copy
import functools
import json
import math

import numpy as np
import pytest
import tiny_models
import torch
from tiny_models import FAMILIES, make
from torch import nn
from torch.nn.utils import prune

import archsift
from archsift.analysis.diagnostics import Analysis
from archsift.shrinking.inputs import as_batch, run, tensors_in
from archsift.spaces.facts.torch_counts import count_flops

each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
PROMPT = torch.tensor([[5, 9, 7]])


def output(model, batch):
    return tensors_in(run(model, as_batch(batch, "")))[0]


def params(model):
    return sum(parameter.numel() for parameter in model.parameters())


def mlp(width=64):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, width), nn.ReLU(), nn.Linear(width, 4))
    return model, torch.randn(512, 8).split(64)


@functools.cache
def halved(family):
    model, batches = make(family)
    before = copy.deepcopy(model.state_dict())
    return model, batches, before, archsift.shrink(model, batches, ["flops <= 50%"])


@each_family
@pytest.mark.filterwarnings("ignore:TF32")
def test_a_model_of_each_family_is_halved_and_ships(family, tmp_path):
    model, batches, before, small = halved(family)
    best, original = small.study.best, small.study.baseline
    assert {name.rpartition("_")[2] for name in best.config} == FAMILIES[family]
    assert best.metrics["params"] == params(small.model) < params(model)
    assert best.metrics["flops"] == count_flops(small.model, as_batch(batches[0], ""))[0]
    assert 0.45 < best.metrics["flops"] / original.metrics["flops"] <= 0.5
    assert original.value == 1 > best.value > 0.4

    small.save(tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == {"shrunk.json", "model.safetensors"}
    loaded = archsift.load_shrunk(tmp_path, family()[0])  # of other weights
    assert torch.equal(output(loaded, batches[1]), output(small.model, batches[1]))

    trained = copy.deepcopy(small.model).train()
    output(trained, batches[0]).square().mean().backward()
    assert sum(p.grad is not None for p in trained.parameters()) > len([*trained.parameters()]) / 2
    own = {t.untyped_storage().data_ptr() for t in small.model.state_dict().values()}
    assert not own & {t.untyped_storage().data_ptr() for t in model.state_dict().values()}
    assert all(torch.equal(before[name], value) for name, value in model.state_dict().items())


@pytest.mark.parametrize("family", [tiny_models.gpt2, tiny_models.resnet, tiny_models.encoder])
def test_refitting_mends_much_of_what_a_cut_loses(family):
    *_, small = halved(family)
    shrinker, best = small._models.shrinker, small.study.best
    genes = small.study.space.parse([best.arch])
    assert -math.log(best.value) < -math.log(shrinker.closeness(shrinker.unfitted(genes))) / 2


def test_neurons_that_repeat_others_go_with_no_loss():
    model, batches = mlp()
    with torch.no_grad():
        model[0].weight[32:], model[0].bias[32:] = 2 * model[0].weight[:32], 2 * model[0].bias[:32]
    small = archsift.shrink(model, batches, "params <= 51%")
    assert small.model[0].out_features == small.model[2].in_features == 32
    assert small.study.best.value > 0.998  # the rest is the ridge's pull


@pytest.mark.parametrize("uniform", [False, True])
@pytest.mark.parametrize("family", [tiny_models.gpt2, tiny_models.llama])
def test_generation_is_the_same_with_a_cache(family, uniform, tmp_path):
    model, batches = make(family)
    with pytest.raises(archsift.InputError, match="The least that can is") as refusal:
        archsift.shrink(model, batches, "params <= 1", uniform=uniform)
    least = int(str(refusal.value).split("can is ")[1].split(", which")[0].replace(",", ""))
    small = archsift.shrink(model, batches, f"params <= {least + 400}", uniform=uniform)
    assert 0 in small.study.best.config.values()  # a block is gone
    options = {"max_new_tokens": 6, "num_beams": 2, "pad_token_id": 0, "eos_token_id": None}
    plain = small.model.generate(PROMPT, use_cache=False, **options)
    assert torch.equal(small.model.generate(PROMPT, use_cache=True, **options), plain)
    small.save(tmp_path)
    assert torch.equal(archsift.load_shrunk(tmp_path, model).generate(PROMPT, **options), plain)


@pytest.mark.parametrize("family", [tiny_models.bert, tiny_models.llama])
def test_a_uniform_model_loads_without_archsift(family, tmp_path):
    model, batches = make(family)
    small = archsift.shrink(model, batches, "flops <= 50%", uniform=True)
    small.save(tmp_path)
    loaded = type(model).from_pretrained(tmp_path)
    assert torch.allclose(output(loaded, batches[0]), output(small.model, batches[0]), atol=1e-6)
    assert params(loaded) == small.study.best.metrics["params"]
    assert model.config.intermediate_size == 48 > loaded.config.intermediate_size


def test_onnx_gives_the_same_outputs(tmp_path):
    import onnxruntime

    *_, small = halved(tiny_models.encoder)
    x = torch.randn(2, 10, 16)
    torch.onnx.export(small.model, (x,), tmp_path / "small.onnx", verbose=False)
    session = onnxruntime.InferenceSession(tmp_path / "small.onnx")
    (found,) = session.run(None, {session.get_inputs()[0].name: x.numpy()})
    np.testing.assert_allclose(found, small.model(x).detach(), atol=1e-4)


def test_it_keeps_the_dtype_and_the_mode_under_inference_mode():
    model, batches = make(tiny_models.vit)
    model.to(torch.bfloat16).train().head.requires_grad_(False)
    with torch.inference_mode():
        small = archsift.shrink(model, batches, "params <= 60%").model
    assert {p.dtype for p in small.parameters()} == {torch.bfloat16}
    assert (model.training, small.training, small.head.weight.requires_grad) == (True, True, False)
    output(small, batches[0]).sum().backward()


def test_a_stored_study_resumes_and_has_a_report(tmp_path, cli):
    model, batches = mlp()
    calls = []

    def error(smaller):
        calls.append(smaller)
        return (smaller(batches[0]) - model(batches[0])).abs().mean()

    def shrink(limit="params <= 50%", inputs=batches, **options):
        return archsift.shrink(
            model, inputs, limit, error, tmp_path, direction="minimize", **options
        )

    first, again = shrink(), shrink()
    assert len(calls) == 2
    assert Analysis(first.study).budget_advice.answer == "Not known"
    assert error(again.model).item() == pytest.approx(first.study.best.value)
    assert len(shrink(budget=3).study.trials) == 4
    assert params(shrink("params <= 80%").model) > 0.75 * params(model)
    with pytest.raises(archsift.InputError, match="weights and inputs"):
        shrink(inputs=batches[::-1])
    assert cli("report", tmp_path).code == 0


def test_a_front_has_sizes_that_get_closer_as_they_grow():
    small = archsift.shrink(*mlp(), front="params")
    front = small.study.front
    assert len(front) == 7
    assert [params(small.model_of(t)) for t in front] == sorted(
        (t.metrics["params"] for t in front), reverse=True
    )


def test_a_limit_on_latency_is_met_by_the_measured_times(monkeypatch):
    def seconds(model, _):
        """Wide layers are quicker for each weight, which a line cannot tell."""
        return 1e-3 * (1 + params(model) ** 0.5)

    def measured(model, example, against=None, _=0):
        share = seconds(model, example) / seconds(against or model, example)
        return archsift.Latency(1000 * seconds(model, example), share)

    monkeypatch.setattr("archsift.shrinking.allocation.measure_latency", measured)
    model, batches = mlp()
    for limit, bound in {"latency <= 50%": seconds(model, 0) / 2, "latency<20ms": 0.02}.items():
        assert 0.8 * bound < seconds(archsift.shrink(model, batches, limit).model, 0) < bound
    with pytest.raises(archsift.InputError, match=r"least that can is \d.* ms"):
        archsift.shrink(model, batches, "latency <= 5%")


def test_models_are_timed_in_turns_and_left_in_their_mode():
    calls = []

    class Noted(nn.Identity):
        def forward(self, x):
            calls.append((self.name, self.training))

    first, second = Noted(), Noted()
    first.name, second.name = "ab"
    assert archsift.measure_latency(first, torch.ones(1), second, seconds=0).share > 0
    assert calls == [("a", False), ("b", False)] * 9
    assert first.training


def test_named_modules_keep_their_size():
    model, batches = make(tiny_models.vit)
    small = archsift.shrink(model, batches, "params <= 45%", keep="blocks.2.mlp")
    assert params(small.model.blocks[2].mlp) == params(model.blocks[2].mlp)
    assert "in keep" in small.left["blocks.2.mlp.fc1"]


def test_attention_that_kept_its_heads_loads_too(tmp_path):
    model, batches = make(tiny_models.encoder)
    before = copy.deepcopy(model.state_dict())
    small = archsift.shrink(model, batches, "params <= 80%", keep="layers.0")
    small.save(tmp_path)
    loaded = archsift.load_shrunk(tmp_path, model)
    assert torch.equal(output(loaded, batches[0]), output(small.model, batches[0]))
    assert all(torch.equal(before[name], value) for name, value in model.state_dict().items())


def test_it_says_what_it_could_not_shrink():
    class Fixed(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b, self.rnn = nn.Linear(8, 8), nn.Linear(8, 8), nn.GRU(8, 8)
            self.rest = mlp()[0]

        def forward(self, x):
            return self.rest(self.rnn(self.b(self.a(x).view(len(x), 8)))[0])

    left = archsift.shrink(Fixed(), mlp()[1], "params <= 80%").left
    assert left.keys() == {"a", "b", "rnn"}
    assert "does not work with it at another size" in left["a"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"limits": []}, "Say how small"),
        ({"limits": ["flops >= 50%"]}, "Cannot read the limit 'flops >= 50%'"),
        ({"limits": ["param <= 50%"]}, "Did you mean 'params'"),
        ({"limits": ["params <= 1%"]}, "least that can is 30, which is 3.6%"),
        ({"batches": [torch.ones(9, 8)]}, "Too few inputs.*got 1"),
        ({"batches": [torch.randn(9, 8)] * 2}, "Too few inputs: 2 has 64 neurons"),
        ({"batches": torch.ones(99, 8)}, "not one Tensor"),
        ({"batches": ["a text", "another"]}, "Batch 0 holds no tensor"),
        ({"batches": [torch.ones(99, 7)] * 2}, "Batch 0 does not fit.*shapes"),
        ({"batches": [torch.ones(99, 8)] * 2 + [torch.ones(99, 7)]}, "does not fit"),
        ({"batches": [(torch.ones(99, 8), torch.ones(99))] * 2}, "without labels"),
        ({"batches": [torch.full((99, 8), math.nan)] * 2}, "NaN or infinity"),
        ({"model": nn.Linear(8, 4)}, "nothing that can be removed"),
        ({"model": "bert"}, "must be a torch.nn.Module"),
        ({"uniform": True}, "uniform is for a Hugging Face"),
        ({"score": lambda model: 1 / 0}, "ZeroDivisionError"),
    ],
)
def test_bad_input_is_explained(change, message):
    model, batches = mlp()
    with pytest.raises(archsift.InputError, match=message):
        archsift.shrink(**{"model": model, "batches": batches, "limits": "params <= 50%"} | change)


def test_a_folder_is_neither_misread_nor_written_over(tmp_path):
    model, batches = mlp()
    small = archsift.shrink(model, batches, "params <= 50%")
    with pytest.raises(archsift.InputError, match="holds no shrunk model"):
        archsift.load_shrunk(tmp_path, model)
    (tmp_path / "config.json").write_text(json.dumps({}))
    with pytest.raises(archsift.InputError, match="holds another model"):
        small.save(tmp_path)
    small.save(folder := tmp_path / "small")
    with pytest.raises(archsift.InputError, match=r"another architecture.*\[64, 8\]"):
        archsift.load_shrunk(folder, mlp(32)[0])
    (folder / "model.safetensors").write_bytes(b"cut off")
    with pytest.raises(archsift.InputError, match="is damaged"):
        archsift.load_shrunk(folder, model)


def test_a_refit_in_groups_of_batches_is_as_good_as_one_of_all(monkeypatch):
    model, batches, _, whole = halved(tiny_models.gpt2)
    monkeypatch.setattr("archsift.shrinking.shrinker._MOST_HELD", 1)
    grouped = archsift.shrink(model, batches, ["flops <= 50%"])
    errors = [1 - small.study.best.value for small in (grouped, whole)]
    assert errors[0] != errors[1]
    assert errors[0] == pytest.approx(errors[1], rel=0.1)
    assert grouped.model.config.use_cache


def test_every_output_counts_whatever_its_offset():
    class Heads(nn.Module):
        def __init__(self, offset):
            super().__init__()
            self.classes, self.boxes, self.offset = mlp()[0], mlp(48)[0], torch.eye(4)[0] * offset

        def forward(self, x):
            return {"classes": self.classes(x), "boxes": self.boxes(x) + self.offset}

    batches = mlp()[1]
    plain, offset = (archsift.shrink(Heads(n), batches, "params <= 50%") for n in (0, 10))
    assert offset.study.best.value == pytest.approx(plain.study.best.value, abs=0.01)
    wanted, found = (model(batches[1])["boxes"] for model in (Heads(0), plain.model))
    assert (wanted - found).square().mean() < 0.15 * wanted.var(0).mean()


def test_experts_that_get_only_some_rows():
    class Routed(nn.Module):
        def __init__(self):
            super().__init__()
            self.trunk, self.router = nn.Linear(8, 32), nn.Linear(32, 4)
            self.experts = nn.ModuleList(
                nn.Sequential(nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 4)) for _ in range(4)
            )

        def forward(self, x):
            hidden, y = self.trunk(x).tanh(), x.new_zeros(len(x), 4)
            routes = self.router(hidden).argmax(1)
            for route in routes.unique().tolist():
                y[routes == route] = self.experts[route](hidden[routes == route])
            return y

    batches = mlp()[1]
    assert archsift.shrink(Routed(), batches, "params <= 90%").study.best.value > 0.5


def test_a_weight_that_a_hook_computes_is_left():
    model, batches = mlp()
    first = prune.l1_unstructured(nn.Linear(8, 8), "weight", 0.5)
    assert "0" in archsift.shrink(nn.Sequential(first, model), batches, "params <= 60%").left


def test_a_score_that_failed_is_tried_again_on_a_resume(tmp_path):
    scores = iter([math.nan, math.nan, 2, 1])

    def shrink():
        return archsift.shrink(*mlp(), "params <= 50%", lambda _: next(scores), tmp_path)

    with pytest.raises(archsift.InputError, match="could not be scored"):
        shrink()
    assert shrink().study.best.value == 1
