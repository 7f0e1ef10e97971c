"""`shrink`: an ordinary study of a model's sizes, which starts from those predicted to be best."""

import logging
import math
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from archsift.errors import InputError, check_count, check_option, quoted
from archsift.progress import progress as progress_bar
from archsift.runners import Trial
from archsift.shrinking import saving
from archsift.shrinking.allocation import LATENCY_MARGIN, Allocator
from archsift.shrinking.limits import COSTS, Limit, read_limits
from archsift.shrinking.shrinker import Shrinker
from archsift.shrinking.timing import checked_model
from archsift.shrinking.uniform import check_pretrained
from archsift.spaces import Genes
from archsift.study import Study
from archsift.study.storage.sqlite import FILE_NAME

# How often a size that was timed too slow is followed by a smaller one, past the budget.
_MOST_RETRIES = 3
_FRONT_BUDGET = 6
_log = logging.getLogger(__name__)


class Shrunk:
    """What `shrink` returns.

    Attributes:
        model: The smaller model, in the original's mode. It shares no memory with that.
        study: The sizes that were tried. Its `best` is the trial of `model`, and its `baseline`
            that of the original.
        left: Why each layer that could not be shrunk keeps its size, by its name.
    """

    def __init__(self, study: Study, models: _Models, best: Trial) -> None:
        self.study = study
        self._models = models
        self.model = self.model_of(best)
        self.left = models.shrinker.structure.left

    def model_of(self, trial: Trial) -> nn.Module:
        """Build the model of another trial, such as a point of `study.front`.

        Args:
            trial: A trial of `study`.

        Returns:
            That model. To save it, pass it to `save`.
        """
        model, modes = self._models.of(trial), self._models.shrinker.modes
        for name, module in model.named_modules():
            module.training = modes.get(name, modes[""])
        return model

    def save(self, folder: str | os.PathLike[str], model: nn.Module | None = None) -> None:
        """Write the model as safetensors and JSON, for `load_shrunk`.

        Args:
            folder: It is made if need be. `from_pretrained` also loads a `uniform` model from it.
            model: One from `model_of`. By default `model`, with any training that it has had since.

        Raises:
            InputError: If the folder holds a model that is no shrunk one.
        """
        shrinker, saved = self._models.shrinker, self.model if model is None else model
        saving.save(checked_model(saved), shrinker.original, shrinker.is_uniform, Path(folder))


class _Models:
    """The trials' models. They are slow to build, so the latest and the leader's are kept."""

    def __init__(self, shrinker: Shrinker, study: Study) -> None:
        self.shrinker, self._study = shrinker, study
        self._kept: dict[str, nn.Module] = {}

    def of(self, trial: Trial) -> nn.Module:
        if trial.arch not in self._kept:
            best = self._study.best
            self._kept = {arch: m for arch, m in self._kept.items() if best and arch == best.arch}
            with torch.inference_mode(False):
                self._kept[trial.arch] = self.shrinker.build(self._study.space.parse([trial.arch]))
        return self._kept[trial.arch]


def shrink(
    model: nn.Module,
    batches: Iterable[Any],
    limits: Iterable[str] | str = (),
    score: Callable[[Any], float] | None = None,
    path: str | os.PathLike[str] | None = None,
    *,
    direction: str = "maximize",
    budget: int | None = None,
    front: str | None = None,
    uniform: bool = False,
    keep: Iterable[str] | str = (),
    example: Any = None,
    same_task: bool = False,
    progress: bool = True,
) -> Shrunk:
    """Make a pretrained PyTorch model smaller, with no labels and no training.

    Args:
        model: Any module. It is not changed, and the work is done on its device.
        batches: Typical inputs, some hundreds in all. Each batch is a tensor, a tuple of arguments
            or a dict of keyword arguments. Up to one in eight is kept apart, to score on.
        limits: Bounds on `params`, `flops` or `latency`, such as "flops <= 50%", "params <= 12M"
            or "latency <= 8ms". A percentage is of the original's.
        score: Takes a model, and returns how good it is. By default the score is the `closeness`
            of its output to the original's, which is 1 at best.
        path: A folder for the study, in which the same call resumes.
        direction: Whether to "maximize" or "minimize" your `score`.
        budget: How many smaller models to build and score. By default 1, or 6 for a front.
        front: "params", "flops" or "latency", to get a range of sizes in `study.front`.
        uniform: Whether to keep a Hugging Face model's layers alike, so that it loads without
            archsift. That loses more.
        keep: The names of modules that must keep their size, as in `named_modules`.
        example: The input on which FLOPs and latency are taken. By default the first batch.
        same_task: Resume although the weights, the inputs or the code of `score` have changed.
        progress: Whether to show a progress bar on a terminal or in a notebook.

    Returns:
        The best model within the limits, and its study.

    Raises:
        InputError: If a limit cannot be met, the inputs are too few or do not fit, or the model
            has nothing to remove.

    Example:
        import torch

        layers = [torch.nn.Linear(8, 64), torch.nn.ReLU(), torch.nn.Linear(64, 4)]
        batches = torch.randn(512, 8).split(64)
        small = archsift.shrink(torch.nn.Sequential(*layers), batches, ["params <= 50%"])
        small.model(batches[0])
    """
    bounds = read_limits(limits)
    _check(checked_model(model), bounds, score, direction, front, uniform)
    budget = check_count("budget", (_FRONT_BUDGET if front else 1) if budget is None else budget)
    # The caller may have turned gradients off, or compiled the model, which would hide its graph.
    with torch.inference_mode(False), torch.compiler.set_stance("force_eager"):
        shrinker = Shrinker(
            model, batches, example, uniform, [keep] if isinstance(keep, str) else list(keep)
        )
        allocator = Allocator(shrinker, bounds, front)
        with progress_bar("Calibrating", progress) as advance:
            shrinker.calibrate(advance)
        if shrinker.structure.left:
            _log.info("%s", shrinker.what_is_left)
        study, is_new_goal = _study(shrinker, allocator, bounds, score, direction, front, path)
        models = _Models(shrinker, study)
        if failed := [
            t
            for t in study.trials
            if t.state == "failed" and (not t.ruled_out or t.origin == "baseline")
        ]:
            study.retry(failed)

        def train(trial: Trial) -> dict[str, Any]:
            smaller = models.of(trial)
            metrics = allocator.timed(smaller) if allocator.is_timed else {}
            metrics["closeness"] = shrinker.closeness(smaller)
            return metrics if score is None else metrics | {"score": score(smaller)}

        train.source = f"the weights and inputs {shrinker.fingerprint()}"  # type: ignore[attr-defined]
        for retry in range(_MOST_RETRIES + 1):
            total = max(1 + budget, len(study.trials))
            if is_new_goal or not study.best:
                starts = allocator.spread(budget) if front else [allocator.best(retry)]
                total = max(total, _enqueue(study, starts))
            study.optimize(train, total, same_task=same_task, progress=progress)
            if best := study.best:
                return Shrunk(study, models, best)
            if failed := [trial for trial in study.trials if trial.state == "failed"]:
                raise InputError(f"A smaller model could not be scored: {failed[-1].reason}")
    raise InputError("No size was timed within the limit. Loosen it, or let the machine go quiet.")


def _enqueue(study: Study, starts: list[Genes]) -> int:
    """Returns the budget that pays for them, and for the baseline."""
    tried = {trial.arch for trial in study.trials}
    new = [a for a in dict.fromkeys(study.space.format(np.vstack(starts))) if a not in tried]
    for arch in new:
        study.enqueue(arch)
    return len(study.trials) + len(new) + (study.baseline is None)


def _check(
    model: nn.Module,
    limits: list[Limit],
    score: object,
    direction: str,
    front: str | None,
    uniform: bool,
) -> None:
    check_option("direction", direction, ["maximize", "minimize"])
    if front is not None:
        check_option("front", front, COSTS)
    elif not limits:
        raise InputError('Say how small the model must be, as in limits=["flops <= 50%"].')
    if score is None and direction == "minimize":
        raise InputError("direction is that of your own score. Give one, or leave direction out.")
    if score is not None and not callable(score):
        raise InputError(f"score must be a function that takes a model, not {quoted(score)}.")
    if uniform:
        check_pretrained(model)


def _study(
    shrinker: Shrinker,
    allocator: Allocator,
    limits: list[Limit],
    score: object,
    direction: str,
    front: str | None,
    path: str | os.PathLike[str] | None,
) -> tuple[Study, bool]:
    """And whether its limits or objectives are others than it had."""
    space, texts = shrinker.sizes.space, []
    for limit in limits:
        if limit.cost != "latency":
            texts.append(f"{limit.cost} <= {math.floor(limit.bound(allocator.original))}")
        else:
            name = "latency_share" if limit.is_share else "latency_ms"
            texts.append(f"{name} <= {LATENCY_MARGIN * limit.value:.4g}")
    objectives = {"closeness" if score is None else "score": direction}
    objectives |= {front.replace("latency", "latency_share"): "minimize"} if front else {}
    (baseline,) = space.configs(shrinker.sizes.original)
    before = Study.load(path).settings if path and Path(path, FILE_NAME).is_file() else None
    study = Study(space, path=path, objectives=objectives, limits=texts, baseline=baseline)
    now = study.settings
    return study, not before or any(
        getattr(before, name) != getattr(now, name)
        for name in ("limits", "metric", "other_objectives")
    )
