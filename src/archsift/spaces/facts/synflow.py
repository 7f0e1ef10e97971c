"""LogSynflow (Cavagnero et al., 2023): how much can flow through an untrained network's weights.

All weights are made positive, and ones are fed in. With R the sum of the outputs, the score is the
sum of w log(1 + dR/dw) over the weights of the linear and convolutional layers.

The paper's networks are then linear, once their batch norm is skipped. `_Flow` does as much for
others, in which a layer norm, a softmax or a saturated tanh would let no gradient through.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.weak import WeakTensorKeyDictionary

from archsift.spaces.facts.model_calls import ACTIVATIONS, NotApplicable, call

# What passes the flow on unchanged. The last are the parts of a handwritten norm or GELU.
_SKIPPED = (
    ACTIVATIONS
    | {"batch_norm", "layer_norm", "group_norm", "instance_norm", "rms_norm", "normalize"}
    | {"local_response_norm", "softmax", "log_softmax"}
    | {"pow", "square", "sqrt", "rsqrt", "exp", "erf"}
)
_RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu", "lstm_cell", "gru_cell", "rnn_tanh_cell"}
_ATTENTION = {"scaled_dot_product_attention", "multi_head_attention_forward"}
# The flow grows about tenfold in each layer. It is counted in a unit that grows by this factor
# whenever a value passes the factor's square, which leaves room below float64's 1e308.
_UNIT_STEP = 1e100
# Values below this are no part of such a flow: they are weights and masks, or as good as zero.
_NEGLIGIBLE = 1e30


def log_synflow(model: nn.Module, example: Any) -> float:
    """The score of a model that may be changed."""
    model.eval().double().requires_grad_()
    weights = _made_positive(model)
    with torch.enable_grad(), _Flow() as flow:
        ones = tree_map_only(Tensor, _ones, example)
        output = call(model, ones)
        leaves = tree_leaves(vars(output) if dataclasses.is_dataclass(output) else output)
        sums = [leaf.sum() for leaf in leaves if _is_computed(leaf)]
        if not (sums and weights):
            raise NotApplicable("the model returns no tensor that depends on a matrix of weights")
        total = torch.stack(sums).sum()
    gradients = torch.autograd.grad(total, weights, materialize_grads=True)
    log_unit, zero = flow.steps * math.log(_UNIT_STEP), torch.zeros(())
    return sum(
        float((weight.detach() * torch.logaddexp(gradient.abs().log() + log_unit, zero)).sum())
        for weight, gradient in zip(weights, gradients, strict=True)
    )


@torch.no_grad()
def _made_positive(model: nn.Module) -> list[Tensor]:
    """Sets every parameter, and returns the matrices and kernels.

    The paper draws those by He's rule. Their mean size gives its score without its noise.
    """
    weights: list[Tensor] = []
    for name, parameter in model.named_parameters():
        if parameter.ndim > 1 and parameter.numel():
            fan_out = len(parameter) * math.prod(parameter.shape[2:])
            weights.append(parameter.fill_(math.sqrt(4 / math.pi / fan_out)))
        else:
            parameter.fill_(0 if "bias" in name else 1)
    return weights


class _Flow(TorchFunctionMode):
    """Runs a network in float64, so that its output grows in proportion to its input."""

    def __init__(self) -> None:
        self.steps = 0
        """How often the unit has grown."""
        self._steps_when_made: Any = WeakTensorKeyDictionary()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "").strip("_")
        if name in ("get", "size", "dim"):  # for speed: these only read an attribute
            return func(*args, **kwargs or {})
        args, kwargs = tree_map(self._in_unit, (args, kwargs or {}))
        return tree_map_only(Tensor, self._noted, _linearized(name, func, args, kwargs))

    def _in_unit(self, value: Any) -> Any:
        if isinstance(value, torch.dtype):
            return torch.float64 if value.is_floating_point else value
        if not (isinstance(value, Tensor) and value.is_floating_point()):
            return value
        behind = self.steps - self._steps_when_made.get(value, self.steps)
        return value * _UNIT_STEP**-behind if behind else value.double()

    def _noted(self, tensor: Tensor) -> Tensor:
        if not tensor.is_floating_point():
            return tensor
        if _is_computed(tensor) and (peak := _peak(tensor)) > _NEGLIGIBLE:
            self._steps_when_made[tensor] = self.steps
            self.steps += peak > _UNIT_STEP**2
        return tensor.double()


def _linearized(name: str, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """The result of one operation. `name` has no underscores at its ends."""
    if name in _RECURRENT:
        raise NotApplicable("positive weights saturate a recurrent layer")
    if name == "embedding":  # this is where a model of tokens gets its ones
        return _ones(func(*args, **kwargs))
    if name in ("float", "half", "bfloat16"):
        return args[0].double()
    if name in _ATTENTION and len(args) > 2:  # all positions get the same attention
        return func(*map(torch.zeros_like, args[:2]), *args[2:], **kwargs)
    if name in _SKIPPED and args and _is_computed(args[0]):
        return args[0].relu()  # it only clears masked positions: all else is positive
    if len(args) == 2 and all(map(_is_computed, args)):
        if name in ("sub", "div", "truediv"):  # a handwritten norm
            return args[0] + torch.zeros_like(args[1])
        if name in ("mul", "matmul", "bmm"):  # the smaller is a gate, which opens to 1 at most
            gate = min(args, key=_peak)
            scaled = gate / max(_peak(gate), 1)
            return func(scaled, args[1]) if gate is args[0] else func(args[0], scaled)
    return func(*args, **kwargs)


def _is_computed(value: Any) -> bool:
    """Whether it is a tensor that was computed from weights."""
    return isinstance(value, Tensor) and value.grad_fn is not None


def _peak(tensor: Tensor) -> float:
    return float(tensor.detach().max()) if tensor.numel() else 0.0


def _ones(tensor: Tensor) -> Tensor:
    """Ones that count as computed. Masks, lengths and tokens stay as they are."""
    if not tensor.is_floating_point():
        return torch.ones_like(tensor) if tensor.dtype == torch.uint8 else tensor
    return torch.ones_like(tensor, dtype=torch.float64, requires_grad=True).clone()
