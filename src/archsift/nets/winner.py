"""A study's winner as a network: its one test score, and its export."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import nn

from archsift.errors import InputError
from archsift.nets.building import build
from archsift.nets.data import Dataset
from archsift.nets.exporting import to_onnx, to_python
from archsift.nets.fitting import default_device, evaluate
from archsift.nets.operations import Operation
from archsift.nets.trainer import NETWORK_FILE, WEIGHTS_FILE
from archsift.runners import Trial
from archsift.spaces import Space


def trained_network(
    trial: Trial, space: Space, ops: Mapping[str, Operation] | None = None
) -> nn.Module:
    """The network that the built-in trainer left in a trial's folder."""
    sizes = _description(trial)["sizes"]
    network = build(trial.arch, space=space, ops=ops, **sizes)
    network.load_state_dict(load_file(trial.dir / WEIGHTS_FILE))
    return network.eval()


def score_on_test(
    trial: Trial, space: Space, data: Dataset, ops: Mapping[str, Operation] | None = None
) -> float:
    """The accuracy on the test images. It is measured once, and kept with the network."""
    about = _description(trial)
    if "test_accuracy" not in about:
        network = trained_network(trial, space, ops).to(default_device())
        about["test_accuracy"] = evaluate(network, data.test)[0]
        (trial.dir / "network.new").write_text(json.dumps(about))
        (trial.dir / "network.new").replace(trial.dir / NETWORK_FILE)
    return about["test_accuracy"]


def export_network(trial: Trial, space: Space, folder: Path, **sizes: Any) -> dict[str, Any]:
    """Write model.py, model.onnx and any weights. Returns what is known of the network.

    `sizes` are `build`'s, and `image_size`. A network from the built-in trainer has its own.
    """
    is_trained = (trial.dir / NETWORK_FILE).is_file() and (trial.dir / WEIGHTS_FILE).is_file()
    if is_trained:
        if sizes:
            raise InputError(f"The winner is trained, so its {', '.join(sizes)} cannot be changed.")
        about = _description(trial)
        network = trained_network(trial, space)
        shutil.copyfile(trial.dir / WEIGHTS_FILE, folder / WEIGHTS_FILE)
    else:
        about = {"image_size": [sizes.pop("image_size", 32)] * 2, "sizes": sizes}
        network = build(trial.arch, space=space, **sizes)
    (folder / "model.py").write_text(to_python(network), "utf-8")
    height, width = about["image_size"]
    to_onnx(network, folder / "model.onnx", (len(network.get_buffer("mean")), height, width))
    return about | {"trained": is_trained}


def _description(trial: Trial) -> dict[str, Any]:
    """What the trainer noted of the network: its sizes, its images' size and its classes."""
    return json.loads((trial.dir / NETWORK_FILE).read_text())
