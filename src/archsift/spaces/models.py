"""The parameters and FLOPs of a user's PyTorch model, counted by PyTorch."""

import contextlib
import copy
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_map_only
from torch.utils.flop_counter import FlopCounterMode

from archsift.errors import InputError, quoted
from archsift.spaces.facts import Unbuildable


class ModelCounter:
    """A facts function. The arguments are those of `Space.with_model`."""

    def __init__(self, build: Callable[[Any], Any], example_input: Any) -> None:
        self._build, self._example = build, example_input
        self._suits_meta: bool | None = None
        """Whether the model runs on the meta device, which needs no memory. None until known."""

    def __call__(self, config: dict[str, Any]) -> dict[str, float]:
        if self._suits_meta is not False:
            try:
                facts = self._count(config, "meta")
            except Unbuildable as failure:
                # A model that is merely wrong may be too large to try again in real memory.
                if self._suits_meta and "meta" not in str(failure).lower():
                    raise
            else:
                self._suits_meta = True
                return facts
        facts = self._count(config, "cpu")
        self._suits_meta = bool(self._suits_meta)
        return facts

    def _count(self, config: dict[str, Any], device: str) -> dict[str, float]:
        with _leaving_no_trace(), torch.device(device):
            with _as_unbuildable():
                model = self._build(copy.deepcopy(config))
            if not isinstance(model, torch.nn.Module):
                raise InputError(f"build must return a torch.nn.Module, not {quoted(model)}.")
            with _as_unbuildable():
                example = self._example(config) if callable(self._example) else self._example
                flops = _flops(model, _moved(example, device, model))
                # After the forward pass, which gives lazy modules their sizes.
                return {"params": sum(p.numel() for p in model.parameters()), "flops": flops}


def _moved(example: Any, device: str, model: torch.nn.Module) -> Any:
    """Outside the meta device, a model may have put itself on a GPU."""
    own = next((parameter.device for parameter in model.parameters()), torch.device(device))
    plain = dict(example) if isinstance(example, Mapping) else example
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(own), plain)


def _flops(model: torch.nn.Module, example: Any) -> int:
    """Of one forward pass at inference. Fused kernels would hide theirs, so they are turned off."""
    was_training = {module: module.training for module in model.modules()}
    had_fast_path = torch.backends.mha.get_fastpath_enabled()
    counter = FlopCounterMode(display=False)
    try:
        torch.backends.mha.set_fastpath_enabled(False)
        with counter, sdpa_kernel(SDPBackend.MATH), torch.backends.mkldnn.flags(enabled=False):
            model.eval()
            if isinstance(example, dict):
                model(**example)
            else:
                model(*example if isinstance(example, tuple) else [example])
    finally:
        torch.backends.mha.set_fastpath_enabled(had_fast_path)
        for module, is_training in was_training.items():
            module.training = is_training  # `build` may share modules with the user's own model
    return counter.get_total_flops()


@contextlib.contextmanager
def _leaving_no_trace() -> Iterator[None]:
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
        yield


@contextlib.contextmanager
def _as_unbuildable() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise Unbuildable(f"{type(error).__name__}: {error}") from error
