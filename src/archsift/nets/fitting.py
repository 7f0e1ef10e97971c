"""Fitting a network to images, in as many stretches as one likes, and evaluating it."""

import dataclasses
import json
import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from archsift.errors import check_count
from archsift.nets.data import Images
from archsift.spaces import Array

# Larger batches give batch norm steadier statistics, and take more memory.
_EVALUATION_BATCH = 128
# The images that a default training sees in all its epochs. More rank networks better, and slower.
_IMAGES_SEEN_ON_CPU, _IMAGES_SEEN_ON_GPU = 16_000, 300_000
# About this many images give the mean and deviation of the input. More would hardly change them.
_STANDARDIZING_IMAGES = 2000
# The one-cycle schedule needs some updates for each of its phases.
_SHORTEST_CYCLE = 10
# On a CPU, batch norm over fewer channels than this is quicker with the channels first.
_FEW_CHANNELS = 16


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The size of a network and the settings of its training. `Trainer` describes each."""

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
    def suiting(cls, images: Images, device: str) -> Recipe:
        """The defaults for these images, on a "cpu" or a "gpu"."""
        count, side = len(images.y), min(images.x.shape[2:])
        stages = _clipped(side.bit_length() - 2, 1, 3)  # the last stage keeps 4 pixels a side
        if device == "cpu":
            epochs = _clipped(_IMAGES_SEEN_ON_CPU // count, 2, 30)
            batch_size = _clipped(count // 16, 8, 64)
            return cls(width=16, depth=1, stages=stages, epochs=epochs, batch_size=batch_size)
        epochs = _clipped(_IMAGES_SEEN_ON_GPU // count, 20, 100)
        batch_size = _clipped(count // 32, 8, 256)
        return cls(width=64, depth=2, stages=stages, epochs=epochs, batch_size=batch_size)


def default_device() -> torch.device:
    """The accelerator that PyTorch finds, or else the CPU."""
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


class State(NamedTuple):
    """All that a fitting needs to go on, in the two forms that a safetensors file holds."""

    tensors: dict[str, Tensor]
    text: str


class Fitting:
    """AdamW with one cycle of the rate, on images that are shifted a little.

    The network is moved to the device, by default a GPU if there is one, and trained in place.
    With `mirrors`, half of each batch is mirrored. Given the `state()` of a fitting with the same
    arguments, it goes on from there.
    """

    def __init__(
        self,
        network: nn.Module,
        images: Images,
        recipe: Recipe,
        mirrors: bool = False,
        device: torch.device | None = None,
        state: State | None = None,
    ) -> None:
        self.network, self._mirrors = network, mirrors
        self._device = device = device or default_device()
        self._x, self._y = _as_tensor(images.x).to(device), _as_tensor(images.y).to(device)
        self._batch_size = recipe.batch_size
        self._batches = max(1, len(images.y) // recipe.batch_size)
        self._updates, self._updates_done = recipe.epochs * self._batches, 0
        # The rows of each batch of the epoch under way.
        self._order = torch.empty(0, dtype=torch.long)
        _move_to(network, device)
        self._optimizer = torch.optim.AdamW(
            network.parameters(), weight_decay=recipe.weight_decay, fused=True
        )
        self._schedule = torch.optim.lr_scheduler.OneCycleLR(
            self._optimizer, recipe.lr, max(self._updates, _SHORTEST_CYCLE)
        )
        if state:
            self._restore(state)
        else:
            self._standardize()

    def train_to(self, step: int = 1, steps: int = 1) -> None:
        """Go on until `step` of `steps` equal shares of the whole training are done."""
        kind, x, y = self._device.type, self._x, self._y
        has_bfloat16 = kind == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        self.network.train()
        while self._updates_done < math.ceil(self._updates * step / steps):
            rows = self._next_batch()
            with torch.autocast(kind, torch.bfloat16, enabled=has_bfloat16):
                scores = self.network(_augment(x[rows], self._mirrors))
                loss = nn.functional.cross_entropy(scores, y[rows])
            self._optimizer.zero_grad()
            torch.autograd.backward(loss)
            self._optimizer.step()
            self._schedule.step()
            self._updates_done += 1

    def state(self) -> State:
        """The weights, the optimizer, the schedule and the random state, as they are now."""
        tensors = {"order": self._order, "random/cpu": torch.get_rng_state()}
        if (kind := self._device.type) != "cpu":
            tensors[f"random/{kind}"] = torch.get_device_module(kind).get_rng_state()
        tensors |= {f"network/{name}": value for name, value in self.network.state_dict().items()}
        optimizer = self._optimizer.state_dict()
        for index, moments in optimizer["state"].items():
            tensors |= {f"optimizer/{index}/{name}": value for name, value in moments.items()}
        position = {
            "updates": self._updates_done,
            "groups": optimizer["param_groups"],
            "schedule": self._schedule.state_dict(),
        }
        return State(tensors, json.dumps(position))

    def _restore(self, state: State) -> None:
        position, parameters = json.loads(state.text), list(self.network.parameters())
        weights: dict[str, Tensor] = {}
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in state.tensors.items():
            match key.split("/", 1):
                case ["network", name]:
                    weights[name] = value
                case ["optimizer", place]:
                    index, name = place.split("/")
                    # The fused optimizer assumes that a moment is laid out as its parameter is.
                    like = value if name == "step" else parameters[int(index)]
                    moments.setdefault(int(index), {})[name] = torch.empty_like(like).copy_(value)
                case ["random", "cpu"]:
                    torch.set_rng_state(value)
                case ["random", kind] if kind == self._device.type:
                    torch.get_device_module(kind).set_rng_state(value)
        self.network.load_state_dict(weights)
        self._optimizer.load_state_dict({"state": moments, "param_groups": position["groups"]})
        self._schedule.load_state_dict(position["schedule"])
        self._order = state.tensors["order"].to(self._device)
        self._updates_done = position["updates"]

    def _standardize(self) -> None:
        sample = _as_floats(self._x[:: len(self._x) // _STANDARDIZING_IMAGES + 1])
        self.network.get_buffer("mean")[:, 0, 0] = sample.mean((0, 2, 3))
        self.network.get_buffer("deviation")[:, 0, 0] = sample.std((0, 2, 3)).clamp(1e-12)

    def _next_batch(self) -> Tensor:
        batch = self._updates_done % self._batches
        if batch == 0:
            order = torch.randperm(len(self._y), device=self._device)
            self._order = order[: self._batches * self._batch_size].view(self._batches, -1)
        return self._order[batch]


@torch.no_grad()
def evaluate(network: nn.Module, images: Images, is_final: bool = True) -> tuple[float, float]:
    """The accuracy, from 0 to 1, and the cross-entropy.

    Until a training is final, batch norm's running statistics lag far behind the weights, and
    would make every network look like chance. Each batch is then normalized by its own.
    """
    device = next(network.eval().parameters()).device
    norms = [] if is_final else [m for m in network.modules() if isinstance(m, nn.BatchNorm2d)]
    count = math.ceil(len(images.y) / _EVALUATION_BATCH)
    # Each batch takes images from all over, since they may be sorted by class.
    batches = [torch.arange(start, len(images.y), count) for start in range(count)]
    x, y = _as_tensor(images.x), torch.tensor(images.y)[torch.cat(batches)]
    tracked = [norm.track_running_stats for norm in norms]
    for norm in norms if len(y) > 1 else ():
        norm.training, norm.track_running_stats = True, False
    scores = torch.cat([network(_as_floats(x[rows].to(device))).cpu() for rows in batches])
    for norm, was_tracked in zip(norms, tracked, strict=True):
        norm.training, norm.track_running_stats = False, was_tracked
    accuracy = int((scores.argmax(1) == y).sum()) / len(y)
    return accuracy, float(nn.functional.cross_entropy(scores, y))


def _clipped(value: int, least: int, most: int) -> int:
    return min(max(least, value), most)


def _as_tensor(array: Array) -> Tensor:
    """With no copy, unless the array is read-only, which a tensor cannot be."""
    return torch.from_numpy(np.require(array, requirements="W"))


def _move_to(network: nn.Module, device: torch.device) -> None:
    """Channels go last, which is fastest, except through a CPU's batch norm over few of them."""
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    for layer in network.modules() if device.type == "cpu" else ():
        if isinstance(layer, nn.BatchNorm2d) and layer.num_features < _FEW_CHANNELS:
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
            layer.register_forward_hook(lambda _layer, _inputs, output: _as_floats(output))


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
