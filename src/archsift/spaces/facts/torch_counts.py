"""The parameters and FLOPs of a user's PyTorch model, counted by PyTorch."""

import contextlib
import copy
import logging
import math
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only
from torch.utils.flop_counter import FlopCounterMode

from archsift.errors import InputError, quoted
from archsift.spaces.facts.model_calls import call, unfused
from archsift.spaces.facts.sources import Unbuildable

# The products for which PyTorch has no formula, or none in place. Each gives its multiply-adds
# from the operation's arguments.
_MULTIPLY_ADDS: dict[str, Callable[..., int]] = {
    "dot": lambda a, *_: a.numel(),
    "vdot": lambda a, *_: a.numel(),
    "mv": lambda a, *_: a.numel(),
    "addmv": lambda _, a, *__: a.numel(),
    "addmm": lambda _, a, b, *__: a.numel() * b.shape[-1],
    "addbmm": lambda _, a, b, *__: a.numel() * b.shape[-1],
    "baddbmm": lambda _, a, b, *__: a.numel() * b.shape[-1],
    # `nn.Bilinear` multiplies each row of `a` by the weights, and the result by a row of `b`.
    "_trilinear": lambda a, weights, b, *_: len(a) * weights.numel() + b.numel() * len(weights),
    "_scaled_dot_product_flash_attention_for_cpu": lambda query, key, value, *_: (
        math.prod(query.shape[:-1]) * key.shape[-2] * (key.shape[-1] + value.shape[-1])
    ),
}
# The words in the names of PyTorch's other operations that multiply or factorize matrices.
_PRODUCT = re.compile(
    r"mm(?![a-z])|matmul|(?<![a-z])linear(?![a-z0-9])|conv(?!ert)|attention|transformer"
    r"|rnn|lstm|gru|[cp_]dist|linalg_(?!vector|cross|check)|solve|cholesky|qr(?!t)|addr|affine_grid"
)
_log = logging.getLogger(__name__)


class ModelCounter:
    """A facts function. The arguments are those of `Space.with_model`."""

    def __init__(self, build: Callable[[Any], Any], example_input: Any) -> None:
        self._build, self._example = build, example_input
        self._suits_meta: bool | None = None
        """Whether the model runs on the meta device, which needs no memory. None until known."""
        self._uncounted: set[str] = set()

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
                flops, uncounted = count_flops(model, _moved(example, device, model))
                for operation in sorted(uncounted - self._uncounted):
                    _log.warning(
                        "`flops` leaves out the model's operation %s, whose cost is unknown. If it "
                        "matters, compute the FLOPs yourself and give them to `with_facts`.",
                        operation,
                    )
                self._uncounted |= uncounted
                # After the forward pass, which gives lazy modules their sizes.
                return {"params": sum(p.numel() for p in model.parameters()), "flops": flops}


class _RemainingProducts(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Sees each operation that PyTorch's counter runs, and accounts for those that it skips."""

    supports_higher_order_operators = True

    def __init__(self, counter: FlopCounterMode) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._counted = counter.flop_registry
        self.flops = 0
        self.uncounted: set[str] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        operation = getattr(func, "overloadpacket", func)
        if operation not in self._counted:
            name = operation.__name__.removesuffix("_")
            # An extension's or a quantized operation may do anything.
            is_foreign = func.namespace not in ("aten", "prim", "prims", "profiler")
            if name in _MULTIPLY_ADDS and not is_foreign:
                self.flops += 2 * _MULTIPLY_ADDS[name](*args)
            elif is_foreign or _PRODUCT.search(name):
                self.uncounted.add(str(operation))
        return result


def _moved(example: Any, device: str, model: torch.nn.Module) -> Any:
    """Outside the meta device, a model may have put itself on a GPU."""
    place = next((parameter.device for parameter in model.parameters()), torch.device(device))
    plain = dict(example) if isinstance(example, Mapping) else example
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(place), plain)


def count_flops(model: torch.nn.Module, example: Any) -> tuple[int, set[str]]:
    """The FLOPs of one forward pass at inference, and the operations that are left out of them."""
    was_training = {module: module.training for module in model.modules()}
    counter = FlopCounterMode(display=False)
    remaining = _RemainingProducts(counter)
    try:
        # Fused kernels would hide their products, so they are turned off.
        with remaining, counter, sdpa_kernel(SDPBackend.MATH), unfused():
            call(model.eval(), example)
    finally:
        for module, is_training in was_training.items():
            module.training = is_training  # `build` may share modules with the user's own model
    return counter.get_total_flops() + remaining.flops, remaining.uncounted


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
