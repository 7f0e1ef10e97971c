import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import archsift
from archsift.cli.score_sources import from_trainer
from archsift.nets import Trainer, build, load_data, to_python
from archsift.nets.winner import trained_network

NASBENCH101, NASBENCH201 = map(archsift.load_space, ("nasbench101", "nasbench201"))
EDGE_CELL = "|conv~0|+|none~0|skip~1|+|avg_pool_3x3~0|none~1|sep_conv_5x5~2|"
SCALE = 2


class Gate(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.mix = nn.Conv2d(channels, channels, 1)

    def forward(self, x):
        return x * torch.sigmoid(self.mix(x)) * SCALE


def parameters(arch):
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in build(arch).parameters())


def run_exported(folder, images):
    """The scores from model.py and its weights, in a process that cannot import archsift."""
    torch.save(images, folder / "images.pt")
    code = (
        "import sys; sys.modules['archsift'] = None\n"
        "import model, safetensors.torch, torch\n"
        "network = model.build()\n"
        "network.load_state_dict(safetensors.torch.load_file('weights.safetensors'))\n"
        "print(network.eval()(torch.load('images.pt')).tolist())"
    )
    return json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=folder))


def test_parameter_counts_equal_the_nasbench101_tables(nasbench101):
    rows = np.random.default_rng(0).choice(len(nasbench101.genes), 500, replace=False)
    counts = [parameters(arch) for arch in NASBENCH101.format(nasbench101.genes[rows])]
    assert counts == nasbench101.numbers("params")[rows].tolist()


def test_parameter_counts_follow_nasbench201s_formula():
    for arch in archsift.select(NASBENCH201, 40, method="random"):
        formula = 73_306 + 243_040 * arch.count("conv_3x3") + 28_000 * arch.count("conv_1x1")
        assert parameters(arch) == formula


@pytest.mark.parametrize(
    "arch",
    [
        "output~0",
        "maxpool3x3~0|conv3x3-bn-relu~0+1|conv1x1~1|conv3x3~0|pool~4|output~0+2+3+4",
        EDGE_CELL,
        "id|mb3k3|mb6k5|conv5x5",
    ],
)
def test_every_parameter_of_a_network_is_used_at_odd_sizes(arch):
    network = build(arch, classes=7, channels=2, width=5, depth=2)
    scores = network(torch.randn(3, 2, 9, 7))
    scores.square().sum().backward()
    assert scores.shape == (3, 7)
    assert all(parameter.grad is not None for parameter in network.parameters())


def test_a_node_cell_sums_truncates_and_concatenates():
    network = build("skip~0|skip~0+1|skip~1|output~0+2+3", width=5, depth=1, stages=1).eval()
    cell, x = network.layers[1], torch.randn(2, 5, 4, 4)
    assert (cell.sources, cell.widths) == ([[0], [0, 1], [1], [0, 2, 3]], [3, 3, 2, 5])
    first, second, added = (cell.projections[node](x) for node in "013")
    assert torch.allclose(cell(x), torch.cat([first + second, first[:, :2]], 1) + added)


@pytest.mark.parametrize(
    ("arch", "options", "message"),
    [
        ("conv~0|conv~0|conv~0|output~1+2+3", {"width": 2}, "width of 3 or more"),
        ("attention|conv", {}, "No layer is known for the operation 'attention'"),
        ("|none~0|", {}, "no path"),
        ("depth=4", {}, "one cell or chain"),
    ],
)
def test_what_cannot_be_built_is_refused(arch, options, message):
    with pytest.raises(archsift.InputError, match=message):
        build(arch, **options)


def test_a_users_operation_is_exported_with_the_network(tmp_path):
    from safetensors.torch import save_file

    network = build(EDGE_CELL.replace("conv~0", "gate~0"), ops={"gate": Gate}, depth=1).eval()
    (tmp_path / "model.py").write_text(to_python(network))
    save_file(network.state_dict(), tmp_path / "weights.safetensors")
    images = torch.rand(2, 3, 8, 8)
    np.testing.assert_allclose(run_exported(tmp_path, images), network(images).detach(), atol=1e-5)
    with pytest.raises(archsift.InputError, match="Cannot export <lambda>"):
        to_python(build("gate", ops={"gate": lambda channels: nn.Tanh()}))


def test_search_with_the_trainer_then_export(cli):
    search = (
        "search --space nasbench101 --train glyphs --budget 2 --out run --width 8 --examples 1500"
    )
    (winner,) = cli(f"{search} --epochs 3").rows
    assert float(winner["test_accuracy"]) > 0.3
    assert "test_accuracy" not in cli("trials run").out
    assert "epochs=3" in cli(f"{search} --epochs 4").err
    assert len(cli("export run").rows) == 4
    study, folder = archsift.Study.load("run"), Path("run/export")
    images = torch.tensor(load_data("glyphs").test.x[:5]) / 255
    expected = trained_network(study.best, study.space)(images).detach()
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    np.testing.assert_allclose(
        session.run(None, {"images": images.numpy()})[0], expected, atol=1e-4
    )
    np.testing.assert_allclose(run_exported(folder, images), expected, atol=1e-4)
    assert json.loads((folder / "winner.json").read_text())["arch"] == winner["arch"]


def test_export_of_choices_is_json_and_overwrites_no_ones_file(cli):
    archsift.Study(archsift.ChoiceSpace({"depth": [2, 4]}), path="run").add("depth=4", 1)
    assert cli("export run").rows == [{"file": "run/export/winner.json"}]
    Path("model.py").write_text("mine")
    assert cli("export run --out .").rows == [{"file": "winner.json"}]
    assert Path("model.py").read_text() == "mine"


def test_the_trainer_takes_settings_from_the_space_and_refuses_a_narrow_width():
    data = load_data("glyphs", examples=40)
    parts = {
        "net": archsift.ChainSpace(["conv"], 1),
        "fit": archsift.ChoiceSpace({"width": [4, 8]}),
    }
    study = archsift.Study(archsift.ProductSpace(parts), metric="params")
    study.optimize(Trainer(data, study.space, epochs=1), 2)
    assert [leader.config["fit"]["width"] for leader in study.leaders] == [8, 4]
    with pytest.raises(archsift.InputError, match="too narrow"):
        Trainer(data, NASBENCH101, width=3)


def test_the_trainers_proxies_follow_the_searched_sizes_and_not_the_device():
    data, space = load_data("glyphs", examples=40), with_sizes(archsift.ChainSpace(["conv"], 1))
    fits = [{"width": width, "depth": 1, "stages": 1} for width in (5, 12)]
    genes = space.parse([{"net": {"ops": ["conv"]}, "fit": fit} for fit in fits])
    proxies = Trainer(data, space).space.signals(genes)
    assert [narrow < wide for narrow, wide in proxies.values()] == [True, True]
    cell = NASBENCH201.canonical(NASBENCH201.sample(1, np.random.default_rng(0)))
    spaces = [Trainer(data, NASBENCH201, device=device).space for device in ("cpu", "gpu")]
    assert spaces[0].signals(cell) == spaces[1].signals(cell)


def with_sizes(net):
    sizes = archsift.ChoiceSpace({"width": [5, 12], "depth": [1, 2], "stages": [1, 2, 3]})
    return archsift.ProductSpace({"net": net, "fit": sizes})


@pytest.mark.parametrize(
    "space",
    [
        NASBENCH101,
        with_sizes(NASBENCH201),
        with_sizes(archsift.NodeCellSpace(["gate", "sep_conv_3x3", "pool"], 9, 10)),
        with_sizes(archsift.ChainSpace(["id", "mb3k3", "gate"], [1, 7])),
    ],
)
def test_the_trainers_facts_count_the_networks_that_it_builds(space):
    ops = {"gate": Gate}
    known = Trainer(load_data("glyphs", examples=40), space, ops=ops, width=7, depth=2).space
    genes = space.canonical(space.sample(25, np.random.default_rng(0)))
    counts = []
    for arch, config in zip(space.format(genes), space.configs(genes), strict=True):
        sizes = config.get("fit", {"width": 7, "depth": 2})
        network = build(arch, channels=1, ops=ops, space=space, **sizes)
        counts.append(sum(parameter.numel() for parameter in network.parameters()))
    assert known.facts(genes)["params"].tolist() == counts


def test_a_limit_on_size_holds_for_the_network_as_trained(cli):
    search = "search --space nasbench201 --train glyphs --examples 20 --epochs 1 --budget 10"
    # Every network of the benchmark itself has over 73,000 parameters.
    assert cli(f"{search} --width 4 --limit params<=6k --out run").rows
    assert all(int(row["params"]) <= 6000 for row in cli("trials run").rows)
    assert cli("report run").code == 0
    arch = "|nor_conv_3x3~0|+|nor_conv_3x3~0|nor_conv_3x3~1|+|none~0|none~1|nor_conv_3x3~2|"
    Path("r.csv").write_text(f"arch,accuracy\n{arch},0.99\n")
    cli("import run r.csv")
    assert archsift.Study.load("run").unmeasured == {10: ["params"]}
    assert cli(f"{search} --width 4 --out run").rows[0]["arch"] != arch


def test_a_trained_network_is_not_judged_by_the_benchmarks_smaller_one():
    study = archsift.Study(NASBENCH201, metric="accuracy", limits=["params<=100k"])
    study.optimize(Trainer(load_data("glyphs", examples=20), NASBENCH201, width=32, epochs=1), 1)
    assert study.best is None
    assert study.nearest.metrics["params"] > 100_000


NOISY_CHAIN = archsift.ChainSpace(["conv3x3", "dropout"], 2)


def train_stretches(folder, stretches, steps=5, epochs=2):
    """Gives each report's step and loss, the seconds, and the final weights."""
    ops = {"dropout": lambda channels: nn.Dropout()}
    data, reports = load_data("glyphs", examples=60), []
    folder = folder / "trials/0"
    folder.mkdir(parents=True, exist_ok=True)
    trial = archsift.Trial(0, "conv3x3|dropout", {}, 7, folder, steps=steps)
    for step, until in stretches:
        trainer = Trainer(data, NOISY_CHAIN, ops=ops, device="cpu", width=4, epochs=epochs)
        stretch = {"step": step, "until": until, "reporter": lambda *news: reports.append(news)}
        trainer(dataclasses.replace(trial, **stretch))
    assert sorted(file.name for file in folder.iterdir()) == ["network.json", "weights.safetensors"]
    curve = {(step, metrics["loss"]) for metrics, step in reports}
    seconds = [metrics["seconds"] for metrics, _ in reports]
    return sorted(curve), seconds, (folder / "weights.safetensors").read_bytes()


@pytest.mark.parametrize(("steps", "epochs"), [(5, 2), (5, 5), (20, 1)])
def test_a_paused_training_equals_an_uninterrupted_one(steps, epochs, tmp_path, caplog):
    curve, _, weights = train_stretches(tmp_path / "a", [(0, steps)], steps, epochs)
    paused = train_stretches(tmp_path / "b", [(0, 1), (1, 3), (3, steps)], steps, epochs)
    assert [step for step, _ in curve] == list(range(1, steps + 1))
    assert paused == (curve, sorted(paused[1]), weights)
    assert not caplog.messages
    assert train_stretches(tmp_path / "c", [(0, None)], None, epochs) == ([], [], weights)


@pytest.mark.parametrize(
    "stretches",
    [
        [(0, 1), (1, 3), (1, 3), (3, 5)],
        [(0, 1), (1, 4), (1, 2), (2, 5)],
        [(0, 2), (2, 5), (2, 5)],
    ],
)
def test_a_stretch_that_runs_again_gives_the_same_training(stretches, tmp_path, caplog):
    curve, _, weights = train_stretches(tmp_path / "a", [(0, 5)])
    assert train_stretches(tmp_path / "b", stretches)[::2] == (curve, weights)
    assert caplog.text.count("repeats its steps") == 1


def test_a_damaged_checkpoint_is_made_up_for(tmp_path, caplog):
    curve, _, weights = train_stretches(tmp_path, [(0, 5)])
    (tmp_path / "checkpoints/0").mkdir(parents=True)
    (tmp_path / "checkpoints/0/checkpoint.safetensors").write_bytes(b"torn")
    assert train_stretches(tmp_path, [(2, 5)])[::2] == (curve[2:], weights)
    assert "no checkpoint of step 2" in caplog.text


def test_a_resumable_search_with_the_trainer_finishes_its_winner(caplog):
    source = from_trainer("glyphs", NASBENCH201, None, {"steps": 4, "examples": 40, "width": 4})
    assert source.train.recipe.epochs == 4
    study = archsift.Study(source.space, metric="accuracy", steps=4, resumable=source.resumable)
    study.optimize(source.train, budget=3)
    assert len(study.trials) > 3
    assert [step for step, _ in study.best.curve] == [1, 2, 3, 4]
    assert "test_accuracy" in source.verdict(study.best)
    assert "checkpoint" not in caplog.text
    given = from_trainer("glyphs", NASBENCH201, None, {"steps": 4, "epochs": 1, "examples": 40})
    assert given.train.recipe.epochs == 1
