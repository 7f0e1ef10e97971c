"""The built-in trainer: a training function like any user's."""

import dataclasses
import json
import logging
import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from archsift.errors import ArchsiftError, InputError, check_option
from archsift.nets.building import build, chosen_settings, network_part
from archsift.nets.data import Dataset
from archsift.nets.families import family_of
from archsift.nets.fitting import Fitting, Recipe, default_device, evaluate
from archsift.nets.operations import Operation
from archsift.nets.saving import Checkpoint, load_checkpoint, save_checkpoint, save_tensors
from archsift.nets.sizes import SIZES, ParameterFacts
from archsift.runners import Trial
from archsift.spaces import Config, Space
from archsift.spaces.facts.proxies import ModelProxies
from archsift.spaces.flat import fields_of

WEIGHTS_FILE = "weights.safetensors"
CHECKPOINT_FILE = "checkpoint.safetensors"
NETWORK_FILE = "network.json"
METRICS = ("accuracy", "loss", "params", "seconds")
DEVICES = ("cpu", "gpu")
# The architectures that are checked before a search. More catch a rarer width, and take longer.
_CHECKED = 200
_log = logging.getLogger(__name__)


class Trainer:
    """A training function for image classifiers, to pass to `Study.optimize`.

    It trains each trial's network with AdamW, and reports on the validation images. It keeps no
    test image.

    Args:
        data: The images, from `load_data`.
        space: The space that is searched. It has one cell or chain, and may have choices that are
            named after the settings of the recipe.
        ops: Your own operations, as for `build`.
        device: "cpu" or "gpu": what the workers train on, which sets the default recipe. By default
            it follows the `gpus` or `ray` of `optimize`, and otherwise this machine.
        **recipe: Overrides `width`, `depth` or `stages`, which are as for `build`, or `epochs`,
            `batch_size` in images, the peak learning rate `lr` (0.005) or `weight_decay` (0.05).
            A choice of that name in the space overrides both the default and this.

    Attributes:
        recipe: The settings in use, as attributes with the names above.

    Raises:
        InputError: If a setting or an operation is unknown, or the width is too narrow for a cell.

    Example:
        data = archsift.nets.load_data("glyphs", examples=100)
        trainer = archsift.nets.Trainer(data, archsift.load_space("nasbench201"), epochs=1)
        study = archsift.Study(trainer.space, metric="accuracy")
        study.optimize(trainer, budget=1)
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
        searched = [field.path[-1] for field in fields_of(space).values() if not field.space]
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
        """The space, with the fact `params` as trained here, and proxies as its signals."""
        self._is_space_in_use = True
        facts = ParameterFacts(self._space, self._ops, **self._sizes(self.recipe))
        proxies = ModelProxies(self._stand_in, torch.zeros(1, *self._train.x.shape[1:]))
        return self._space.with_facts(facts, batch=True).with_signals(proxies)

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
        """Train one trial's network, and save its weights in the trial's folder.

        In a study with `steps`, it reports after each, and pauses at `trial.until`.

        Args:
            trial: The trial to train.

        Returns:
            The validation `accuracy`, from 0 to 1, and `loss`, the network's `params`, and the
            `seconds` that the training has taken so far.

        Raises:
            Stopped: If the study ends the training early.
            ArchsiftError: If the recipe is for a GPU, and this process has none.
        """
        start, recipe = time.perf_counter(), self._recipe_for(trial.arch)
        steps = trial.steps or 1
        until = trial.until or steps
        checkpoint = self._checkpoint_of(trial, recipe)
        state, earlier_seconds = checkpoint or (None, 0.0)
        torch.manual_seed(trial.seed)
        network = build(trial.arch, ops=self._ops, space=self._space, **self._sizes(recipe))
        fitting = Fitting(network, self._train, recipe, self._mirrors, self._device_here(), state)

        for step in range(trial.step + 1, until + 1):
            fitting.train_to(step, steps)
            metrics = self._measure(network, trial, is_final=step == steps)
            metrics["seconds"] = earlier_seconds + time.perf_counter() - start
            if trial.steps:
                trial.report(metrics, step)

        if until < steps:
            checkpoint = Checkpoint(fitting.state(), metrics["seconds"])
            label = self._label(trial, recipe, until)
            trial.checkpoint.mkdir(parents=True, exist_ok=True)
            save_checkpoint(checkpoint, trial.checkpoint / CHECKPOINT_FILE, label)
        else:
            self._save_network(network, trial, recipe)
            (trial.checkpoint / CHECKPOINT_FILE).unlink(missing_ok=True)
        return metrics

    def _checkpoint_of(self, trial: Trial, recipe: Recipe) -> Checkpoint | None:
        """One that is ahead, as after a kill, is of no use: each step is to be reported."""
        if not trial.step:
            return None
        label = self._label(trial, recipe, trial.step)
        checkpoint = load_checkpoint(trial.checkpoint / CHECKPOINT_FILE, label)
        # A study of format 2 has it in the trial's folder.
        if not (checkpoint := checkpoint or load_checkpoint(trial.dir / CHECKPOINT_FILE, label)):
            _log.warning(
                "Trial %d has no checkpoint of step %d, so it repeats its steps up to there.",
                *(trial.number, trial.step),
            )
        return checkpoint

    def _label(self, trial: Trial, recipe: Recipe, step: int) -> str:
        """What a checkpoint must agree in, to be resumed from."""
        training = f"{trial.arch} with seed {trial.seed} and {recipe} on data {self._fingerprint}"
        return f"step {step} of {trial.steps} of {training}"

    def _measure(self, network: nn.Module, trial: Trial, is_final: bool) -> dict[str, float]:
        accuracy, loss = evaluate(network, self._valid, is_final)
        parameters = sum(parameter.numel() for parameter in network.parameters())
        # A goal that names a built-in space's count is judged by the network that was trained.
        counts = [name for name in trial.metrics if name.rpartition(".")[2] == "params"]
        scores = {"accuracy": accuracy if math.isfinite(loss) else math.nan, "loss": loss}
        return scores | dict.fromkeys(["params", *counts], parameters)

    def _save_network(self, network: nn.Module, trial: Trial, recipe: Recipe) -> None:
        save_tensors(network.state_dict(), trial.dir / WEIGHTS_FILE)
        sizes, image_size = self._sizes(recipe), self._train.x.shape[2:]
        about = {"sizes": sizes, "image_size": image_size, "class_names": self._classes}
        (trial.dir / NETWORK_FILE).write_text(json.dumps(about))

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

    def _stand_in(self, config: Config) -> nn.Module:
        """The network whose proxies are computed. That is on a CPU, so it has the sizes for one."""
        arch = self._space.key(config)
        (chosen,) = chosen_settings(self._space, self._space.parse([arch]))
        recipe = dataclasses.replace(self._recipe_on("cpu"), **chosen)
        return build(arch, ops=self._ops, space=self._space, **self._sizes(recipe))

    def _recipe_for(self, arch: str) -> Recipe:
        (chosen,) = chosen_settings(self._space, self._space.parse([arch]))
        return dataclasses.replace(self.recipe, **chosen)

    def _check_space(self) -> None:
        """Whatever would fail a trial later is refused now."""
        archs = self._space.format(self._space.sample(_CHECKED, np.random.default_rng(0)))
        part = network_part(self._space, archs[0])[0]
        family = family_of(part, self._ops)
        for name in part.ops:
            if name != part.zero:
                family.operation(name)
        family.check_width(min(self._recipe_for(arch).width for arch in archs))
