"""The built-in trainer: a training function like any user's."""

import dataclasses
import json
import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from archsift.errors import ArchsiftError, InputError, check_count, check_option
from archsift.nets.building import build, check_width, chosen_settings, network_part, operation
from archsift.nets.data import Dataset, Images
from archsift.nets.operations import Operation
from archsift.nets.sizes import SIZES, ParameterFacts
from archsift.runners import Trial
from archsift.spaces import NodeCellSpace, Space
from archsift.spaces.flat import columns_of

WEIGHTS_FILE = "weights.safetensors"
NETWORK_FILE = "network.json"
METRICS = ("accuracy", "loss", "parameters", "seconds")
DEVICES = ("cpu", "gpu")


@dataclasses.dataclass(frozen=True)
class Recipe:
    width: int
    depth: int
    stages: int
    epochs: int
    batch_size: int
    lr: float = 5e-3
    weight_decay: float = 0.05

    def __post_init__(self) -> None:
        for name in ("width", "depth", "stages", "epochs"):
            check_count(name, getattr(self, name))
        check_count("batch_size", self.batch_size, 2)

    @classmethod
    def suiting(cls, images: Images, device: str) -> "Recipe":
        n, side = len(images.y), min(images.x.shape[2:])
        stages = min(max(1, side.bit_length() - 2), 3)
        if device == "cpu":
            return cls(16, 1, stages, min(max(2, 16_000 // n), 30), min(max(8, n // 16), 64))
        return cls(64, 2, stages, min(max(20, 300_000 // n), 100), min(max(8, n // 32), 256))


def default_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


class Trainer:
    """Trains each trial's network, and reports on the validation images. It keeps no test image.

    Args:
        data: The images, from `load_data`.
        space: The space that is searched.
        ops: Your own operations, by name.
        device: "cpu" or "gpu": what the workers train on, which sets the default recipe. By default
            it follows the `gpus` or `ray` of `optimize`, and otherwise this machine.
        **recipe: Overrides `width`, `depth`, `stages`, `epochs`, `batch_size`, `lr` or
            `weight_decay`. So does a choice of that name in the space.
    """

    def __init__(
        self,
        data: Dataset,
        space: Space,
        *,
        ops: Mapping[str, Operation] | None = None,
        device: str | None = None,
        **recipe: Any,
    ) -> None:
        self._train, self._valid, self._space, self._ops = data.train, data.valid, space, ops
        self._classes, self._mirrors = data.classes, data.mirrors
        settable = [field.name for field in dataclasses.fields(Recipe)]
        searched = [choice for _, choice in columns_of(space).values() if choice]
        for name in (*recipe, *searched):
            check_option("training setting", name, settable)
        if device is not None:
            check_option("device", device, DEVICES)
        self._overrides, self._fingerprint = recipe, data.fingerprint
        self._is_device_declared, self._is_space_in_use = device is not None, False
        self.device = device or ("cpu" if default_device().type == "cpu" else "gpu")
        self.recipe = self._recipe_on(self.device)
        self._check_space()

    @property
    def source(self) -> str:
        """What the scores depend on. A study refuses to mix sources."""
        return f"the trainer on data {self._fingerprint} with {self.recipe}"

    @property
    def space(self) -> Space:
        """The space, with the size of each network as trained here as the fact `parameters`."""
        self._is_space_in_use = True
        facts = ParameterFacts(self._space, self._ops, **self._sizes(self.recipe))
        return self._space.with_facts(facts, batch=True)

    def use_device(self, device: str) -> None:
        """Suit the recipe to the workers' kind of device. `optimize` calls this."""
        if device == self.device:
            return
        if self._is_device_declared:
            raise InputError(
                f"The trainer has device={self.device!r}, but each worker is given a "
                f"{device.upper()}. Change its device, or the GPUs that the trials get."
            )
        recipe = self._recipe_on(device)
        if self._is_space_in_use and self._sizes(recipe) != self._sizes(self.recipe):
            raise InputError(
                f"trainer.space counts parameters for this machine's {self.device.upper()}, but "
                f"the workers train other sizes on a {device.upper()}. "
                f"Say so from the start: Trainer(..., device={device!r})."
            )
        self.device, self.recipe = device, recipe
        self._check_space()

    def __call__(self, trial: Trial) -> dict[str, float]:
        start, recipe = time.perf_counter(), self._recipe_for(trial.arch)
        sizes, image_size = self._sizes(recipe), self._train.x.shape[2:]
        torch.manual_seed(trial.seed)
        network = build(trial.arch, ops=self._ops, space=self._space, **sizes)
        fit(network, self._train, recipe, self._mirrors, self._device_here())
        accuracy, loss = evaluate(network, self._valid)
        weights = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
        save_file(weights, trial.dir / WEIGHTS_FILE)
        about = {"sizes": sizes, "image_size": image_size, "class_names": self._classes}
        (trial.dir / NETWORK_FILE).write_text(json.dumps(about))
        parameters = sum(parameter.numel() for parameter in network.parameters())
        results = (
            accuracy if math.isfinite(loss) else math.nan,
            loss,
            parameters,
            time.perf_counter() - start,
        )
        # A goal that names a built-in space's count is judged by the network that was trained.
        counts = [name for name in trial.metrics if name.rpartition(".")[2] == "params"]
        return dict(zip(METRICS, results, strict=True)) | dict.fromkeys(counts, parameters)

    def _recipe_on(self, device: str) -> Recipe:
        return dataclasses.replace(Recipe.suiting(self._train, device), **self._overrides)

    def _device_here(self) -> torch.device:
        if self.device == "cpu":
            return torch.device("cpu")
        if (device := default_device()).type == "cpu":
            raise ArchsiftError(
                "The recipe is for a GPU, but PyTorch finds none in this worker. "
                "Check its driver and its build of PyTorch, or train on CPUs."
            )
        return device

    def _sizes(self, recipe: Recipe) -> dict[str, int]:
        of_data = {"classes": len(self._classes), "channels": self._train.x.shape[1]}
        return of_data | {name: getattr(recipe, name) for name in SIZES}

    def _recipe_for(self, arch: str) -> Recipe:
        (chosen,) = chosen_settings(self._space, self._space.parse([arch]))
        return dataclasses.replace(self.recipe, **chosen)

    def _check_space(self) -> None:
        """Whatever would fail a trial later is refused now."""
        archs = self._space.format(self._space.sample(200, np.random.default_rng(0)))
        part = network_part(self._space, archs[0])[0]
        for name in part.ops:
            if name != getattr(part, "zero", None):
                operation(part, name, self._ops)
        narrowest = min(self._recipe_for(arch).width for arch in archs)
        if isinstance(part, NodeCellSpace):
            check_width(narrowest, branches=min(part.max_nodes - 2, part.max_edges // 2))


def fit(
    network: nn.Module,
    images: Images,
    recipe: Recipe,
    mirrors: bool = False,
    device: torch.device | None = None,
) -> None:
    """AdamW with one cycle of the rate, on images that are shifted a little."""
    device = device or default_device()
    x, y = torch.tensor(images.x, device=device), torch.tensor(images.y, device=device)
    sample = _as_floats(x[:: len(x) // 2000 + 1])
    network.get_buffer("mean")[:, 0, 0] = sample.mean((0, 2, 3)).cpu()
    network.get_buffer("deviation")[:, 0, 0] = sample.std((0, 2, 3)).clamp(1e-12).cpu()
    _lay_out(network.train(), device)
    optimizer = torch.optim.AdamW(
        network.parameters(), weight_decay=recipe.weight_decay, fused=True
    )
    batches = max(1, len(y) // recipe.batch_size)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, recipe.lr, max(recipe.epochs * batches, 10)
    )
    is_quick = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    for _ in range(recipe.epochs):
        order = torch.randperm(len(y), device=device)[: batches * recipe.batch_size]
        for rows in order.view(batches, -1):
            with torch.autocast(device.type, torch.bfloat16, enabled=is_quick):
                loss = nn.functional.cross_entropy(network(_augment(x[rows], mirrors)), y[rows])
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            schedule.step()


@torch.no_grad()
def evaluate(network: nn.Module, images: Images) -> tuple[float, float]:
    """The accuracy, from 0 to 1, and the cross-entropy."""
    device = next(network.eval().parameters()).device
    batches = torch.split(torch.tensor(images.x), 128)
    scores = torch.cat([network(_as_floats(batch.to(device))).cpu() for batch in batches])
    y = torch.tensor(images.y)
    return int((scores.argmax(1) == y).sum()) / len(y), float(
        nn.functional.cross_entropy(scores, y)
    )


def _lay_out(network: nn.Module, device: torch.device) -> None:
    """Channels go last, which is fastest, except through a CPU's batch norm over few of them."""
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    for layer in network.modules() if device.type == "cpu" else ():
        if isinstance(layer, nn.BatchNorm2d) and layer.num_features < 16:
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
            layer.register_forward_hook(lambda *call: _as_floats(call[2]))


def _as_floats(x: Tensor) -> Tensor:
    return (x / 255 if x.dtype == torch.uint8 else x).contiguous(memory_format=torch.channels_last)


def _augment(x: Tensor, mirrors: bool) -> Tensor:
    """One shift for the whole batch, which is nearly free."""
    height, width = x.shape[2:]
    reach = min(height, width) // 10
    top, left = torch.randint(2 * reach + 1, (2,)).tolist()
    padded = nn.functional.pad(_as_floats(x), (reach,) * 4, "replicate")
    x = padded[:, :, top : top + height, left : left + width]
    if mirrors:
        x[::2] = x[::2].flip(3)
    return x
