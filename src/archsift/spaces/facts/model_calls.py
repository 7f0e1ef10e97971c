"""Calling a user's PyTorch model to watch its operations."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

# PyTorch's names for its activation functions. Layers of any class come down to these.
ACTIVATIONS = frozenset(
    {"relu", "relu6", "leaky_relu", "prelu", "_prelu_kernel", "rrelu", "rrelu_with_noise"}
    | {"elu", "selu", "celu", "gelu", "silu", "mish", "hardswish", "softplus"}
    | {"tanh", "hardtanh", "sigmoid", "hardsigmoid"}
)


class NotApplicable(Exception):
    """A proxy has no meaning for this model. The message says why."""


def call(model: torch.nn.Module, example: Any) -> Any:
    """The model's output for a tensor, a tuple of arguments or a dict of keyword arguments."""
    if isinstance(example, dict):
        return model(**example)
    return model(*example if isinstance(example, tuple) else [example])


@contextlib.contextmanager
def unfused() -> Iterator[None]:
    """Turns off the kernels that run a whole transformer or recurrent layer as one operation."""
    had_fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with torch.backends.mkldnn.flags(enabled=False):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(had_fast_path)
